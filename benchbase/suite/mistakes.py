"""A suite's mistakes, worded with their place and a suggestion."""

import difflib
import functools
import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchbase.core.errors import suggest
from benchbase.suite import model
from benchbase.suite.tree import Tree, is_null

_KEYS = (*model.Benchmark.model_fields, "inherits", "matrix")
# A benchmark may well have a setting with a name like one of these, so a slip is only a warning.
_COMMON_WORDS = (
    "fail_on",
    "thresholds",
    "may_skip",
    "build",
    "modules",
    "mpi",
    "reader",
    "service",
    "of_peak",
)
_STRICT_KEYS = tuple(key for key in _KEYS if key not in _COMMON_WORDS)
_VOIR_VALUES = {
    "stop": (r"\d+", "a whole number"),
    "skip": (r"\d+", "a whole number"),
    "interval": (r"\d*\.?\d+s?", "a number of steps, or of seconds as in 0.5s"),
}
_VOIR_OPTIONS = tuple(_VOIR_VALUES)
_SYNONYMS = {
    "args": "argv",
    "arguments": "argv",
    "cmd": "command",
    "environment": "env",
    "extends": "inherits",
    "timeout": "max_duration",
    "njobs": "plan",
    "disabled": "enabled",
}
# These look like slips, but are ordinary names for a benchmark's own settings.
_INNOCENT = ("model", "models", "venv", "validation", "height", "step", "steps", "top")
_SHAPES = {
    "argv": "must be a list of words, or a mapping such as {--size: 512, --fast: true}; "
    "put a value that starts with { in quotes",
    "plan": "must be a mapping, such as {method: njobs, n: 2} or {method: per_gpu}",
    "build": "must be a list of words such as [make, all], or a text for sh",
    "modules": "must be a list of modules, such as [gcc/13]",
    "mpi": "must be a mapping, such as {ranks_per_node: 4}",
    "reader": "must be a reader's name such as osu, or a mapping such as {name: fio}",
    "service": "must be a mapping, such as {command: [./server]}",
    "thresholds": "must be a mapping of metrics to shares, such as {p99: 10%}",
    "definition": "must be the path of a folder, or {git: URL, branch: main}",
}


def misspelt_keys(name: str, written: Tree) -> list[str]:
    """Return a message for each key that nearly spells one of ours, and for voir's bad values.

    Any other unknown key passes to the benchmark.
    """
    entry = written[name]
    messages = [
        f"{entry.place_of(*path)}: Unknown key '{path[-1]}'. Did you mean '{intended}'?"
        for path, intended in _guesses(entry)
        if intended
    ]
    return messages + _bad_voir_values(entry)


def _guesses(entry: Tree) -> Iterator[tuple[tuple[str, ...], str | None]]:
    """Yield the path of each key that may be a slip, and what was perhaps meant."""
    for key in entry:
        if key not in _KEYS:
            yield (key,), _SYNONYMS.get(key) or _intended(key, _STRICT_KEYS)
    voir = entry.get("voir")
    if not isinstance(voir, Tree):
        return
    for key in voir:
        if key in _VOIR_OPTIONS:
            yield ("voir", key), f"options: {{{key}: ...}}"
        else:
            yield ("voir", key), _intended(key, ("options",))
    if isinstance(voir.get("options"), Tree):
        for key in voir["options"]:
            yield ("voir", "options", key), _intended(key, _VOIR_OPTIONS)


def doubtful_keys(name: str, written: Tree) -> list[str]:
    """Return a warning for each key that passes to the benchmark, but resembles one of ours."""
    doubts = []
    for key, value in written[name].items():
        intended = None if key in _KEYS else _intended(key, _COMMON_WORDS)
        if intended is None or (intended == "thresholds" and not isinstance(value, Tree)):
            continue
        doubts.append(
            f"{written.place_of(name, key)}: '{key}' is passed on to the benchmark. "
            f"Did you mean '{intended}'?"
        )
    return doubts


