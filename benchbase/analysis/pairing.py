"""Like with like: where two runs had the same nodes or GPUs, how those differ is not noise."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scipy.special import fdtrc

from benchbase.analysis.metrics import Metric
from benchbase.analysis.places import Place, values_by_place
from benchbase.core.records import replace

# Pairing costs degrees of freedom, so it is used only where the data show that it is needed.
_CHANCE = 0.02


class Levelled(NamedTuple):
    """Jobs' values as if every job had run in the same place."""

    old: list[float]
    new: list[float]
    earlier: list[list[list[float]]]  # runs by their software, each a list of values
    degrees_left: float = 1  # the share of the degrees of freedom that levelling did not spend


def on_shared_places(old: Metric, new: Metric, follows_nodes: bool) -> tuple[Metric, Metric]:
    """Leave out the places that only one run has, if the runs were made in the same places.

    With `follows_nodes` both runs chose their nodes, so it is enough that they share one.
    """
    old_places = set(values_by_place(old))
    new_places = set(values_by_place(new))
    has_the_same_nodes = {node for node, _ in old_places} == {node for node, _ in new_places}
    shared = old_places & new_places
    if not shared or old_places == new_places or not (follows_nodes or has_the_same_nodes):
        return old, new
    return _only_in(shared, old), _only_in(shared, new)


def _only_in(places: set[Place], metric: Metric) -> Metric:
    jobs = zip(metric.origins, metric.values, strict=False)
    kept = [(origin, value) for origin, value in jobs if origin[:2] in places]
    return replace(
        metric, origins=[origin for origin, _ in kept], values=[value for _, value in kept]
    )


def levelled(old: Metric, new: Metric, earlier: Sequence[Sequence[Metric]]) -> Levelled:
    """Take out what each place adds to every run. Each run keeps its mean."""
    plain = Levelled(old.values, new.values, [[run.values for run in runs] for runs in earlier])
    places = set(values_by_place(old))
    has_jobs_at_once = len(set(old.origins)) < len(old.origins)
    if (len(places) < 2 and not has_jobs_at_once) or places != set(values_by_place(new)):
        return plain
    alike = [
        [_only_in(places, run) for run in runs if places <= set(values_by_place(run))]
        for runs in earlier
    ]
    # The base is often among the earlier runs, and must not count twice.
    by_time = {run.when: run for group in alike for run in group if run.when != old.when}
    runs = [*by_time.values(), old, new]
    if min(min(run.values) for run in runs) <= 0:
        return plain
    factors, degrees_left = _factors(runs)
    if factors:
        widening = 1 / math.sqrt(degrees_left)
        old, new = _without(factors, widening, old), _without(factors, widening, new)
        alike = [[_without(factors, widening, run) for run in runs] for runs in alike]
    if _moves_together(old, new):
        history = [[_trial_means(run) for run in runs] for runs in alike]
        return Levelled(_trial_means(old), _trial_means(new), history)
    if not factors:
        return plain
    history = [[run.values for run in runs] for runs in alike]
    return Levelled(old.values, new.values, history, degrees_left)


def _chance_of(groups: Sequence[Sequence[float]], runs: int, groups_degrees: int) -> float:
    """Return by an F test how often chance alone would set these groups of values further apart."""
    degrees = sum(map(len, groups)) - runs - groups_degrees
    if degrees < 1 or groups_degrees < 1:
        return 0.5
    total = math.fsum(value**2 for group in groups for value in group)
    between = math.fsum(math.fsum(group) ** 2 / len(group) for group in groups)
    within = max(total - between, 1e-30)
    ratio = (between / groups_degrees) / (within / degrees)
    return float(fdtrc(groups_degrees, degrees, ratio)) if total else 0.5


def _centred(run: Metric) -> list[float]:
    """Return the logarithms of a run's values, less their mean."""
    logarithms = [math.log(value) for value in run.values]
    mean = statistics.fmean(logarithms)
    return [logarithm - mean for logarithm in logarithms]


def _factors(runs: Sequence[Metric]) -> tuple[dict[Place, float], float]:
    """Return each place's factor, if places differ, and the share of degrees of freedom left."""
    by_place = defaultdict(list)
    for run in runs:
        for (node, device, _), value in zip(run.origins, _centred(run), strict=True):
            by_place[node, device].append(value)
    if _chance_of(list(by_place.values()), len(runs), len(by_place) - 1) >= _CHANCE:
        return {}, 1
    degrees = sum(len(run.values) - 1 for run in runs)
    factors = {place: math.exp(statistics.fmean(values)) for place, values in by_place.items()}
    return factors, (degrees - len(by_place) + 1) / degrees


def _without(factors: Mapping[Place, float], widening: float, run: Metric) -> Metric:
    """Divide each value by its place's factor, and keep the run's mean.

    The factors were fitted to these values, so what is left is widened to its true scatter.
    """
    jobs = zip(run.origins, run.values, strict=True)
    shares = [(value / factors[node, device]) ** widening for (node, device, _), value in jobs]
    scale = run.value / statistics.fmean(shares)
    return replace(run, values=[share * scale for share in shares])


def _by_trial(run: Metric, values: Sequence[float]) -> list[list[float]]:
    trials = defaultdict(list)
    for (node, _, repeat), value in zip(run.origins, values, strict=True):
        trials[node, repeat].append(value)
    return list(trials.values())


def _moves_together(old: Metric, new: Metric) -> bool:
    """Tell whether jobs that ran at once depend on each other, so that they count as one.

    They may share their noise, or differ in the same way in every repeat.
    """
    sides = [_by_trial(run, _centred(run)) for run in (old, new)]
    if min(map(len, sides)) < 2:
        return False
    trials = [*sides[0], *sides[1]]
    chance = _chance_of(trials, runs=2, groups_degrees=len(trials) - 2)
    return not _CHANCE <= chance <= 1 - _CHANCE / 10


def _trial_means(run: Metric) -> list[float]:
    return [statistics.fmean(values) for values in _by_trial(run, run.values)]
