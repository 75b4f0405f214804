import csv
import io
import itertools
import statistics
from xml.etree import ElementTree

import numpy as np
import pytest
from fleets import NOISES, fleet_of, in_pairs, judged, speeds
from harness import reference_data
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from benchbase.analysis.fleet.evidence import Column, Sample
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.from_tables import fleet_of_tables
from benchbase.analysis.fleet.outcomes import JobOutcome, JobShape, Label, RunOutcomes
from benchbase.analysis.fleet.verdicts import judge_fleet
from benchbase.core.errors import BenchError
from benchbase.core.machine import Device, Machine
from benchbase.core.tables import table_of
from benchbase.core.verdicts import Health, Status
from benchbase.store.request import Request

FLEET = "node,gpu,bw\n" + "".join(
    f"n{n},{gpu},{50 if (n, gpu) == (2, 1) else 92 if (n, gpu) == (3, 0) else 100 + n / 10}\n"
    for n in range(1, 21)
    for gpu in (0, 1)
)


def not_good(found):
    return {name: node.verdict for name, node in found.nodes.items() if node.verdict != "good"}


def of_nodes(*repeats):
    return not_good(judged([[[own] for own in repeats]]))


def of_table(text, tmp_path):
    return judge_fleet(fleet_of_tables([table_of(text, tmp_path / "t.csv", None, "node")]))


def test_the_real_fleet(project):
    folder = reference_data("fleet")
    nodes = project.json("nodes", "--csv", folder / "gpus.csv", folder / "nodes.csv", expect=1)[
        "nodes"
    ]
    bad = {name for name, node in nodes.items() if node["verdict"] == "bad"}
    assert bad == {f"n{n}" for n in (2, 20, 28, 36, 44, 92, 104, 110, 136, 148)}
    assert {nodes[name]["verdict"] for name in ("n14", "n108")} == {"suspect"}


@pytest.mark.parametrize("noise", ["normal, 3%", "exponential tail, 5%"])
def test_a_healthy_fleet_is_not_condemned(noise):
    assert len(judged(speeds(NOISES[noise], 1000, 8, 10)).having(Health.BAD)) <= 10


def test_faults_of_every_size_and_number_do_not_hide_each_other():
    values = speeds(NOISES["normal, 1%"], 200, 8, 2)
    for node, share in enumerate([0.08, 0.09, 0.22, 0.3, 0.6]):
        values[0, node, 0] = 100 * (1 - share)
    values[1, 120:] *= 0.7
    expected = dict.fromkeys(["n0", "n1"], "suspect") | {
        f"n{n}": "bad" for n in (2, 3, 4, *range(120, 200))
    }
    assert not_good(judged(values)) == expected


@pytest.mark.parametrize(
    ("repeats", "expected"),
    [
        ([[100], [50]], "suspect"),  # nothing tells the noise
        ([[100, 101, 99], [50, 51, 50]], "bad"),
        ([[100, 160, 70], [50, 90, 65]], "suspect"),
        ([[100, 101, 99], [82, 83, 82]], "suspect"),  # no third node says which is normal
        ([[100, 100, 100], [50, 100, 50], [100, 100, 100]], "suspect"),
        ([[100], [50], [100.1]], "bad"),
        ([[100], [0], [101], [99]], "bad"),
        ([[100], [97], [100], [100]], None),
    ],
)
def test_small_fleets(repeats, expected):
    assert of_nodes(*repeats) == ({"n1": expected} if expected else {})


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=40), st.sampled_from([1e-3, 1, 1024]))
def test_no_node_is_judged_worse_than_a_slower_one(values, scale):
    found = judged([[[[value * scale]] for value in values]]).nodes
    ranks = [found[f"n{n}"].verdict.rank for n in np.argsort(values)]
    has_peers = len(values) > 1 and statistics.median_high(values) * scale > 0
    assert ranks == sorted(ranks) and (ranks[-1] == Health.GOOD.rank or not has_peers)


@pytest.mark.parametrize(
    ("fast", "slow", "verdict"), [(4, 6, "bad"), (2, 18, "bad"), (1, 2, "suspect"), (1, 40, None)]
)
def test_a_fleet_that_is_mostly_slow_is_not_accepted(fast, slow, verdict):
    levels = [100] * fast + [50] * slow
    found = judged([[[[level + node / 100]] for node, level in enumerate(levels)]])
    expected = {f"n{node}": verdict for node in range(fast, fast + slow)} if verdict else {}
    assert not_good(found) == expected and not found.gate.passed


