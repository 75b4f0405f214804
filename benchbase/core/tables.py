"""The one reader of CSV files, as people and spreadsheets save them."""

import csv
import io
import math
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from benchbase.core import limits
from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_text
from benchbase.core.records import Struct

_SEPARATORS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "\u2013", "\u2014"}
_GROUPING = str.maketrans({**dict.fromkeys(" \xa0\u202f\u2009'\u2019"), "\u2212": "-"})
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?")
_UNIT = re.compile(r"(?<=\d)( ?%| [^\W\d][^\s\d]{0,11}|[mnuμ]?s|[kKMG]i?B)$")
_Row = tuple[int, list[str]]  # its line in the file, and its cells
_SWAP_MARKS = str.maketrans(".,", ",.")
_STATISTICS: dict[str, Sequence[Callable[[list[float]], float]]] = {
    "sum": [math.fsum],
    "median": [statistics.median],
    **dict.fromkeys(["average", "avg", "mean"], (statistics.fmean,)),
    **dict.fromkeys(["stdev", "std"], (statistics.pstdev, statistics.stdev)),
}


class AmbiguousDecimal(BenchError):
    pass


class CsvTable(Struct, frozen=True):
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row is in the file
    separator: str
    decimal: str | None
    units_row: list[str] = []  # under the header, if there is one

    def find(self, name: str) -> int:
        """Return a column's position. Letter case counts only where it tells two columns apart."""
        exact = [column for column, title in enumerate(self.header) if title == name]
        alike = [
            column for column, title in enumerate(self.header) if folded(title) == folded(name)
        ]
        columns = exact or alike
        if len(columns) != 1:
            raise BenchError(f"{self.path} has no column '{name}'.{suggest(name, self.header)}")
        return columns[0]

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def labels(self, column: int) -> list[str]:
        """Return texts that name groups, so that `CPU` and `cpu` both become the commoner of the two."""
        spellings: dict[str, str] = {}
        cells = self.texts(column)
        counts = Counter(cells).most_common()
        usual = {text: spellings.setdefault(folded(text), text) for text, _ in counts}
        return [usual[cell] for cell in cells]

    def is_numeric(self, column: int) -> bool:
        """Say whether most cells are numbers, so that a stray word is reported and is no category."""
        cells = [cell for cell in self.texts(column) if cell.lower() not in _MISSING]
        return 2 * sum(map(_looks_numeric, cells)) > len(cells)

    def numbers(self, column: int) -> list[float | None]:
        """Return a column's numbers, with None for an empty cell."""
        cells = self.texts(column)
        split = {
            cell: _digits_and_unit(cell)
            for cell in dict.fromkeys(cells)
            if cell.lower() not in _MISSING
        }
        distinct = {cell: text for cell, (text, _) in split.items()}
        mark = self.decimal or self._decimal_mark(column, list(distinct.values()))
        values = {cell: _number(text, mark) for cell, text in distinct.items()}
        for cell, line in zip(cells, self.lines, strict=True):
            if cell in values and values[cell] is None:
                raise BenchError(
                    f"{self.path}:{line}: '{cell[:40]}' in column '{self.header[column]}' is not a "
                    f"number with '{mark}' as its decimal mark. Correct it, or empty the cell."
                )
        if len(by_unit := {unit: cell for cell, (_, unit) in split.items()}) > 1:
            first, other = list(by_unit.values())[:2]
            raise BenchError(
                f"{self.path}:{self.lines[cells.index(other)]}: column '{self.header[column]}' "
                f"mixes units, as in '{first}' and '{other}'. Convert them to one."
            )
        return [values.get(cell) for cell in cells]

    def units(self, column: int) -> str:
        """Return what is written after each of a column's numbers."""
        cells = (cell for cell in self.texts(column) if cell.lower() not in _MISSING)
        return _digits_and_unit(next(cells, ""))[1]

    def stated_units(self, column: int) -> str:
        """Return the units after a column's numbers, under its title, or in brackets in its title."""
        in_title = re.search(
            r"[(\[]([^()\[\]]+)[)\]]$", unicodedata.normalize("NFKC", self.header[column])
        )
        in_row = self.units_row[column] if self.units_row else ""
        return self.units(column) or in_row or (in_title[1] if in_title else "")

    def _decimal_mark(self, column: int, texts: list[str]) -> str:
        marked = [text for text in texts if "," in text or "." in text]
        if not marked or (self.separator == "," and not any("," in text for text in marked)):
            return "."
        others = (_digits_and_unit(cell)[0] for row in self.rows for cell in row)
        mark = _evident_mark(marked) or _evident_mark(
            [cell for cell in others if _NUMERIC.fullmatch(cell)]
        )
        if mark or (self.separator != ";" and not any("," in text for text in marked)):
            return mark or "."
        line = self.lines[
            [_digits_and_unit(cell)[0] for cell in self.texts(column)].index(marked[0])
        ]
        raise AmbiguousDecimal(
            f"{self.path}:{line}: '{marked[0]}' in column '{self.header[column]}' could hold a "
            "decimal mark or a thousands separator. Say which with --decimal , or --decimal ."
        )


