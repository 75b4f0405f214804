"""The `sweep` key: the parameters that `bench tune` searches."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from benchbase.suite.fields import Keyword, Range, Settings, Texts, Word
from benchbase.suite.tree import Plain

# Text as it was typed; a flag on or off; or None for "not set".
Value = str | bool | None
_MOST_POINTS = 10_000
_USUAL_POINTS = 9


def as_shown(value: Value) -> Any:
    """Return a value for JSON and constraints: a number, where the text is one and nothing is lost."""
    if not isinstance(value, str) or re.fullmatch(r"-?0\d+|.*\.\d+0", value):
        return value
    typed = Plain(value).typed()
    return typed if type(typed) in (int, float) else value


def variable_of(parameter: str) -> str | None:
    """Return the environment variable that a parameter stands for, or None if it is an argument."""
    return None if parameter.startswith("-") else parameter.removeprefix("env.").removeprefix("$")


class _Integers(Sequence[Value]):
    """A range of whole numbers as texts, which is never listed, however long it is."""

    def __init__(self, numbers: range) -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, position: Any) -> Any:
        return str(self._numbers[position])


class Parameter(Settings):
    choices: list[bool | Word | None] | None = Field(default=None, min_length=1)
    min: float | None = Field(default=None, ge=-1e15)
    max: float | None = Field(default=None, le=1e15)
    step: float | None = Field(default=None, gt=0, description="With log, the factor (2).")
    log: bool = False
    points: int | None = Field(default=None, ge=2, le=_MOST_POINTS, description="In place of step.")
    optional: bool = Field(default=False, description="Also try leaving it unset.")

    @model_validator(mode="after")
    def _is_a_list_or_a_range(self) -> "Parameter":
        is_a_list = self.choices is not None
        is_a_range = self.min is not None and self.max is not None
        if is_a_list == is_a_range:
            raise ValueError("needs a list of values, or both min and max")
        if self.min is not None and self.max is not None:
            if self.min >= self.max:
                raise ValueError("needs a min below its max")
            if self.log and (self.min <= 0 or (self.step or 2) <= 1):
                raise ValueError("is a log range, so it needs a min above 0 and a step above 1")
        self.values()  # it refuses a range with too many
        return self

    def values(self) -> Sequence[Value]:
        """Return every value that a search may try, once each."""
        if self.min is None or self.max is None:
            values: Sequence[Value] = self.choices or []
        elif self._is_whole and not (self.log or self.points or self.optional):
            return _Integers(range(int(self.min), int(self.max) + 1, int(self.step or 1)))
        else:
            values = self._spaced_between(self.min, self.max)
        if self.optional:
            values = [*values, None]
        return list(dict.fromkeys(values))

    @property
    def _is_whole(self) -> bool:
        return all(float(number or 0).is_integer() for number in (self.min, self.max, self.step))

    def _spaced_between(self, low: float, high: float) -> list[str]:
        span = math.log(high / low) if self.log else high - low
        if self.points or not (self.step or self._is_whole):
            stride = span / ((self.points or _USUAL_POINTS) - 1)
        elif self.log:
            stride = math.log(self.step or 2)
        else:
            stride = self.step or 1
        if span / stride > _MOST_POINTS:
            raise ValueError(f"is over the limit of {_MOST_POINTS:,} values. Use a larger step")
        offsets = (position * stride for position in range(int(span / stride + 1e-9) + 1))
        numbers = (low * math.exp(offset) if self.log else low + offset for offset in offsets)
        if self._is_whole:
            return [str(round(number)) for number in numbers]
        return [f"{number:.6g}" for number in numbers]


def _shorthand(value: Any) -> Any:
    if value in ("bool", "boolean"):
        return {"choices": [False, True]}
    if isinstance(value, dict):
        return value
    return {"choices": value if isinstance(value, list) else [value]}


def _name(name: str) -> str:
    if not re.fullmatch(r"--?\w[\w.-]*|[A-Z_][A-Z0-9_]*|(env\.|\$)\w+", name):
        raise ValueError(f"is neither an option nor a variable: write --{name}, or env.{name}")
    return name


class Sweep(Settings):
    parameters: dict[
        Annotated[str, AfterValidator(_name)],
        Annotated[Parameter, BeforeValidator(_shorthand, json_schema_input_type=Any)],
    ] = Field(min_length=1, max_length=100)
    method: Annotated[Literal["grid", "random", "model"], Keyword] = "model"
    iterations: int = Field(default=30, ge=1, le=10_000)
    batch: int = Field(default=1, ge=1, description="Trials at once, each on its own device.")
    constraints: Texts = Field(default=(), description="Such as batch_size * workers <= 512.")
    limits: dict[str, Range] = Field(default={}, description="On other metrics.")
    max_variation: float = Field(
        default=0.5, gt=0, description="Of a trial's rates; above it, unstable."
    )
