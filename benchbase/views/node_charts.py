"""A fleet as a grid of nodes by benchmark, and as a chart of each metric."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.fleet.evidence import Column, ReasonKind, Sample, subject_of
from benchbase.analysis.fleet.slowness import Standard
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.core.text import number
from benchbase.core.verdicts import Health
from benchbase.views.cells import Cell, amount, badge
from benchbase.views.document import Fold, OnPage, Table
from benchbase.views.links import Links
from benchbase.views.peers import FAILED, SHORT, speed_cell
from benchbase.views.pictures import (
    BLUE,
    ORANGE,
    RED,
    Chart,
    Charts,
    Grid,
    GridCell,
    GridRow,
    Shade,
    Style,
    Trace,
)

_MOST_CHARTS = 12
SHADES = {Health.BAD: Shade.BAD, Health.SUSPECT: Shade.SUSPECT}
_MARKERS: dict[Health, tuple[str, Style, int]] = {
    Health.GOOD: ("within the spread", "markers", BLUE),
    Health.SUSPECT: ("suspect", "rings", ORANGE),
    Health.BAD: ("bad", "crosses", RED),
}
_GRID_NOTE = (
    "Each cell is the speed of the node's slowest GPU or pair against the reference, in percent, "
    "so minus is always worse. A red cell is bad, a yellow one suspect, and a grey one slow but "
    "within the fleet's spread. ✕ failed, ? lacks a result, and a dot is within 5%."
)


class NodeResult(NamedTuple):
    """What one node, GPU or pair gave in one metric, with what it is held to."""

    column: Column
    standard: Standard
    sample: Sample

    @property
    def speed(self) -> float | None:
        """Return its speed as a multiple of the reference's, where there is a reference."""
        reference, level = self.standard.reference, self.sample.level
        if not reference or reference < 0:
            return None
        if level <= 0:
            return 0
        return level / reference if self.column.better == "higher" else reference / level


def slowest(results: Sequence[NodeResult]) -> NodeResult:
    return min(results, key=lambda result: result.speed or 0)


def results_by_node(judged: Judged) -> dict[str, dict[str, list[NodeResult]]]:
    """Return each node's results, by the name of their metric."""
    by_node: dict[str, dict[str, list[NodeResult]]] = defaultdict(lambda: defaultdict(list))
    for column, standard in judged.standards:
        for sample in column.samples:
            for node in filter(None, (sample.node, sample.peer)):
                by_node[node][column.name].append(NodeResult(column, standard, sample))
    return by_node


def verdicts_by_metric(judged: Judged, node: str) -> dict[str, Health]:
    """Return the gravest verdict on each metric in which the node's value is held against it."""
    return {
        subject_of(reason.benchmark, reason.metric): reason.verdict
        for reason in reversed(judged.nodes[node].reasons)
        if reason.verdict in SHADES and reason.value is not None
    }


def _grid_cell(result: NodeResult, shade: Shade) -> GridCell:
    column, standard, sample = result
    tip = f"{sample.name}, {column.name}: {number(sample.level)} {column.units}".rstrip()
    if (speed := result.speed) is None:
        return GridCell("·" if shade is Shade.NONE else "!", shade, tip)
    cell = speed_cell(speed, shade, f"{tip}, against {number(standard.reference)}")
    if cell.shade is Shade.NONE and speed < 1 + SHORT:
        return GridCell("·", order=cell.order)
    return cell._replace(text=f"{100 * cell.order:+.0f}".replace("-", "\N{MINUS SIGN}"))


