"""A search space. A point is a tuple of positions, one in each parameter's values."""

import itertools
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from benchbase.core.errors import BenchError
from benchbase.core.expressions import Expression
from benchbase.suite.sweep import Sweep, Value, as_shown, variable_of

Point = tuple[int, ...]
_LISTED = 20_000
_PATIENCE = 200_000


class Space:
    def __init__(
        self,
        axes: dict[str, Sequence[Value]],
        allows: Callable[[dict[str, Value]], bool] = lambda _: True,
        points: list[Point] | None = None,
    ) -> None:
        """Make the space of all that `allows` lets through, or of just these `points`."""
        self.axes = axes
        self._allows = allows
        self._points = points
        self.sizes = [len(values) for values in axes.values()]

    def parameters(self, point: Point) -> dict[str, Value]:
        return {name: values[i] for (name, values), i in zip(self.axes.items(), point, strict=True)}

    def point_of(self, parameters: dict[str, Value]) -> Point | None:
        """Return the point of these values, or None if this space does not have them."""
        try:
            return tuple(values.index(parameters[name]) for name, values in self.axes.items())
        except (KeyError, ValueError):
            return None

    def allows(self, point: Point) -> bool:
        return self._allows(self.parameters(point))

    @cached_property
    def listed(self) -> list[Point] | None:
        """Return every allowed point, or None if there are too many combinations to list."""
        if self._points is not None or math.prod(self.sizes) > _LISTED:
            return self._points
        return list(self._filtered(self._all()))

    def in_order(self) -> Iterator[Point]:
        return iter(self.listed) if self.listed is not None else self._filtered(self._all())

    def shuffled(self, chance: random.Random) -> Iterator[Point]:
        """Return the allowed points in random order, without repeats."""
        if self.listed is not None:
            return iter(chance.sample(self.listed, len(self.listed)))
        draws = (tuple(map(chance.randrange, self.sizes)) for _ in itertools.count())
        return self._filtered(draws, seen=set())

    def _all(self) -> Iterator[Point]:
        strides = [math.prod(self.sizes[axis + 1 :]) for axis in range(len(self.sizes))]
        for number in range(math.prod(self.sizes)):
            yield tuple(
                number // stride % size for stride, size in zip(strides, self.sizes, strict=True)
            )

    def _filtered(self, points: Iterator[Point], seen: set[Point] | None = None) -> Iterator[Point]:
        """Yield the allowed points, and end when nothing new has come for a long while."""
        misses = 0
        for point in points:
            if (seen is None or point not in seen) and self.allows(point):
                misses = 0
                yield point
            else:
                misses += 1
                if misses > _PATIENCE:
                    return
            if seen is not None:
                seen.add(point)


def _identifier(parameter: str) -> str:
    return re.sub(r"\W", "_", variable_of(parameter) or parameter.lstrip("-"))


def space_of(sweep: Sweep) -> Space:
    """Return a sweep's space. In a constraint, --batch-size is written so or as batch_size."""
    identifiers = {name: _identifier(name) for name in sweep.parameters}
    constraints = [_constraint(text, identifiers) for text in sweep.constraints]

    def allows(parameters: dict[str, Value]) -> bool:
        values = {identifiers[name]: as_shown(value) for name, value in parameters.items()}
        return all(_holds(constraint, values) for constraint in constraints)

    axes = {name: parameter.values() for name, parameter in sweep.parameters.items()}
    space = Space(axes, allows) if constraints else Space(axes)
    if next(space.shuffled(random.Random(0)), None) is None:
        raise BenchError("No combination of the parameters meets the constraints. Loosen them.")
    return space


def _constraint(text: str, identifiers: dict[str, str]) -> Expression:
    """Parse a constraint, with each parameter's name replaced by its identifier."""
    for name in sorted(identifiers, key=len, reverse=True):
        spellings = f"{re.escape(name)}|{re.escape(name.lstrip('-'))}"
        text = re.sub(rf"(?<![\w'\"-])({spellings})(?![\w'\"])", identifiers[name], text)
    return Expression(text, identifiers.values())


def _holds(constraint: Expression, values: dict[str, object]) -> bool:
    try:
        return bool(constraint(values))
    except BenchError as error:
        if isinstance(error.__context__, ZeroDivisionError):
            return False
        if any(values[name] is None for name in constraint.names):
            return True  # arithmetic on a parameter that is not set constrains nothing
        raise