def test_a_node_needs_peers_or_a_limit(project):
    project.write("one.csv", "node,bw\na,100\n")
    [reason] = project.json("nodes", "--csv", "one.csv", expect=1)["gate"]["reasons"]
    assert (reason["kind"], reason["node"]) == ("no-limit", "a")
    project.bench("nodes", "--csv", "one.csv", "--output", "accepted.yaml", expect=1)
    project.bench("nodes", "--csv", "one.csv", "--expect", "accepted.yaml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("node,bw\na,FAILED\nb,9\nc,9", {"a": "bad"}),
        ("node,bw,burn\na,9,FAILED\nb,9,ERROR: hung\nc,9,ok", {"a": "bad", "b": "bad"}),
        ("node,bw,burn\na,9,FAILED\nb,9,FAILED\nc,9,FAILED", dict.fromkeys("abc", "untested")),
        ("node,bw,passed\na,9,TRUE\nb,9,FALSE\nc,9,TRUE", {"b": "bad"}),
        ("node,test,value,status\na,t,9,PASS\nb,t,9,Fail\nc,t,9,PASS", {"b": "bad"}),
        ("node,bw,burn\na,9,skipped\nb,9,ok\nc,9,ok", {"a": "untested"}),
        ("node,bw,state\na,9,NODE_FAIL\nb,9,COMPLETED\nc,9,odd", {"a": "bad", "c": "untested"}),
        ("node,bw,gemm (TFLOP/s)\na,9,N/A\nb,9,N/A", {"a": "untested", "b": "untested"}),
        ("node,elapsed\na,00:01:10\nb,00:09:40\nc,00:01:11\nd,00:01:10\ne,00:01:09", {"b": "bad"}),
        (
            "node,nic,bw\na,x,9\na,y,9\na,z,9\nb,x,9\nb,y,1\nb,z,9\nc,x,9\nc,y,9\nc,z,9",
            {"b": "bad"},
        ),
        ("node,disk,bw\na,s1,9\na,s2,9\nb,s3,9\nb,s4,1\nc,s5,9\nc,s6,9", {"b": "bad"}),
        ("node,bw\n" + "a,9\nb,9\nc,9\n" * 3 + "a,9\nb,1\nc,9\n" * 2, {"b": "suspect"}),
        ("node,bw,rc\na,9,1\nb,9,1\nc,9,0", {"a": "suspect", "b": "suspect"}),
    ],
)
def test_a_table_hides_no_fault(text, expected, tmp_path):
    found = of_table(text, tmp_path)
    assert not_good(found) == expected and not found.gate.passed


@pytest.mark.parametrize("title", ["temperature (C)", "GPU Temp", "t [°C]", "power_w", "fan (rpm)"])
def test_a_circumstance_is_no_speed(title, tmp_path):
    rows = "".join(f"n{n},100,{value}\n" for n, value in enumerate([64, 65, 45, 66, 95, 64]))
    assert of_table(f"node,bw,{title}\n{rows}", tmp_path).gate.passed


@pytest.mark.parametrize(
    ("gpus", "memory", "expected"), [(7, 64, "bad"), (0, 64, "suspect"), (8, 56, "suspect")]
)
def test_a_node_that_lacks_hardware_is_no_type_of_its_own(gpus, memory, expected):
    def machine(gpus, memory):
        return Machine("", "Xeon", 8, memory << 30, devices=(Device(0, "", "A100", 1, ""),) * gpus)

    samples = [Sample(f"n{n}", None, None, [1]) for n in range(4)]
    fleet = fleet_of([Column("a", "value", "a", "", "higher", "", samples)])
    fleet.machines = {f"n{n}": machine(8, 64) for n in range(3)} | {"n3": machine(gpus, memory)}
    assert not_good(judge_fleet(fleet)) == {"n3": expected}


@pytest.mark.parametrize("count", [16, 256, 1024])
def test_pairs_find_three_bad_nodes_in_a_few_rounds(count):
    found, rounds = in_pairs(count, lambda *ends: 50 if {"n3", "n7", "n12"} & {*ends} else 100)
    assert not_good(found) == dict.fromkeys(["n3", "n7", "n12"], "bad") and rounds <= 6


