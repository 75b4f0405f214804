"""A job's value is its work over its time."""

import itertools
import json
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.core.events import Event
from benchbase.metrics.tally import Tally
from benchbase.metrics.values import job_values

STALLS = [(32, 0.2 if step % 10 == 9 else 0.02) for step in range(50)]
BATCHES = [(size, 0.02 + size * 0.0005) for size in [1, 1, 1, 200] * 12]
BY_THE_CLOCK = [(work, 1.0) for work in [100, 100, 20, 100, 0, 100] * 5]


def truth(windows):
    return sum(work for work, _ in windows) / sum(seconds for _, seconds in windows)


def values_of(records, times=None, batch=7):
    tally = Tally()
    events = [
        Event("data", record, time)
        for record, time in zip(records, times or itertools.repeat(None), strict=False)
    ]
    for start in range(0, len(events), batch):
        tally.add(events[start : start + batch])
    return job_values(tally, {})


def bare(rates, **more):
    return [{"task": "train", "rate": rate, **more} for rate in rates]


def timed(windows, tick=None, untimed_s=lambda step: 0):
    """Bare rates with the times at which they were given, or at which a later look found them."""
    gaps = (seconds + untimed_s(step) for step, (_, seconds) in enumerate(windows))
    ends = [1e9 + end for end in itertools.accumulate(gaps)]
    times = [end - end % tick + tick for end in ends] if tick else ends
    return values_of(bare(work / seconds for work, seconds in windows), times, batch=500)


def jittered(pattern, steps, sigma=0.03):
    chance = random.Random(steps)
    windows = itertools.islice(itertools.cycle(pattern), steps)
    return [(work, seconds * chance.lognormvariate(0, sigma)) for work, seconds in windows]


@given(
    st.lists(st.tuples(st.integers(1, 500), st.floats(1e-3, 9)), min_size=1), st.integers(1, 300)
)
def test_given_windows_are_summed_however_many_there_are(pattern, copies):
    windows = pattern * copies
    records = [{"task": "train", "work": work, "seconds": seconds} for work, seconds in windows]
    values = values_of(records, batch=200)
    assert values.value.value == pytest.approx(truth(windows[values.warmup_samples :]))
    assert list(values.metrics) == ["rate"]


@pytest.mark.parametrize("tick", [None, 0.25])
@pytest.mark.parametrize("windows", [STALLS, BY_THE_CLOCK], ids=["equal work", "equal time"])
def test_the_times_of_bare_rates_tell_what_their_windows_share(windows, tick):
    values = timed(windows, tick)
    assert values.value.value == pytest.approx(truth(windows))
    assert not values.doubts and not values.flaw


@pytest.mark.parametrize("tick", [None, 0.25])
@pytest.mark.parametrize("steps", [200, 3000])
@pytest.mark.parametrize(
    "pattern",
    [
        [(1, 0.01), (200, 0.01)],
        [(16, 0.02), (32, 0.02)],
        [(8, 0.01), (64, 0.04)],
        [(10, 0.1), (200, 0.01)],
        [(1, 0.01)] * 19 + [(200, 0.01)],
        [(8, 0.05), (256, 0.15), (8, 0.05), (8, 0.05)],
        BATCHES,
    ],
)
def test_bare_rates_of_unequal_work_fail(pattern, steps, tick):
    assert "mean cannot be told" in timed(jittered(pattern, steps), tick).flaw


@pytest.mark.parametrize("steps", [200, 3000])
@pytest.mark.parametrize(
    ("tick", "untimed_s"),
    [
        (None, lambda step: 0.005),
        (None, lambda step: 2 * (step % 25 == 24)),
        (0.25, lambda step: 0),
    ],
    ids=["loading", "checkpoints", "read late"],
)
@pytest.mark.parametrize(("pattern", "sigma"), [(STALLS, 0.03), ([(32, 0.02)], 0.5)])
def test_bare_rates_of_equal_work_pass_however_noisy(pattern, sigma, tick, untimed_s, steps):
    windows = jittered(pattern, steps, sigma)
    values = timed(windows, tick, untimed_s)
    assert values.flaw is None
    assert values.value.value == pytest.approx(truth(windows[values.warmup_samples :]))


def test_without_times_only_noise_passes():
    assert values_of(bare(work / seconds for work, seconds in STALLS)).flaw
    noisy = jittered([(32, 0.02)], 100, sigma=0.35)
    assert not values_of(bare(work / seconds for work, seconds in noisy)).flaw


def test_a_zero_among_bare_rates_is_a_pause():
    assert values_of(bare([100, 100, 0, 100] * 4)).value.value == pytest.approx(75)


@pytest.mark.parametrize("clocked", [False, True])
@pytest.mark.parametrize("count", [61, 5000])
def test_a_sample_that_cannot_be_true_is_named_and_barely_counts(count, clocked):
    rates = [213_000 + 9000 * (n % 3 - 1) for n in range(count)] + [28e6]
    values = values_of(bare(rates), [1e9 + n for n in range(len(rates))] if clocked else None)
    assert values.value.value == pytest.approx(213_000, rel=0.02)
    assert "1 sample of up to 28,000,000 cannot be true" in values.doubts[0]


@pytest.mark.parametrize(
    ("rates", "settles"),
    [
        (list(range(100, 160)), False),
        ([100] * 20 + [70] * 20, False),
        ([10, 50, 80] + [99, 101] * 20, True),
        ([90, 110] * 20, True),
    ],
)
def test_a_job_that_never_settles(rates, settles):
    assert any("never settled" in doubt for doubt in values_of(bare(rates)).doubts) != settles


