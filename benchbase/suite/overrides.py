"""One --override, as a layer of the suite."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.core import limits
from benchbase.core.errors import suggest
from benchbase.suite.tree import Parser, Place, Plain, Tree, nest

# What follows these is one key, dots and all, and its value is a word for the program.
_WORD_MAPPINGS = ("argv", "env")


def parse_override(text: str, names: Sequence[str], parser: Parser) -> Tree:
    """Read `entry.key.sub=VALUE`, or a whole YAML mapping."""
    dotted, equals, value = text.partition("=")
    if not equals or dotted.lstrip().startswith("{") or ": " in dotted or "\n" in dotted:
        place = Place("--override", None, Path.cwd(), is_override=True)
        layer = parser.parse(text, place)
        if not isinstance(layer, Tree):
            raise place.error("Write it as NAME.KEY=VALUE, such as matmul.argv.--size=512.")
        return layer
    place = Place(f"--override {dotted}", None, Path.cwd(), is_override=True)
    path = _split(dotted.strip().replace("[", ".").replace("]", ""), names, place)
    is_word = len(path) > 2 and path[-2] in _WORD_MAPPINGS
    if is_word and not value.startswith(("[", '"', "'", "!delete")):
        return nest(path, Plain(value) if value else "", place)
    parsed = parser.parse(value, place)
    return nest(path, Plain("null") if parsed is None else parsed, place)


def _split(dotted: str, names: Sequence[str], place: Place) -> list[str]:
    """Return the entry's name, which may itself hold dots, and then the keys below it."""
    entry = max((name for name in names if dotted.startswith(f"{name}.")), key=len, default=None)
    if entry is None:
        first = dotted.partition(".")[0]
        if first in names:
            raise place.error(f"Name a setting too, as in {first}.max_duration=60.")
        raise place.error(f"The suite has no entry '{first}'.{suggest(first, names)}")
    keys = dotted[len(entry) + 1 :].split(".", limits.NESTING)
    for position, key in enumerate(keys[:-1], start=1):
        if key in _WORD_MAPPINGS:
            return [entry, *keys[:position], ".".join(keys[position:])]
    return [entry, *keys]


def overridden_keys(entry: Tree) -> list[str]:
    """Return the keys, options and variables of a merged entry that an override set or deleted."""
    keys = _overridden_in(entry)
    for mapping in _WORD_MAPPINGS:
        if isinstance(entry.get(mapping), Tree):
            keys += _overridden_in(entry[mapping])
    if "argv" in keys and isinstance(entry.get("argv"), list):
        keys += [str(word).partition("=")[0] for word in entry["argv"]]
    return keys


def _overridden_in(tree: Tree) -> list[str]:
    return [key for key, place in tree.places.items() if place.is_override]