def folded(title: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", title)).strip().casefold()


def _looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(_digits_and_unit(cell)[0]))


def _digits_and_unit(cell: str) -> tuple[str, str]:
    """Return a cell's digits and marks, and the unit written after them."""
    text = unicodedata.normalize("NFKC", cell)
    unit = match[0] if (match := _UNIT.search(text)) else ""
    return text.removesuffix(unit).translate(_GROUPING), unit.strip()


def _number(text: str, mark: str) -> float | None:
    text = text.translate(_SWAP_MARKS) if mark == "," else text
    if not _NUMERIC.fullmatch(text) or not _WITH_POINT.fullmatch(text):
        return None
    value = float(text.replace(",", ""))
    return value if math.isfinite(value) else None


def _evident_mark(texts: list[str]) -> str | None:
    """Return the decimal mark of the first number that can be read only one way."""
    for text in texts:
        marks = [mark for mark in ".," if _number(text, mark) is not None]
        if len(marks) == 1:
            return marks[0]
    return None


def read_table(path: Path, decimal: str | None = None, a_title: str | None = None) -> CsvTable:
    """Read a CSV file. `a_title` is a column that it is known to have, if a program wrote it."""
    return table_of(read_text(path, limits.CSV_FILE_BYTES), path, decimal, a_title)


def table_of(
    text: str, path: Path, decimal: str | None = None, a_title: str | None = None
) -> CsvTable:
    """Return the table in a text, as `read_table` does. `path` only names it in messages."""
    if "\0" in text:
        raise BenchError(f"{path} is not a text file. Save the sheet as CSV (UTF-8).")
    try:
        separator = _separator_of(text, a_title)
        rows = _split(text, separator)
    except csv.Error as error:
        raise BenchError(f"{path}: {error}. Check for a quote that is never closed.") from None
    if not rows:
        raise BenchError(f"{path} is empty. It needs a header and rows of values.")
    titled = (index for index, (_, row) in enumerate(rows[:50]) if _has_title(row, a_title))
    known_start = next(titled, None)
    start = _header_position(rows) if known_start is None else known_start
    header_line, header = rows[start]
    body = rows[start + 1 :]
    if known_start is None and all(_looks_numeric(title) for title in _without_label(header)):
        raise BenchError(f"{path}:{header_line}: the first row holds numbers. Add column names.")
    units = []
    if body and _is_units(body[0][1]):
        units = body.pop(0)[1] + [""] * len(header)
    if len(header) > 1:
        body = _without_closing_rows(body)
    body = [(line, row) for line, row in body if row != header]
    for line, row in body:
        if len(row) > len(header):
            raise BenchError(
                f"{path}:{line}: {len(row)} cells under a header of {len(header)} (line "
                f"{header_line}). Put values that hold '{separator}' in quotes, or name each column."
            )
        row.extend([""] * (len(header) - len(row)))
    columns = [
        column
        for column, title in enumerate(header)
        if title or any(row[column] for _, row in body)
    ]
    titles = [header[column] or f"column {column + 1}" for column in columns]
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise BenchError(
            f"{path}:{header_line}: two columns are named '{repeated[0]}'. Rename one."
        )
    if not body:
        raise BenchError(f"{path} has a header and no rows of values.")
    cells = [[row[column] for column in columns] for _, row in body]
    units = [units[column].strip("[]()-") for column in columns if units]
    return CsvTable(path, titles, cells, [line for line, _ in body], separator, decimal, units)


def _separator_of(text: str, a_title: str | None) -> str:
    def fit(separator: str) -> tuple[bool, tuple[int, int]]:
        rows = _split(text[:20_000], separator)
        # Finding a known title settles it, however many other separators the cells hold.
        shows_the_title = any(len(row) > 1 and _has_title(row, a_title) for _, row in rows[:50])
        return shows_the_title, _regularity(rows)

    return max(_SEPARATORS, key=fit)


