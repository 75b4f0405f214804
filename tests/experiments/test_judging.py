"""The nightly's judge, and the summary and comparison that it rests on, called directly."""

import pytest
from harness import store_run

from benchbase.analysis.compare import compare
from benchbase.analysis.snapshots import snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.core.verdicts import Reason, Status, Verdict
from benchbase.experiments.nightly import Unjudged, after_recheck, judge, needed_runs
from benchbase.store.ledger import Acceptance, Ledger


@pytest.fixture
def night(project):
    made = []

    def make(level, jobs=(0.999, 1, 1.001), **entry):
        rates = [level and level * job for job in jobs]
        path = store_run(project, f"nightly.{len(made)}", {"a": rates}, **entry)
        made.append(snapshot_of(summarize(path)))
        return made[-1]

    return make


def judged(tonight, earlier, ledger=None):
    return judge(tonight, earlier, ledger or Ledger({}, []), 0.01)["a"]


def test_a_summary_counts_only_good_jobs_and_a_failure_spoils_the_score(project):
    summary = summarize(store_run(project, "r", {"a": [90, 110], "b": [400, None]}))
    a, b = summary.benchmarks.values()
    assert (a.status, a.value, b.status, b.value) == (Status.OK, 100, Status.FAILED, 400)
    assert a.estimate.ci == pytest.approx((100 - 127.06, 100 + 127.06), abs=0.01)
    assert summary.complete and not summary.succeeded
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


def test_a_night_is_judged_against_the_median_night(night):
    earlier = [night(level) for level in (100, 100.2, 99.8, 100.1, 99.9)]
    assert judged(earlier[0], []).verdict is Unjudged.NEW
    slow = judged(night(80), earlier)
    assert (slow.verdict, slow.baseline, slow.suspect) == (Verdict.WORSE, "nightly.0", True)
    assert not judged(night(100), earlier).suspect
    assert judged(night(None), earlier).verdict is Unjudged.FAILED
    assert judged(night(80, cpu="Other"), earlier).verdict is Unjudged.NEW


def test_nights_that_alarmed_are_no_baseline_until_one_is_accepted(night):
    good, *slow, tonight = [night(level) for level in (100, 80, 80, 80, 80)]
    ledger = Ledger({run.name: ["a"] for run in slow}, [])
    assert judged(tonight, [good, *slow], ledger).is_alarm
    assert needed_runs(ledger, [good, *slow]) == {good.name, slow[-1].name}
    last = slow[-1]
    ledger.accepted.append(Acceptance(last.name, last.started, last.hardware, ["a"], "why", 0))
    del ledger.alarms[last.name]
    assert judged(tonight, [good, *slow], ledger).verdict is Verdict.SAME


@pytest.mark.parametrize(("again", "is_alarm"), [(80, True), (100, False)])
def test_only_what_shows_again_is_an_alarm(night, again, is_alarm):
    earlier = [night(100)]
    first, second = ({"a": judged(night(level), earlier)} for level in (80, again))
    assert after_recheck(first, second)["a"].is_alarm is is_alarm
