"""Which parameters matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchbase.suite.sweep import as_shown
from benchbase.tuning.trials import TrialOutcome, with_a_cost

Array = Any
_MOST_GROUPS = 6


def importance(trials: Sequence[TrialOutcome]) -> dict[str, float]:
    """Return each parameter's share of the variance in log values, beyond what chance explains.

    Each parameter in turn gets what the stronger ones left, since a search does not vary them
    apart.
    """
    measured = with_a_cost(trials)
    left = np.array([trial.value for trial in measured], dtype=float)
    if len(measured) < 4 or left.min() == left.max():
        return {}
    left = np.log(left) if left.min() > 0 else left
    left -= left.mean()
    total = float(left @ left)
    freedom = len(left) - 1
    groups = {name: _groups(measured, name) for name in measured[0].parameters}

    def explained(name: str) -> float:
        rest = _less_group_means(left, groups[name])
        used = groups[name].max()
        return float(left @ left - rest @ rest * freedom / (freedom - used))

    shares = {}
    while judged := [
        name for name in groups if name not in shares and groups[name].max() < freedom
    ]:
        name = max(judged, key=explained)
        shares[name] = max(0.0, explained(name) / total)
        if shares[name]:
            left = _less_group_means(left, groups[name])
            freedom -= groups[name].max()
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _groups(trials: Sequence[TrialOutcome], name: str) -> Array:
    """Return a group's number for each trial's value. Many numbers are put in a few ranges."""
    values = [as_shown(trial.parameters[name]) for trial in trials]
    is_numeric = all(type(value) in (int, float) for value in values)
    distinct, groups = np.unique(
        values if is_numeric else list(map(repr, values)), return_inverse=True
    )
    if is_numeric and len(distinct) > _MOST_GROUPS:
        return groups * _MOST_GROUPS // len(distinct)
    return groups


def _less_group_means(values: Array, groups: Array) -> Array:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]
