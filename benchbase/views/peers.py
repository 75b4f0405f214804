"""Each GPU or node of a run against the others, as a grid."""

from typing import TYPE_CHECKING

from benchbase.analysis.places import Place, place_name
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.direction import as_speeds
from benchbase.core.hostlists import natural_order
from benchbase.core.text import number
from benchbase.views.cells import Cell
from benchbase.views.links import anchor
from benchbase.views.pictures import Grid, GridCell, GridRow, Shade

if TYPE_CHECKING:  # it imports SciPy, which most reports do without
    from benchbase.analysis.fleet.verdicts import Judged

_MOST_COLUMNS = 16
_MOST_ROWS = 100
SHORT = 0.05  # from this shortfall on, a cell is tinted even without a verdict
FAILED = GridCell("✕", Shade.BAD, "failed", -1)


def speed_cell(speed: float, shade: Shade, tip: str) -> GridCell:
    """`speed` is a multiple of the reference's."""
    decimals = 1 if abs(speed - 1) < 0.0995 else 0
    text = f"{speed - 1:+.{decimals}%}".replace("-0.0", "+0.0").replace("-", "\N{MINUS SIGN}")
    if shade is Shade.NONE and speed <= 1 - SHORT:
        shade = Shade.SHORT
    return GridCell(text, shade, tip, speed - 1)


def with_the_worst_first(grid: Grid) -> Grid:
    """Sort both ways, so that the worst cell is in sight even on a narrow screen."""
    rows = sorted(grid.rows, key=lambda row: row.worst)

    def worst_of_column(column: int) -> float:
        cells = [row.cells[column] for row in rows]
        return min((cell.order for cell in cells if cell.shade is not Shade.NONE), default=0)

    columns = sorted(range(len(grid.columns)), key=worst_of_column)
    return Grid(
        grid.corner,
        [grid.columns[column] for column in columns],
        [row._replace(cells=[row.cells[column] for column in columns]) for row in rows],
        grid.note,
    )


def _cells(result: BenchmarkResult, judged: "Judged") -> dict[Place, GridCell]:
    lagging = {(laggard.node, laggard.device) for laggard in result.laggards}
    cells = {}
    for column, standard in judged.standards:
        is_headline = (column.benchmark, column.own_name) == (result.name, result.headline)
        if not is_headline or column.is_of_pairs or not standard.reference:
            continue
        for sample in column.samples:
            [speed] = as_speeds([sample.level / standard.reference], column.better)
            is_lagging = {(sample.node, sample.device), (sample.node, None)} & lagging
            shade = Shade.BAD if is_lagging else Shade.NONE
            tip = f"{sample.name}: {number(sample.level)} {column.units}"
            cells[sample.node, sample.device] = speed_cell(speed, shade, tip)
    for job in result.failures:
        if len(job.nodes) <= 1:
            cells[job.stored.host, job.stored.device] = FAILED
    return cells


def peers_grids(summary: Summary) -> list[Grid]:
    """Return the grid, or none if no benchmark ran in several places."""
    if summary.nodes is None:
        return []
    by_benchmark = {
        name: cells
        for name, result in summary.benchmarks.items()
        if len(cells := _cells(result, summary.nodes)) > 1
    }
    if not by_benchmark:
        return []
    every_place = {place for cells in by_benchmark.values() for place in cells}
    has_several_nodes = len({node for node, _ in every_place}) > 1
    names = {
        (node, device): place_name(node if has_several_nodes else "", device)
        for node, device in every_place
    }
    places = sorted(every_place, key=lambda place: natural_order(names[place]))
    note = "Speed against that of its peers, so minus is always worse. The worst come first."
    if len(places) <= _MOST_COLUMNS:
        rows = [
            GridRow(Cell(name, f"#{anchor(name)}"), [cells.get(at, GridCell()) for at in places])
            for name, cells in by_benchmark.items()
        ]
        columns = [names[place] for place in places]
        return [with_the_worst_first(Grid("benchmark", columns, rows, note))]
    rows = [
        GridRow(names[place], [cells.get(place, GridCell()) for cells in by_benchmark.values()])
        for place in places
    ]
    rows.sort(key=lambda row: row.worst)
    if len(rows) > _MOST_ROWS:
        note += f" These are {_MOST_ROWS} of {len(rows):,}."
    return [with_the_worst_first(Grid("where", list(by_benchmark), rows[:_MOST_ROWS], note))]
