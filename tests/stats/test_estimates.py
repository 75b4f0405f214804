import statistics

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from benchbase.engine.run import FEWEST_JOBS_FOR_PRECISION
from benchbase.stats.intervals import mean_interval, relative_half_width, t_975
from benchbase.stats.percentiles import ACCURACY, EXACT_UP_TO, percentile
from benchbase.stats.robust import warmup_length
from benchbase.stats.series import BucketSeries

rates = st.lists(st.floats(1e-3, 1e6), min_size=2, max_size=30)


@pytest.mark.parametrize("degrees", [*range(1, 15), 30, 1000])
def test_quantiles_match_scipy(degrees):
    assert t_975(degrees) == pytest.approx(scipy.stats.t.ppf(0.975, degrees), rel=1e-5)


@given(rates)
def test_the_interval_is_students(values):
    low, high = mean_interval(values)
    half = scipy.stats.t.ppf(0.975, len(values) - 1) * statistics.stdev(values) / len(values) ** 0.5
    assert (high - low) / 2 == pytest.approx(half, rel=1e-4, abs=1e-6)
    assert (high + low) / 2 == pytest.approx(statistics.fmean(values))
    assert mean_interval(values[:1]) is None


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.05])
def test_stopping_at_a_precision_costs_little_coverage(noise):
    generator, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        values = list(generator.normal(100, 100 * noise, 30))
        counts = range(FEWEST_JOBS_FOR_PRECISION, 31)
        count = next((n for n in counts if relative_half_width(values[:n]) <= 0.02), 30)
        low, high = mean_interval(values[:count])
        covered += low <= 100 <= high
    assert covered >= 890


@given(rates, st.integers(1, 200), st.integers(1, 700))
def test_a_series_keeps_its_mean_in_bounded_memory_however_it_arrives(pattern, copies, batch):
    values, series = pattern * copies, BucketSeries()
    for start in range(0, len(values), batch):
        series.extend(values[start : start + batch])
    assert len(series.means) <= 1024
    kept = values[series.width :]
    assert series.mean(1) == pytest.approx(statistics.fmean(kept))
    assert series.harmonic_mean(1) == pytest.approx(scipy.stats.hmean(kept))
    assert (min(series.lows[1:]), max(series.highs[1:])) == (min(kept), max(kept))


@given(rates, st.floats(0, 100))
def test_a_percentile_is_numpys(values, percent):
    assert percentile(values, percent) == pytest.approx(np.percentile(values, percent))


@pytest.mark.parametrize("percent", [50, 99.9])
def test_a_percentile_of_more_values_than_are_kept_is_close(percent):
    values = np.random.default_rng(0).lognormal(0, 2, 2 * EXACT_UP_TO)
    expected = np.percentile(values, percent, method="lower")
    assert percentile(iter(values.tolist()), percent) == pytest.approx(expected, rel=ACCURACY)


@pytest.mark.parametrize(
    ("values", "length"),
    [
        ([10, 60, 90] + [100] * 17, 3),
        ([900] + [100] * 19, 1),
        ([100] * 20, 0),
        ([90, 110] * 10 + [90], 0),
        ([20, 100, 100, 100] * 5, 0),  # the slow first step of each epoch is part of the work
        ([100] * 10 + [50] * 10, 0),  # and so is a GPU that throttles
        ([900] + [100] * 9 + [50] * 10, 1),
        ([1, 100], 0),
        (([10] + [100] * 19) * 3, 0),  # a stall that is rarer than one step in ten
        ([100, 2] + [100] * 18, 2),  # compiled again at the second step
        ([100] * 10 + [2] + [100] * 9, 0),
    ],
)
def test_warmup(values, length):
    assert warmup_length(values) == length
