"""JSON documents among the other lines of a log."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchbase.metrics.readers.parsing import NotItsOutput, Unreadable, cut_at, only_one

_OPENING = r'(\{\s*"|\[\s*\{\s*")'
_START = re.compile(rf"(?:^|(?<=[}}\]]))[ \t]*{_OPENING}|^[{{\[]$", re.MULTILINE)
_UNINDENTED_START = re.compile(rf"^{_OPENING}", re.MULTILINE)
_LINE = re.compile(r".*\n?")
# How the lines of an indented document begin. Whatever else stands among them is another program's.
_LINE_OF_A_DOCUMENT = re.compile(
    r'\s*[",}\]]|\s+[{\[]\s*($|["{}\[\]])|\s+(-?\d+(\.\d|e[-+]?\d|,|\s*$)|(true|false|null),?\s*$)'
)


class Embedded(NamedTuple):
    start: int
    end: int
    document: Any  # None if it is cut short or damaged
    damaged_at: int = 0  # a position in the text


def scan(text: str) -> Iterator[Embedded]:
    """Yield the documents that start a line, whole or not."""
    position = 0
    while opening := _START.search(text, position):
        if not opening[1]:  # a lone bracket opens one only if stray lines hide its first key
            mended = _without_stray_lines(text, opening.start())
            position = opening.end()
            if mended and re.match(_OPENING, json.dumps(mended.document)):
                position = mended.end
                yield mended
            continue
        start = opening.start(1)
        try:
            document, position = json.JSONDecoder().raw_decode(text, start)
            embedded = Embedded(start, position, document)
        except json.JSONDecodeError as error:
            end = _end_of_damage(text, start, error.pos)
            embedded = _without_stray_lines(text, start) or Embedded(start, end, None, error.pos)
        position = embedded.end
        yield embedded


def _end_of_damage(text: str, start: int, damaged_at: int) -> int:
    line_end = text.find("\n", start)
    if damaged_at <= line_end:  # it is one line, which may never have been JSON
        return line_end
    following = _UNINDENTED_START.search(text, start + 1)
    return following.start() if following else len(text)


def _without_stray_lines(text: str, start: int) -> Embedded | None:
    """Read an indented document in which other programs' lines have landed."""
    lines: list[str] = []
    for match in _LINE.finditer(text, start):
        line = match[0]
        is_opening = line.rstrip() in ("{", "[")
        if not lines and not is_opening:  # it is not indented
            return None
        if lines and is_opening:  # the next document has begun
            return None
        if is_opening or _LINE_OF_A_DOCUMENT.match(line):
            lines.append(line)
        if line.rstrip() in ("}", "]"):
            try:
                return Embedded(start, match.end(), json.loads("".join(lines)))
            except json.JSONDecodeError:
                return None
    return None


def _damage(text: str, embedded: Embedded) -> Unreadable:
    line = text.count("\n", 0, embedded.damaged_at) + 1
    return Unreadable(f"its JSON is cut short or damaged, at line {line} of that output")


def json_documents(text: str) -> Iterator[Any]:
    """Yield every document, and raise Unreadable at one that is not whole."""
    for embedded in scan(text):
        if embedded.document is None:
            raise _damage(text, embedded)
        yield embedded.document


def json_with(text: str, key: str, *other_keys: str) -> list[dict[str, Any]]:
    """Return the objects that have these keys. Damage counts only where the first key shows."""
    if f'"{key}"' not in text:
        return []
    objects = []
    for embedded in scan(text):
        document = embedded.document
        if document is None and f'"{key}"' in text[embedded.start : embedded.end]:
            raise _damage(text, embedded)
        for candidate in document if isinstance(document, list) else [document]:
            if isinstance(candidate, dict) and candidate.keys() >= {key, *other_keys}:
                objects.append(candidate)
    return objects


def the_json_with(text: str, key: str, *other_keys: str) -> dict[str, Any]:
    objects = json_with(text, key, *other_keys)
    if not objects:
        raise NotItsOutput
    only_one(len(objects))
    return objects[0]


def split_json(text: str) -> list[str]:
    """Cut a log after each of its documents."""
    return cut_at(text, [embedded.end for embedded in scan(text)])
