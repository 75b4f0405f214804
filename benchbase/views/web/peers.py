"""Each GPU or node of a run against the others."""

from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.places import Place, as_speeds, place_name
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.hostlists import natural_order
from benchbase.core.text import number
from benchbase.views.page import Cell
from benchbase.views.web.blocks import Grid, Heat
from benchbase.views.web.jobs import anchor

_MOST_COLUMNS, _MOST_ROWS = 16, 100
_SHORT = 0.05
FAILED = Heat("✕", "slowest", "failed", -1)


def speed_cell(speed: float, shade: str, tip: str) -> Heat:
    """`speed` is a multiple of the reference's."""
    digits = 1 if abs(speed - 1) < 0.0995 else 0
    text = f"{speed - 1:+.{digits}%}".replace("-0.0", "+0.0").replace("-", "\N{MINUS SIGN}")
    return Heat(text, shade or ("short" if speed <= 1 - _SHORT else ""), tip, speed - 1)


def _cells(result: BenchmarkResult, judged: Judged) -> dict[Place, Heat]:
    lagging = {(laggard.node, laggard.device) for laggard in result.laggards}
    cells = {}
    for column, standard in judged.standards:
        is_headline = (column.benchmark, column.own_name) == (result.name, result.headline)
        if not is_headline or column.is_of_pairs or not standard.reference:
            continue
        for sample in column.samples:
            [speed] = as_speeds([sample.level / standard.reference], column.better)
            is_lagging = {(sample.node, sample.device), (sample.node, None)} & lagging
            tip = f"{sample.name}: {number(sample.level)} {column.units}"
            cells[sample.node, sample.device] = speed_cell(
                speed, "slowest" if is_lagging else "", tip
            )
    failed = (job.stored for job in result.failures if len(job.nodes) <= 1)
    cells |= {(job.host, job.device): FAILED for job in failed}
    return cells if len(cells) > 1 else {}


def peers_grid(summary: Summary) -> Grid | None:
    if summary.nodes is None:
        return None
    every = {name: _cells(result, summary.nodes) for name, result in summary.benchmarks.items()}
    found = {name: cells for name, cells in every.items() if cells}
    if not found:
        return None
    places = {place for cells in found.values() for place in cells}
    has_nodes = len({node for node, _ in places}) > 1
    names = {place: place_name(place[0] if has_nodes else "", place[1]) for place in places}
    ordered = sorted(places, key=lambda place: natural_order(names[place]))
    note = "Speed against that of its peers, so minus is always worse. The worst come first."
    rows: list[tuple[str, str, list[Heat]]]
    if len(places) <= _MOST_COLUMNS:
        corner, columns = "benchmark", [names[place] for place in ordered]
        rows = [
            (Cell(name, f"#{anchor(name)}"), "", [cells.get(place, Heat()) for place in ordered])
            for name, cells in found.items()
        ]
    else:
        corner, columns = "where", list(found)
        rows = [(names[p], "", [cells.get(p, Heat()) for cells in found.values()]) for p in ordered]
    rows.sort(key=lambda row: min(cell.order for cell in row[2]))
    note += f" These are {_MOST_ROWS} of {len(rows):,}." if rows[_MOST_ROWS:] else ""
    return Grid(corner, columns, rows[:_MOST_ROWS], note)
