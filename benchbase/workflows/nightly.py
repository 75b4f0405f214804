"""Judging a night's run against the nights before it."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchbase.analysis.compare import Change, compare, differences
from benchbase.analysis.snapshots import Snapshot
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.text import number

FORMAT = 1
RECHECK = ".recheck"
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

    def good_nights(
        self, name: str, tonight: Snapshot, earlier: Sequence[Snapshot]
    ) -> list[Snapshot]:
        """Like runs since the last accepted one. A night that raised an alarm never joins them."""
        accepted = (
            a
            for a in self.accepted
            if name in a["benchmarks"] and a["hardware"] == tonight.hardware
        )
        since = max((entry["started"] for entry in accepted), default=0)
        return [
            run
            for run in earlier
            if run.started >= since
            and name in run.benchmarks
            and run.benchmarks[name].status == "ok"
            and run.benchmarks[name].values
            and run.series_key(name) == tonight.series_key(name)
            and name not in self._content["alarms"].get(run.name, ())
            and not run.name.endswith(RECHECK)
        ][-_RECENT_NIGHTS:]


@dataclass(frozen=True)
class Finding:
    verdict: str  # a verdict of compare, or new, failed or skipped
    detail: str
    baseline: str | None = None
    differences: Sequence[str] = ()
    suspect: bool = False

    @property
    def is_alarm(self) -> bool:
        return self.verdict in ("worse", "failed")


def judge(
    run: Snapshot, earlier: Sequence[Snapshot], ledger: Ledger, min_effect: float
) -> dict[str, Finding]:
    """Each benchmark against its median good night, so that small steps cannot creep past."""
    baselines, references = {}, {}
    for name, measured in run.benchmarks.items():
        if measured.status == "ok" and (nights := ledger.good_nights(name, run, earlier)):
            baselines[name] = sorted(nights, key=lambda n: n.benchmarks[name].value or 0)[
                len(nights) // 2
            ]
            reference = baselines[name].benchmarks[name]
            if len(reference.values) < 2:  # the nights themselves are then the launches
                reference = replace(
                    reference, values=[v for n in nights for v in n.benchmarks[name].values]
                )
            references[name] = reference
    software = {key: value for night in baselines.values() for key, value in night.software.items()}
    composite = replace(run, benchmarks=references, software=software)
    steady = [night for night in earlier if not night.name.endswith(RECHECK)]
    changes = compare(composite, run, steady, min_effect).benchmarks
    findings = {}
    for name, measured in run.benchmarks.items():
        if measured.status == "skipped":
            findings[name] = Finding("skipped", "this machine cannot run it")
        elif measured.status != "ok":
            worked = [n.name for n in earlier if (m := n.benchmarks.get(name)) and m.status == "ok"]
            problem = measured.problem or measured.status
            findings[name] = Finding("failed", problem, next(reversed(worked), None), suspect=True)
        elif name not in baselines:
            findings[name] = Finding(
                "new", f"{number(measured.value)} {measured.units}; no earlier night is like it"
            )
        else:
            night = baselines[name]
            changed = differences(replace(night, benchmarks={name: night.benchmarks[name]}), run)
            findings[name] = _finding(changes[name], night.name, changed)
    return findings


def _finding(change: Change, baseline: str, changed: list[str]) -> Finding:
    ratio = change.ratio or 1
    slower = ratio < 1 - _SUSPICIOUS if change.better == "higher" else ratio > 1 + _SUSPICIOUS
    detail = f"{number(change.base)} -> {number(change.new)} {change.units}"
    detail += f" ({ratio - 1:+.1%})" if change.ratio else ""
    suspect = change.verdict == "worse" or (change.verdict == "inconclusive" and slower)
    return Finding(change.verdict, detail, baseline, changed, suspect)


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
