"""The sentence that each result opens with, and the rules behind the pages."""

import random

import pytest
from harness import answer_of, store_run

from benchbase.analysis.history import LastingChange, Timeline
from benchbase.analysis.metrics import Metric
from benchbase.analysis.places import slower_alone
from benchbase.analysis.standing import standing_of
from benchbase.core.verdicts import Verdict
from benchbase.site.trends import gravest_cell
from benchbase.stats.series import BucketSeries
from benchbase.tuning.confirm import Confirmation
from benchbase.tuning.parameters import Tuning
from benchbase.tuning.trials import TrialOutcome, TrialStatus
from benchbase.views.benchmark_charts import step_times
from benchbase.views.cells import Tone
from benchbase.views.history import history_document, standing_cell
from benchbase.views.render.html import as_html
from benchbase.views.render.terminal import as_text
from benchbase.views.tuning import tuning_document


def named(old, new, better="higher"):
    def metric(by_place):
        jobs = [(place, *job) for place, values in by_place.items() for job in enumerate(values)]
        origins = [(*place, repeat) for place, repeat, _ in jobs]
        return Metric([value for *_, value in jobs], "", better, 0, origins=origins)

    return [place.name for place in slower_alone(metric(old), metric(new), 0.01, len(old))]


def test_a_gpu_or_node_that_alone_got_slower_is_named():
    fleet = {(f"n{n}", gpu): [100 + gpu] for n in range(3) for gpu in range(4)}
    assert named(fleet, fleet | {("n1", 2): [80]}) == ["n1 GPU 2"]
    assert named(fleet, fleet | {("n1", gpu): [80] for gpu in range(4)}) == ["n1"]
    assert named(fleet, fleet | {("n1", 2): [130]}, "lower") == ["n1 GPU 2"]
    assert named(fleet, {place: [80] for place in fleet}) == []  # all did
    assert named(fleet, {place: [130] for place in fleet} | {("n1", 2): [102]}) == []  # none did
    assert named(fleet | {("n1", 2): [80]}, fleet | {("n1", 2): [80]}) == []  # it always was
    two = {("n", 0): [100, 101, 99], ("n", 1): [100, 101, 99]}
    assert named(two, two | {("n", 1): [85, 86, 84]}) == ["n GPU 1"]
    assert named(two, two | {("n", 1): [85, 100, 99]}) == []


@pytest.mark.parametrize(("gpus", "repeats"), [(2, 3), (4, 1), (8, 1), (8, 3)])
def test_noise_seldom_names_a_gpu(gpus, repeats):
    chance = random.Random(0)

    def run():
        return {("n", g): [chance.gauss(100, 3) for _ in range(repeats)] for g in range(gpus)}

    assert sum(bool(named(run(), run())) for _ in range(1000)) < 30


def test_compare_names_it_in_its_first_line_and_its_json(project):
    places = [("n1", gpu) for gpu in range(8)]
    store_run(project, "old", {"a": [100] * 8}, places=places)
    store_run(project, "new", {"a": [200] * 7 + [160]}, places=places, units="items/s")
    store_run(project, "newer", {"a": [100] * 7 + [80]}, places=places)
    assert not project.json("compare", "old", "new")["benchmarks"]["a"]["slower_alone"]
    [found] = project.json("compare", "old", "newer")["benchmarks"]["a"]["slower_alone"]
    assert found == pytest.approx(
        {"node": "n1", "device": 7, "ratio": 0.8, "others": 1, "is_proven": True, "gates": True}
    )
    first = project.bench("compare", "old", "newer").out.splitlines()[0]
    assert first.endswith(": n1 GPU 7 alone is 20.0% worse in a")


def test_a_history_never_calls_a_failure_no_change(project):
    for run in range(8):
        store_run(project, f"r{run}", {"a": [100 if run < 7 else None], "b": [7], "c": [None]})
    shown = project.bench("history").out.splitlines()
    assert shown[0] == "a and c failed in the last run." and shown[3].split()[:2] == ["a", "failed"]
    assert project.json("history")["series"]["a"]["failed"] == [7]


