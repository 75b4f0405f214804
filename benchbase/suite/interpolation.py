"""`${...}` in a suite, resolved once by OmegaConf."""

import re
from collections.abc import Iterator
from typing import Any

from benchbase.suite.tree import Tree


def interpolate(
    entries: dict[str, dict[str, Any]], wanted: list[str], arch: str, written: Tree
) -> dict[str, dict[str, Any]]:
    """The wanted entries, resolved. OmegaConf is slow, so it sees only those that need it."""
    resolved = {name: entries[name] for name in wanted}
    pending = [name for name in wanted if any(_open_texts(entries[name]))]
    if not pending:
        return resolved
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    root = OmegaConf.create({"system": {"arch": arch}})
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


def _open_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _open_texts(item)
    elif isinstance(value, str) and ("${" in value or value == "???"):
        yield value


def _with_references(entries: dict[str, dict[str, Any]], names: list[str]) -> list[str]:
    needed, seen = list(names), set(names)
    for name in needed:
        for text in _open_texts(entries[name]):
            for word in re.findall(r"[\w-]+", text):
                if word in entries and word not in seen:
                    seen.add(word)
                    needed.append(word)
    return needed
