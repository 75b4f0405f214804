"""Judging a night's run against the nights before it."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchbase.analysis.alignment import aligned
from benchbase.analysis.changes import Change
from benchbase.analysis.compare import compare, differences
from benchbase.analysis.differences import changed_values
from benchbase.analysis.metrics import Metric
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.text import number, percent

FORMAT = 1
NAME_PREFIX = "nightly."
_RECENT_NIGHTS = 30
_SUSPICIOUS = 0.05


class Ledger:
    """What the nights have decided: which runs raised an alarm, and which were accepted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content: dict[str, Any] = {"format": FORMAT, "alarms": {}, "accepted": []}
        if path.exists():
            try:
                self._content = json.loads(path.read_text())
                is_newer = self._content["format"] > FORMAT
            except (ValueError, KeyError, TypeError):
                raise BenchError(
                    f"{path} is damaged. Restore it, or delete it to start afresh."
                ) from None
            if is_newer:
                raise BenchError(f"{path} is from a later benchbase. Upgrade benchbase.")

    @property
    def accepted(self) -> list[dict[str, Any]]:
        return list(self._content["accepted"])

    @property
    def has_alarms(self) -> bool:
        return any(self._content["alarms"].values())

    def record_alarm(self, run: str, benchmarks: list[str]) -> None:
        self._content["alarms"][run] = benchmarks
        replace_file(self._path, json.dumps(self._content, indent=1))

    def accept(self, run: Snapshot, benchmarks: list[str], note: str) -> None:
        entry = {
            "run": run.name,
            "started": run.started,
            "hardware": run.hardware,
            "benchmarks": benchmarks,
        }
        self._content["accepted"].append({**entry, "note": note, "time": time.time()})
        self.record_alarm(
            run.name, [n for n in self._content["alarms"].get(run.name, []) if n not in benchmarks]
        )

    def needed_runs(self, runs: Sequence[Snapshot]) -> set[str]:
        """The accepted ones; and while an alarm is open, its night and that night's baselines."""
        needed = {entry["run"] for entry in self.accepted}
        nights = [run for run in runs if run.name.startswith(NAME_PREFIX) and not run.is_recheck]
        for last in nights[-1:]:
            for name in self._content["alarms"].get(last.name, ()):
                needed |= {last.name, *(run.name for run in self.good_nights(name, last, runs))}
        return needed

    def accepted_at(self, name: str, tonight: Snapshot) -> float:
        own = (a for a in self.accepted if name in a["benchmarks"])
        return max((a["started"] for a in own if a["hardware"] == tonight.hardware), default=0)

    def good_nights(
        self, name: str, tonight: Snapshot, earlier: Sequence[Snapshot]
    ) -> list[Snapshot]:
        """Like runs since the last accepted one. A night that raised an alarm never joins them."""
        since = self.accepted_at(name, tonight)
        return [
            run
            for run in earlier
            if run.started >= since
            and name in run.benchmarks
            and run.benchmarks[name].status == "ok"
            and run.benchmarks[name].values
            and run.series_key(name) == tonight.series_key(name)
            and name not in self._content["alarms"].get(run.name, ())
            and not run.is_recheck
            and (run.started == since or not _is_one_off(run, tonight))
        ][-_RECENT_NIGHTS:]


def _is_one_off(run: Snapshot, tonight: Snapshot) -> bool:
    """Someone tried an override by hand."""
    return not run.name.startswith(NAME_PREFIX) and not {*run.overridden} <= {*tonight.overridden}


@dataclass(frozen=True)
class Finding:
    verdict: str  # a verdict of compare, or new, failed, skipped or lost
    detail: str
    baseline: str | None = None
    differences: Sequence[str] = ()
    suspect: bool = False
    metrics: dict[str, Change] = field(default_factory=dict)  # other than the headline

    @property
    def is_alarm(self) -> bool:
        return self.verdict in ("worse", "failed", "lost")


def judge(
    run: Snapshot, earlier: Sequence[Snapshot], ledger: Ledger, min_effect: float
) -> dict[str, Finding]:
    """Each benchmark against its median good night, so that small steps cannot creep past."""
    *earlier, run = aligned([*earlier, run])
    baselines, references = {}, {}
    for name, measured in run.benchmarks.items():
        if measured.status == "ok" and (nights := ledger.good_nights(name, run, earlier)):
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
    steady = [night for night in earlier if not night.is_recheck]
    changes = compare(composite, run, steady, min_effect).benchmarks
    findings = {}
    for name, measured in run.benchmarks.items():
        worked = [n for n in steady if (m := n.benchmarks.get(name)) and m.status == "ok"]
        if measured.status == "skipped":
            findings[name] = _skipped(run, worked, ledger.accepted_at(name, run))
        elif measured.status != "ok":
            problem = measured.problem or measured.status
            findings[name] = Finding(
                "failed", problem, worked[-1].name if worked else None, suspect=True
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
        return Finding("skipped", "this machine cannot run it")
    changed = changed_values(last.hardware, run.hardware, path="hardware")
    return Finding("lost", f"is skipped, but this machine ran it in {last.name}", None, changed)


def _new(name: str, run: Snapshot, last: Snapshot | None) -> Finding:
    now = run.benchmarks[name]
    detail = f"{number(now.value)} {now.units}; no earlier night is like it"
    if last is None:
        return Finding("new", detail)
    old = last.benchmarks[name]
    changed = changed_values(
        {"hardware": last.hardware, "jobs": old.jobs_at_once, **old.workload},
        {"hardware": run.hardware, "jobs": now.jobs_at_once, **now.workload},
    )
    return Finding("new", f"{detail} (the last gave {number(old.value)})", None, changed)


def _finding(change: Change, baseline: str, changed: list[str]) -> Finding:
    moved = [
        f"{key} {_from_to(one)}, {one.verdict}"
        for key, one in sorted(change.metrics.items(), key=lambda item: not item[1].gates)
        if one.has_moved and one.verdict != "not-comparable"
    ]
    parts = (
        [*moved, f"value {_from_to(change)}"]
        if change.failing_metrics
        else [_from_to(change), *moved]
    )
    gating = [change, *(one for one in change.metrics.values() if one.gates)]
    suspect = change.is_regression or any(map(_looks_worse, gating))
    verdict = "worse" if change.is_regression else change.verdict
    return Finding(verdict, "; ".join(parts), baseline, changed, suspect, change.metrics)


def _from_to(change: Change) -> str:
    values = f"{number(change.base)} -> {number(change.new)} {change.units}"
    return f"{values} ({percent(change.ratio)})" if change.ratio else values


def _looks_worse(change: Change) -> bool:
    is_large = abs((change.ratio or 1) - 1) > max(_SUSPICIOUS, change.min_effect or 0)
    return change.verdict == "inconclusive" and is_large and (change.speed or 1) < 1


def raises_alarm(findings: dict[str, Finding]) -> bool:
    found = findings.values()
    return any(f.is_alarm for f in found) or all(f.verdict == "skipped" for f in found)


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
