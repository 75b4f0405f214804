"""Settings for tuning inside a model, under the names that users of Huawei's AOE know."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, ValidationError

from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import read_text
from benchbase.suite.fields import Settings

MODES = {"1": "graph", "2": "operator", "4": "gradient"}
_FEATURES = ("deeper_opat", "op_format")


def scope_of(mode: Any) -> str:
    """Return the word for a mode, which may be given by its number."""
    word = str(mode).strip().lower()
    if (scope := MODES.get(word, word)) not in MODES.values():
        raise ValueError(f"must be 1 (graph), 2 (operator) or 4 (gradient), not '{mode}'")
    return scope


def _words(value: Any) -> list[str]:
    if value is None:
        return []
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ValueError("must be a list of texts")
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def _features(value: Any) -> list[str]:
    words = [word.lower() for word in _words(value)]
    for word in words:
        if word not in _FEATURES:
            raise ValueError(f"has the unknown '{word}'.{suggest(word, _FEATURES)}")
    return words


def _level(value: Any) -> str:
    words = [word.upper() for word in _words(value)]
    if words not in (["O1"], ["O2"]):
        raise ValueError(f"must be O1 or O2, with the letter O, not {value!r}")
    return words[0]


_Words = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=str | list[str])]


class SearchOptions(Settings):
    """What a config_file may hold."""

    tune_ops_name: _Words = []
    tune_ops_type: _Words = []
    tune_optimization_level: Annotated[Literal["O1", "O2"], BeforeValidator(_level)] = "O2"
    feature: Annotated[
        list[str], BeforeValidator(_features, json_schema_input_type=str | list[str])
    ] = []


class Aoe(SearchOptions):
    mode: Annotated[str, BeforeValidator(scope_of, json_schema_input_type=str | int)] | None = (
        Field(
            default=None,
            validation_alias=AliasChoices("mode", "aoe_mode"),
            description="1 (graph), 2 (operator) or 4 (gradient).",
        )
    )
    work_path: Path | None = Field(default=None, description="Where the result files go.")
    config_file: Path | None = Field(default=None, description="JSON, under any extension.")


def checked_options(values: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the options that were given, or raise BenchError at the first mistake."""
    try:
        return SearchOptions.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        detail = error.errors()[0]
        key = str(detail["loc"][0])
        if detail["type"] == "extra_forbidden":
            problem = f"Unknown key '{key}'.{suggest(key, SearchOptions.model_fields)}"
        else:
            problem = f"{key} {detail['msg'].removeprefix('Value error, ')}"
        end = "" if problem.endswith((".", "?")) else "."
        raise BenchError(f"{source}: {problem}{end}") from None


def read_config_file(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        folded = {key.strip().lower(): value for key, value in pairs}
        if len(folded) < len(pairs):
            raise BenchError(f"{path} has one key twice. Put all its values in one list.")
        return folded

    try:
        document = json.loads(read_text(path), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise BenchError(
            f"{path}:{error.lineno}:{error.colno}: Not valid JSON at line {error.lineno}, column "
            f"{error.colno}: {error.msg}. Check the commas and the straight double quotes there."
        ) from None
    except (RecursionError, ValueError):
        document = None
    if not isinstance(document, dict):
        raise BenchError(f'{path} must hold one object, such as {{"tune_ops_type": ["Conv2d"]}}.')
    return checked_options(document, str(path))
