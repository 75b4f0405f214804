"""The verdict on each of a family of metrics, between two runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.differences import changed_values
from benchbase.analysis.metrics import Metric
from benchbase.analysis.pairing import Levelled, levelled
from benchbase.analysis.places import SlowerAlone, slower_alone, values_by_place
from benchbase.core.direction import as_speed, is_a_gain, sign_of
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Reason, Verdict
from benchbase.stats import ratios

PRACTICAL_REPEATS = 20
_NOTABLE = 1.2  # a change that is shown even while it is undecided
_NOTABLE_ASIDE = 1.5  # the same, in a metric that does not gate
_FIRST_REPEATS = 5
_LIFT = 3  # times the largest value
_MOVED = (Verdict.BETTER, Verdict.WORSE)


class Change(Struct, frozen=True):
    verdict: Verdict
    reason_code: Reason | None = None
    reason: str | None = None
    ratio: float | None = None
    ci: tuple[float, float] | None = None
    repeats_needed: int | None = None
    night_noise: float | None = None  # a standard deviation, as a share
    base: float | None = None
    new: float | None = None
    units: str = ""
    better: str = "higher"
    gates: bool = True
    min_effect: float | None = None
    metrics: "dict[str, Change]" = {}  # other than the headline
    slower_alone: Sequence[SlowerAlone] = ()  # nodes and GPUs that lost more than the others
    metric: str = ""  # the headline's own name
    # The least, likeliest and most speed, as multiples of the base's, if this alone were tested.
    plausible: tuple[float, float, float] | None = None

    @property
    def speed(self) -> float | None:
        """The ratio as a multiple of the base's speed. Above 1 is better for any metric."""
        return as_speed(self.ratio, self.better) if self.ratio else self.ratio

    @property
    def bound(self) -> float | None:
        """The largest change, either way, that is not ruled out."""
        return max(1 - self.ci[0], self.ci[1] - 1) if self.ci else None

    @property
    def is_new(self) -> bool:
        return self.reason_code is Reason.NO_RESULT and self.base is None and self.new is not None

    @property
    def is_missing(self) -> bool:
        return self.reason_code is Reason.NO_RESULT and self.base is not None and self.new is None

    @property
    def newly_fails(self) -> bool:
        return self.reason_code is Reason.NEWLY_FAILS

    @property
    def has_moved(self) -> bool:
        """Tell whether a metric other than the headline deserves a row."""
        if self.verdict is Verdict.INCONCLUSIVE and self.ratio:
            notable = max(_NOTABLE if self.gates else _NOTABLE_ASIDE, 1 + (self.min_effect or 0))
            return max(self.ratio, 1 / self.ratio) >= notable
        return self.verdict in _MOVED or (self.gates and self.verdict is not Verdict.SAME)

    @property
    def failing_metrics(self) -> list[str]:
        return [
            name
            for name, change in self.metrics.items()
            if change.gates and change.verdict is Verdict.WORSE
        ]

    @property
    def is_regression(self) -> bool:
        gating = [self, *(metric for metric in self.metrics.values() if metric.gates)]
        places = (place for metric in gating for place in metric.slower_alone)
        is_worse = any(metric.verdict is Verdict.WORSE for metric in gating)
        return is_worse or any(place.is_proven for place in places)


class Question(Struct, frozen=True):
    old: Metric
    new: Metric
    min_effect: float
    earlier: Sequence[Sequence[Metric]] = ()  # successive runs, grouped by their software
    jobs_at_once: int = 1


def answer(
    questions: Sequence[Question], alpha: float, one_side_will_do: bool = False
) -> list[Change]:
    """Return a change for each question. `alpha` is the chance of any false alarm among them."""
    changes = {}
    trials = {}
    for position, question in enumerate(questions):
        if settled := _without_a_test(question):
            changes[position] = settled
        elif trial := _trial(question, one_side_will_do):
            trials[position] = trial
        else:
            changes[position] = _with_one_job(question)
    look_worse = [trial.looks_worse for trial in trials.values()]
    levels = ratios.holm_levels([trial.test for trial in trials.values()], look_worse, alpha)
    for (position, trial), level in zip(trials.items(), levels, strict=True):
        changes[position] = _tested(questions[position], trial, level)
    places = sum(len(values_by_place(question.new)) for question in questions)
    return [
        replace(
            described(changes[position], question.old, question.new),
            min_effect=question.min_effect,
            slower_alone=_places_that_fell(question, changes[position], places),
        )
        for position, question in enumerate(questions)
    ]


def plausible_speeds(
    ratio: float, interval: tuple[float, float], better: str
) -> tuple[float, float, float]:
    """Return a ratio of values and its interval as the least, likeliest and most speed."""
    slowest, fastest = sorted(as_speed(end, better) for end in interval)
    return slowest, as_speed(ratio, better), fastest


def _places_that_fell(question: Question, change: Change, places: int) -> list[SlowerAlone]:
    if not change.ratio:
        return []
    return slower_alone(question.old, question.new, question.min_effect, places)


def incomparable(code: Reason, reason: str) -> Change:
    return Change(Verdict.NOT_COMPARABLE, code, reason)


def only_in(*, is_new: bool) -> Change:
    return incomparable(Reason.NO_RESULT, f"it is only in the {'new' if is_new else 'base'} run")


def described(change: Change, old: Metric | None, new: Metric | None) -> Change:
    """Add the two sides' values to a change, with the metric's units and direction."""
    if (known := new or old) is None:
        return change
    base, now = (metric.value if metric else None for metric in (old, new))
    return replace(
        change, base=base, new=now, units=known.units, better=known.better, gates=known.gates
    )


