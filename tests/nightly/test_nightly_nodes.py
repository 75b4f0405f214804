from fleets import fleet_of
from nights import Site

from benchbase.analysis.fleet.evidence import Column, NodeReason, ReasonKind, Sample
from benchbase.analysis.fleet.verdicts import judge_fleet
from benchbase.analysis.history import history_of_runs
from benchbase.analysis.standing import standings_of
from benchbase.core.records import replace
from benchbase.core.verdicts import Health


class Cluster(Site):
    """Nodes that differ a little, and whose mean hardly shows any one of them."""

    def __init__(self, count=100):
        super().__init__(noise=0.005)
        self.nodes = {f"n{n}": self.chance.gauss(100, 3) for n in range(count)}

    def _measured(self, level, values, request):
        samples = [
            Sample(node, None, None, [own * level / 100 * one for one in self.jobs("a", 3)])
            for node, own in self.nodes.items()
        ]
        columns = [Column("a", "value", "rate", "", "higher", "", samples)]
        nodes = judge_fleet(fleet_of(columns)).nodes
        node_reasons = {name: node.reasons for name, node in nodes.items() if node.reasons}
        return replace(
            super()._measured(level, values, request), columns=columns, node_reasons=node_reasons
        )

    def named(self, nights=1):
        findings = [self.night(each_node=True)["a"] for _ in range(nights)]
        assert all(one.is_alarm for one in findings if one.nodes)
        return [one.node for finding in findings for one in finding.nodes]


def test_a_healthy_fleet_is_quiet_and_a_fall_within_its_spread_is_not():
    cluster = Cluster()
    assert cluster.named(20) == []
    cluster.nodes["n7"] *= 0.9
    assert cluster.named(2) == ["n7", "n7"]
    cluster.nodes["n7"] *= 1.035  # less than half of it
    assert cluster.named() == ["n7"]
    cluster.nodes["n7"] *= 1.07
    assert cluster.named() == [] and not cluster.ledger.series[0].alarm


def test_a_node_that_was_always_slow_alarms_until_it_is_mended_or_accepted():
    for remedy in ("mended", "accepted"):
        cluster = Cluster()
        cluster.nodes["n7"] = 50
        assert cluster.named(2) == ["n7", "n7"]
        if remedy == "mended":
            cluster.nodes["n7"] = 100
        else:
            cluster.accept(cluster.last, "a")
        assert cluster.named(2) == [] and not cluster.ledger.series[0].alarm
        cluster.nodes["n7"] /= 2
        assert cluster.named() == ["n7"]


def test_leaving_a_node_out_does_not_mend_it():
    cluster = Cluster()
    cluster.named(3)
    cluster.nodes["n7"] /= 2
    cluster.named()
    del cluster.nodes["n7"]
    assert cluster.named() == ["n7"]


def test_what_every_node_loses_is_the_fleets():
    cluster = Cluster()
    cluster.named(4)
    cluster.levels["a"] = 70
    assert cluster.named() == [] and cluster.ledger.series[0].alarm


def test_history_shows_the_node_that_changed():
    cluster = Cluster(10)
    for night in range(12):
        cluster.nodes["n7"] *= 0.8 if night == 6 else 1
        cluster.run(each_node=True)
    history = history_of_runs(list(cluster.runs.values()), 0.01)
    assert [step.index for step in history["a"].nodes["n7"].changes] == [6]
    assert list(standings_of(history)) == ["a on n7", "a"]


class Fabric(Site):
    """Only one of its links is ever slow, and a night may leave that one out."""

    link = 100

    def _measured(self, level, values, request):
        pairs = {("n1", "n2"): self.link, ("n1", "n3"): 100, ("n2", "n3"): 100}
        samples = [Sample(a, None, b, [speed]) for (a, b), speed in pairs.items() if speed]
        slow = (self.link, 100, "", 1 - self.link / 100)
        charge = NodeReason(Health.BAD, ReasonKind.LINK, "a", "value", None, "n2", *slow)
        return replace(
            super()._measured(level, values, request),
            columns=[Column("a", "value", "rate", "", "higher", "", samples)],
            node_reasons={"n1": [charge]} if 0 < self.link < 100 else {},
        )


def test_a_links_alarm_needs_that_link_measured_and_is_accepted_only_at_its_level():
    fabric = Fabric()

    def alarms(link):
        fabric.link = link
        return fabric.night(each_node=True)["a"].is_alarm

    assert [alarms(link) for link in (100, 30, 0, 100, 70)] == [False, True, True, False, True]
    fabric.accept(fabric.last, "a")
    assert [alarms(link) for link in (70, 30)] == [False, True]
