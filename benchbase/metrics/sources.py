"""Where a rule finds its numbers: a job's logs, and the files that it wrote."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.lines import LineSplitter
from benchbase.core.text import printable
from benchbase.metrics import numbers
from benchbase.metrics.numbers import Printed, UnreadableNumber
from benchbase.suite.model import MetricRule

Snapshot = dict[Path, tuple[int, int]]


class RuleError(Exception):
    pass


class EmptyFile(Exception):
    pass


def snapshot(folder: Path, rules: dict[str, MetricRule]) -> Snapshot:
    """The files that the rules could match, so that those a job wrote can be told apart."""
    paths = {path for rule in rules.values() if rule.file for path in _glob(folder, rule.file)}
    return {path: _version(path) for path in paths}


def _glob(folder: Path, pattern: str) -> list[Path]:
    # Python accepts ** only as a whole part of the path.
    pattern = re.sub(r"\*\*+(?=[^/*])", "**/*", pattern)
    pattern = re.sub(r"(?<=[^/*])\*\*+", "*", pattern)
    return sorted(path for path in folder.glob(pattern) if path.is_file())


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def new_files(folder: Path, pattern: str, before: Snapshot) -> list[Path]:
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
                    yield (found := numbers.in_match(match, rule.units, rule.decimal))
                    read_to = found.end
    except UnreadableNumber as error:
        raise _unreadable(error, path) from None


def _unreadable(error: UnreadableNumber, path: Path) -> RuleError:
    return RuleError(f"found '{error.text}' in {path.name}, which {error}")


def in_file(path: Path, key: str, rule: MetricRule) -> list[Printed]:
    try:
        text = read_text(path, limits.CSV_FILE_BYTES)
        is_table = path.suffix.lower() in (".csv", ".tsv")
        if text.strip() in ("", "{}", "[]", "null") or (
            is_table and not text.strip().splitlines()[1:]
        ):
            raise EmptyFile
        if is_table:
            return _in_table(path, key, rule)
        lines = text.splitlines() if path.suffix.lower() == ".jsonl" else [text]
        documents = [json.loads(line) for line in lines if line.strip()]
        found = [value for document in documents for value in _find(document, key)]
        items = [item for value in found for item in (value if type(value) is list else [value])]
        return [numbers.in_text(str(item), rule.units, rule.decimal) for item in items]
    except BenchError as error:
        raise RuleError(f"cannot be read: {str(error).rstrip('.')}") from None
    except UnreadableNumber as error:
        raise _unreadable(error, path) from None
    except (ValueError, RecursionError) as error:
        raise RuleError(f"cannot be read: {path.name} is not JSON ({error})") from None


def _in_table(path: Path, key: str, rule: MetricRule) -> list[Printed]:
    from benchbase.core.tables import read_table

    table = read_table(path, rule.decimal, a_title=key)
    column = table.find(key)
    if "nan" in map(str.lower, table.texts(column)):
        raise UnreadableNumber("NaN", "is not a finite number")
    values, units = table.numbers(column), table.units(column)
    texts = (f"{value!r} {units}" for value in values if value is not None)
    return [numbers.in_text(text, rule.units, ".") for text in texts]


def _find(document: Any, key: str) -> list[Any]:
    """A dotted path from the top, if there is one; else the key or path at any depth."""
    return ("." in key and _follow(document, key)) or [
        value for node in _nodes(document) for value in _follow(node, key)
    ]


def _follow(node: Any, path: str) -> list[Any]:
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
