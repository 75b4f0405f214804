"""A fitted model: its error on sizes that it did not see, and its predictions."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.models import fits
from benchbase.models.data import Measurements
from benchbase.models.fits import Fit
from benchbase.models.terms import MOST_SIZES, Term, written

Array = Any
KINDS = ("linear", "non-linear", "multiple")
_FOLDS = 6
_WILD = 0.01  # a robust weight: twenty standard deviations off
_TIE = 3.0  # of a score: the rival is at least a twentieth as likely


class BySize(Struct, frozen=True):
    sizes: Array
    typical: Array
    counts: Array
    of_row: Array  # each measurement's position among the sizes
    scatter: Array  # each measurement's log ratio to its size's typical value

    @property
    def noise(self) -> float | None:
        """Return one measurement's standard deviation on the log scale, or None without repeats."""
        repeated = (self.counts[self.of_row] > 1) & (np.abs(self.scatter) > 1e-9)
        if not repeated.any():
            return 0.0 if self.counts.max() > 1 else None
        limit = 5 * 1.4826 * np.median(np.abs(self.scatter[repeated]))
        return float(np.sqrt(np.mean(np.minimum(self.scatter[repeated] ** 2, limit**2))))


def by_size(data: Measurements) -> BySize:
    sizes, inverse, counts = np.unique(data.sizes, axis=0, return_inverse=True, return_counts=True)
    of_row = inverse.ravel()
    logs = np.log(data.values[np.lexsort((data.values, of_row))])
    sums = np.append(0, np.cumsum(logs))
    starts = np.cumsum(counts) - counts
    # A trimmed mean: where a machine has two speeds, a median jumps from one to the other.
    cut = (counts + 2) // 5
    typical = np.exp((sums[starts + counts - cut] - sums[starts + cut]) / (counts - 2 * cut))
    return BySize(sizes, typical, counts, of_row, np.log(data.values / typical[of_row]))


class Model(Struct, frozen=True):
    data: Measurements
    table: BySize
    fit: Fit | None  # None for the history kind, which is the table itself
    rivals: list[Fit]  # other terms that fit about as well
    errors: Array  # relative, at each size when it was left out
    ignored: Array  # positions of the sizes that lie so far off that they have no say

    @property
    def kind(self) -> str:
        return self.fit.kind if self.fit else "history"

    @property
    def error(self) -> float | None:
        return float(np.median(self.errors)) if len(self.errors) else None

    def formula(self, fit: Fit | None = None) -> str:
        fit = fit or self.fit
        if fit is None:
            return f"a table of {len(self.table.sizes)} sizes"
        terms = [
            f"{coefficient:.3g}*{written(term, self.data.names)}"
            for term, coefficient in zip(fit.terms, fit.coefficients, strict=True)
        ]
        if fit.constant:
            terms.insert(0, f"{fit.constant:.3g}")
        return " + ".join(terms)

    @property
    def ties(self) -> list[str]:
        """Return the formulas that fit about as well, but predict something else."""
        return [self.formula(rival) for rival in self.rivals if self.gap_to(rival) > 1.05]

    def gap_to(self, rival: Fit) -> float:
        """Return the factor by which two fits differ at most, within twice the measured sizes."""
        assert self.fit
        sizes = self.table.sizes
        ends = zip(sizes.min(axis=0), 2 * sizes.max(axis=0), strict=True)
        corners = np.array(list(itertools.product(*ends)))
        return float(np.exp(np.abs(np.log(rival(corners) / self.fit(corners))).max()))

    def predict(self, at: Array) -> tuple[float, tuple[float, float] | None]:
        """Return the typical value at a size, and a 95% interval for one new measurement."""
        table = self.table
        point = np.array([at], dtype=float)
        if self.fit is None:
            return self._look_up(point)
        # Never narrower than its errors on sizes left out: few sizes can be fitted by luck.
        left_out = (1.4826 * math.log1p(self.error or 0)) ** 2
        low, high = math.inf, 0.0
        for fit in (self.fit, *self.rivals):
            slopes = fit.slopes(table.sizes)
            value = float(fit(point)[0])
            degrees = max(1, len(slopes) - slopes.shape[1])
            errors = np.log(table.typical / fit(table.sizes))
            misfit = float(np.minimum(errors**2, 36 * np.median(errors**2) + 1e-4).sum()) / degrees
            leverage = float(fits.leverages(slopes, fit.slopes(point))[0])
            variance = max(misfit * (1 + leverage), left_out) + (table.noise or 0) ** 2
            half = min(50, float(stdtrit(degrees, 0.975)) * math.sqrt(variance))
            low, high = min(low, value * math.exp(-half)), max(high, value * math.exp(half))
        return float(self.fit(point)[0]), (low, high)

    def _look_up(self, point: Array) -> tuple[float, tuple[float, float] | None]:
        matches = np.flatnonzero(np.all(np.isclose(self.table.sizes, point), axis=1))
        if not len(matches):
            raise BenchError(
                "A history model knows only the sizes that were measured. Use another --kind."
            )
        value = float(self.table.typical[matches[0]])
        logs = self.table.scatter[self.table.of_row == matches[0]]
        if len(logs) < 2:
            return value, None
        half = float(stdtrit(len(logs) - 1, 0.975) * logs.std(ddof=1))
        half *= math.sqrt(1 + 1.57 / len(logs))
        return value, (value * math.exp(-half), value * math.exp(half))


