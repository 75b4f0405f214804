"""Kinds of value that the suite's keys share."""

import re
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    WithJsonSchema,
    model_validator,
)

from benchbase.core.text import breach, name_problem


def _file_name(name: str) -> str:
    if problem := name_problem(name):
        raise ValueError(f"cannot be used in a file name: {problem}")
    return name


def _inside_base(path: str) -> str:
    if ".." in PurePath(path).parts or not PurePath(path).name:
        raise ValueError("must name a folder under the base, or be an absolute path")
    return path


def _job_files(glob: str) -> str:
    if glob.startswith("/") or not PurePath(glob).name or ".." in PurePath(glob).parts:
        raise ValueError("needs a file under the job's working directory")
    return glob


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


def _not_everything(pattern: str) -> str:
    if re.search(pattern, ""):
        raise ValueError("matches an empty line, and so would fail every job")
    return pattern


def _share(value: Any) -> float:
    """Read a share such as 10% or 0.1. A written 10 is refused: it could mean 10% or ten times."""
    if isinstance(value, int | float):  # a stored entry holds the number itself
        return value
    if match := re.fullmatch(r"(\d*[.,]?\d+) ?(%?)", str(value).strip()):
        number = float(match[1].replace(",", "."))
        if match[2]:
            return number / 100
        if number < 1:
            return number
    raise ValueError(f"should be a share such as 10% or 0.1, not '{str(value)[:60]}'")


def _word(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character, which no program can be given")
    return text


def variable_name(name: str) -> str:
    if not name or "=" in name:
        raise ValueError("is not a variable's name: write NAME: value")
    return name


def _keyword(value: Any) -> Any:
    return value.lower().replace("-", "_") if isinstance(value, str) else value


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split(value: Any) -> Any:
    import shlex

    return shlex.split(value) if isinstance(value, str) else value


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
TEXTS_SCHEMA = WithJsonSchema(
    {"type": ["string", "array"], "items": {"type": ["string", "number"]}}
)
Word = Annotated[str, AfterValidator(_word), _SCALAR]
Name = Annotated[str, AfterValidator(_file_name), _SCALAR]
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_many), TEXTS_SCHEMA]
Words = Annotated[tuple[Word, ...], BeforeValidator(_split), TEXTS_SCHEMA]
JobFiles = Annotated[str, AfterValidator(_job_files)]
Folder = Annotated[str, AfterValidator(_inside_base)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Patterns = Annotated[
    tuple[Annotated[Pattern, AfterValidator(_not_everything)], ...],
    BeforeValidator(_one_or_many),
    TEXTS_SCHEMA,
]
Share = Annotated[
    float, BeforeValidator(_share), WithJsonSchema({"type": ["string", "number"], "minimum": 0})
]
Keyword = BeforeValidator(_keyword)
Argv = dict[str, bool | Word | list[Word] | None] | list[Word]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Bounds(Settings):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> "Bounds":
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("has a min above its max")
        return self


class Range(Bounds):
    @model_validator(mode="after")
    def _has_a_bound(self) -> "Range":
        if self.min is None and self.max is None:
            raise ValueError("needs min or max")
        return self

    def breach(self, value: float) -> str | None:
        return breach(value, self.min, self.max)
