"""A suite's mistakes, worded with their place and a suggestion."""

import difflib
import functools
import re
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from benchbase.core.errors import suggest
from benchbase.suite import model
from benchbase.suite.programs import EXAMPLES, is_benchmarks_own
from benchbase.suite.tree import DELETE, Tree, is_null

_KEYS = (*model.Benchmark.model_fields, "inherits", "matrix")
# Suites that were valid before these keys came may hold the like, so a slip is only a warning.
_LATER_KEYS = ("fail_on", "thresholds", "may_skip", *EXAMPLES)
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
    "thresholds": "must be a mapping of metrics to shares, such as {p99: 10%}",
    "definition": "must be the path of a folder, or {git: URL, branch: main}",
}


def misspelt_keys(name: str, written: Tree) -> list[str]:
    """Unknown keys pass to the benchmark, unless they nearly spell one of ours."""
    entry = written[name]
    found: list[tuple[tuple[str, ...], str | None]]
    known = tuple(key for key in _KEYS if key not in _LATER_KEYS)
    unknown = (key for key in entry if key not in _KEYS)
    found = [((key,), _SYNONYMS.get(key) or _intended(key, known)) for key in unknown]
    voir = entry.get("voir")
    if isinstance(voir, Tree):
        found += [(("voir", key), _intended(key, ("options",))) for key in voir]
        found += [
            (("voir", key), f"options: {{{key}: ...}}") for key in voir if key in _VOIR_OPTIONS
        ]
        if isinstance(options := voir.get("options"), Tree):
            found += [(("voir", "options", key), _intended(key, _VOIR_OPTIONS)) for key in options]
    return [
        f"{entry.place_of(*path)}: Unknown key '{path[-1]}'. Did you mean '{intended}'?"
        for path, intended in found
        if intended
    ] + _bad_voir_values(entry)


def doubtful_keys(name: str, written: Tree) -> list[str]:
    doubts = []
    for key, value in written[name].items():
        intended = None if key in _KEYS else _intended(key, _LATER_KEYS)
        if is_benchmarks_own(key, written[name]) and not is_null(value) and value is not DELETE:
            intended = EXAMPLES[key]
        elif intended == "thresholds" and not isinstance(value, Tree):
            continue
        if intended:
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
    return [
        f"{options.places[key]}: voir.options.{key} must be {wanted}, not '{value}'."
        for key, (pattern, wanted) in _VOIR_VALUES.items()
        if isinstance(value := options.get(key), str)
        and not (re.fullmatch(pattern, value) or is_null(value) or "${" in value)
    ]


@functools.cache
def _intended(key: str, known: tuple[str, ...]) -> str | None:
    if key in known or key in _INNOCENT:
        return None
    folded = key.strip().lower().replace("-", "_")
    for name in known:
        if len(name) == len(folded) > 3 and (
            sorted(name) == sorted(folded)
            or sum(a != b for a, b in zip(name, folded, strict=True)) == 1
        ):
            return name
    return next(iter(difflib.get_close_matches(folded, known, n=1, cutoff=0.8)), None)


def explain(error: ValidationError, name: str, written: Tree) -> list[str]:
    messages = []
    for detail in error.errors(include_url=False):
        path = _written_part(written[name], detail["loc"])
        place = written.place_of(name, *path)
        kind, given = detail["type"], detail["input"]
        subject = ".".join(map(str, [name, *path]))
        if kind == "extra_forbidden":
            key = str(detail["loc"][-1])
            messages.append(f"{place}: Unknown key '{key}'.{suggest(key, _keys_of(path[0]))}")
        elif kind == "missing":
            messages.append(f"{place}: {subject} needs '{detail['loc'][-1]}'.")
        elif kind == "value_error":
            problem = detail["msg"].removeprefix("Value error, ")
            if path or detail["loc"] != ("install_group",):  # that only follows the group
                end = "" if problem.endswith(("?", ".")) else "."
                messages.append(f"{place}: {subject if path else repr(name[:200])} {problem}{end}")
        elif path and path[0] in _SHAPES and (len(path) == 1 or path[0] == "argv"):
            if path[0] != "argv" or not any(".argv" in message for message in messages):
                messages.append(f"{place}: {subject} {_SHAPES[str(path[0])]}.")
        else:
            wanted = detail["msg"].replace("Input should", "should").split(", unable")[0]
            wanted = wanted.replace("less than or equal to", "within the limit of")
            wanted = wanted.replace("valid tuple", "list").replace("valid dictionary", "mapping")
            found = f", not '{given[:60]}'" if isinstance(given, str) else ""
            messages.append(f"{place}: {subject} {wanted.split(' or instance')[0]}{found}.")
    return messages


def _written_part(node: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """pydantic's path without the names that it gives to the members of a union."""
    path = []
    for step in location:
        if (isinstance(node, dict) and step in node) or (
            isinstance(node, list) and isinstance(step, int) and step < len(node)
        ):
            path.append(step)
            node = node[step]  # type: ignore[index]
    return path


def _keys_of(setting: int | str) -> list[str]:
    def models_in(annotation: Any) -> list[type[BaseModel]]:
        if (
            isinstance(annotation, type)
            and not get_args(annotation)
            and issubclass(annotation, BaseModel)
        ):
            inner = (field.annotation for field in annotation.model_fields.values())
            return [annotation, *(found for kind in inner for found in models_in(kind))]
        return [found for inner in get_args(annotation) for found in models_in(inner)]

    annotation = model.Benchmark.model_fields[str(setting)].annotation
    return [key for found in models_in(annotation) for key in found.model_fields]