def _has_title(row: list[str], title: str | None) -> bool:
    if not title:
        return False
    return folded(title) in map(folded, row)


def _split(text: str, separator: str) -> list[_Row]:
    """Return the rows, without blank ones, comments and empty cells at the end."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if not cells or cells == ["#"]:  # beside other cells, a lone # is a column's title
            continue
        if cells[0].startswith(("# ", "```")) or cells[0].lower() == "sep=":
            if rows or len(cells) == 1:
                continue
            cells[0] = cells[0].removeprefix("# ")  # a header, as NumPy writes it
        rows.append((reader.line_num, cells))
    return rows


def _regularity(rows: list[_Row]) -> tuple[int, int]:
    """Score a separator. With the right one, most rows agree on a width and none holds another."""
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    unsplit = sum(any(separator in cell for cell in row for separator in ";\t|") for _, row in rows)
    return max(widths.values(), default=0) - unsplit, max(widths, default=0)


def _header_position(rows: list[_Row]) -> int:
    """Return the last full-width row of words above the first row of values.

    The table's titles lie above that.
    """
    widths = Counter(len(row) for _, row in rows[-200:] if _has_number(_without_label(row)))
    usual = max(widths, key=lambda width: (widths[width], width), default=len(rows[-1][1]))
    header = None
    for index, (_, row) in enumerate(rows[:50]):
        is_values = _has_number(_without_label(row)) or any(
            cell.lower() in _MISSING for cell in row[1:]
        )
        if len(row) < usual:
            continue
        is_below_a_header = is_values or _is_units(row)
        if header is not None and is_below_a_header and len(row) <= len(rows[header][1]):
            return header
        header = index
    return next(index for index, (_, row) in enumerate(rows) if len(row) >= usual)


def _without_label(row: list[str]) -> list[str]:
    """Return a row without its first cell, which may be a label, unless that is all of it."""
    return row[1:] if len(row) > 1 else row


def _has_number(cells: list[str]) -> bool:
    return any(map(_looks_numeric, cells))


def _is_units(row: list[str]) -> bool:
    """Say whether a row under the header holds units, as in `,ms,GB`, `-,-` or `[-],[ms]`."""
    has_words = any(cell.lower() not in _MISSING for cell in row) or row.count("-") > 1
    return has_words and not _has_number(row) and (row[0].lower() in _MISSING or row[-1][0] in "([")


def _without_closing_rows(body: list[_Row]) -> list[_Row]:
    """Leave out footnotes and statistics. An operator, say, may be named `mean` too, and is kept."""

    def label(row: list[str]) -> str:
        return row[0].lower().rstrip(":")

    end = len(body)
    while end > 1 and (_is_footnote(body[end - 1][1]) or label(body[end - 1][1]) in _STATISTICS):
        end -= 1
    counts = Counter(label(row) for _, row in body)
    kept = body[:end]
    above = [row for _, row in kept]
    for line, row in body[end:]:
        if _is_footnote(row):
            continue
        if counts[label(row)] > 1 or not _is_a_summary(row, above, _STATISTICS[label(row)]):
            kept.append((line, row))
            above.append(row)
    return kept


def _is_footnote(row: list[str]) -> bool:
    is_sentence = (
        len(row) == 1 and (row[0].count(" ") > 1 or ": " in row[0]) and not row[0][0].isdigit()
    )
    return is_sentence or row[0].lower().rstrip(":") in ("total", "totals", "grand total")


def _is_a_summary(
    row: list[str], above: list[list[str]], ways: Sequence[Callable[[list[float]], float]]
) -> bool:
    """Say whether a row sums up those above it.

    It does if it lacks cells, if its label is the only word in that column, or if each of its
    numbers is the statistic that it names.
    """

    def matches(column: int, mark: str) -> bool:
        stated = _number(_digits_and_unit(row[column])[0], mark)
        cells = [other[column] for other in above if column < len(other)]
        numbers = (_number(_digits_and_unit(cell)[0], mark) for cell in cells)
        values = [value for value in numbers if value is not None]
        if stated is None or len(values) < 2:
            return False
        rounding = 0.51 * 10 ** -len(row[column].partition(mark)[2])
        return any(abs(way(values) - stated) <= max(rounding, 0.005 * abs(stated)) for way in ways)

    if "" in row or len(row) < len(above[0]) or all(other[0][:1].isdigit() for other in above):
        return True
    numeric = [column for column, cell in enumerate(row) if _looks_numeric(cell)]
    return all(matches(column, ".") or matches(column, ",") for column in numeric)
