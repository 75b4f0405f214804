"""Measure the finalists again: the best of many noisy trials flatters itself."""

import random
import statistics
from collections.abc import Callable

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.records import Struct
from benchbase.core.verdicts import Verdict
from benchbase.experiments.bench import Bench
from benchbase.stats import ratios
from benchbase.suite.model import Benchmark
from benchbase.tuning.remembering import Effort
from benchbase.tuning.trials import TrialOutcome, TrialStatus

DEFAULT = "default"
STORED = "stored"
_RIVALS = {DEFAULT: "the default", STORED: "what is stored"}  # what a finalist has to beat


class Confirmation(Struct, frozen=True):
    values: dict[str, list[float]]  # by contender, without the dropped
    dropped: dict[str, str]
    winner: str | None  # the best finalist
    gain: float | None  # its speed, as a multiple of the default's
    is_better: bool  # than the default and what is stored, by more than noise
    verdict: str

    def mean(self, name: str | None) -> float | None:
        return statistics.fmean(self.values[name]) if name in self.values and name else None


class _Measured(Struct):
    values: dict[str, list[float]]
    dropped: dict[str, str]
    better: str = "higher"

    @property
    def finalists(self) -> list[str]:
        return sorted(self.values.keys() - set(_RIVALS))

    def add(self, name: str, outcome: TrialOutcome, round_number: int) -> None:
        """Keep a contender's value, or drop the contender."""
        is_rival = name in _RIVALS
        # An unsteady default is still what a winner has to beat.
        is_usable = outcome.status is TrialStatus.OK or (
            outcome.status is TrialStatus.UNSTABLE and is_rival
        )
        if is_usable and outcome.value is not None:
            self.values[name].append(outcome.value)
            self.better = "higher" if outcome.better == "higher" else "lower"
        # So is one that fails by chance: it must fail twice, and never have worked.
        elif not is_rival or (round_number >= 2 and not self.values[name]):
            self.dropped[name] = outcome.reason or outcome.status
            del self.values[name]


def confirm(
    bench: Bench,
    contenders: dict[str, Benchmark],
    judge: Callable[[BenchmarkResult], TrialOutcome],
    effort: Effort,
    *,
    one_device: bool,
) -> Confirmation:
    """Measure the contenders in rounds, and decide whether the best finalist is a real gain.

    `contenders` holds DEFAULT, the finalists, and STORED if there is one.
    """
    chance = random.Random(effort.seed)
    measured = _Measured({name: [] for name in contenders}, {})
    for number in range(1, effort.rounds + 1):
        names = list(measured.values)
        order = chance.sample(names, len(names))  # so that drift hits them all
        variants = [contenders[name].as_variant(f"confirm-{name}") for name in order]
        results = bench.measure_in_turn(variants, f"confirm {number}/{effort.rounds}", one_device)
        for name, result in zip(order, results, strict=True):
            measured.add(name, judge(result), number)
        if not measured.finalists:
            return Confirmation(
                values={name: values for name, values in measured.values.items() if values},
                dropped=measured.dropped,
                winner=None,
                gain=None,
                is_better=False,
                verdict="no finalist held up when measured again",
            )
    return _decide(measured, effort.min_effect)


def _decide(measured: _Measured, min_effect: float) -> Confirmation:
    values = measured.values
    sign = 1 if measured.better == "higher" else -1
    winner = max(measured.finalists, key=lambda name: sign * statistics.fmean(values[name]))

    def confirmation(verdict: str, gain: float | None, is_better: bool = False) -> Confirmation:
        return Confirmation(values, measured.dropped, winner, gain, is_better, verdict)

    if min(value for repeats in values.values() for value in repeats) <= 0:
        return confirmation("a gain needs values above zero", gain=None)
    gain = None
    if DEFAULT in values:
        gain = (statistics.fmean(values[winner]) / statistics.fmean(values[DEFAULT])) ** sign
    alpha = 0.05 / len(measured.finalists)
    for rival, in_words in _RIVALS.items():
        if rival not in values:
            continue
        test = ratios.log_ratio(values[rival], values[winner])
        if (
            not test
            or ratios.decide(test, alpha, min_effect, measured.better) is not Verdict.BETTER
        ):
            return confirmation(f"no finalist is better than {in_words} by more than noise", gain)
    if gain:
        verdict = f"the best is {gain:.3f} times as fast as the default"
    else:
        verdict = f"the default is no choice, since it {measured.dropped[DEFAULT]}"
    return confirmation(verdict, gain, is_better=True)
