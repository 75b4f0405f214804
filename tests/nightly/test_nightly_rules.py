from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from nights import Killed, Site

from benchbase.store.ledger import Attempt, Ledger, NightOutcome
from benchbase.store.request import Kind

NAMES = st.sampled_from("ab")
SELECTIONS = st.sampled_from([None, ["a"], ["b"]])


def kill():
    raise Killed


class Year(RuleBasedStateMachine):
    """The truth is kept beside the ledger: the speed and hardware that were last agreed on."""

    def __init__(self):
        super().__init__()
        self.site = Site(noise=0, a=100, b=100)
        self.site.night()
        self.agreed = dict.fromkeys("ab", (100, self.site.hardware))

    def is_wrong(self, name):
        return (self.site.levels[name], self.site.hardware) != self.agreed[name]

    @rule(name=NAMES, share=st.sampled_from([0.5, 0.9, None, 0]))
    def regress_fail_or_lose(self, name, share):
        self.site.levels[name] = share and share * self.agreed[name][0]

    @rule(name=NAMES)
    def mend(self, name):
        self.site.levels[name] = self.agreed[name][0]

    @rule(hardware=st.sampled_from(["8 CPUs", "4 CPUs"]))
    def change_hardware(self, hardware):
        self.site.hardware = hardware

    @rule(only=SELECTIONS)
    def night(self, only):
        for name, finding in self.site.night(only=only).items():
            assert finding.is_alarm == self.is_wrong(name), finding

    @rule(only=SELECTIONS, times=st.integers(1, 6))
    def run_by_hand(self, only, times):
        for _ in range(times):
            self.site.run(only=only)

    @rule(level=st.sampled_from([10, 1000]), is_night=st.booleans())
    def colleague_tries_a_variant(self, level, is_night):
        how = {"user": "guest", "config": "mine.yaml", "levels": {"a": level, "b": level}}
        (self.site.night if is_night else self.site.run)(**how)

    @rule(is_early=st.booleans())
    def night_is_killed(self, is_early):
        with suppress(Killed):
            self.site.run(Kind.NIGHT) if is_early else self.site.night(kill)

    @precondition(lambda self: any(self.site.levels.values()))
    @rule(name=NAMES)
    def accept(self, name):
        if level := self.site.levels[name]:
            self.site.accept(self.site.run(), name)
            self.agreed[name] = (level, self.site.hardware)

    @rule()
    def prune(self):
        self.site.prune()

    def teardown(self):
        self.night(None)


TestYear = Year.TestCase
TestYear.settings = settings(max_examples=150, stateful_step_count=30)


def verdicts(site, nights=1, **how):
    return [site.night(**how)["a"].verdict for _ in range(nights)]


@pytest.fixture
def site():
    made = Site()
    assert verdicts(made, 5) == ["new", "same", "same", "same", "same"]
    return made


def test_only_what_shows_again_is_an_alarm_and_a_blip_is_no_baseline(site):
    site.levels["a"] = 80
    blip = site.night(lambda: site.levels.update(a=100))["a"]
    assert blip.verdict == "same" and site.last.name not in site.ledger.series[0].baseline
    site.levels["a"] = 80
    slow = site.night()["a"]
    assert (slow.verdict, slow.ratio) == ("worse", pytest.approx(0.8, abs=0.01))
    assert slow.last_good == site.ledger.series[0].baseline[-1]


def test_a_recheck_on_other_hardware_clears_nothing(site):
    site.levels["a"] = 50
    found = site.night(lambda: vars(site).update(host="n2", hardware="other"))["a"]
    assert found.verdict == "worse"


def test_a_noisy_night_does_not_mend(site):
    site.levels["a"] = 50
    assert verdicts(site) == ["worse"]
    site.noise = 0.3
    assert verdicts(site, 10, jobs=2).count("worse") >= 9


def test_another_workload_does_not_mend_but_can_be_accepted(site):
    site.levels["a"] = 50
    site.night()
    site.arguments = ["--smaller"]
    site.run()
    assert verdicts(site, 2) == ["worse", "worse"]
    site.accept(site.last, "a")
    assert verdicts(site) == ["same"] and not site.unchecked


def test_deleting_the_runs_forgives_nothing(site):
    site.runs.clear()
    assert verdicts(site, 2) == ["not-judged", "not-judged"]
    site.accept(site.last, "a")
    assert verdicts(site) == ["same"]
    site.levels["a"] = 50
    site.night()
    site.runs.clear()
    assert verdicts(site, 2) == ["worse", "worse"]


def test_a_new_kind_of_node_is_no_alarm_and_closes_none(site):
    site.hardware = "4 CPUs"
    assert verdicts(site) == ["hardware-changed"]
    site.host, site.hardware = "n2", "other"
    assert verdicts(site) == ["new"] and site.unchecked == ["a"]
    site.host, site.hardware = "n1", "8 CPUs"
    assert verdicts(site) == ["same"] and not site.unchecked


@pytest.mark.parametrize(("noise", "gain"), [(0.001, 1), (0.03, 1), (0.1, 1), (0.03, 1.5)])
def test_a_creep_of_half_a_percent_is_caught_and_stays_caught(noise, gain):
    site = Site(noise)
    verdicts(site, 10)
    site.levels["a"] *= gain
    verdicts(site, 30)
    found = []
    for _ in range(70):
        site.levels["a"] *= 0.995
        found += verdicts(site)
    assert set(found[-10:]) == {"worse"}
    assert found.index("worse") < 10 + 400 * noise


def test_a_series_starts_from_its_users_own_runs():
    site = Site()
    site.run()
    for how in ({"user": "guest"}, {"config": "mine.yaml"}, {"override": ["a.env.FAST=1"]}):
        site.run(levels={"a": 500}, **how)
    assert verdicts(site) == ["same"]


@pytest.mark.parametrize(
    ("days", "patience"),
    [([0], 1.25), ([0, 1, 2, 9, 10], 1.25), ([0, 7, 14], 8.75), ([4, 7, 8, 9, 10, 11, 14], 3.75)],
)
def test_a_night_is_overdue_by_the_usual_gap(days, patience):
    ledger = Ledger([], [], [])
    for day in days:
        ledger.begin(Attempt("n", day * 86400, outcome=NightOutcome.OK))
    assert ledger.due == (days[-1] + patience) * 86400
    for day in range(40):
        ledger.begin(Attempt("n", (days[-1] + 1 + day) * 86400, outcome=NightOutcome.ERROR))
    assert ledger.last_judged.started == days[-1] * 86400 and len(ledger.nights) < 20


def test_a_baseline_of_one_job_still_shows_a_large_loss(site):
    site.accept(site.run(jobs=1), "a")
    site.levels["a"] = 50
    assert verdicts(site, jobs=1) == ["worse"]


def test_another_account_with_other_options_is_judged_against_the_same_baseline(site):
    site.levels["a"] = 50
    assert verdicts(site, 2, user="service") == ["worse", "worse"]
    assert verdicts(site, user="service", override=["a.retries=1"]) == ["worse"]
    site.accept(site.run(only=[]), "a")
    assert not any(series.alarm for series in site.ledger.series)


@pytest.mark.parametrize(("better", "bad"), [("higher", 70), ("lower", 130)])
@pytest.mark.parametrize("is_open", [True, False])
def test_one_lenient_night_forgives_nothing(better, bad, is_open):
    site = Site()
    site.better = better
    site.night()
    site.levels["a"] = bad
    verdicts(site, is_open)
    assert verdicts(site, min_effect=0.5) == ["worse" if is_open else "same"]
    assert verdicts(site) == ["worse"]