def test_pairs_tell_a_link_from_a_node_and_from_a_fluke():
    tried = in_pairs(64, lambda *_: 100)[0].fleet.columns[0].samples
    link, fluke = ((one.node, one.peer) for one in tried[:2])
    sender, once = tried[2].node, iter([50])

    def speed(*ends):
        return (
            50 if ends == link or ends[0] == sender else next(once, 100) if ends == fluke else 100
        )

    found, _ = in_pairs(64, speed)
    assert not_good(found) == {sender: "bad"} | dict.fromkeys([*link, *fluke], "suspect")
    assert {one.nodes: one.verdict for one in found.links} == {link: "bad", fluke: "suspect"}


@pytest.mark.parametrize(
    "text",
    [
        "Host;GPU;Rack;latency (ms)\n{rows}",
        "node;gpu;repeat;step\n-;-;-;[us]\n{rows}",
        "node;gpu;run;step_ms\n{rows}",
    ],
)
def test_a_time_is_better_when_lower_and_other_numbers_are_no_results(text, tmp_path):
    rows = "".join(f"n{n};GPU0;{n * 9};{value}\n" for n, value in enumerate([10, 10, 20, 10, 10]))
    assert not_good(of_table(text.format(rows=rows), tmp_path)) == {"n2": "bad"}


def test_a_row_for_each_result_and_a_column_of_hardware(tmp_path):
    rows = [
        f"{kind}{n},{kind},{test},{level * scale / (2 if (kind, n, test) == ('b', 1, 'y') else 1)}"
        for (kind, level), (test, scale), n in itertools.product(
            [("a", 9), ("b", 2)], [("x", 1), ("y", 7)], range(4)
        )
    ]
    found = of_table("\n".join(["node,hardware,metric,value", *rows]), tmp_path)
    assert not_good(found) == {"b1": "bad"} and found.nodes["b1"].reasons[0].reference == 14


def test_gaps_and_error_counts(tmp_path):
    text = "node,bw,ecc errors\nn1,9,0\nn2,,0\nn3,9,4\nn4,9,0\nn5,,\n"
    assert not_good(of_table(text, tmp_path)) == {
        "n2": "suspect",
        "n3": "suspect",
        "n5": "untested",
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("box,bw\na,1", "no column 'node'"),
        ("node,bw\na,1\n,2", ":3: this row names no node"),
        ("node,gpu\na,1", "no column of results"),
    ],
)
def test_a_table_that_cannot_be_used(text, said, tmp_path):
    with pytest.raises(BenchError, match=said):
        of_table(text, tmp_path)


def test_every_format(project):
    def shown(format):
        return project.bench("nodes", "--csv", "fleet.csv", "--format", format, expect=1).out

    project.write("fleet.csv", FLEET + "<b>=x,0,\n")
    nodes = project.parsed(shown("json"))["nodes"]
    assert list(nodes)[:4] == ["n2", "n3", "<b>=x", "n1"]
    reason = nodes["n2"]["reasons"][0]
    assert [reason[key] for key in ("benchmark", "device", "value", "reference")] == [
        "bw",
        1,
        50,
        101.1,
    ]
    assert (
        "scontrol update nodename=n2 state=drain" in shown("table") and shown("hostlist") == "n2\n"
    )
    assert next(csv.DictReader(io.StringIO(shown("csv"))))["value"] == "50.0"
    counts = ElementTree.fromstring(shown("junit")).attrib
    assert (counts["tests"], counts["failures"], counts["skipped"]) == ("21", "2", "0")
    gauges = [
        s for family in text_string_to_metric_families(shown("prometheus")) for s in family.samples
    ]
    assert [s.value for s in gauges if s.labels == {"node": "n2", "verdict": "bad"}] == [1]
    assert "<b>" not in shown("html").partition("<script>")[0]


def test_accepted_figures_hold_the_next_delivery(project):
    project.write("fleet.csv", FLEET)
    project.bench("nodes", "--csv", "fleet.csv", "--output", "accepted.yaml", expect=1)
    for level, status in ((99, 0), (90, 1)):
        project.write("next.csv", f"node,bw\na,{level}\nb,{level}\n")
        project.bench("nodes", "--csv", "next.csv", "--expect", "accepted.yaml", expect=status)
        project.set("bw", command=["echo", f"bw: {level}"], metrics={"bw": {"stdout": r"(\d+)"}})
        project.write("held.yaml", "include: [suite.yaml, accepted.yaml]")
        project.bench("run", "--config", "held.yaml", expect=status)
    assert project.json("nodes", expect=1)["counts"]["bad"] == 1
    project.write("other.csv", "node,flops\na,1\n")
    assert (
        "names nothing"
        in project.bench("nodes", "--csv", "other.csv", "--expect", "accepted.yaml", expect=2).err
    )