@pytest.mark.parametrize("steps", [100, 3000])
@pytest.mark.parametrize("order", ["rate first", "latency first", "together"])
def test_one_warm_up_is_cut_from_every_metric(order, steps):
    records = [{"load_time": 3}]
    for ms in [500] * 5 + [10] * steps:
        pair = [*bare([1000 / ms]), {"latency": ms}]
        records += {"rate first": pair, "latency first": pair[::-1]}.get(order, [pair[0] | pair[1]])
    metrics = values_of(records).metrics
    assert [metrics[name].value for name in ("rate", "latency", "load_time")] == [100, 10, 3]


def test_a_rate_that_is_a_time_is_lower_the_better():
    value = values_of(bare([1, 3], units="s/it")).value
    assert (value.value, value.better) == (2, "lower")


def test_the_slow_start_of_times_is_their_warm_up():
    assert values_of(bare([9] * 8 + [2] * 20, units="s/it")).value.value == 2


def test_work_and_seconds_that_are_no_window_stay_metrics():
    metrics = values_of(bare([100], work=5, seconds=60)).metrics
    assert [metrics[name].value for name in ("rate", "work", "seconds")] == [100, 5, 60]


ON_A_FALSE_CLOCK = """
    import time, voir
    now = 0.0
    time.perf_counter = lambda: now
    for size, seconds in voir.iterate("train", {}, report_batch=True, batch_size=lambda w: w[0]):
        now += seconds
    """
LATENCIES = """
    from giving import give
    for ms in [500] * 5 + list(range(1, 102)):
        give(task="train", work=1, seconds=5e-4 if ms == 500 else 1e-5, units="req/s")
        give(latency=ms, units="ms")
    """


def test_under_voir(project):
    project.add("batches", ON_A_FALSE_CLOCK.format(BATCHES))
    project.add("stalls", ON_A_FALSE_CLOCK.format(STALLS), voir={"options": {"interval": "0.1s"}})
    rules = {how: {"given": "latency", "reduce": how} for how in ("p99", "median", "mean", "first")}
    project.add("found", LATENCIES, metrics=rules)
    project.add("skipped", LATENCIES, metrics=rules, voir={"options": {"skip": 5}})
    results = project.results()
    assert results["batches"]["value"] == pytest.approx(truth(BATCHES))
    assert results["stalls"]["value"] == pytest.approx(truth(STALLS))
    for name in ("found", "skipped"):
        metrics = results[name]["metrics"]
        assert [metrics[how]["value"] for how in rules] == [100, 51, 51, 500]
        assert (metrics["rate"]["value"], results[name]["better"]) == (pytest.approx(1e5), "lower")


WORKERS = """
    import json, multiprocessing, os, sys, threading, time
    kind, workers, steps, claimed = json.loads(sys.argv[1])

    def work():
        for _ in range(steps):
            time.sleep(0.8 / steps)
            record = {"task": "train", "work": 1, "seconds": claimed * 0.8 / steps}
            os.write(int(os.environ["DATA_FD"]), json.dumps(record).encode() + b"\\n")

    if kind == "alone":
        sys.exit(work())
    make = threading.Thread if kind == "threads" else multiprocessing.get_context("fork").Process
    started = [make(target=work) for _ in range(workers)]
    [worker.start() for worker in started]
    [worker.join() for worker in started]
    """


def test_steps_may_add_up_to_more_than_the_job_ran_only_if_they_overlapped(project):
    script = str(project.write("workers.py", WORKERS))
    entries = {
        "threads": ["threads", 8, 1, 1],
        "processes": ["processes", 8, 10, 1],
        "overstated": ["alone", 1, 40, 5],
        "milliseconds": ["threads", 8, 10, 1000],
    }
    for name, settings in entries.items():
        project.set(name, command=[sys.executable, "-IS", script, json.dumps(settings)])
    results = project.results(expect=1)
    assert [result["status"] for result in results.values()] == ["ok", "ok", "failed", "failed"]
    assert not any("cannot be true" in warning for warning in results["threads"]["warnings"])
    assert "cannot be true" in results["overstated"]["job_results"][0]["message"]


ON_A_FALSE_GPU = """
    import sys, time, types, voir
    now = busy_until = 0.0
    time.perf_counter = lambda: now

    def synchronize():
        global now
        now = max(now, busy_until)

    sys.modules["torch.cuda"] = types.SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)

    def batches():
        global now
        for _ in range(25):
            now += {loading_s}
            yield [0]

    for epoch in range(3):
        for _ in voir.iterate("train", batches(), True, ignore_loading={ignored}, batch_size=1):
            busy_until = max(busy_until, now) + 0.1
        now += 5
    """


def test_queued_gpu_work_is_timed_while_the_loop_is_not(project):
    voir = {"options": {"interval": 10}}
    project.add("loading", ON_A_FALSE_GPU.format(loading_s=0.09, ignored=True), voir=voir)
    project.add("epochs", ON_A_FALSE_GPU.format(loading_s=0, ignored=False), voir=voir)
    values = [result["value"] for result in project.results().values()]
    assert values == pytest.approx([10, 10])


def test_a_bare_rate_is_stored_as_given_with_its_own_time(project):
    project.add("a")
    project.results()
    given = [event for event in project.events("a.0") if event["event"] == "data"]
    assert all(e["data"] == {"task": "train", "rate": 100, "units": "items/s"} for e in given)
    assert len({event["time"] for event in given}) == 5


def test_a_commands_time_leaves_out_our_start_up(project):
    project.set("a", command=["sleep", "0.01"])
    value = project.results()["a"]["value"]
    start, end = (e["data"] for e in project.events("a.0") if e["event"] in ("start", "end"))
    assert value == end["wall_time"] and end["start_up"]["wall_time"] > 0
    assert value + end["start_up"]["wall_time"] <= end["time"] - start["time"]
