"""Predictions at a size, and the sizes at which one device overtakes another."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from benchbase.core.errors import BenchError, suggest
from benchbase.core.records import Struct
from benchbase.models.data import Rows, identifier, size_from
from benchbase.models.diagnoses import Doubt, describe_ignored, describe_size, diagnose
from benchbase.models.model import Model


class Prediction(Struct, frozen=True):
    point: list[float]  # the model's sizes
    value: float
    interval: tuple[float, float] | None
    warnings: list[Doubt]


class Fitted(Struct, frozen=True):
    models: dict[str, Model]
    rows: Rows
    predictions: dict[str, Prediction]
    crossovers: list[dict[str, object]]
    failed: int  # measurements
    at: Mapping[str, float] = {}  # as it was asked for

    def warnings(self, label: str) -> list[Doubt]:
        """Return what is wrong with one model, and with its prediction."""
        prediction = self.predictions.get(label)
        of_model = diagnose(self.models[label], self.models)
        return [*of_model, *prediction.warnings] if prediction else of_model


def _point(model: Model, at: Mapping[str, float]) -> list[float]:
    """Return the model's sizes for the values of --at."""
    data = model.data
    given = {identifier(name): value for name, value in at.items()}
    expression = None if "size" in given else data.expression
    needed = sorted(expression.names) if expression else data.names
    given = {name.lower(): value for name, value in given.items()} | given
    known = [*needed, *data.others]
    for name in at:
        if identifier(name).lower() not in map(str.lower, known):
            raise BenchError(f"--at names '{name}', which is not a size.{suggest(name, needed)}")
    if missing := [name for name in needed if name not in given and name.lower() not in given]:
        raise BenchError(f"--at needs a value for {', '.join(missing)}.")
    values = {name: given.get(name) or given[name.lower()] for name in needed}
    return [size_from(expression, values)] if expression else list(values.values())


def predict(model: Model, at: Mapping[str, float]) -> Prediction:
    point = _point(model, at)
    warnings = []
    for name, value, column in zip(model.data.names, point, model.table.sizes.T, strict=True):
        if not column.min() <= value <= column.max():
            message = (
                f"{name}={value:g} is outside the measured range of {column.min():g} to {column.max():g}. "
                "This is an extrapolation: its interval holds only if the formula still does."
            )
            warnings.append(Doubt("narrow-range", message))
    nearest = int(np.abs(np.log(model.table.sizes / point)).sum(axis=1).argmin())
    if nearest in model.ignored:
        step = "If it is real, this prediction is wrong: measure it again."
        warnings.append(Doubt("poor-fit", f"{describe_ignored(model, nearest)} {step}"))
    return Prediction(point, *model.predict(point), warnings)


def crossovers(models: Mapping[str, Model], at: Mapping[str, float]) -> Iterator[dict[str, object]]:
    """Yield the sizes at which one device overtakes another.

    They are sought along the line on which all the sizes of `at` grow together, over what either
    device measured.
    """
    for (first, a), (second, b) in itertools.combinations(models.items(), 2):
        same_benchmark = first.rpartition(" on ")[0] == second.rpartition(" on ")[0]
        if not (a.fit and b.fit and same_benchmark and a.data.names == b.data.names):
            continue
        point = np.array(_point(a, at))
        factors = np.vstack([a.table.sizes, b.table.sizes]) / point
        line = np.geomspace(min(1, factors.min()), max(1, factors.max()), 4000)[:, None] * point
        second_wins = b.fit(line) < a.fit(line)
        for step in np.flatnonzero(np.diff(second_wins)) + 1:
            faster, slower = (second, first) if second_wins[step] else (first, second)
            size = np.array([float(f"{value:.3g}") for value in line[step]])
            message = f"{faster} overtakes {slower} at about {describe_size(a, size)}"
            yield {
                "faster": faster,
                "slower": slower,
                "at": dict(zip(a.data.names, size.tolist(), strict=True)),
                "message": message,
            }