def test_a_small_gain_does_not_hide_the_loss_before_it():
    steps = [LastingChange(3, "3", 0.5, 100, 50, Verdict.WORSE, [])]
    steps += [LastingChange(6, "6", 1.1, 50, 55, Verdict.BETTER, [])]
    values = [100] * 3 + [50] * 3 + [55] * 3
    now = standing_cell(
        standing_of(Timeline(list("012345678"), values, steps, [], [], better="higher"))
    )
    assert (now, now.tone) == (
        "▼ 10.0% better since run 6, and 45.0% worse than at first",
        Tone.BAD,
    )


def test_a_trend_tells_of_a_metric_that_gates_and_alone_got_worse():
    runs, step = list("012345"), LastingChange(3, "3", 2, 10, 20, Verdict.WORSE, [])
    p99 = Timeline(runs, [10] * 3 + [20] * 3, [step], [], [], better="lower")
    series = Timeline(runs, [100] * 6, [], [], [], better="higher", metrics={"p99": p99})
    assert gravest_cell(series) == "▼ 100.0% worse since run 3 (p99)"


def test_a_history_leads_with_what_gates():
    runs = list("01234567")
    rise = LastingChange(3, "3", 3, 6, 18, Verdict.WORSE, [])
    wall_time = Timeline(runs, [6] * 3 + [18] * 5, [rise], [], [], better="lower", gates=False)
    steady = Timeline(
        runs, [100] * 8, [], [], [], better="higher", metrics={"wall_time": wall_time}
    )
    drop = LastingChange(5, "5", 0.85, 100, 85, Verdict.WORSE, [])
    slower = Timeline(runs, [100] * 5 + [85] * 3, [drop], [], [], better="higher")
    document = history_document({"a": steady, "b": slower})
    assert document.first_line.startswith("b is 15.0% worse since run 5")
    assert [notice.subject for notice in document.notices] == ["b"]
    assert [figure.value for figure in document.figures] == ["3", "8", "2", "0"]
    assert history_document({"a": steady}).answer.tone is Tone.PLAIN


@pytest.mark.parametrize("date", ["2024-03-{} 02:00", "{}/03/2024", "3/{}/2024"])
def test_a_table_s_dates_and_units_are_used(project, date):
    rows = "".join(f"{date.format(day + 10)},{10 if day < 5 else 13}.0{day}\n" for day in range(10))
    project.write("t.csv", f"day,latency (ms)\n{rows}")
    first = project.bench("history", "--csv", "t.csv").out.splitlines()[0]
    assert first == "latency (ms) is 30.4% worse since 2024-03-15."


def test_steps_that_were_reported_together_are_drawn_when_they_ran():
    timed, untimed = BucketSeries(), BucketSeries()
    timed.extend([5.0] * 4, times=[110.0] * 4, seconds=[1.0, 2.0, 3.0, 1.0])
    untimed.extend([5.0] * 4, times=[110.0] * 4)
    assert step_times(timed, 100) == [4, 6, 9, 10] and step_times(untimed, 100) is None


def test_what_did_not_beat_the_default_is_never_called_best():
    trials = [
        TrialOutcome({"--n": str(n)}, TrialStatus.OK, 90.0 + n, units="items/s") for n in range(5)
    ]
    values = {"t5": [94.0], "default": [100.0]}
    why = "no finalist is better than the default by more than noise"
    tuning = Tuning("a", trials, trials[4], Confirmation(values, {}, "t5", 0.94, False, why))
    page = as_html(tuning_document(tuning)).partition("<body>")[2].partition("<script>")[0]
    text = as_text(tuning_document(tuning))
    for shown in (page, text):
        assert "Keep the default: none of 5 trials beat it" in shown
        assert "best" not in shown.lower() and "chosen" not in shown


def test_a_prediction_says_what_it_is_for_and_is_drawn(project):
    project.write("t.csv", "n,Copy time (ms)\n" + "".join(f"{n},{3 * n}\n" for n in range(1, 13)))
    project.bench(
        "model",
        "predict",
        "--csv",
        "t.csv",
        "--at",
        "n=10",
        "--target",
        "Copy time (ms)",
        "--output",
        "x.html",
    )
    assert answer_of(project.root / "x.html").startswith(
        "At n=10, the predicted Copy time is 30.00 ms"
    )
    assert '"tip":["prediction: 30.00 ms"]' in (project.root / "x.html").read_text()
