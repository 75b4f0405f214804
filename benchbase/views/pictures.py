"""What a web page draws: charts, grids of results, small trends and flame graphs."""

import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from benchbase.core.records import Struct
from benchbase.core.verdicts import Word
from benchbase.views.cells import Cell

# Positions in the palette of render/vega.py.
BLUE, ORANGE, RED, GREEN, GREY = 0, 1, 2, 3, 6
_LEAST_SPAN = 0.1  # on each side of the usual value, so that a spread of 1% looks like 1%

Style = Literal["lines", "dashes", "markers", "rings", "crosses", "gaps", "diamonds", "bars"]


class Trace(Struct, frozen=True):
    name: str
    x: Sequence[float | str | None]
    y: Sequence[float | None]
    style: Style
    labels: Sequence[str] = ()
    intervals: Sequence[tuple[float, float] | None] = ()
    colour: int | None = None
    links: Sequence[str] = ()


class Chart(Struct, frozen=True, kw_only=True):
    traces: Sequence[Trace]
    title: str = ""
    x_title: str = ""
    y_title: str = ""
    level: tuple[str, float | None] = ("", None)  # a horizontal line, and what it stands for
    marks: Sequence[float] = ()  # vertical lines
    wide: bool = False
    from_zero: bool = True
    log_x: bool = False
    log_y: bool = False
    x_ticks: Sequence[int] = ()  # where only whole numbers make sense
    dated: bool = False  # x is in seconds since 1970
    better: str | None = None  # is drawn upward
    units: str = ""


class Charts(Struct, frozen=True):
    charts: Sequence[Chart]


class Shade(Word):
    """The tint of a grid's cell. Each is a class of page.css."""

    NONE = ""
    SHORT = "short"
    SUSPECT = "slow"
    BAD = "slowest"


class GridCell(NamedTuple):
    text: str = ""
    shade: Shade = Shade.NONE
    tip: str = ""
    order: float = 0


class GridRow(NamedTuple):
    name: str
    cells: Sequence[GridCell]
    verdict: str = ""

    @property
    def worst(self) -> float:
        return min(cell.order for cell in self.cells)


class Grid(Struct, frozen=True):
    corner: str
    columns: Sequence[str]
    rows: Sequence[GridRow]
    note: str


class TilePoint(NamedTuple):
    """Its place is in hundredths of the tile's width and height."""

    x: float
    y: float
    run: int  # a position in Tiles.runs
    value: str


class Tile(Struct, frozen=True, kw_only=True):
    """A small trend."""

    name: Cell
    value: str
    standing: Cell
    line: str  # an SVG path
    failures: list[float]  # the x of each
    points: list[TilePoint]
    dates: str


class Tiles(Struct, frozen=True):
    tiles: Sequence[Tile]
    runs: Sequence[tuple[str, str]]  # the date and the link of each


class FlameBox(NamedTuple):
    """One function of a flame graph. Its edge and width are shares of the whole."""

    depth: int
    left: float
    width: float
    name: str
    place: str
    hue: int


class Flame(Struct, frozen=True):
    boxes: Sequence[FlameBox]


def shown_range(values: Sequence[float]) -> tuple[float, float]:
    """Return the ends of an axis on which a small spread looks small."""
    usual = statistics.median(values)
    margin = _LEAST_SPAN * abs(usual) if any(values) else 1
    return min(*values, usual - margin), max(*values, usual + margin)
