"""What changed between two runs, and whether it is more than noise."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from benchbase.analysis.differences import changed_values
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.stats import ratios
from benchbase.stats.intervals import weighted_geometric_mean

Verdict = Literal["better", "worse", "same", "inconclusive", "not-comparable"]
_RECENT_RUNS = 30


@dataclass(frozen=True)
class Change:
    verdict: Verdict
    reason: str | None = None
    ratio: float | None = None
    ci: tuple[float, float] | None = None
    repeats_needed: int | None = None
    night_noise: float | None = None  # a standard deviation, as a share
    base: float | None = None
    new: float | None = None
    units: str = ""
    better: str = "higher"


@dataclass(frozen=True)
class Comparison:
    base: Snapshot
    new: Snapshot
    benchmarks: dict[str, Change]
    overall: float | None  # above 1 is faster, whichever way each metric points
    left_out: list[str]
    differences: list[str]

    @property
    def regressions(self) -> list[str]:
        return [name for name, change in self.benchmarks.items() if change.verdict == "worse"]


def compare(
    base: Snapshot, new: Snapshot, earlier: Sequence[Snapshot], min_effect: float
) -> Comparison:
    """`earlier` holds other runs, oldest first, from which night-to-night noise is learnt."""
    names = list({**base.benchmarks, **new.benchmarks})
    changes, tests, nights = {}, {}, {}
    for name in names:
        old, now = base.benchmarks.get(name), new.benchmarks.get(name)
        if settled := _without_a_test(old, now):
            changes[name] = settled
        elif old and now:
            nights[name] = _night_noise(name, new, earlier)
            if test := ratios.log_ratio(old.values, now.values, nights[name]):
                tests[name] = test
            else:
                needed = math.ceil(5 / now.jobs_at_once)
                reason = f"one job says nothing of the noise: run both with --repeat {needed}"
                ratio = ratios.geometric_ratio(old.values, now.values)
                changes[name] = Change("inconclusive", reason, ratio, repeats_needed=needed)
    levels = ratios.holm_levels([test.p_value for test in tests.values()])
    for (name, test), alpha in zip(tests.items(), levels, strict=True):
        pair = base.benchmarks[name], new.benchmarks[name]
        changes[name] = _tested(*pair, test, nights[name], alpha, min_effect)
    changes = {
        name: _with_values(changes[name], base.benchmarks.get(name), new.benchmarks.get(name))
        for name in names
    }
    counted = [
        name for name in names if changes[name].ratio and base.benchmarks[name].status == "ok"
    ]
    return Comparison(
        base=base,
        new=new,
        benchmarks=changes,
        overall=_overall([(changes[name], new.benchmarks[name].weight) for name in counted]),
        left_out=[name for name in names if name not in counted],
        differences=differences(base, new),
    )


def _without_a_test(old: Measured | None, now: Measured | None) -> Change | None:
    if old is None or now is None:
        return Change("not-comparable", f"it is only in the {'new' if now else 'base'} run")
    if now.status not in ("ok", "skipped") and old.status == "ok":
        return Change("worse", f"it newly fails: {now.problem}")
    if not old.values or now.status != "ok":
        return Change(
            "not-comparable", f"it is {old.status} in the base run and {now.status} in the new"
        )
    if not now.values:
        return Change("not-comparable", "it has no value")
    if changed := changed_values(
        {**old.workload, "better": old.better}, {**now.workload, "better": now.better}
    ):
        return Change("not-comparable", "; ".join(changed))
    if min(old.values + now.values) <= 0:
        rose, fell = min(now.values) > max(old.values), max(now.values) < min(old.values)
        if (rose or fell) and (min(old.values) > 0) != (min(now.values) > 0):
            verdict: Verdict = "better" if rose == (now.better == "higher") else "worse"
            return Change(verdict, "it crossed zero, so there is no ratio")
        return Change("not-comparable", "a ratio needs values above zero")
    return None


def _tested(
    old: Measured,
    now: Measured,
    test: ratios.LogRatio,
    night: ratios.NightNoise | None,
    alpha: float,
    min_effect: float,
) -> Change:
    decision = ratios.decide(test, alpha, min_effect)
    change = Change(
        "same" if decision == "same" else "better" if decision == now.better else "worse",
        ratio=math.exp(test.mean),
        ci=test.interval(alpha),
        night_noise=math.sqrt(night.between_runs.value) if night else None,
    )
    if decision != "inconclusive":
        return change
    jobs = ratios.jobs_to_decide(old.values, now.values, night, alpha, min_effect)
    repeats = jobs and math.ceil(jobs / now.jobs_at_once)
    if repeats:
        reason = f"about {repeats} repeats a side would decide it"
    elif change.night_noise:
        reason = f"runs differ by {change.night_noise:.1%} from night to night, which repeats cannot remove"
    else:
        reason = "no practical number of repeats would decide it: try a larger --min-effect"
    return replace(change, verdict="inconclusive", reason=reason, repeats_needed=repeats)


def _with_values(change: Change, old: Measured | None, now: Measured | None) -> Change:
    known = now if now and now.values else old or now
    assert known is not None
    return replace(
        change,
        base=old.value if old else None,
        new=now.value if now else None,
        units=known.units,
        better=known.better,
    )


def _night_noise(name: str, new: Snapshot, earlier: Sequence[Snapshot]) -> ratios.NightNoise | None:
    key = new.series_key(name)
    alike = [
        run
        for run in earlier
        if name in run.benchmarks
        and run.benchmarks[name].status == "ok"
        and run.series_key(name) == key
        and min(run.benchmarks[name].values, default=0) > 0
    ]
    # A step across a change of software is a result, not noise.
    stretches = defaultdict(list)
    for run in alike[-_RECENT_RUNS:]:
        measured = run.benchmarks[name]
        same = (measured.software, measured.context["code"]["hash"], measured.context["settings"])
        stretches[repr((*same, measured.context["tuned"]))].append(measured.values)
    return ratios.night_noise(list(stretches.values()))


def _overall(changes: list[tuple[Change, float]]) -> float | None:
    speeds = [
        ((c.ratio or 1) ** (-1 if c.better == "lower" else 1), weight) for c, weight in changes
    ]
    if not any(weight for _, weight in speeds):
        speeds = [(speed, 1.0) for speed, _ in speeds]
    return weighted_geometric_mean(speeds) if speeds else None


def differences(base: Snapshot, new: Snapshot) -> list[str]:
    """In hardware, driver, packages, code and settings. What holds for all benchmarks is said once."""
    shared = [name for name in base.benchmarks if name in new.benchmarks]
    ran = [
        n for n in shared if "skipped" not in (base.benchmarks[n].status, new.benchmarks[n].status)
    ]
    affected = defaultdict(list)
    for name in ran:
        old, now = base.circumstances(name), new.circumstances(name)
        if not (old["packages"] and now["packages"]):  # it never got as far as an environment
            old, now = ({**side, "packages": {}, "python": None} for side in (old, now))
        for line in changed_values(old, now):
            affected[line].append(name)
    return [
        line
        if len(names) == len(ran)
        else f"{line} ({', '.join(names[:5])}{', ...' * (len(names) > 5)})"
        for line, names in affected.items()
    ]
