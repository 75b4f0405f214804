"""The loop of a search, whatever evaluates its trials."""

import math
import time
from collections.abc import Callable, Sequence

from benchbase.core.records import Struct
from benchbase.core.verdicts import Word
from benchbase.suite.sweep import Value
from benchbase.tuning.search import SearchMethod
from benchbase.tuning.space import Point, Space

Parameters = dict[str, Value]


class TrialStatus(Word):
    OK = "ok"
    STOPPED = "stopped"
    FAILED = "failed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    UNSTABLE = "unstable"
    OVER_LIMIT = "over-limit"


class TrialOutcome(Struct, frozen=True):
    NEVER_SECRET = ("label",)

    parameters: Parameters
    status: TrialStatus
    value: float | None
    reason: str | None = None
    label: str = ""  # its jobs' name in the run
    units: str = ""
    better: str = "higher"

    @property
    def cost(self) -> float:
        """Return what the search learns from. A trial that was stopped early has a fair estimate."""
        if self.status not in (TrialStatus.OK, TrialStatus.STOPPED) or self.value is None:
            return math.inf
        return -self.value if self.better == "higher" else self.value


def ranked(trials: Sequence[TrialOutcome]) -> list[TrialOutcome]:
    """Return the trials that may win, best first."""
    return sorted(
        (trial for trial in trials if trial.status is TrialStatus.OK), key=lambda trial: trial.cost
    )


def with_a_cost(trials: Sequence[TrialOutcome]) -> list[TrialOutcome]:
    """Return the trials that may win, and those that were stopped early."""
    return [trial for trial in trials if trial.cost < math.inf]


def observed(space: Space, trials: Sequence[TrialOutcome]) -> list[tuple[Point, float]]:
    """Return the point and the cost of each trial that lies in this space."""
    placed = ((space.point_of(trial.parameters), trial.cost) for trial in trials)
    return [(point, cost) for point, cost in placed if point is not None]


def search_loop(
    space: Space,
    search: SearchMethod,
    evaluate: Callable[[list[Parameters]], list[TrialOutcome]],
    trials: list[TrialOutcome],
    iterations: int,
    *,
    batch: int = 1,
    budget_s: float | None = None,
) -> None:
    """Run trials and append them to `trials`, which may hold those of an interrupted search."""
    done = observed(space, trials)
    deadline = time.monotonic() + (math.inf if budget_s is None else budget_s)
    while len(trials) < iterations and time.monotonic() < deadline:
        points: list[Point] = []
        while len(points) < min(batch, iterations - len(trials)):
            point = search.ask(done, points)
            if not point:
                break
            points.append(point)
        if not points:
            return
        outcomes = evaluate([space.parameters(point) for point in points])
        trials += outcomes
        done += [(point, outcome.cost) for point, outcome in zip(points, outcomes, strict=True)]
