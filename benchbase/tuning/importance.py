"""Which parameters matter."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from benchbase.suite.sweep import as_shown
from benchbase.tuning.trials import Outcome

_MOST_GROUPS = 6


def importance(trials: Sequence[Outcome]) -> dict[str, float]:
    """The share of the variance in the trials' ranks that each parameter explains alone (epsilon squared)."""
    if len(trials) < 4:
        return {}
    costs = sorted(trial.cost for trial in trials)
    first_place = {cost: place for place, cost in reversed(list(enumerate(costs)))}
    ranks = [first_place[trial.cost] for trial in trials]
    shares = {}
    for name in trials[0].parameters:
        values = [as_shown(trial.parameters[name]) for trial in trials]
        distinct = set(values)
        if len(distinct) > _MOST_GROUPS and all(type(value) in (int, float) for value in distinct):
            bins = {
                value: place * _MOST_GROUPS // len(distinct)
                for place, value in enumerate(sorted(distinct))
            }
            values = [bins[value] for value in values]
        groups = defaultdict(list)
        for value, rank in zip(values, ranks, strict=True):
            groups[value].append(rank)
        within = sum(statistics.pvariance(group) * len(group) for group in groups.values())
        spare, variance = len(ranks) - len(groups), statistics.variance(ranks)
        if spare and variance:
            shares[name] = max(0.0, 1 - within / spare / variance)
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