def _bad_voir_values(entry: Tree) -> list[str]:
    voir = entry.get("voir")
    options = voir.get("options") if isinstance(voir, Tree) else None
    if not isinstance(options, Tree):
        return []
    messages = []
    for key, (pattern, wanted) in _VOIR_VALUES.items():
        value = options.get(key)
        if not isinstance(value, str) or is_null(value) or "${" in value:
            continue
        if not re.fullmatch(pattern, value):
            place = options.places[key]
            messages.append(f"{place}: voir.options.{key} must be {wanted}, not '{value}'.")
    return messages


@functools.cache
def _intended(key: str, known: tuple[str, ...]) -> str | None:
    """Return the known key that this one is a slip for, if there is one."""
    if key in known or key in _INNOCENT:
        return None
    folded = key.strip().lower().replace("-", "_")
    for name in known:
        if _is_mistyped(folded, name):
            return name
    close = difflib.get_close_matches(folded, known, n=1, cutoff=0.8)
    return close[0] if close else None


def _is_mistyped(key: str, name: str) -> bool:
    """Say whether the key is the name with its letters in another order, or with one replaced."""
    if len(key) != len(name) or len(name) <= 3:
        return False
    replaced = sum(typed != wanted for typed, wanted in zip(key, name, strict=True))
    return replaced == 1 or sorted(key) == sorted(name)


def explain(error: ValidationError, name: str, written: Tree) -> list[str]:
    """Return pydantic's complaints about an entry, each in a user's words and with its place."""
    messages: list[str] = []
    for detail in error.errors(include_url=False):
        path = _written_part(written[name], detail["loc"])
        place = written.place_of(name, *path)
        subject = ".".join(map(str, [name, *path]))
        setting = str(path[0]) if path else ""
        if detail["type"] == "extra_forbidden":
            key = str(detail["loc"][-1])
            messages.append(f"{place}: Unknown key '{key}'.{suggest(key, _keys_of(setting))}")
        elif detail["type"] == "missing":
            messages.append(f"{place}: {subject} needs '{detail['loc'][-1]}'.")
        elif detail["type"] == "value_error":
            if not path and detail["loc"] == ("install_group",):
                continue  # it is only a copy of the group, which has the same mistake
            problem = detail["msg"].removeprefix("Value error, ")
            end = "" if problem.endswith(("?", ".")) else "."
            messages.append(f"{place}: {subject if path else repr(name[:200])} {problem}{end}")
        elif setting == "argv":
            # pydantic complains once for each shape that argv may have.
            if not any(".argv" in message for message in messages):
                messages.append(f"{place}: {subject} {_SHAPES['argv']}.")
        elif setting in _SHAPES and len(path) == 1:
            messages.append(f"{place}: {subject} {_SHAPES[setting]}.")
        else:
            messages.append(f"{place}: {subject} {_what_was_wanted(detail)}.")
    return messages


def _what_was_wanted(detail: ErrorDetails) -> str:
    wanted = detail["msg"].replace("Input should", "should").split(", unable")[0]
    wanted = wanted.replace("less than or equal to", "within the limit of")
    wanted = wanted.replace("valid tuple", "list").replace("valid dictionary", "mapping")
    wanted = wanted.split(" or instance")[0]
    given = detail["input"]
    return f"{wanted}, not '{given[:60]}'" if isinstance(given, str) else wanted


def _written_part(node: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """Return pydantic's path without the names that it gives to the members of a union."""
    path = []
    for step in location:
        is_a_key = isinstance(node, dict) and step in node
        is_an_index = isinstance(node, list) and isinstance(step, int) and step < len(node)
        if is_a_key or is_an_index:
            path.append(step)
            node = node[step]
    return path


def _keys_of(setting: str) -> list[str]:
    """Return the keys that may stand under one of an entry's settings, at any depth."""
    return list(_keys_in(model.Benchmark.model_fields[setting].annotation))


def _keys_in(annotation: Any) -> Iterator[str]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _keys_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield from annotation.model_fields
        for field in annotation.model_fields.values():
            yield from _keys_in(field.annotation)
