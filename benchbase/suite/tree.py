"""YAML as plain containers that remember where each key was written.

Scalars stay text. What `010` or `no` means depends on the key it ends up under, which is known
only after merging.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WORDS = {
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys(["null", "Null", "NULL", "~", ""]),
}
DELETE = object()


class Place(Struct, frozen=True):
    source: str
    line: int | None
    folder: Path  # what a relative path written here starts from
    is_override: bool = False

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source

    def error(self, message: str) -> BenchError:
        return BenchError(f"{self}: {message}")


class Plain(str):
    """A scalar written without quotes."""

    def word(self) -> bool | str | None:
        """Return `true`, `false` and `null` as such, and anything else as it was written."""
        return _WORDS.get(self, str(self))

    def typed(self) -> Any:
        """Return its value in YAML 1.2."""
        if _INTEGER.fullmatch(self):
            return int(self)
        return float(self) if _FLOAT.fullmatch(self) else self.word()


class Tree(dict[str, Any]):
    """A mapping, with the place of each key."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place) -> "Tree":
        self[key] = value
        self.places[key] = place
        return self

    def copy(self) -> "Tree":
        tree = Tree()
        tree.update(self)
        tree.places.update(self.places)
        return tree

    def without(self, key: str) -> "Tree":
        tree = self.copy()
        tree.pop(key, None)
        return tree

    def place_of(self, *path: object) -> Place:
        """Return the place of the deepest key that exists along `path`. The first key must exist."""
        node: Any = self
        place = self.places[str(path[0])]
        for step in path:
            if isinstance(node, Tree) and step in node:
                place = node.places[str(step)]
                node = node[str(step)]
            elif isinstance(node, list) and isinstance(step, int) and step < len(node):
                node = node[step]
        return place


def is_null(value: Any) -> bool:
    return isinstance(value, Plain) and value.word() is None


def nest(path: list[str], value: Any, place: Place) -> Tree:
    """Return a tree that holds only this value, under the keys of `path`."""
    first, *deeper = path
    return Tree().put(first, nest(deeper, value, place) if deeper else value, place)


def merge(under: Tree, over: Tree) -> Tree:
    """Return `over` on top of `under`, changing neither."""
    merged = under.copy()
    merged.places |= over.places  # a deleted key keeps the place that deleted it
    for key, value in over.items():
        old = under.get(key)
        place = over.places[key]
        if value is DELETE and key in under:
            del merged[key]
        elif isinstance(old, Tree) and isinstance(value, Tree):
            merged[key] = merge(old, value)
        elif isinstance(old, Tree):
            raise place.error(
                f"'{key}' is a mapping at {under.places[key]}, so it must be one here too. "
                "Set its keys one by one, or drop it with !delete."
            )
        elif isinstance(old, list) and isinstance(value, Tree):
            if list(value) != ["append"] or not isinstance(value["append"], list):
                raise place.error(
                    f"'{key}' is a list at {under.places[key]}. "
                    "Replace it with a list, or extend it with {append: [...]}."
                )
            merged[key] = old + value["append"]
        else:
            merged[key] = value
    return merged


def count_values(value: Any) -> int:
    if isinstance(value, dict):
        return 1 + sum(map(count_values, value.values()))
    if isinstance(value, list):
        return 1 + sum(map(count_values, value))
    return 1


