"""The nightly's memory: each series' baseline and open alarm, and how the last nights ended."""

import itertools
import time
from pathlib import Path
from typing import Any

from benchbase.core.records import Struct
from benchbase.core.verdicts import Word
from benchbase.store import documents
from benchbase.store.base import Base

FORMAT = 2
ANCHORS = 5
RECENT_NIGHTS = 30
_KEPT_ATTEMPTS = 15
_DAY_S = 86400
_PATIENCE = 1.25  # times the usual gap between nights


class Trouble(Word):
    WORSE = "worse"
    FAILED = "failed"
    LOST = "lost"
    HARDWARE = "hardware-changed"
    NOT_JUDGED = "not-judged"


class NightOutcome(Word):
    OK = "ok"
    ALARM = "alarm"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    ERROR = "error"  # it could not start, or it crashed

    @property
    def is_judged(self) -> bool:
        return self in (NightOutcome.OK, NightOutcome.ALARM)


class Acceptance(Struct, frozen=True):
    run: str
    started: float
    hardware: str
    benchmarks: list[str]
    note: str
    time: float
    user: str | None = None


class Against(Word):
    PEERS = "peers"
    OWN_NIGHTS = "own-nights"


class SlowNode(Struct, frozen=True):
    NEVER_SECRET = ("node", "metric", "peer")

    node: str
    metric: str  # `value` is the headline
    device: int | str | None
    value: float | None  # when it was last found slow
    reference: float | None
    units: str
    against: Against
    peer: str | None = None
    is_link: bool = False  # the link to the peer is to blame, and not the node
    latest: float | None = None  # where that is better, but not by enough
    is_stale: bool = False  # the last night did not measure it


class Alarm(Struct):
    kind: Trouble
    night: str  # that raised it
    since: float
    detail: str
    hosts: list[str]
    good: str | None = None  # a night from before it
    # A share of the baseline, by metric. `value` is the headline.
    mended_within: dict[str, float] = {}
    bisection: str | None = None  # the run that found its cause
    nodes: list[SlowNode] = []

    @property
    def is_only_of_nodes(self) -> bool:
        """Whether only some nodes are slow, while the fleet as a whole is no worse."""
        return bool(self.nodes) and not self.mended_within


class Series(Struct):
    """The baseline and alarm of one benchmark, hardware and workload in one person's nightly."""

    benchmark: str
    hardware: str
    workload: dict[str, Any]
    user: str | None
    recipe: str  # a digest of the suite's path and the options
    anchors: list[str] = []  # its first good nights, which no slow creep can drag along
    baseline: list[str] = []  # its latest good nights
    doubtful: list[str] = []  # neither good nor an alarm; they only tell the noise
    hosts: dict[str, str] = {}  # the hardware that each had
    alarm: Alarm | None = None


class Attempt(Struct):
    run: str | None
    started: float
    ended: float | None = None
    outcome: NightOutcome = NightOutcome.RUNNING
    problem: str | None = None

    @property
    def time(self) -> float:
        return self.ended or self.started


class Ledger(Struct):
    series: list[Series]
    accepted: list[Acceptance]
    nights: list[Attempt]

    def save(self, base: Base) -> None:
        documents.save(path_in(base), self, format=FORMAT)

    def begin(self, attempt: Attempt) -> None:
        """Add a night, and forget old ones.

        The last judged night stays, or else the first, however many fail after it.
        """
        older = self.nights[:-_KEPT_ATTEMPTS]
        recent = self.nights[-_KEPT_ATTEMPTS:]
        kept = self.last_judged or next(iter(older), None)
        self.nights = [night for night in older if night is kept] + recent + [attempt]

    @property
    def last_judged(self) -> Attempt | None:
        return next((night for night in reversed(self.nights) if night.outcome.is_judged), None)

    @property
    def due(self) -> float | None:
        """The time at which the next judged night is overdue."""
        if not self.nights:
            return None
        successive = itertools.pairwise(self.nights)
        gaps_s = sorted(later.started - earlier.started for earlier, later in successive)
        # The second longest gap allows for weekends and weekly runs, but not for one outage.
        usual_gap_s = max(_DAY_S, gaps_s[-2]) if len(gaps_s) > 1 else _DAY_S
        return (self.last_judged or self.nights[0]).time + _PATIENCE * usual_gap_s

    @property
    def is_overdue(self) -> bool:
        return self.due is not None and time.time() > self.due

    def needed_runs(self) -> set[str]:
        """Return what `prune` must keep, so that no regression can pass afterwards."""
        needed = {entry.run for entry in self.accepted}
        for series in self.series:
            needed |= {*series.anchors, *series.baseline[-ANCHORS:]}
            if alarm := series.alarm:
                needed |= {*series.baseline, alarm.night, alarm.good or "", alarm.bisection or ""}
        return needed

    def note_kill(self) -> str | None:
        """Mark the last night as killed if it never ended, and return its run.

        Call it only while no night holds the lock.
        """
        if not self.nights or (last := self.nights[-1]).outcome is not NightOutcome.RUNNING:
            return None
        last.outcome, last.problem = NightOutcome.INTERRUPTED, "was killed"
        return last.run


def path_in(base: Base) -> Path:
    return base.nightly / "ledger.json"
