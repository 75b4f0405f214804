"""The summary and the comparison that the nightly rests on, called directly."""

import pytest
from harness import store_run

from benchbase.analysis.compare import compare
from benchbase.analysis.snapshots import snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.core.verdicts import Reason, Status, Verdict


@pytest.fixture
def night(project):
    made = []

    def make(level, jobs=(0.999, 1, 1.001), **entry):
        rates = [level and level * job for job in jobs]
        path = store_run(project, f"nightly.{len(made)}", {"a": rates}, **entry)
        made.append(snapshot_of(summarize(path)))
        return made[-1]

    return make


def test_a_summary_counts_only_good_jobs_and_a_failure_spoils_the_score(project):
    summary = summarize(store_run(project, "r", {"a": [90, 110], "b": [400, None]}))
    a, b = summary.benchmarks.values()
    assert (a.status, a.value, b.status, b.value) == (Status.OK, 100, Status.FAILED, 400)
    assert a.estimate.ci == pytest.approx((100 - 127.06, 100 + 127.06), abs=0.01)
    assert summary.complete and not summary.gate.passed
    assert summarize(store_run(project, "good", {"a": [100], "b": [400]})).score == pytest.approx(
        200
    )


@pytest.mark.parametrize(
    ("new", "verdict", "reason"),
    [
        ({"level": 90}, Verdict.WORSE, None),
        ({"level": 110}, Verdict.BETTER, None),
        ({"level": 100}, Verdict.SAME, None),
        ({"level": 100, "jobs": (0.8, 1, 1.2)}, Verdict.INCONCLUSIVE, Reason.NOISE),
        ({"level": 100, "jobs": (1,)}, Verdict.INCONCLUSIVE, Reason.ONE_JOB),
        ({"level": None}, Verdict.WORSE, Reason.NEWLY_FAILS),
        ({"level": 50, "arguments": ["--big"]}, Verdict.NOT_COMPARABLE, Reason.OTHER_WORKLOAD),
    ],
)
def test_a_comparison_gives_a_verdict_and_a_reason_code(night, new, verdict, reason):
    change = compare(night(100), night(**new), [], 0.01).benchmarks["a"]
    assert (change.verdict, change.reason_code) == (verdict, reason)


def test_an_early_stop_is_not_blamed_on_the_budget(project):
    # Each side counts its own launches, so that the random order of a pair has no say.
    script = "n=$(($(cat {extra}/n$COST || echo 0) + 1)); echo $n > {extra}/n$COST; "
    script += 'echo "noisy $((80 + n * COST * 37 % 41))"; echo "steady $((COST * 100 + n % 3))"'
    rules = {name: {"stdout": rf"{name} (\d+)", "units": "ms"} for name in ("noisy", "steady")}
    project.set("a", command=["bash", "-c", script], env={"COST": 1}, metrics=rules)
    result = project.json("ab", "a.env.COST=3", "--max-pairs", 40)["benchmarks"]["a"]
    assert result["pairs"] < 40 and result["verdict"] == "inconclusive"
    assert "another metric had settled" in result["reason"]
