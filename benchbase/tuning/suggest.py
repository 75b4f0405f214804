"""Propose a sweep from a script's argparse options. The script is read, never run."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchbase.core.errors import BenchError

# These change the work or its length, so a "faster" value would not be a better setting.
_CHANGES_THE_WORK = re.compile(
    r"seed|epoch|steps|iter|second|duration|repeat|warm|lr|rate|model|path|dir|file|out|log|verbose"
    r"|help|debug|token|length|^--(size|n)$|bytes"
)


class Suggestion(NamedTuple):
    benchmark: str
    parameters: dict[str, Any]
    left_out: list[str]


def suggest_parameters(folder: Path, argv: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the proposed parameters, and the options that were left out."""
    proposed = {}
    left_out = []
    for script in sorted(folder.glob("*.py")):
        for option, given in _options_in(script):
            values = None if _CHANGES_THE_WORK.search(option) else _values(given, argv.get(option))
            name = f"--no-{option[2:]}" if _is_on_unless_negated(given) else option
            if values:
                proposed[name] = values
            else:
                left_out.append(name)
    return proposed, left_out


def _options_in(script: Path) -> Iterator[tuple[str, dict[str | None, Any]]]:
    """Yield the longest name and the keywords of each option that a script adds to a parser."""
    try:
        tree = ast.parse(script.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise BenchError(f"{script} is not valid Python: {error}.") from None
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "add_argument":
            words = [str(word.value) for word in call.args if isinstance(word, ast.Constant)]
            if names := [word for word in words if word.startswith("-")]:
                yield max(names, key=len), _keywords(call)


def _keywords(call: ast.Call) -> dict[str | None, Any]:
    """Return each keyword's value where it is a literal, and else its source."""
    given: dict[str | None, Any] = {}
    for keyword in call.keywords:
        given[keyword.arg] = ast.unparse(keyword.value)
        with suppress(ValueError, TypeError):
            given[keyword.arg] = ast.literal_eval(keyword.value)
    return given


def _is_on_unless_negated(given: dict[str | None, Any]) -> bool:
    return (
        str(given.get("action")).endswith("BooleanOptionalAction") and given.get("default") is True
    )


def _values(given: dict[str | None, Any], in_suite: Any) -> list[Any] | None:
    if isinstance(given.get("choices"), list | tuple):
        return list(given["choices"])
    if str(given.get("action")).endswith(("store_true", "store_false", "BooleanOptionalAction")):
        return [False, True]
    if given.get("type") != "int":
        return None
    default = int(in_suite) if str(in_suite).isdecimal() else given.get("default")
    if type(default) is not int or default < 4:
        small = [1, 2, 4, 8, 16]
        return [0, *small] if default == 0 else small
    return [default // 4, default // 2, default, 2 * default, 4 * default]
