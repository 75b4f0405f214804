"""Error rates on seeded simulations. `pytest -s` prints the figures that docs/statistics.md gives."""

import runpy

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from harness import ROOT, reference_data
from hypothesis import given
from hypothesis import strategies as st

from benchbase.analysis.changes import Question, answer
from benchbase.analysis.metrics import Metric
from benchbase.stats import ratios
from benchbase.stats.changes import find_changes
from benchbase.stats.robust import warmup_length


def jobs(generator, level, count=5, noise=0.01):
    """Job values from launches that differ by `noise`, each of 40 correlated steps with a warm-up."""
    steps = scipy.signal.lfilter([0.44], [1, -0.9], generator.normal(0, 0.005, (count, 40)))
    rates = level * (1 + generator.normal(0, noise, (count, 1))) * (1 + steps)
    rates[:, :2] *= [0.2, 0.7]
    return [float(np.mean(job[warmup_length(job) :])) for job in rates.tolist()]


def decisions(pairs, earlier=None):
    """Of runs made in one sitting, which get the least allowance for drift."""
    questions = [
        Question(*(Metric(values, "", "higher", 0) for values in pair), 0.01, stretches)
        for pair, stretches in zip(pairs, earlier or [()] * 50, strict=False)
    ]
    return [change.verdict for change in answer(questions, ratios.FAMILY_ALPHA)]


@pytest.mark.slow
def test_unchanged_suites_rarely_alarm_and_a_slowdown_is_found():
    generator, suites = np.random.default_rng(1), 400
    alarms = found = 0
    for _ in range(suites):
        pairs = [(jobs(generator, 100), jobs(generator, 100)) for _ in range(50)]
        alarms += bool({"better", "worse"} & set(decisions(pairs)))
        found += decisions([(pairs[0][0], jobs(generator, 95)), *pairs[1:]])[0] == "worse"
    print(f"false alarms {alarms / suites:.1%}, found {found / suites:.1%}")
    assert alarms <= 0.05 * suites and found >= 0.9 * suites


def test_night_to_night_noise_is_learnt_from_earlier_runs():
    generator, suites = np.random.default_rng(2), 200
    blind = informed = 0
    for _ in range(suites):
        nights = 100 * (
            1 + generator.normal(0, 0.02, (50, 12, 1)) + generator.normal(0, 0.005, (50, 12, 5))
        )
        pairs = [benchmark[-2:] for benchmark in nights.tolist()]
        earlier = [
            [[Metric(night, "", "higher", 0) for night in benchmark[:-1]]]
            for benchmark in nights.tolist()
        ]
        blind += bool({"better", "worse"} & set(decisions(pairs)))
        informed += bool({"better", "worse"} & set(decisions(pairs, earlier)))
    print(f"false alarms: {blind / suites:.1%} without history, {informed / suites:.1%} with it")
    assert informed <= 0.05 * suites and blind > 0.5 * suites


values = st.lists(st.integers(50, 150), min_size=2, max_size=8, unique=True)


@given(values, values)
def test_the_ratio_is_that_of_the_means_with_a_t_test_of_relative_scatter(base, new):
    test, swapped = ratios.log_ratio(base, new), ratios.log_ratio(new, base)
    shifted = [np.array(side) / np.mean(side) + np.log(np.mean(side)) for side in (new, base)]
    pooled, welch = (scipy.stats.ttest_ind(*shifted, equal_var=e).pvalue for e in (True, False))
    assert np.exp(test.mean) == pytest.approx(np.mean(new) / np.mean(base))
    if len(base) != len(new):
        assert test.p_value == pytest.approx(welch)
    elif 0.2 <= shifted[0].std() / shifted[1].std() <= 5:
        assert test.p_value == pytest.approx(pooled)
    assert test.interval(0.05)[0] == pytest.approx(1 / swapped.interval(0.05)[1])


def test_benchmarks_of_unlike_noise_keep_the_suites_false_alarm_rate():
    generator, suites = np.random.default_rng(3), 1000
    noises = np.geomspace(0.003, 0.1, 12)[:, None, None]
    runs = 100 * np.exp(noises * generator.normal(size=(suites, 12, 2, 5)))
    alarms = sum(bool({"better", "worse"} & set(decisions(pairs))) for pairs in runs.tolist())
    print(f"false alarms {alarms / suites:.1%}")
    assert alarms <= 0.05 * suites


def test_drift_is_allowed_for_by_the_time_between_runs_and_never_in_an_exact_figure():
    def verdict(values, days):
        old = Metric(values, "", "higher", 0)
        new = Metric([0.98 * value for value in values], "", "higher", days * 86400)
        return answer([Question(old, new, 0.01)], ratios.FAMILY_ALPHA)[0].verdict

    scattered = [99, 99.5, 100, 100.5, 101]
    assert (verdict(scattered, 0), verdict(scattered, 30)) == ("worse", "inconclusive")
    assert verdict([100.0] * 5, 30) == "worse"


def test_real_machines_a_month_apart():
    data = reference_data("noise/azure-2024.csv")
    script = runpy.run_path(ROOT / "tests" / "measure" / "verdict_quality" / "main.py")
    assert script["rates"](script["machines"](data), 30, False, 0)["stopped"] <= 0.05


@pytest.mark.parametrize("length", [10, 30, 100, 365])
@pytest.mark.parametrize("tails", [3, 1000], ids=["heavy", "normal"])
def test_flat_series_rarely_get_a_change(length, tails):
    generator = np.random.default_rng(length)
    flat = 100 * np.exp(0.03 * generator.standard_t(tails, (400, length)))
    share = np.mean([bool(find_changes(series, 0.01).changes) for series in flat.tolist()])
    print(f"{length} runs, t({tails}): {share:.1%}")
    assert share <= 0.05


def test_steps_outliers_and_gaps_are_told_apart():
    series = (100 + np.random.default_rng(0).normal(0, 1, 90)).tolist()
    series[30:] = [0.9 * value for value in series[30:]]
    series[12], series[20], series[60], series[89] = 60, None, 0, 120
    found = find_changes(series, 0.01)
    assert [(c.index, round(c.after / c.before, 1)) for c in found.changes] == [(30, 0.9)]
    assert (found.outliers, found.unconfirmed) == ([12, 60, 89], [89])
    assert [c.index for c in find_changes([5, 5, 5, 4, 4, 4], 0.01).changes] == [3]
    assert (
        find_changes([0.0] * 9, 0.01).changes
        == find_changes([100] * 9 + [100.5] * 9, 0.01).changes
        == []
    )
