"""Judging a night's run against the nights before it."""

from collections.abc import Sequence

from benchbase.analysis.alignment import aligned
from benchbase.analysis.changes import Change
from benchbase.analysis.compare import compare, differences
from benchbase.analysis.differences import changed_values
from benchbase.analysis.metrics import Metric
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.records import Struct, replace
from benchbase.core.text import number, percent
from benchbase.core.verdicts import Status, Verdict, Word
from benchbase.store.ledger import Ledger
from benchbase.store.request import Kind

_RECENT_NIGHTS = 30
_SUSPICIOUS = 0.05


class Unjudged(Word):
    """A night's verdicts beyond those of a comparison."""

    NEW = "new"
    FAILED = "failed"
    SKIPPED = "skipped"
    LOST = "lost"


class Finding(Struct, frozen=True):
    verdict: Verdict | Unjudged
    detail: str
    baseline: str | None = None
    differences: Sequence[str] = ()
    suspect: bool = False
    metrics: dict[str, Change] = {}  # other than the headline

    @property
    def is_alarm(self) -> bool:
        return self.verdict in (Verdict.WORSE, Unjudged.FAILED, Unjudged.LOST)


class Night(Struct, frozen=True):
    run: str
    benchmarks: dict[str, Finding]

    @property
    def alarm(self) -> bool:
        found = self.benchmarks.values()
        return any(f.is_alarm for f in found) or all(f.verdict is Unjudged.SKIPPED for f in found)


def needed_runs(ledger: Ledger, runs: Sequence[Snapshot]) -> set[str]:
    """The accepted ones; and while an alarm is open, its night and that night's baselines."""
    needed = {entry.run for entry in ledger.accepted}
    for last in [run for run in runs if run.request.kind is Kind.NIGHT][-1:]:
        for name in last.benchmarks.keys() & ledger.alarms.get(last.name, ()):
            needed |= {last.name, *(run.name for run in _good_nights(ledger, name, last, runs))}
    return needed


def _accepted_at(ledger: Ledger, name: str, tonight: Snapshot) -> float:
    own = (a for a in ledger.accepted if name in a.benchmarks and a.hardware == tonight.hardware)
    return max((entry.started for entry in own), default=0)


def _good_nights(
    ledger: Ledger, name: str, tonight: Snapshot, earlier: Sequence[Snapshot]
) -> list[Snapshot]:
    """Like runs since the last accepted one. A night that raised an alarm never joins them."""
    since = _accepted_at(ledger, name, tonight)
    return [
        run
        for run in earlier
        if run.started >= since
        and name in run.benchmarks
        and run.benchmarks[name].status is Status.OK
        and run.benchmarks[name].values
        and run.series_key(name) == tonight.series_key(name)
        and name not in ledger.alarms.get(run.name, ())
        and run.request.kind is not Kind.RECHECK
        and (run.started == since or not _is_one_off(run, tonight))
    ][-_RECENT_NIGHTS:]


def _is_one_off(run: Snapshot, tonight: Snapshot) -> bool:
    """Someone tried an override by hand."""
    keys, usual = ({text.partition("=")[0] for text in r.request.override} for r in (run, tonight))
    return run.request.kind is not Kind.NIGHT and not keys <= usual


def judge(
    run: Snapshot, earlier: Sequence[Snapshot], ledger: Ledger, min_effect: float
) -> dict[str, Finding]:
    """Each benchmark against its median good night, so that small steps cannot creep past."""
    *earlier, run = aligned([*earlier, run])
    baselines, references = {}, {}
    for name, measured in run.benchmarks.items():
        if measured.status is Status.OK and (nights := _good_nights(ledger, name, run, earlier)):
            baselines[name] = sorted(nights, key=lambda n: n.benchmarks[name].value or 0)[
                len(nights) // 2
            ]
            usual = {
                key: reference
                for key, metric in measured.metrics.items()
                if (
                    reference := _usual(
                        metric, [n.benchmarks[name].metrics.get(key) for n in nights]
                    )
                )
            }
            references[name] = replace(baselines[name].benchmarks[name], metrics=usual)
    software = {key: value for night in baselines.values() for key, value in night.software.items()}
    composite = replace(run, benchmarks=references, software=software)
    steady = [night for night in earlier if night.request.kind is not Kind.RECHECK]
    changes = compare(composite, run, steady, min_effect).benchmarks
    findings = {}
    for name, measured in run.benchmarks.items():
        worked = [n for n in steady if (m := n.benchmarks.get(name)) and m.status is Status.OK]
        if measured.status is Status.SKIPPED:
            findings[name] = _skipped(run, worked, _accepted_at(ledger, name, run))
        elif measured.status is not Status.OK:
            problem = measured.problem or measured.status
            findings[name] = Finding(
                Unjudged.FAILED, problem, worked[-1].name if worked else None, suspect=True
            )
        elif name not in baselines:
            findings[name] = _new(name, run, worked[-1] if worked else None)
        else:
            night = baselines[name]
            changed = differences(replace(night, benchmarks={name: night.benchmarks[name]}), run)
            findings[name] = _finding(changes[name], night.name, changed)
    return findings


