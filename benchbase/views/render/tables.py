"""What every renderer needs to know of a table's layout."""

import re

from benchbase.views.cells import Cell
from benchbase.views.document import Table

_NUMERIC = re.compile(r"[-+±]?[\d,.]+(e[-+]\d+)?%?( to .*| \(.*\))?|-|")


def numeric_columns(table: Table) -> list[bool]:
    """Say for each column whether it holds numbers, which are aligned to the right."""
    columns = [[row[position] for row in table.rows] for position in range(len(table.header))]
    return [
        position > 0 and any(cells) and all(map(_is_numeric, cells))
        for position, cells in enumerate(columns)
    ]


def _is_numeric(cell: str) -> bool:
    if isinstance(cell, Cell) and cell.order is not None:
        return not cell.link and cell[:1] in "-+±0123456789"
    return bool(_NUMERIC.fullmatch(cell))