def build_model(
    data: Measurements, kind: str | None = None, terms: list[Term] | None = None
) -> Model:
    if not len(data.values):
        raise BenchError("There is no whole row to fit.")
    table = by_size(data)
    if kind == "history":
        return Model(data, table, None, [], np.empty(0), np.empty(0, int))
    _check(data, table, kind, terms)

    def candidates(sizes: Array, values: Array) -> list[Fit]:
        if terms or kind in ("linear", "non-linear"):
            return [fits.fit_form(kind or "multiple", terms or [], sizes, values)]
        return fits.search(sizes, values, [kind] if kind else KINDS)

    first, *others = candidates(table.sizes, table.typical)
    tied = {
        tuple(fit.terms): fit
        for fit in reversed(others)
        if fit.score < first.score + _TIE and fit.terms != first.terms
    }
    rivals = [
        fits.refit(fit, table.sizes, table.typical)
        for fit in sorted(tied.values(), key=lambda fit: fit.score)[:4]
    ]
    best = first if terms else fits.refit(first, table.sizes, table.typical)
    wild = fits.robust_weights(best, table.sizes, table.typical) < _WILD
    errors = _errors_when_left_out(table, wild, candidates)
    return Model(data, table, best, rivals, errors, ignored=np.flatnonzero(wild))


def _errors_when_left_out(
    table: BySize, wild: Array, candidates: Callable[[Array, Array], list[Fit]]
) -> Array:
    """Return the relative error at each size, of a fit that did not see it.

    The choice of terms is made again without each fold, or the error would flatter it.
    """
    # A wild size is scored like any other, but a fold is too small to resist learning from it.
    unlearnt = wild if wild.sum() <= len(wild) // 8 else np.zeros_like(wild)
    errors = np.empty(len(table.sizes))
    folds = np.random.default_rng(0).permutation(len(errors)) % _FOLDS
    for fold in np.unique(folds):
        left_out = folds == fold
        kept = ~left_out & ~unlearnt
        sizes, values = table.sizes[kept], table.typical[kept]
        fit = fits.refit(candidates(sizes, values)[0], sizes, values)
        errors[left_out] = np.abs(fit(table.sizes[left_out]) / table.typical[left_out] - 1)
    return errors


def _check(data: Measurements, table: BySize, kind: str | None, terms: list[Term] | None) -> None:
    if kind in ("linear", "non-linear") and (len(data.names) > 1 or terms):
        raise BenchError(
            f"A {kind} model has one size and no --terms. Give it with --size, "
            f'such as "{"*".join(data.names)}".'
        )
    if len(data.names) > MOST_SIZES:
        raise BenchError(
            f"{len(data.names)} sizes are over the limit of {MOST_SIZES}. Choose some with --size."
        )
    needed = 3 if kind == "linear" else 4
    if terms:
        needed = len(terms) + 2
    if len(table.sizes) < needed:
        raise BenchError(
            f"Too few sizes: there are {len(table.sizes)} of {', '.join(data.names)}, and this model needs "
            f"{needed}. Measure more sizes, or use --kind history."
        )
