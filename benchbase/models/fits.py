"""Fitting relative error, robustly, and choosing among fits by their error on sizes left out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from benchbase.core.records import Struct, replace
from benchbase.models.terms import Term, evaluate, price, shortlist

Array = Any
_HUBER = 2.0
_FREE_POWER_PRICE = (
    1.0  # below any fixed power: for one size, the measured exponent is the simple answer
)
_CONSTANT_PRICE = 1.5
_SEARCHED_SIZES = 250
# No measurement is better than this, so no term is added to explain less.
_FLOOR = 1e-3


class Fit(Struct, frozen=True):
    kind: str  # linear, non-linear or multiple
    terms: list[Term]
    coefficients: Array
    constant: float
    score: float = 0.0  # lower is better: error on sizes left out, plus the price of its terms

    def __call__(self, sizes: Array) -> Array:
        return np.maximum(evaluate(self.terms, sizes) @ self.coefficients + self.constant, 1e-300)

    def slopes(self, sizes: Array) -> Array:
        """How the logarithm of a prediction moves with each fitted number."""
        columns = [evaluate(self.terms, sizes) * self.coefficients]
        columns += [columns[0] * np.log(sizes)] if self.kind != "multiple" else []
        columns += [np.full((len(sizes), 1), self.constant)] if self.constant else []
        return np.hstack(columns) / self(sizes)[:, None]


def leverages(slopes: Array, at: Array) -> Array:
    return ((at @ np.linalg.pinv(slopes, rcond=1e-10)) ** 2).sum(axis=1)


def robust_weights(fit: Fit, sizes: Array, values: Array) -> Array:
    errors = np.abs(np.log(values / fit(sizes)))
    limit = _HUBER * max(1.4826 * float(np.median(errors)), 0.01)
    return np.minimum(1, limit / np.maximum(errors, 1e-12)) ** 2


def _solve(
    kind: str, terms: list[Term], sizes: Array, values: Array, weights: Array, constant: bool = True
) -> Fit:
    """Costs add, so no coefficient is negative."""
    design = np.hstack([evaluate(terms, sizes), np.ones((len(values), int(constant)))])
    scale, fit = values, None
    for _ in range(2):  # relative to the measurement alone, low ones would count for too much
        weighted = design * (np.sqrt(weights) / scale)[:, None]
        norms = np.maximum(np.linalg.norm(weighted, axis=0), 1e-300)
        solution = (
            nnls(weighted / norms, np.sqrt(weights) * values / scale, maxiter=1000)[0] / norms
        )
        fit = Fit(kind, terms, solution[: len(terms)], float(solution[-1]) if constant else 0.0)
        scale = np.sqrt(values * np.maximum(fit(sizes), values / 100))
    assert fit is not None
    return fit


def _power_law(sizes: Array, values: Array, weights: Array, constant: bool) -> Fit:
    power, log_factor = np.polyfit(np.log(sizes[:, 0]), np.log(values), 1, w=np.sqrt(weights))
    if not constant:
        return Fit("linear", [((float(power), 0),)], np.exp([log_factor]), 0.0)

    def at(power: float) -> Fit:
        return _solve("non-linear", [((float(power), 0),)], sizes, values, weights)

    def cost(power: float) -> float:
        return float(weights @ np.log(values / at(power)(sizes)) ** 2)

    start = min(np.linspace(0.25, 6, 24) * (1 if power >= 0 else -1), key=cost)
    return at(minimize_scalar(cost, bounds=(start - 0.25, start + 0.25), method="bounded").x)


def fit_form(
    kind: str, terms: list[Term], sizes: Array, values: Array, constant: bool = True
) -> Fit:
    weights = np.ones(len(values))
    for _ in range(5):
        if kind == "multiple":
            fit = _solve(kind, terms, sizes, values, weights, constant)
        else:
            fit = _power_law(sizes, values, weights, constant=kind == "non-linear")
        previous, weights = weights, robust_weights(fit, sizes, values)
        if np.allclose(previous, weights, atol=0.02):
            break
    return fit


def _scored(fit: Fit, sizes: Array, values: Array, weights: Array) -> Fit:
    slopes = fit.slopes(sizes) * np.sqrt(weights)[:, None]
    left_out = np.log(values / fit(sizes)) / np.maximum(1 - leverages(slopes, slopes), 1e-3)
    terms = sum(map(price, fit.terms)) if fit.kind == "multiple" else 2.5 + _FREE_POWER_PRICE
    error = float(weights @ left_out**2) / len(values) + _FLOOR**2
    return replace(
        fit, score=len(values) / 2 * math.log(error) + terms + _CONSTANT_PRICE * bool(fit.constant)
    )


def search(sizes: Array, values: Array, kinds: Sequence[str]) -> list[Fit]:
    """Every candidate, best first."""
    some = np.unique(np.linspace(0, len(values) - 1, min(len(values), _SEARCHED_SIZES)).astype(int))
    x, y = sizes[some], values[some]
    weights = np.ones(len(y))
    for _ in range(2):  # the second pass knows the outliers
        fits = [_solve("multiple", [], x, y, weights)]
        if x.shape[1] == 1:
            fits += [
                _power_law(x, y, weights, k == "non-linear")
                for k in kinds
                if k != "multiple" and len(y) > 2 + (k == "non-linear")
            ]
        for terms in shortlist(x, y, weights) if "multiple" in kinds else ():
            fits += [
                _solve("multiple", terms, x, y, weights, constant) for constant in (True, False)
            ]
        usable = (
            fit
            for fit in fits
            if fit.coefficients.all() and (fit.constant or fit.kind != "non-linear")
        )
        ordered = sorted((_scored(fit, x, y, weights) for fit in usable), key=lambda fit: fit.score)
        weights = robust_weights(refit(ordered[0], x, y), x, y)
        if weights.min() > 0.5:
            break
    return ordered


def refit(fit: Fit, sizes: Array, values: Array) -> Fit:
    return replace(
        fit_form(fit.kind, fit.terms, sizes, values, bool(fit.constant)), score=fit.score
    )