class Parser:
    """Parses the texts of one suite, which share one limit on size."""

    def __init__(self) -> None:
        self._values = 0

    def parse(self, text: str, origin: Place) -> Any:
        """Return the one document in `text`, or None if it is empty."""
        self._origin = origin
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._deepest = 0
        self._events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        document = None
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    node = self._node(event, 0)
                    if document is not None and not is_null(node):
                        raise self._place_of(event).error(
                            "A second document starts. Remove the '---'."
                        )
                    document = document if is_null(node) else node
        except yaml.YAMLError as error:
            raise self._syntax_error(error, text) from None
        return document

    def _place_of(self, event: Any) -> Place:
        line = event.start_mark.line + 1 if self._origin.line else None
        return Place(self._origin.source, line, self._origin.folder, self._origin.is_override)

    def _count_against_limits(self, values: int, depth: int, event: Any) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if self._values > limits.SUITE_VALUES:
            raise self._place_of(event).error(
                f"With its aliases and includes the suite is over the limit of "
                f"{limits.SUITE_VALUES:,} values. Split it, or share settings through inherits."
            )
        if depth > limits.NESTING:
            raise self._place_of(event).error(
                f"Nesting is over the limit of {limits.NESTING} levels. Flatten it."
            )

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._place_of(event).error(
                    f"*{event.anchor} has no complete &{event.anchor} above it. "
                    "If it is text, put it in quotes."
                )
            value, size, height = self._anchors[event.anchor]
            self._count_against_limits(size, depth + height, event)
            return value
        values_before = self._values
        deepest_before = self._deepest
        self._deepest = depth
        self._count_against_limits(1, depth, event)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.tag:
            value = self._tagged(event, value)
        if event.anchor:
            size = self._values - values_before
            height = self._deepest - depth
            self._anchors[event.anchor] = (value, size, height)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> str:
        return str(event.value) if event.style else Plain(event.value)

    def _tagged(self, event: Any, value: Any) -> Any:
        if event.tag == "!delete":
            return DELETE
        if event.tag == "!expand-dot" and isinstance(value, Tree):
            expanded = Tree()
            for key, item in value.items():
                path = key.split(".", limits.NESTING)
                expanded = merge(expanded, nest(path, item, value.places[key]))
            return expanded
        kind = event.tag.removeprefix("tag:yaml.org,2002:")
        if kind not in ("str", "int", "float", "bool", "null", "seq", "map"):
            raise self._place_of(event).error(
                f"Unknown tag {kind}. If it is text, put it in quotes."
            )
        return str(value) if kind == "str" else value

    def _mapping(self, depth: int) -> Tree:
        written, merged = Tree(), Tree()
        for event in self._children():
            place = self._place_of(event)
            key = self._node(event, depth)
            value = self._node(next(self._events), depth)
            if not isinstance(key, str):
                raise place.error("A key must be text. Put a value that starts with { in quotes.")
            if key in written:
                raise place.error(
                    f"Duplicate key '{key}', first written at {written.places[key]}. Keep one of them."
                )
            if key != "<<":
                written.put(str(key), value, place)
                continue
            for source in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(source, Tree):
                    raise place.error("<< takes an alias of a mapping, such as *defaults.")
                merged.update(source)
                merged.places.update(source.places)
        merged.update(written)
        merged.places.update(written.places)
        return merged

    def _syntax_error(self, error: yaml.YAMLError, text: str) -> BenchError:
        lines = text.splitlines()
        if mark := getattr(error, "problem_mark", None):
            number = mark.line + 1
            problem = str(getattr(error, "problem", ""))
        else:
            unprintable = yaml.reader.Reader.NON_PRINTABLE.search(text)
            number = text.count("\n", 0, unprintable.start() if unprintable else 0) + 1
            problem = "it holds a control character, or is not UTF-8"
        line = lines[number - 1] if number <= len(lines) else ""
        if "depth" in problem:
            remedy = f"Nesting is over the limit of {limits.NESTING} levels. Flatten it."
        elif "\t" in line[: len(line) - len(line.lstrip())]:
            remedy = "The line is indented with a tab: use spaces."
        elif "\xa0" in "".join(lines[max(0, number - 2) : number]):
            remedy = "This line or the one above holds a no-break space: use ordinary spaces."
        elif line.startswith("```"):
            remedy = "Remove the ``` lines, which belong to Markdown."
        else:
            remedy = "Check the indentation, and quote values that hold : # { [ or *."
        place = Place(self._origin.source, self._origin.line and number, self._origin.folder)
        return place.error(f"Not valid YAML: {problem}. {remedy}")
