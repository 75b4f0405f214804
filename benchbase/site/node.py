"""The page of one node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchbase.analysis.fleet.evidence import subject_of
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.history import Timeline
from benchbase.analysis.standing import standing_of
from benchbase.core.text import listed
from benchbase.site.trends import Trend, tiles_of
from benchbase.views.cells import Cell, Tone, amount, tone_of
from benchbase.views.document import Answer, Document, Notice, OnPage, Section, Table
from benchbase.views.history import standing_cell
from benchbase.views.links import NODES, Links
from benchbase.views.node_charts import SHADES, NodeResult, slowest, verdicts_by_metric
from benchbase.views.node_reasons import node_reason_lines
from benchbase.views.peers import speed_cell, with_the_worst_first
from benchbase.views.percentages import speed_in_words, with_arrow
from benchbase.views.pictures import Grid, GridCell, GridRow, Shade, Tiles

_Results = Mapping[str, Sequence[NodeResult]]


def node_document(
    name: str, judged: Judged, results: _Results, series: Mapping[str, Timeline], links: Links
) -> Document:
    node = judged.nodes[name]
    tone, lines = tone_of(node.verdict), node_reason_lines(node.reasons)
    brief = f"{name} is {node.verdict}"
    text = f"{brief}: {lines[0]}" if lines else brief
    return Document(
        title=f"Node {name}",
        answer=Answer(tone, text, brief, starts_with_a_name=True),
        about=f"{node.hardware} · from {listed(judged.fleet.sources)}",
        notices=[Notice(tone, name, node.verdict, lines)] if len(lines) > 1 else [],
        sections=[
            Section(
                "Each benchmark, worst first", [_table(name, judged, results)] if results else []
            ),
            Section("Each GPU", [OnPage(lambda: _gpu_grids(name, judged, results))]),
            Section("Over time", [OnPage(lambda: _tiles(series, links))]),
        ],
        menu=[*links.menu(), Cell("Nodes", NODES)],
    )


def _table(node: str, judged: Judged, results: _Results) -> Table:
    verdicts = verdicts_by_metric(judged, node)
    worst = {metric: slowest(of_metric) for metric, of_metric in results.items()}
    rows = []
    for metric in sorted(worst, key=lambda metric: worst[metric].speed or 0):
        column, standard, sample = worst[metric]
        speed = worst[metric].speed
        tone = tone_of(verdicts[metric]) if metric in verdicts else Tone.PLAIN
        against = Cell("-", tone=tone)
        if speed is not None and metric in verdicts:
            against = with_arrow(speed_in_words(speed), speed - 1, tone)
        elif speed is not None:
            against = Cell(speed_in_words(speed), order=speed - 1)
        value = amount(sample.level, column.units)
        rows.append([metric, against, value, amount(standard.reference, column.units), sample.name])
    return Table(["benchmark", "against the reference", "value", "reference", "its slowest"], rows)


def _gpu_grids(node: str, judged: Judged, results: _Results) -> list[Grid]:
    shades = {
        (subject_of(reason.benchmark, reason.metric), reason.device): SHADES[reason.verdict]
        for reason in reversed(judged.nodes[node].reasons)
        if reason.verdict in SHADES
    }
    by_metric: dict[str, dict[int | str, GridCell]] = defaultdict(dict)
    for metric, of_metric in results.items():
        for result in of_metric:
            device, speed = result.sample.device, result.speed
            if device is not None and speed is not None:
                tip = amount(result.sample.level, result.column.units)
                shade = shades.get((metric, device), Shade.NONE)
                by_metric[metric][device] = speed_cell(speed, shade, tip)
    devices = list(dict.fromkeys(device for cells in by_metric.values() for device in cells))
    rows = [
        GridRow(metric, [cells.get(device, GridCell()) for device in devices])
        for metric, cells in by_metric.items()
    ]
    note = "Speed against the fleet's reference, so minus is always worse. The worst come first."
    grid = Grid("benchmark", [f"GPU {device}" for device in devices], rows, note)
    return [with_the_worst_first(grid)] if rows else []


def _tiles(all_series: Mapping[str, Timeline], links: Links) -> list[Tiles]:
    standings = {
        name: standing_of(series) for name, series in all_series.items() if len(series.runs) > 1
    }
    trends = [
        Trend(name, all_series[name], standing_cell(standings[name]))
        for name in sorted(standings, key=lambda name: standings[name].gravity)
    ]
    return [tiles_of(trends, links)] if trends else []
