"""`metrics` rules: numbers out of any program's logs and output files."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchbase.core import limits
from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_text
from benchbase.core.lines import LineSplitter
from benchbase.core.secrets import MASK
from benchbase.core.tables import read_table
from benchbase.core.text import printable
from benchbase.metrics.tally import Tally
from benchbase.stats.series import Moments
from benchbase.suite.model import MetricRule

Snapshot = dict[Path, tuple[int, int]]


class RuleError(Exception):
    pass


class NoMatch(RuleError):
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


def apply_rule(
    name: str, rule: MetricRule, logs: dict[str, Path], cwd: Path, before: Snapshot, tally: Tally
) -> float:
    found = Moments()
    if rule.given in tally.invalid_values:
        raise RuleError(f"got a '{rule.given}' that is not a finite number")
    if rule.given:
        found = tally.values.get(rule.given, found)
        source = f"the script gave no '{rule.given}'.{suggest(rule.given, tally.values)}"
    elif rule.file:
        files = [path for path in _glob(cwd, rule.file) if before.get(path) != _version(path)]
        for path in files:
            found.extend(_in_file(path, rule.key or name))
        named = ", ".join(str(path.relative_to(cwd)) for path in files[:5])
        source = f"'{rule.key or name}' in {named}" if files else f"a new file {rule.file}"
    else:
        stream, pattern = ("stdout", rule.stdout) if rule.stdout else ("stderr", rule.stderr or "")
        for value in _in_log(logs[stream], re.compile(pattern, re.MULTILINE)):
            found.extend([value])
        source = f"'{pattern}' in {stream}"
    if not found.count:
        raise NoMatch(f"matched nothing: {source if rule.given else f'looked for {source}'}")
    if not rule.reduce and not rule.given and found.low != found.high:
        raise RuleError(
            f"is ambiguous: {source} gave {found.count} values, from {found.low:g} to "
            f"{found.high:g}. Narrow the rule, or set reduce to first, last, mean, min, max or sum"
        )
    return found.reduced(rule.reduce or ("mean" if rule.given else "last"))


def _in_log(path: Path, pattern: re.Pattern[str]) -> Iterator[float]:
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
            for line in text.split("\n") if pattern.search(text) else ():
                for match in pattern.finditer(line):
                    end = match.end(pattern.groups)
                    if line.startswith(MASK, end):
                        raise RuleError(f"found a number in {path.name} with a secret masked in it")
                    yield _number(match[pattern.groups], path.name)


def _number(value: Any, where: str) -> float:
    text = str(value).strip()
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d*|[-+]?[1-9]\d{0,2}(,\d{3}){2,}", text):
        text = text.replace(",", "")
    if re.fullmatch(r"[-+]?\d+,\d+", text):
        raise RuleError(
            f"is ambiguous: the comma of '{text}' in {where} could mean decimals or thousands"
        )
    try:
        number = float(text.rstrip(".%"))  # a full stop after it often falls inside the pattern
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise RuleError(f"found '{text[:60]}' in {where}, which is not a finite number")
    return number


def _in_file(path: Path, key: str) -> list[float]:
    try:
        if path.suffix.lower() in (".csv", ".tsv"):
            table = read_table(path, a_title=key)
            column = table.find(key)
            if "nan" in map(str.lower, table.texts(column)):
                raise RuleError(f"found NaN in {path.name}, which is not a finite number")
            return [value for value in table.numbers(column) if value is not None]
        text = read_text(path, limits.CSV_FILE_BYTES)
        lines = text.splitlines() if path.suffix.lower() == ".jsonl" else [text]
        documents = [json.loads(line) for line in lines if line.strip()]
        found = [value for document in documents for value in _find(document, key)]
    except BenchError as error:
        raise RuleError(f"cannot be read: {str(error).rstrip('.')}") from None
    except (ValueError, RecursionError) as error:
        raise RuleError(f"cannot be read: {path.name} is not JSON ({error})") from None
    values = [item for value in found for item in (value if isinstance(value, list) else [value])]
    return [_number(value, path.name) for value in values]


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
