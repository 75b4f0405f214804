"""Where a rule finds its numbers: a job's logs, and the files that it wrote."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jmespath
from jmespath.exceptions import JMESPathError

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.lines import LineSplitter
from benchbase.core.text import printable
from benchbase.metrics import numbers
from benchbase.metrics.numbers import Printed, UnreadableNumber
from benchbase.metrics.readers import find_reader
from benchbase.metrics.readers.embedded_json import json_documents
from benchbase.metrics.readers.parsing import Unreadable
from benchbase.suite.model import Benchmark, MetricRule
from benchbase.suite.programs import ReaderSettings

if TYPE_CHECKING:
    from benchbase.core.tables import CsvTable

_COUNTS_STEPS = re.compile(r"(?i)step|epoch|iter|timestamp")
_NEED_EVERY_ROW = ("min", "max", "sum")

FileVersions = dict[Path, tuple[int, int]]


class RuleError(Exception):
    pass


class EmptyFile(Exception):
    pass


def result_files(benchmark: Benchmark) -> list[str]:
    """Return globs for the files that the benchmark's rules and its reader may read."""
    patterns = [rule.file for rule in benchmark.metrics.values() if rule.file]
    return [*patterns, *reader_files(benchmark.reader)]


def reader_files(settings: ReaderSettings | None) -> Sequence[str]:
    if settings is None:
        return ()
    return [settings.file] if settings.file else find_reader(settings.name).files


def snapshot(folder: Path, patterns: Sequence[str]) -> FileVersions:
    """Return the files that are there already, so that those a job wrote can be told apart."""
    paths = {path for pattern in patterns for path in _glob(folder, pattern)}
    return {path: _version(path) for path in paths}


def _glob(folder: Path, pattern: str) -> list[Path]:
    # Python accepts ** only as a whole part of the path.
    pattern = re.sub(r"\*\*+(?=[^/*])", "**/*", pattern)
    pattern = re.sub(r"(?<=[^/*])\*\*+", "*", pattern)
    return sorted(path for path in folder.glob(pattern) if path.is_file())


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def new_files(folder: Path, pattern: str, before: FileVersions) -> list[Path]:
    return [path for path in _glob(folder, pattern) if before.get(path) != _version(path)]


def lines_matching(path: Path, pattern: re.Pattern[str]) -> Iterator[str]:
    splitter = LineSplitter()
    with path.open("rb") as file:
        at_end = False
        while not at_end:
            chunk = file.read(2**20)
            at_end = not chunk
            lines = b"\n".join(splitter.feed(chunk) if chunk else splitter.finish())
            text = printable(
                lines.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
            )
            if pattern.search(text):
                yield from filter(pattern.search, text.split("\n"))


def in_log(path: Path, pattern: str, rule: MetricRule) -> Iterator[Printed]:
    compiled = re.compile(pattern, re.MULTILINE)
    try:
        for line in lines_matching(path, compiled):
            read_to = 0
            for match in compiled.finditer(line):
                if match.start(compiled.groups) >= read_to or not read_to:  # not the rest of one
                    printed = numbers.in_match(match, rule.units, rule.decimal)
                    read_to = printed.end
                    yield printed
    except UnreadableNumber as error:
        raise _unreadable(error, path) from None


def _unreadable(error: UnreadableNumber, path: Path) -> RuleError:
    return RuleError(f"found '{error.text}' in {path.name}, which {error}")


def in_file(path: Path, key: str, rule: MetricRule) -> list[Printed]:
    """Return the numbers under a key in a JSON or CSV file.

    The file may be a job's standard output, where JSON or CSV may stand among other lines.
    """
    try:
        text = read_text(path, limits.CSV_FILE_BYTES)
        kind = path.suffix.lower()
        is_table = kind in (".csv", ".tsv")
        has_only_a_header = is_table and len(text.strip().splitlines()) < 2
        if has_only_a_header or text.strip() in ("", "{}", "[]", "null"):
            raise EmptyFile
        if kind == ".stdout":
            text = printable(text)
            documents = list(json_documents(text))
            is_table = not documents
        elif not is_table:
            lines = text.splitlines() if kind == ".jsonl" else [text]
            documents = [json.loads(line) for line in lines if line.strip()]
        if is_table:
            return _in_table(text, path, key, rule)
        values = _in_documents(documents, path, key, rule)
        return [numbers.in_text(str(value), rule.units, rule.decimal) for value in _flat(values)]
    except (BenchError, Unreadable, JMESPathError) as error:
        raise RuleError(f"cannot be read: {' '.join(str(error).split()).rstrip('.')}") from None
    except UnreadableNumber as error:
        raise _unreadable(error, path) from None
    except (ValueError, RecursionError) as error:
        raise RuleError(f"cannot be read: {path.name} is not JSON ({error})") from None


