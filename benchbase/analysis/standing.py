"""How each series stands after its last run, and which of them matter most."""

import statistics
from collections.abc import Mapping

from benchbase.analysis.history import Timeline
from benchbase.core.records import Struct
from benchbase.core.verdicts import Verdict, Word
from benchbase.metrics.units import gain

FEWEST_RUNS = 6  # before which no lasting change shows
MOST_MOVED_NODES = 20
_WEEK_S = 7 * 86400
_RECENT_RUNS = 5


class Course(Word):
    FAILING = "failing"
    NO_RESULT = "no-result"
    UNCONFIRMED = "unconfirmed"  # its last runs are an outlier or the start of a change
    CHANGED = "changed"
    TOO_SHORT = "too-short"
    STEADY = "steady"


class Standing(Struct, frozen=True, kw_only=True):
    series: Timeline
    course: Course
    runs: int = 0  # that failed in a row, or else that gave a result
    ratio: float | None = None  # of its level to the one before
    ratio_to_first: float | None = None  # after several changes
    gain: float = 0  # below zero where it is for the worse

    @property
    def is_worse(self) -> bool:
        return self.series.better is not None and self.gain < 0

    @property
    def has_moved(self) -> bool:
        return self.course in (Course.CHANGED, Course.UNCONFIRMED, Course.NO_RESULT)

    @property
    def is_bad(self) -> bool:
        """Say whether it fails, or has lastingly got worse in something that gates."""
        has_fallen = self.course is Course.CHANGED and self.is_worse and self.series.gates
        return has_fallen or self.course is Course.FAILING

    @property
    def is_doubtful(self) -> bool:
        """Say whether something that gates may be wrong, although that is not certain."""
        if not self.series.gates:
            return False
        if self.course is Course.UNCONFIRMED:
            return self.is_worse or self.series.better is None
        return self.course is Course.NO_RESULT

    @property
    def gravity(self) -> tuple[bool, bool, bool, bool, float]:
        """A key for sorting, which is lowest for the series that matters most."""
        is_without_result = self.course in (Course.FAILING, Course.NO_RESULT)
        return (
            not self.is_bad,
            not self.is_doubtful,
            not self.series.gates,
            not is_without_result,
            self.gain,
        )


def standing_of(series: Timeline) -> Standing:
    last = len(series.values) - 1
    if last in series.failed:
        in_a_row = 1
        while last - in_a_row in series.failed:
            in_a_row += 1
        return Standing(series=series, course=Course.FAILING, runs=in_a_row)
    if (latest := series.values[last]) is None:
        return Standing(series=series, course=Course.NO_RESULT)
    if last in series.unconfirmed and (usual := _level_before_the_last_runs(series)) > 0:
        ratio = latest / usual
        share = gain(ratio, series.better)
        return Standing(series=series, course=Course.UNCONFIRMED, ratio=ratio, gain=share)
    if series.changes:
        return _after_changes(series)
    results = len(series.values) - series.values.count(None)
    course = Course.TOO_SHORT if results < FEWEST_RUNS else Course.STEADY
    return Standing(series=series, course=course, runs=results)


def _level_before_the_last_runs(series: Timeline) -> float:
    start = series.changes[-1].index if series.changes else 0
    level = [value for value in series.values[start : series.unconfirmed[0]] if value is not None]
    return statistics.median(level) if level else 0


def _after_changes(series: Timeline) -> Standing:
    first, last = series.changes[0], series.changes[-1]
    if last.ratio is None or last.before <= 0:  # it has a direction, but no size in percent
        share = -1.0 if last.verdict is Verdict.WORSE else 1.0
        return Standing(series=series, course=Course.CHANGED, gain=share)
    share = gain(last.ratio, series.better)
    ratio_to_first = None
    if first is not last and first.before > 0:
        # A small gain must not hide the large loss before it.
        ratio_to_first = last.after / first.before
        share = min(share, gain(ratio_to_first, series.better))
    return Standing(
        series=series,
        course=Course.CHANGED,
        ratio=last.ratio,
        ratio_to_first=ratio_to_first,
        gain=share,
    )


def gravest_standing(series: Timeline) -> tuple[str | None, Standing]:
    """Return the standing of the headline, or of a node or metric that is graver, with its name."""
    headline = standing_of(series)
    others = series.metrics | {node: series.nodes[node] for node in series.moved_nodes}
    graver = []
    for name, other in others.items():
        standing = standing_of(other)
        if (standing.is_bad, standing.is_doubtful) > (headline.is_bad, headline.is_doubtful):
            graver.append((name, standing))
    if not graver:
        return None, headline
    return min(graver, key=lambda named: named[1].gravity)


def still_running(all_series: Mapping[str, Timeline]) -> dict[str, Timeline]:
    """Return each benchmark's latest series, unless a week and five runs have gone without it."""
    times = sorted(
        {time for series in all_series.values() for time in series.times[-_RECENT_RUNS:]}
    )
    recent = min(times[-_RECENT_RUNS:][0], times[-1] - _WEEK_S) if times else 0
    return {
        name: series
        for name, series in all_series.items()
        if (series.benchmark or name) == name and (not series.times or series.times[-1] >= recent)
    }


def standings_of(all_series: Mapping[str, Timeline]) -> dict[str, Standing]:
    """Return the standing of each series and of its metrics and nodes that moved, gravest first."""
    standings = {}
    for name, series in all_series.items():
        standings[name] = standing_of(series)
        for metric, other in series.metrics.items():
            if other.changes:
                standings[f"{name}: {metric}"] = standing_of(other)
        for node in series.moved_nodes[:MOST_MOVED_NODES]:
            standings[f"{name} on {node}"] = standing_of(series.nodes[node])
    return dict(sorted(standings.items(), key=lambda named: named[1].gravity))