def _grid_cells(
    judged: Judged, node: str, results: dict[str, list[NodeResult]]
) -> dict[str, GridCell]:
    shades = {name: SHADES[health] for name, health in verdicts_by_metric(judged, node).items()}
    cells = {
        metric: _grid_cell(slowest(of_metric), shades.get(metric, Shade.NONE))
        for metric, of_metric in results.items()
    }
    for reason in judged.nodes[node].reasons:
        if not (name := reason.benchmark):
            continue
        shade = SHADES.get(reason.verdict, Shade.NONE)
        if reason.kind is ReasonKind.FAILED:
            cells[name] = FAILED._replace(shade=shade, tip=reason.message or "")
        elif (
            reason.kind in (ReasonKind.NO_RESULT, ReasonKind.LACKS_A_METRIC) and name not in shades
        ):
            cells[name] = GridCell("?", shade, f"{name} {reason.message}")
    return cells


def fleet_grid(judged: Judged, nodes: Sequence[str], links: Links) -> Grid:
    results = results_by_node(judged)
    by_node = {node: _grid_cells(judged, node, results[node]) for node in nodes}
    columns = list(dict.fromkeys(metric for cells in by_node.values() for metric in cells))
    columns.sort(
        key=lambda name: min(cells.get(name, GridCell()).order for cells in by_node.values())
    )
    rows = [
        GridRow(
            Cell(node, links.node(node)),
            [cells.get(metric, GridCell()) for metric in columns],
            badge(judged.nodes[node].verdict),
        )
        for node, cells in by_node.items()
    ]
    return Grid("node", columns, rows, _GRID_NOTE)


def fleet_details(judged: Judged, links: Links) -> list[Fold]:
    def gravity(metric: tuple[Column, Standard]) -> tuple[bool, float]:
        _, standard = metric
        shortfalls = (incident.reason.shortfall or 0 for incident in standard.slow)
        return not standard.slow, -max([standard.largest_passed, *shortfalls])

    metrics = [metric for metric in judged.standards if metric[1].reference is not None]
    metrics.sort(key=gravity)
    charts = [_chart(column, standard, links) for column, standard in metrics[:_MOST_CHARTS]]
    rows = [
        [
            column.name,
            amount(standard.reference, column.units),
            f"{column.better} is better",
            f"{len(column.samples):,}",
            column.hardware,
        ]
        for column, standard in metrics
    ]
    references = Table(["benchmark", "reference", "direction", "results", "hardware"], rows)
    return [
        Fold("The metrics with the largest shortfalls", [OnPage(lambda: [Charts(charts)])]),
        Fold("Every reference", [references]),
    ]


def _chart(column: Column, standard: Standard, links: Links) -> Chart:
    """Draw only each node's worst GPU, so that a page of a thousand nodes stays light."""
    sign = 1 if column.better == "higher" else -1
    verdicts = {
        (incident.node, incident.reason.device, incident.reason.peer): incident.reason.verdict
        for incident in standard.slow
    }
    worst_of_node: dict[tuple[str, str | None], Sample] = {}
    for sample in sorted(column.samples, key=lambda sample: sign * sample.level):
        worst_of_node.setdefault((sample.node, sample.peer), sample)
    by_verdict: dict[Health, dict[int, Sample]] = defaultdict(dict)
    for rank, sample in enumerate(worst_of_node.values(), start=1):
        verdict = verdicts.get((sample.node, sample.device, sample.peer), Health.GOOD)
        by_verdict[verdict][rank] = sample
    traces = []
    for verdict, ranked in by_verdict.items():
        name, style, colour = _MARKERS[verdict]
        samples = ranked.values()
        trace = Trace(
            name,
            list(ranked),
            [sample.level for sample in samples],
            style,
            labels=[sample.name for sample in samples],
            colour=colour,
            links=[links.node(sample.node) for sample in samples] if links.nodes else (),
        )
        traces.append(trace)
    return Chart(
        title=column.name,
        x_title="pairs, slowest first" if column.is_of_pairs else "nodes by their slowest GPU",
        y_title="" if column.units else column.name,
        traces=traces,
        level=("the reference", standard.reference),
        from_zero=False,
        x_ticks=range(1, len(worst_of_node) + 1) if len(worst_of_node) < 8 else (),
        better=column.better,
        units=column.units,
    )