def _has_a_ratio(question: Question) -> bool:
    old, new = question.old, question.new
    return min(old.values + new.values) >= 0 and old.value > 0 and new.value > 0


def _without_a_test(question: Question) -> Change | None:
    """Return the change if no test is needed or possible, and otherwise None."""
    old, new = question.old, question.new
    kinds = ({"units": metric.units, "better": metric.better} for metric in (old, new))
    if changed := changed_values(*kinds):
        return incomparable(Reason.OTHER_WORKLOAD, "; ".join(changed))
    if _has_a_ratio(question):
        return None
    both = old.values + new.values
    if min(both) == max(both):
        return Change(Verdict.SAME)
    if new.is_impossible or old.is_impossible:
        return incomparable(Reason.NO_RATIO, "a time of zero or below was not measured")
    rose = min(new.values) > max(old.values)
    fell = max(new.values) < min(old.values)
    if (rose or fell) and (min(old.values) > 0) != (min(new.values) > 0):
        verdict = Verdict.BETTER if is_a_gain(new.value - old.value, new.better) else Verdict.WORSE
        return Change(verdict, Reason.NO_RATIO, "it crossed zero, so there is no ratio")
    return None


class _Trial(NamedTuple):
    """A question's test, with what it was made from."""

    test: ratios.LogRatio
    values: Levelled
    noise: ratios.Noise
    min_effect: float
    looks_worse: bool


def _trial(question: Question, one_side_will_do: bool) -> _Trial | None:
    """Set up a question's test. Return None if nothing tells the noise."""
    old, new = question.old, question.new
    min_effect = question.min_effect
    if _has_a_ratio(question):
        values = levelled(old, new, question.earlier)
    else:
        # Values such as a reward have only a difference. Lifted well above zero, a ratio tests it.
        lift = _LIFT * max(map(abs, old.values + new.values))
        before, after = ([value + lift for value in side.values] for side in (old, new))
        values = Levelled(before, after, earlier=[])
        min_effect *= abs(old.value) / (old.value + lift)
    noise = replace(
        ratios.noise_of(values.earlier, abs(new.when - old.when)),
        one_side_will_do=one_side_will_do,
        degrees_left=values.degrees_left,
    )
    test = ratios.log_ratio(values.old, values.new, noise)
    if test is None:
        return None
    # A ratio of exactly one counts as a rise.
    looks_worse = not is_a_gain(test.mean or 1, new.better)
    return _Trial(test, values, noise, min_effect, looks_worse)


def _with_one_job(question: Question) -> Change:
    needed = math.ceil(_FIRST_REPEATS / question.jobs_at_once)
    return Change(
        Verdict.INCONCLUSIVE,
        Reason.ONE_JOB,
        f"one job says nothing of the noise: run both with --repeat {needed}",
        ratio=question.new.value / question.old.value if _has_a_ratio(question) else None,
        repeats_needed=needed,
    )


def _tested(question: Question, trial: _Trial, alpha: float) -> Change:
    old, new = question.old, question.new
    test, noise = trial.test, trial.noise
    verdict = ratios.decide(test, alpha, trial.min_effect, new.better)
    plausible = plausible_speeds(math.exp(test.mean), test.interval(0.05), new.better)
    if not _has_a_ratio(question):
        reason = "a ratio needs values above zero, so only its difference was tested"
        if _lost_everything(question):
            plausible = (0, 0, plausible[2])
        return Change(verdict, Reason.NO_RATIO, reason, plausible=plausible)
    change = Change(
        verdict,
        ratio=new.value / old.value,
        ci=test.plain_interval if verdict is Verdict.SAME else test.interval(alpha),
        night_noise=math.sqrt(noise.between_runs.value) if noise.between_runs else None,
        plausible=plausible,
    )
    if verdict is not Verdict.INCONCLUSIVE:
        return change
    repeats = _repeats_to_decide(question, trial, alpha) if new.gates else None
    advice = "`bench ab` measures in pairs, which cancels drift"
    if repeats and repeats <= PRACTICAL_REPEATS:
        advice = f"about {repeats} repeats a side would decide it"
    elif change.night_noise:
        advice = f"runs differ by {change.night_noise:.1%} from night to night; {advice}"
    reason = f"{ruled_out(change.bound or 0)}; {advice}"
    return replace(change, reason_code=Reason.NOISE, reason=reason, repeats_needed=repeats)


def _repeats_to_decide(question: Question, trial: _Trial, alpha: float) -> int | None:
    values = trial.values
    jobs = ratios.jobs_to_decide(values.old, values.new, trial.noise, alpha, trial.min_effect)
    in_a_repeat = question.jobs_at_once * len(values.new) / len(question.new.values)
    return math.ceil(jobs / in_a_repeat) if jobs else None


def _lost_everything(question: Question) -> bool:
    """Tell whether a count such as errors rose from zero as never before, or a score fell to zero."""
    old, new = question.old, question.new
    if min(old.values + new.values) < 0:
        return False
    if sign_of(new.better) > 0:
        return new.value == 0
    earlier = (run.value for runs in question.earlier for run in runs)
    return old.value == 0 and new.value > 2 * max(earlier, default=0)


def ruled_out(bound: float) -> str:
    """Say how large a change is ruled out. It is rounded up, so that it stays true."""
    if bound >= 1:
        return "too noisy to tell"
    percent = math.ceil(1000 * bound) / 10 if bound < 0.03 else math.ceil(100 * bound)
    return f"no change beyond {percent:g}%"
