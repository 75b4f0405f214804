"""What is wrong with a model, in plain words, with the evidence and the next step."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from benchbase.models.model import BySize, Model
from benchbase.models.terms import evaluate, written

Array = Any
_WIDE_SPREAD = 2.0
_POOR = 0.15


class Doubt(NamedTuple):
    kind: str
    message: str


def diagnose(model: Model, all_models: Mapping[str, Model]) -> list[Doubt]:
    causes = [*_missing_parameter(model), *_no_size_dependence(model)]
    doubts = [*causes, *_narrow_range(model, all_models)]
    if not causes:  # either of them explains a poor fit
        doubts += _poor_fit(model)
    return doubts


def describe_size(model: Model, size: Array) -> str:
    return ", ".join(
        f"{name}={value:g}" for name, value in zip(model.data.names, size, strict=True)
    )


def describe_ignored(model: Model, position: int) -> str:
    assert model.fit
    size = model.table.sizes[position]
    ratio = model.table.typical[position] / model.fit(size[None])[0]
    return (
        f"The cost at {describe_size(model, size)} is {ratio:.3g} times the model's, "
        "and was taken for an outlier."
    )


def _spreads_and_spans(table: BySize) -> tuple[Array, Array]:
    """Return for each size the factor that the middle 70% of its measurements span, and all do.

    The middle keeps a few outliers from being mistaken for a second behaviour.
    """
    counts = table.counts
    ordered = table.scatter[np.lexsort((table.scatter, table.of_row))]
    firsts = np.cumsum(counts) - counts
    lasts = firsts + counts - 1
    trim = np.where(counts > 3, np.ceil(0.15 * counts), 0).astype(int)
    spreads = np.exp(ordered[lasts - trim] - ordered[firsts + trim])
    return spreads, np.exp(ordered[lasts] - ordered[firsts])


def _missing_parameter(model: Model) -> Iterator[Doubt]:
    table = model.table
    scatter = table.scatter
    counts = table.counts
    repeated = counts > 1
    spreads, spans = _spreads_and_spans(table)
    wide = spreads > _WIDE_SPREAD
    # A parameter may count only at some sizes, and the others then show what noise is.
    quiet = np.quantile(spreads[counts > 3], 0.25) if counts.max() > 3 else 1
    local = (counts > 3) & (spreads > max(1.5, quiet**6)) & (spans > 3)
    is_local = local.sum() >= max(3, 0.1 * repeated.sum())
    is_wide = (
        is_local
        or wide.sum() > 0.4 * repeated.sum()
        or (wide & (counts >= 10) & (spreads > 2 * _WIDE_SPREAD)).any()
    )
    if model.fit and not repeated.any():
        scatter = np.log(model.data.values / model.fit(model.data.sizes))
    rows = local[table.of_row] if is_local else slice(None)
    shares = {
        name: _share_explained(values[rows], scatter[rows])
        for name, values in model.data.others.items()
    }
    column, share = max(shares.items(), key=lambda pair: pair[1], default=(None, 0.0))
    if not is_wide and not (share > 0.7 and scatter.std() > 0.1):
        return
    worst = int(spreads.argmax())
    evidence = (
        f"At {describe_size(model, table.sizes[worst])} the measurements span a factor of "
        f"{spans[worst]:.1f}"
        if repeated.any()
        else f"The measurements scatter by {scatter.std():.0%} around the model"
    )
    step = (
        f"The column '{column}' explains {share:.0%} of that: make it a size, "
        f"or fit each of its values apart with --by {column}."
        if share > 0.35
        else "No recorded column explains it: record what else differs, such as a shape or a layout."
    )
    yield Doubt(
        "missing-parameter",
        f"{evidence}, far above noise, so the cost depends on something else too. {step}",
    )


def _share_explained(column: Array, scatter: Array) -> float:
    """Return the share of the scatter's variance that a column's values explain."""
    distinct, groups = np.unique(column, return_inverse=True)
    if column.dtype.kind == "f" and len(distinct) > 8:
        groups = groups * 8 // len(distinct)
    counts = np.bincount(groups)
    if len(counts) < 2 or 3 * len(counts) > len(scatter) or not scatter.var():
        return 0.0
    within = scatter - (np.bincount(groups, scatter) / counts)[groups]
    return float(1 - within @ within / (len(scatter) - len(counts)) / scatter.var(ddof=1))


def _no_size_dependence(model: Model) -> Iterator[Doubt]:
    table = model.table
    span = float((table.sizes.max(axis=0) / table.sizes.min(axis=0)).max())
    level = model.fit(table.sizes) if model.fit else table.typical
    growth = float(level.max() / level.min()) - 1
    misfit = float(np.log(table.typical / level).std())
    # A formula that was forced on data which do vary is a poor fit, not a flat cost.
    varies = np.log(table.typical).std() > max(0.15, 2 * (table.noise or 0.1))
    if span >= 2 and not varies and growth < max(0.1, 2 * misfit):
        yield Doubt(
            "no-size-dependence",
            f"The size grows {span:,.0f}-fold while the cost moves by {growth:.0%}. "
            "Fixed overhead hides the work, or the timer does not wait for the device. "
            "Check that it synchronizes, and measure larger sizes.",
        )


def _narrow_range(model: Model, all_models: Mapping[str, Model]) -> Iterator[Doubt]:
    sizes = model.table.sizes
    for position, name in enumerate(model.data.names):
        low, high = sizes[:, position].min(), sizes[:, position].max()
        peers = [
            other.table.sizes[:, other.data.names.index(name)]
            for other in (model, *all_models.values())
            if name in other.data.names
        ]
        lowest = min(column.min() for column in peers)
        highest = max(column.max() for column in peers)
        if math.log(high / low) < 0.6 * math.log(highest / lowest):
            yield Doubt(
                "narrow-range",
                f"It saw {name} only from {low:g} to {high:g}, while all the measurements go "
                f"from {lowest:g} to {highest:g}. "
                "Measure every size on every device, as `bench model calibrate` does.",
            )
        elif high < 1.5 * low:
            yield Doubt(
                "narrow-range",
                f"{name} goes only from {low:g} to {high:g}. Measure a range of tenfold or more.",
            )
    if confusion := _confusion(model):
        yield Doubt(
            "narrow-range",
            f"{confusion} Measure sizes that vary one parameter at a time, over a wider range.",
        )


def _confusion(model: Model) -> str | None:
    """Return a sentence on two sizes or terms that the measurements cannot tell apart, if any."""
    fit = model.fit
    sizes = model.table.sizes
    names = model.data.names
    if fit is None:
        return None
    logs = np.log(sizes)
    for a, b in itertools.combinations(np.flatnonzero(logs.std(axis=0) > 1e-9).tolist(), 2):
        if abs(np.corrcoef(logs[:, a], logs[:, b])[0, 1]) > 0.995:
            return f"{names[a]} and {names[b]} always move together, so their terms cannot be told apart."
    columns = evaluate(fit.terms, sizes)
    for a, b in itertools.combinations(range(len(fit.terms)), 2):
        ratio = columns[:, a] / np.maximum(columns[:, b], 1e-300)
        if ratio.max() < 1.5 * ratio.min():
            first, second = (written(fit.terms[i], names) for i in (a, b))
            return f"{first} and {second} cannot be told apart at these sizes."
    for rival in model.rivals:
        if (gap := model.gap_to(rival)) > 1.5:
            return (
                f"The terms cannot be told apart: {model.formula(rival)} fits as well, yet differs by a "
                f"factor of {gap:.1f} within twice the measured sizes."
            )
    return None


def _poor_fit(model: Model) -> Iterator[Doubt]:
    if model.error is None:
        return
    table = model.table
    expected = 1.25 * (table.noise or 0) / math.sqrt(np.median(table.counts))
    tail = float(np.quantile(model.errors, 0.8, method="lower"))
    if model.error > max(_POOR, 2.5 * expected) or tail > max(2 * _POOR, 5 * expected):
        worst = int(model.errors.argmax())
        if model.kind == "linear" and not model.rivals:
            step = "Try --kind non-linear, whose constant fits small sizes."
        elif len(table.sizes) < 7:
            step = "So few sizes may not fix the terms: measure more."
        else:
            step = (
                "Look at the residuals (--output fit.html): "
                "a step, as at a cache's size, needs a fit on each side."
            )
        yield Doubt(
            "poor-fit",
            f"On sizes left out the model is off by {model.error:.0%} (median), and by "
            f"{model.errors[worst]:.0%} at {describe_size(model, table.sizes[worst])}. {step}",
        )