def run_of(values, cpus=8, started=0, arguments="", **request):
    """`values` has each node's one job: a number, or the status of a job without one."""
    machines, shapes, outcomes = {}, [], []
    for node, value in values.items():
        machines[node] = Machine(node, "Xeon", cpus[node] if isinstance(cpus, dict) else cpus)
        found, status = ([], value) if isinstance(value, Status) else ([value], Status.OK)
        metrics = (Label("bw", "", "higher"),) * len(found)
        has_run = status is not Status.SKIPPED
        outcomes.append(
            JobOutcome("a", node, None, None, status, has_run, "", [], len(shapes), found)
        )
        shapes.append(JobShape(machines[node].describe(), "", arguments, "", "bw", metrics))
    return RunOutcomes("r", started, Request(**request), machines, {}, shapes, outcomes, [])


def of_runs(*runs):
    return judge_fleet(fleet_of_runs(runs))


@pytest.mark.parametrize(
    ("value", "how", "expected"),
    [(51, {"cpus": 64}, "bad"), (100, {"cpus": 64}, "good"), (100, {"arguments": "-n 1"}, "bad")],
)
def test_a_retest_is_held_to_the_fleet_and_its_work(value, how, expected):
    fleet = run_of({"n1": 100, "n2": 50, "n3": 100, "n4": 101})
    retest = run_of({"n2": value}, started=1, retests="r", nodes="n2", **how)
    assert of_runs(retest, fleet).nodes["n2"].verdict == expected


def test_a_node_of_a_rare_kind_is_held_to_its_kin():
    values = {"n1": 100, "n2": 50, "n3": 100, "n4": 101}
    assert not_good(of_runs(run_of(values, dict.fromkeys(values, 8) | {"n2": 16}))) == {"n2": "bad"}


def test_failures_count_unless_the_benchmark_passes_on_no_such_node():
    jobs = {"n1": 100, "n2": Status.TIMEOUT, "n3": Status.SKIPPED, "n4": 100}
    assert not_good(of_runs(run_of(jobs))) == {"n2": "bad", "n3": "untested"}
    others = run_of(dict.fromkeys(["b1", "b2"], Status.FAILED), cpus=64)
    broken = of_runs(run_of(dict.fromkeys(jobs, 100)), others)
    assert not_good(broken) == {"b1": "untested", "b2": "untested"} and not broken.gate.passed


def test_a_failure_that_a_retry_replaced_is_not_forgotten(project):
    once = "cd {extra}; test -e tried || { touch tried; exit 3; }"
    project.set("a", command=["sh", "-c", once], retries=1, expect={"value": {"max": 60}})
    project.bench("run")
    [node] = project.json("nodes")["nodes"].values()
    assert (
        node["verdict"] == "suspect" and "status 3, at attempt 1" in node["reasons"][0]["message"]
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("node,bw\na,100\nb,0\nc,0", {"a": "untested", "b": "suspect", "c": "suspect"}),
        ("node,bw\na,9\nb,\nc,\nd,9\ne,9", {"b": "untested", "c": "untested"}),
        ("node,x,y\na,9,9\nb,9,\nc,9,\nd,9,9\ne,9,9", {"b": "suspect", "c": "suspect"}),
        ("node,test,value,units\na,t,9,GB/s\nb,t,900,MB/s\nc,t,9,GB/s", {"b": "bad"}),
        ("node,size,bw\na,1,1\na,8,90\nb,1,1\nb,8,30\nc,1,1\nc,8,90", {"b": "bad"}),
        ("node,bw,return_code\na,9,0\nb,9,1\nc,9,0", {"b": "suspect"}),
        ("node,bw\n" + "a,100\nb,100\nc,100\n" * 2 + "a,100\nb,1\nc,100", {"b": "suspect"}),
    ],
)
def test_no_dead_node_of_a_table_is_good(text, expected, tmp_path):
    assert not_good(of_table(text, tmp_path)) == expected


@pytest.mark.parametrize(
    ("count", "slow"), [(3, {"n1"}), (4, {"n1"}), (4, {"n1", "n2"}), (5, {"n0", "n4"})]
)
def test_pairs_of_a_few_nodes(count, slow):
    found, _ = in_pairs(count, lambda *ends: 50 if slow & {*ends} else 100)
    assert not_good(found) == dict.fromkeys(slow, "bad")
