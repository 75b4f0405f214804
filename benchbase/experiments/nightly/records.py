"""A judged night's findings, kept in its run. The ledger has only what is still open."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchbase.analysis.snapshots import Snapshot
from benchbase.core.records import Struct, asdict, replace
from benchbase.core.secrets import Secrets
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly.findings import Finding, Night, Unjudged
from benchbase.store import documents
from benchbase.store.ledger import Ledger, NightOutcome, Trouble

RECORD = "findings.json"
_VERDICTS = {str(word): word for kind in (Verdict, Unjudged, Trouble) for word in kind}


class _StoredFinding(Finding, frozen=True):
    verdict: str  # type: ignore[assignment]  # msgspec reads no union of enumerations


class _Stored(Struct):
    outcome: NightOutcome
    benchmarks: dict[str, _StoredFinding]


class _Verdict(Struct):
    verdict: str
    last_good: str | None = None


class _Verdicts(Struct):
    outcome: NightOutcome
    benchmarks: dict[str, _Verdict]


class NightInBrief(NamedTuple):
    outcome: NightOutcome
    alarms: dict[str, str | None]  # by benchmark, with its last good night


class OpenAlarm(NamedTuple):
    benchmark: str
    finding: Finding
    since: float | None
    night: str  # that the finding is of


def save_night(run: Path, night: Night, secrets: Secrets) -> None:
    documents.save(run / RECORD, replace(night, unchecked=()), secrets)


def load_night(run: Path) -> Night | None:
    """Return a night's findings, or None for a run that has none stored."""
    if not (run / RECORD).exists():
        return None
    stored = documents.load(run / RECORD, _Stored, "Delete it; only the dashboard reads it.")
    findings = {
        name: replace(
            Finding(**asdict(finding)), verdict=_VERDICTS.get(finding.verdict, Unjudged.NEW)
        )
        for name, finding in stored.benchmarks.items()
    }
    return Night(run.name, stored.outcome, findings)


def night_in_brief(run: Path) -> NightInBrief | None:
    """Read only a night's verdicts, which is quick enough to do for every night of a year."""
    try:
        stored = msgspec.json.decode((run / RECORD).read_bytes(), type=_Verdicts)
    except (OSError, msgspec.DecodeError):  # the night's own page tells of any damage
        return None
    alarms = {
        name: finding.last_good
        for name, finding in stored.benchmarks.items()
        if isinstance(_VERDICTS.get(finding.verdict), Trouble)
    }
    return NightInBrief(stored.outcome, alarms)


def open_alarms(
    ledger: Ledger, runs: Sequence[Snapshot], load: Callable[[str], Night | None]
) -> list[OpenAlarm]:
    """Return each open alarm as the last night that checked it found it. `runs` come oldest first."""
    alarms: dict[object, OpenAlarm] = {}
    for series in ledger.series:
        name, alarm = series.benchmark, series.alarm
        if alarm is None:
            continue
        from_the_ledger = Finding(alarm.kind, alarm.detail, hosts=alarm.hosts, nodes=alarm.nodes)
        latest = OpenAlarm(name, from_the_ledger, alarm.since, alarm.night)
        for age, (night, finding) in enumerate(_findings_since(alarm.since, name, runs, load)):
            if finding is None:
                continue
            if (finding.open_since or night) == alarm.night and finding.verdict == alarm.kind:
                latest = OpenAlarm(name, finding, alarm.since, night)
                break
            # The ledger keeps an open regression in place of a failure that came after it.
            if age == 0 and finding.is_alarm and finding.verdict is not alarm.kind:
                later = OpenAlarm(name, finding, since=None, night=night)
                alarms.setdefault((name, night, finding.verdict), later)
        alarms[name, latest.night, latest.finding.verdict] = latest
    return list(alarms.values())


def _findings_since(
    since: float, benchmark: str, runs: Sequence[Snapshot], load: Callable[[str], Night | None]
) -> Iterator[tuple[str, Finding | None]]:
    """Yield the name and the finding of each judged night that ran the benchmark, newest first."""
    for run in reversed(runs):
        if run.started >= since and benchmark in run.benchmarks and (night := load(run.name)):
            yield run.name, night.benchmarks.get(benchmark)
