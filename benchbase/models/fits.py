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
# It is below any fixed power's: for one size, the measured exponent is the simple answer.
_FREE_POWER_PRICE = 1.0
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
        """Return how the logarithm of a prediction moves with each fitted number."""
        columns = [evaluate(self.terms, sizes) * self.coefficients]
        if self.kind != "multiple":  # its power is fitted too
            columns.append(columns[0] * np.log(sizes))
        if self.constant:
            columns.append(np.full((len(sizes), 1), self.constant))
        return np.hstack(columns) / self(sizes)[:, None]


def leverages(slopes: Array, at: Array) -> Array:
    return ((at @ np.linalg.pinv(slopes, rcond=1e-10)) ** 2).sum(axis=1)


def robust_weights(fit: Fit, sizes: Array, values: Array) -> Array:
    """Return weights that shrink for the sizes that lie far from a fit."""
    errors = np.abs(np.log(values / fit(sizes)))
    limit = _HUBER * max(1.4826 * float(np.median(errors)), 0.01)
    return np.minimum(1, limit / np.maximum(errors, 1e-12)) ** 2


def _solve(
    kind: str,
    terms: list[Term],
    sizes: Array,
    values: Array,
    weights: Array,
    *,
    constant: bool = True,
) -> Fit:
    """Fit the coefficients of these terms. Costs add, so none is negative."""
    design = np.hstack([evaluate(terms, sizes), np.ones((len(values), int(constant)))])
    scale = values
    fit = None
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
            fit = _solve(kind, terms, sizes, values, weights, constant=constant)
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
    score = len(values) / 2 * math.log(error) + terms
    if fit.constant:
        score += _CONSTANT_PRICE
    return replace(fit, score=score)


def _candidates(sizes: Array, values: Array, weights: Array, kinds: Sequence[str]) -> list[Fit]:
    """Return a constant, the power laws of a single size, and the promising sums of terms."""
    fits = [_solve("multiple", [], sizes, values, weights)]
    for kind in kinds:
        has_constant = kind == "non-linear"
        unknowns = 3 if has_constant else 2
        if kind != "multiple" and sizes.shape[1] == 1 and len(values) > unknowns:
            fits.append(_power_law(sizes, values, weights, constant=has_constant))
    if "multiple" in kinds:
        for terms in shortlist(sizes, values, weights):
            fits.append(_solve("multiple", terms, sizes, values, weights, constant=True))
            fits.append(_solve("multiple", terms, sizes, values, weights, constant=False))
    return fits


def search(sizes: Array, values: Array, kinds: Sequence[str]) -> list[Fit]:
    """Return every candidate fit, best first."""
    some = np.unique(np.linspace(0, len(values) - 1, min(len(values), _SEARCHED_SIZES)).astype(int))
    x, y = sizes[some], values[some]
    weights = np.ones(len(y))
    for _ in range(2):  # the second pass knows the outliers
        fits = _candidates(x, y, weights, kinds)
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
    """Fit the same terms again to these measurements, and keep the score."""
    return replace(
        fit_form(fit.kind, fit.terms, sizes, values, constant=bool(fit.constant)), score=fit.score
    )
