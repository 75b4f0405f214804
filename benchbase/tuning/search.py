"""Ways to choose the next trial. Costs are lower-is-better; a failure's is infinite."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from benchbase.stats.gaussian_process import GaussianProcess, expected_improvement
from benchbase.suite.sweep import as_shown
from benchbase.tuning.space import Point, Space

Observed = Sequence[tuple[Point, float]]
_FIRST_TRIALS = 6
_BORROWED_TRIALS = 4
_MOST_REMEMBERED = 160
_CANDIDATES = 1500


class SearchMethod(Protocol):
    def ask(self, done: Observed, pending: Sequence[Point]) -> Point | None:
        """Return a point that is neither done nor pending, or None when the space is used up."""


class InOrder:
    def __init__(self, points: Iterator[Point]) -> None:
        self._points = points

    def ask(self, done: Observed, pending: Sequence[Point]) -> Point | None:
        taken = {*(point for point, _ in done), *pending}
        return next((point for point in self._points if point not in taken), None)


def make_search(method: str, space: Space, seed: int, elsewhere: Observed = ()) -> SearchMethod:
    """Return the search of that name. Only `model` learns from the trials `elsewhere`."""
    if method == "model":
        return ModelSearch(space, random.Random(seed), elsewhere)
    return InOrder(space.in_order() if method == "grid" else space.shuffled(random.Random(seed)))


def _scores(costs: Sequence[float]) -> Any:
    """Return normal scores of the ranks, so that no failure or huge cost distorts the rest."""
    values = np.array(costs)
    ranks = (values[:, None] > values).sum(1) + (values[:, None] == values).sum(1) / 2
    scores = ndtri(ranks / len(values))
    return (scores - scores.mean()) / (scores.std() or 1)


def _remembered(trials: Observed) -> Observed:
    """Return the best trials and a sample of the rest, so that a choice takes bounded time."""
    if len(trials) <= _MOST_REMEMBERED:
        return trials
    ordered = _best_first(trials)
    half = _MOST_REMEMBERED // 2
    stride = math.ceil((len(ordered) - half) / half)
    return [*ordered[:half], *ordered[half::stride]]


def _best_first(trials: Observed) -> Observed:
    return sorted(trials, key=lambda trial: trial[1])


class ModelSearch:
    """Chooses the point with the largest expected improvement under a Gaussian process."""

    def __init__(self, space: Space, chance: random.Random, elsewhere: Observed) -> None:
        self._space = space
        self._chance = chance
        self._draws = space.shuffled(chance)
        self._elsewhere = _remembered(elsewhere)
        self._other_model: GaussianProcess | None = None
        self._columns = [_columns(values) for values in space.axes.values()]
        if len(self._elsewhere) >= _FIRST_TRIALS:
            self._other_x = self._features([point for point, _ in self._elsewhere])
            self._other_y = _scores([cost for _, cost in self._elsewhere])
            model = GaussianProcess(self._other_x.shape[1])
            for _ in range(2):
                model.learn_scales(self._other_x, self._other_y)
            self._other_model = model
        self._listed = self._features(space.listed) if space.listed else None
        self._position = {point: row for row, point in enumerate(space.listed or ())}
        self._model: GaussianProcess | None = None
        self._next_fit = 0

    def _features(self, points: Sequence[Point]) -> Any:
        positions = np.array(points)
        x = np.hstack([encode(positions[:, axis]) for axis, encode in enumerate(self._columns)])
        if self._other_model is None:
            return x
        # What the other hardware made of a point is one more feature; the fit decides its worth.
        opinion = self._other_model.predict(self._other_x, self._other_y, x)[0]
        return np.hstack([x, opinion[:, None] / 2])

    def ask(self, done: Observed, pending: Sequence[Point]) -> Point | None:
        taken = {*(point for point, _ in done), *pending}
        if len(taken) < _FIRST_TRIALS or len({cost for _, cost in done}) < 2:
            return self._opening(taken)
        known = _remembered(done)
        x = self._features([point for point, _ in known])
        y = _scores([cost for _, cost in known])
        self._model = self._model or GaussianProcess(x.shape[1])
        if len(done) >= self._next_fit:
            self._model.learn_scales(x, y)
            self._next_fit = len(done) + 1 + len(done) // 12
        if pending:  # taken to be mediocre, so that a batch spreads out
            x = np.vstack([x, self._features(pending)])
            y = np.append(y, np.zeros(len(pending)))
        candidates = self._space.listed or self._candidates(known, taken)
        if not candidates:
            return None
        at = self._features(candidates) if self._listed is None else self._listed
        promise = expected_improvement(*self._model.predict(x, y, at), y.min())
        promise[[self._position[point] for point in taken if point in self._position]] = -1
        best = candidates[int(promise.argmax())]
        return None if best in taken else best

    def _opening(self, taken: set[Point]) -> Point | None:
        """Choose an early trial: the best from elsewhere, good ones unlike it, then at random."""
        ranked = [point for point, cost in _best_first(self._elsewhere) if cost < math.inf]
        good = [
            point
            for point in ranked[: 1 + len(ranked) // 2]
            if self._is_allowed(point) and point not in taken
        ]
        if good and len(taken) < _BORROWED_TRIALS:
            if not taken:
                return good[0]
            gaps = np.abs(self._features(good)[:, None] - self._features(list(taken))).sum(2).min(1)
            return good[int(gaps.argmax())]
        return next((point for point in self._draws if point not in taken), None)

    def _is_allowed(self, point: Point) -> bool:
        return point in self._position if self._position else self._space.allows(point)

    def _candidates(self, known: Observed, taken: set[Point]) -> list[Point]:
        """Return random points and small changes to the best, for a space too large to list."""
        sizes = self._space.sizes
        chance = self._chance
        leaders = [point for point, _ in _best_first(known)[:4]]
        points = {tuple(map(chance.randrange, sizes)) for _ in range(_CANDIDATES // 3)}
        for leader in itertools.islice(itertools.cycle(leaders), _CANDIDATES):
            point = list(leader)
            for axis in chance.choices(range(len(sizes)), k=chance.randint(1, 3)):
                reach = math.ceil(sizes[axis] ** chance.random())
                moved = point[axis] + chance.randint(-reach, reach)
                point[axis] = min(sizes[axis] - 1, max(0, moved))
            points.add(tuple(point))
        if allowed := sorted(filter(self._space.allows, points - taken)):
            return allowed
        for drawn in self._draws:
            if drawn not in taken:
                return [drawn]
        return []


def _columns(values: Sequence[Any]) -> Any:
    """Return a function from a parameter's positions to its features.

    Numbers get their place in order, and whether they are a power of two. Words are one-hot.
    """
    count = len(values)
    shown = [as_shown(value) for value in values] if count <= 10_000 else []
    numbers = [value for value in shown if type(value) in (int, float)]
    if count > 2 and shown and len(numbers) < count - shown.count(None):
        return lambda positions: 0.7 * (positions[:, None] == np.arange(count))
    if not shown or count <= 2:
        return lambda positions: positions[:, None] / max(1, count - 1)
    order = np.argsort(np.argsort([-math.inf if value is None else value for value in shown]))
    table = [order / (count - 1)]
    powers = [type(value) is int and value > 0 and not value & (value - 1) for value in shown]
    if count > 4 and 1 < sum(powers) < count:
        table.append(np.array(powers, dtype=float))
    stacked = np.stack(table, axis=1)
    return lambda positions: stacked[positions]