def _usual(tonight: Metric, nights: list[Metric | None]) -> Metric | None:
    """The median night of one metric. Only tonight's entry says whether it gates."""
    alike = [metric for metric in nights if metric and metric.units == tonight.units]
    if not alike:
        return None
    median = sorted(alike, key=lambda metric: metric.value)[len(alike) // 2]
    values = median.values
    if len(values) < 2:  # the nights themselves are then the launches
        values = [value for metric in alike for value in metric.values]
    return replace(median, values=values, rough=(), gates=False, threshold=None)


def _skipped(run: Snapshot, worked: Sequence[Snapshot], accepted_at: float) -> Finding:
    """A GPU that has gone must not look like a quiet night."""
    here = (night for night in reversed(worked) if night.system["host"] == run.system["host"])
    if (last := next(here, None)) is None or last.started < accepted_at:
        return Finding(Unjudged.SKIPPED, "this machine cannot run it")
    changed = changed_values(last.hardware, run.hardware, path="hardware")
    return Finding(
        Unjudged.LOST, f"is skipped, but this machine ran it in {last.name}", None, changed
    )


def _new(name: str, run: Snapshot, last: Snapshot | None) -> Finding:
    now = run.benchmarks[name]
    detail = f"{number(now.value)} {now.units}; no earlier night is like it"
    if last is None:
        return Finding(Unjudged.NEW, detail)
    old = last.benchmarks[name]
    changed = changed_values(
        {"hardware": last.hardware, "jobs": old.jobs_at_once, **old.workload},
        {"hardware": run.hardware, "jobs": now.jobs_at_once, **now.workload},
    )
    return Finding(Unjudged.NEW, f"{detail} (the last gave {number(old.value)})", None, changed)


def _finding(change: Change, baseline: str, changed: list[str]) -> Finding:
    moved = [
        f"{key} {_from_to(one)}, {one.verdict}"
        for key, one in sorted(change.metrics.items(), key=lambda item: not item[1].gates)
        if one.has_moved and one.verdict is not Verdict.NOT_COMPARABLE
    ]
    parts = (
        [*moved, f"value {_from_to(change)}"]
        if change.failing_metrics
        else [_from_to(change), *moved]
    )
    gating = [change, *(one for one in change.metrics.values() if one.gates)]
    suspect = change.is_regression or any(map(_looks_worse, gating))
    verdict = Verdict.WORSE if change.is_regression else change.verdict
    return Finding(verdict, "; ".join(parts), baseline, changed, suspect, change.metrics)


def _from_to(change: Change) -> str:
    values = f"{number(change.base)} -> {number(change.new)} {change.units}"
    return f"{values} ({percent(change.ratio)})" if change.ratio else values


def _looks_worse(change: Change) -> bool:
    is_large = abs((change.ratio or 1) - 1) > max(_SUSPICIOUS, change.min_effect or 0)
    return change.verdict is Verdict.INCONCLUSIVE and is_large and (change.speed or 1) < 1


def after_recheck(first: dict[str, Finding], second: dict[str, Finding]) -> dict[str, Finding]:
    """Only what shows again is an alarm."""
    settled = dict(first)
    for name, again in second.items():
        outcome = (
            "confirmed by"
            if again.is_alarm
            else f"was {first[name].verdict} ({first[name].detail}), but not in"
        )
        settled[name] = replace(again, detail=f"{again.detail}; {outcome} a second run")
    return settled
