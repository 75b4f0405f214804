"""A judged night's findings, kept in its run. The ledger has only what is still open."""

from collections.abc import Callable, Sequence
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
    """None for a run that was not judged as a night, or by a release that kept no findings."""
    if not (run / RECORD).exists():
        return None
    stored = documents.load(run / RECORD, _Stored, "Delete it; only the dashboard reads it.")
    findings = {
        name: replace(Finding(**asdict(one)), verdict=_VERDICTS.get(one.verdict, Unjudged.NEW))
        for name, one in stored.benchmarks.items()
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
    """Each as the last night that checked it found it. `runs` come oldest first."""
    found: dict[object, OpenAlarm] = {}
    for name, alarm in ((one.benchmark, one.alarm) for one in ledger.series if one.alarm):
        since = (
            r.name for r in reversed(runs) if r.started >= alarm.since and name in r.benchmarks
        )
        findings = ((run, night.benchmarks.get(name)) for run in since if (night := load(run)))
        known = Finding(alarm.kind, alarm.detail, hosts=alarm.hosts, nodes=alarm.nodes)
        own = OpenAlarm(name, known, alarm.since, alarm.night)
        for position, (run, one) in enumerate(findings):
            if one and (one.open_since or run, one.verdict) == (alarm.night, alarm.kind):
                own = own._replace(finding=one, night=run)
                break
            # The ledger keeps an open regression in place of a failure that came after it.
            if one and one.is_alarm and one.verdict is not alarm.kind and not position:
                found.setdefault((name, run, one.verdict), OpenAlarm(name, one, None, run))
        found[name, own.night, own.finding.verdict] = own
    return list(found.values())
