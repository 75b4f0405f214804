"""`${...}` in a suite, resolved once by OmegaConf."""

import re
from collections.abc import Iterator
from typing import Any

from benchbase.core import limits
from benchbase.suite.tree import Tree, count_values


def interpolate(
    entries: dict[str, dict[str, Any]], wanted: list[str], system: dict[str, Any], written: Tree
) -> dict[str, dict[str, Any]]:
    """Return the wanted entries, resolved. OmegaConf is slow, so it sees only those that need it."""
    resolved = {name: entries[name] for name in wanted}
    pending = [name for name in wanted if any(_unresolved_texts(entries[name]))]
    if not pending:
        return resolved
    _refuse_explosion(entries, pending, written)
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    root = OmegaConf.create({"system": system})
    try:
        for name in _with_references(entries, pending):
            root[name] = entries[name]
        for name in pending:
            plain: Any = OmegaConf.to_container(root[name], resolve=True, throw_on_missing=True)
            resolved[name] = plain
    except OmegaConfBaseException as error:
        keys = re.findall(r"[^.\[\]]+", str(error.full_key or "").removeprefix(name))
        raise written.place_of(name, *keys).error(
            f"{str(error).splitlines()[0]}. In a suite, ${{...}} names another key and ??? a value "
            "to be given: write ${oc.env:NAME} for an environment variable, or \\${NAME} to pass "
            "the text on as it is."
        ) from None
    return resolved


def _refuse_explosion(entries: dict[str, dict[str, Any]], names: list[str], written: Tree) -> None:
    """Count the values that the references expand to, before OmegaConf tries to build them."""
    sizes: dict[tuple[str, ...], int] = {}

    def size(path: tuple[str, ...], depth: int) -> int:
        if path not in sizes:
            sizes[path] = 1  # OmegaConf reports a cycle, and a key that is not there
            if depth > 2 * limits.NESTING:
                sizes[path] += limits.INTERPOLATED_VALUES
            else:
                sizes[path] += sum(size(part, depth + 1) for part in _parts_of(path, entries))
        return sizes[path]

    for name in names:
        if size((name,), 0) > limits.INTERPOLATED_VALUES + count_values(entries[name]):
            raise written.places[name].error(
                f"The ${{...}} references of '{name}' expand past the limit of "
                f"{limits.INTERPOLATED_VALUES:,} values or {limits.NESTING} levels. Write the values out."
            )


def _parts_of(path: tuple[str, ...], entries: dict[str, dict[str, Any]]) -> list[tuple[str, ...]]:
    """Return the paths of the values that the one at `path` holds or refers to."""
    node: Any = entries
    for step in path:
        node = _child(node, step)
    if isinstance(node, dict):
        return [(*path, key) for key in node]
    if isinstance(node, list):
        return [(*path, str(index)) for index in range(len(node))]
    if not isinstance(node, str):
        return []
    targets = []
    for dots, target in re.findall(r"\$\{\s*(\.*)([\w.\[\]-]+)\s*\}", node):
        start = path[: -len(dots)] if dots else ()  # each leading dot goes one level up
        targets.append((*start, *re.findall(r"[\w-]+", target)))
    return targets


def _child(node: Any, key: str) -> Any:
    if isinstance(node, list):
        return node[int(key)] if key.isdecimal() and len(key) < 9 and int(key) < len(node) else None
    return node.get(key) if isinstance(node, dict) else None


def _unresolved_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _unresolved_texts(item)
    elif isinstance(value, str) and ("${" in value or value == "???"):
        yield value


def _with_references(entries: dict[str, dict[str, Any]], names: list[str]) -> list[str]:
    """Return these names, and those of all entries that they may refer to."""
    needed = list(names)
    seen = set(names)
    for name in needed:
        for text in _unresolved_texts(entries[name]):
            for word in re.findall(r"[\w-]+", text):
                if word in entries and word not in seen:
                    seen.add(word)
                    needed.append(word)
    return needed
