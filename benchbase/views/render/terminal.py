"""A document as plain text, coloured and fitted to the width only on a terminal."""

import io
import os
import shutil
from collections.abc import Sequence

from benchbase.core.text import printable
from benchbase.views.cells import Cell, Tone
from benchbase.views.document import Block, Code, Document, Fold, Log, Notice, OnPage, Table
from benchbase.views.render.tables import numeric_columns

_COLOURS = {Tone.GOOD: "green", Tone.BAD: "red", Tone.WARN: "yellow", Tone.PLAIN: ""}
_LONGEST_WORD = 32
_GAP = 2  # between two columns
_UNLIMITED_WIDTH = 10_000


def as_text(document: Document, is_terminal: bool = False) -> str:
    paragraphs = [printable("\n".join(filter(None, [document.first_line, document.about])))]
    for section in document.sections_as_text:
        paragraphs += _paragraphs(section.blocks, is_terminal)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _paragraphs(blocks: Sequence[Block], is_terminal: bool) -> list[str]:
    """A table stands apart. All other blocks run on, line after line."""
    paragraphs = []
    waiting: list[Block] = []
    for block in blocks:
        if isinstance(block, Table):
            paragraphs.append(printable("\n".join(as_lines(waiting))))
            paragraphs += [printable(block.title), _table(block, is_terminal)]
            waiting = []
        else:
            waiting.append(block)
    return [*paragraphs, printable("\n".join(as_lines(waiting)))]


def as_lines(blocks: Sequence[Block]) -> list[str]:
    """Return blocks as the lines that a terminal, a notification or a JUnit file shows."""
    return [line for block in blocks for line in _lines(block)]


def _lines(block: Block) -> list[str]:
    match block:
        case str():
            return [block]
        case Table():
            return _table(block, is_terminal=False).splitlines()
        case Code(is_file=True):
            return [f"# {block.title}", *block.text.splitlines()]
        case Code():
            return [f"{block.title}: {block.text}"]
        case Log():
            return [f"| {line}" for line in block.text.splitlines()]
        case Fold():
            return [block.title]
        case Notice():
            prefix = "" if block.lines_name_their_subject else f"{block.subject}: "
            lines = [prefix + line for line in as_lines(block.lines) or [block.tag]]
            return lines + [f"  {line}" for line in as_lines(block.details)]
        case OnPage():
            return []


def _table(table: Table, is_terminal: bool) -> str:
    import rich.console
    import rich.table
    from rich.text import Text

    if not table.rows:
        return ""
    width = shutil.get_terminal_size().columns if is_terminal else _UNLIMITED_WIDTH
    if sum(_narrowest(table)) + _GAP * (len(table.header) - 1) > width:
        table = _stacked(table)
    drawn = rich.table.Table(
        box=None, pad_edge=False, header_style="bold", show_header=any(table.header)
    )
    columns = zip(table.header, numeric_columns(table), _widths(table, width), strict=True)
    for title, is_numeric, room in columns:
        drawn.add_column(
            Text(printable(title)),
            justify="right" if is_numeric else "left",
            overflow="fold",
            max_width=room,
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell), style=_colour(cell)) for cell in row))
    buffer = io.StringIO()
    is_coloured = is_terminal and not os.environ.get("NO_COLOR")
    rich.console.Console(file=buffer, width=width, force_terminal=is_coloured).print(drawn)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _colour(cell: str) -> str:
    return _COLOURS[cell.tone] if isinstance(cell, Cell) else ""


def _narrowest(table: Table) -> list[int]:
    """Return the width of each column at which no word or number is split."""
    columns = zip(table.header, *table.rows, strict=True)
    longest_words = (max(map(len, " ".join(cells).split()), default=1) for cells in columns)
    return [min(_LONGEST_WORD, length) for length in longest_words]


def _widths(table: Table, width: int) -> list[int]:
    """Give each column its narrowest, and the spare width first to those that want the least."""
    from rich.cells import cell_len

    widths = _narrowest(table)
    columns = zip(table.header, *table.rows, strict=True)
    lacking = [
        max(cell_len(printable(cell)) for cell in cells) - narrowest
        for cells, narrowest in zip(columns, widths, strict=True)
    ]
    spare = max(0, width - sum(widths) - _GAP * (len(widths) - 1))
    for served, column in enumerate(sorted(range(len(widths)), key=lacking.__getitem__)):
        fair_share = spare // (len(widths) - served)
        added = min(max(0, lacking[column]), fair_share)
        widths[column] += added
        spare -= added
    return widths


def _stacked(table: Table) -> Table:
    """Give each cell a line of its own, for a terminal in which the columns do not fit."""
    rows: list[Sequence[str]] = []
    for row in table.rows:
        if rows:
            rows.append(["", ""])
        rows += zip(table.header, row, strict=True)
    return Table(["", ""], rows)