def _in_documents(documents: list[Any], path: Path, key: str, rule: MetricRule) -> list[Any]:
    values = [value for document in documents for value in _find(document, key)]
    if values or not _is_query(key):
        return values
    values = [value for document in documents for value in _queried(document, key)]
    if not values:  # the lines of JSON Lines are the rows of one list
        values = _queried(documents, key)
        documents = [documents]
    if rule.reduce in _NEED_EVERY_ROW and _skips_a_null(documents, key):
        raise _lacks_a_row(rule, path, key)
    return values


def _in_table(text: str, path: Path, key: str, rule: MetricRule) -> list[Printed]:
    from benchbase.core.tables import table_of

    picks_rows = key.startswith(("[?", "[0]", "[-", "[*]")) or "([" in key
    title = key
    if picks_rows:  # the last name in such a query is a column's
        quoted, bare = re.findall(r'"([^"]+)"|(\w+)', key)[-1]
        title = quoted or bare
    table = table_of(text, path, rule.decimal, a_title=title)
    # A training log leaves cells empty by design, where a row for each device does not.
    is_a_log = any(map(_COUNTS_STEPS.search, table.header))
    needs_every_row = rule.reduce in _NEED_EVERY_ROW and not is_a_log
    if picks_rows:
        rows, query = _rows_and_query(table, key)
        if needs_every_row and _skips_a_null([rows], query):
            raise _lacks_a_row(rule, path, key)
        texts = list(map(str, _flat(_queried(rows, query))))
    else:
        column = table.find(key)
        if "nan" in map(str.lower, table.texts(column)):
            raise UnreadableNumber("NaN", "is not a finite number")
        values = table.numbers(column)
        units = table.units(column)
        if needs_every_row and None in values:
            raise _lacks_a_row(rule, path, key)
        texts = [f"{value!r} {units}" for value in values if value is not None]
    return [numbers.in_text(text, rule.units, ".") for text in texts]


def _lacks_a_row(rule: MetricRule, path: Path, key: str) -> RuleError:
    return RuleError(f"lacks a part of its {rule.reduce}: a row of {path.name} has no {key}")


def _skips_a_null(documents: list[Any], query: str) -> bool:
    """Say whether a query picks a null, which JMESPath leaves out of a list without a word."""
    if "null" in query:  # its author has decided what becomes of them
        return False
    # An empty object is as false as null to a filter, but is not left out.
    return any({} in _flat(_queried(_nulls_emptied(document), query)) for document in documents)


def _nulls_emptied(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _nulls_emptied(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_nulls_emptied(item) for item in node]
    return {} if node is None else node


def _rows_and_query(table: "CsvTable", query: str) -> tuple[list[dict[str, Any]], str]:
    """Make each row an object. CSV does not tell 8 from '8', so a query may write either."""
    columns: dict[str, Sequence[Any]] = {}
    for column, title in enumerate(table.header):
        columns[title] = table.texts(column)
        if title in query and table.is_numeric(column):
            values = table.numbers(column)
            units = table.units(column)
            columns[title] = [
                f"{value!r} {units}" if units and value is not None else value for value in values
            ]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return rows, re.sub(r"'(-?(?:0|[1-9]\d*)(?:\.\d+)?)'", r"`\1`", query)


def _is_query(key: str) -> bool:
    with suppress(JMESPathError):
        return bool(re.search(r'[\[*|("]', key) and jmespath.compile(key))
    return False


def _queried(document: Any, query: str) -> list[Any]:
    answer = jmespath.search(query, document)
    return [] if answer is None or answer == [] else [answer]


def _flat(values: list[Any]) -> list[Any]:
    flat = []
    for value in values:
        if type(value) is list:
            flat += _flat(value)
        else:
            flat.append(value)
    return flat


def _find(document: Any, key: str) -> list[Any]:
    """Return the value at a dotted path from the top, or else all under the key at any depth."""
    if "." in key and (from_the_top := _follow(document, key)):
        return from_the_top
    return [value for node in _nodes(document) for value in _follow(node, key)]


def _follow(node: Any, path: str) -> list[Any]:
    """Return the value at a dotted path in a list of one, or an empty list if there is none."""
    children = dict(enumerate(node)) if isinstance(node, list) and path[:1].isdigit() else node
    if not isinstance(children, dict):
        return []
    if path in children:
        return [children[path]]
    head, _, rest = path.partition(".")
    step = int(head) if isinstance(node, list) and head.isdecimal() else head
    if step not in children:
        return []
    return _follow(children[step], rest) if rest else [children[step]]


def _nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from _nodes(child)
