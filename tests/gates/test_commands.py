"""The gates as users meet them: their statuses, their words, and saying that an absence is meant."""

import random
from xml.etree import ElementTree

import pytest
from gates import worlds
from harness import commit_all, store_run

from benchbase.analysis.change_gate import doubt_about
from benchbase.analysis.changes import Question, answer
from benchbase.analysis.differences import changed_circumstances
from benchbase.analysis.gate import Checklist, Item
from benchbase.analysis.metrics import Metric
from benchbase.stats.ratios import FAMILY_ALPHA

GATE = "--fail-on-regression"


def reasons(document):
    return [
        tuple(filter(None, map(reason.get, ("kind", "benchmark", "metric", "node"))))
        for reason in document["gate"]["reasons"]
    ]


def two_runs(project, change, kinds=("pytest-benchmark", "hyperfine")):
    world = worlds.healthy(kinds, 3)
    worlds.store(world, project.base / "runs" / "old", 1e9)
    change(world)
    worlds.store(world, project.base / "runs" / "new", 1e9 + 60)


def change_of(old, new, origins=(), better="higher"):
    sides = (Metric(values, "", better, 0, gates=True, origins=origins) for values in (old, new))
    [change] = answer([Question(*sides, min_effect=0.01)], FAMILY_ALPHA)
    return change


def test_an_item_that_nothing_cleared_stops_the_gate():
    checklist = Checklist()
    assert not checklist.close(if_empty="nothing").passed
    for name in "ab":
        checklist.require(Item(name), "was not seen")
    checklist.clear(Item("a"))
    assert [reason.benchmark for reason in checklist.close(if_empty="nothing").reasons] == ["b"]


@pytest.mark.parametrize(
    ("accident", "reason", "allowed"),
    [
        (worlds.drop_test, ("missing", "b0", "t1"), "b0:t1"),
        (worlds.rename_test, ("missing", "b0", "t1"), "t*"),
        (worlds.drop_benchmark, ("missing", "b0"), "b0"),
        (worlds.forget_a_node, ("missing", "b0", "n2"), "n[2-3]"),
    ],
)
def test_what_has_gone_is_not_judged_unless_that_is_meant(project, accident, reason, allowed):
    two_runs(project, lambda world: accident(world, "b0", "a.py::t1", "n2"))
    assert reasons(project.json("compare", GATE, expect=1))[0] == reason
    answer = project.bench("compare").out.splitlines()[0]
    assert "not judged" in answer and "worse" not in answer and "no regression" not in answer
    project.bench("compare", GATE, "--allow-missing", allowed)


def test_allow_missing_excuses_no_slowdown(project):
    def change(world):
        world.benchmarks["b0"].times["a.py::t1"] *= 2

    two_runs(project, change)
    document = project.json("compare", GATE, "--allow-missing", "*", expect=1)
    assert reasons(document) == [("worse", "b0", "t1")]


def test_a_curve_regresses_if_a_stretch_of_it_does(project):
    def change(world):
        world.benchmarks["b0"].times["a.py::t1"] *= 1.3

    two_runs(project, change, kinds=["osu"])
    document = project.json("compare", GATE, expect=1)
    assert document["benchmarks"]["b0"]["verdict"] == "same"
    assert ("worse", "b0", "latency@512B..2KiB") in reasons(document)


def test_every_format_of_a_run_tells_of_a_bad_node(project):
    two_runs(project, lambda world: world.benchmarks["b1"].slow_on.update(n1="a.py::t2"))
    assert reasons(project.json("report")) == [("slow", "b1", "a.py::t2", "n1")]
    assert reasons(project.json("nodes", expect=1)) == reasons(project.json("report"))
    assert (
        ElementTree.fromstring(project.bench("report", "--format", "junit").out).get("failures")
        == "1"
    )
    assert "benchbase_run_passed 0" in project.bench("report", "--format", "prometheus").out
    assert "node n1 is 50% slower" in project.bench("report").out.splitlines()[0]


def test_the_latest_run_is_not_passed_over_because_it_is_damaged(project):
    two_runs(project, lambda world: None)
    (store_run(project, "latest", {"b0": [1]}) / "manifest.json").write_text("{")
    assert "latest cannot be read" in project.bench("compare", GATE, expect=1).err
    project.bench("compare", "old", "new", GATE)


@pytest.mark.parametrize(
    ("old", "new", "is_doubted"),
    [
        ([100, 110, 90], [97, 108, 88], False),
        ([100, 140, 60], [50, 90, 40], True),  # it looks much worse
        ([100, 160], [100, 170], True),  # nothing rules a halving out
        ([100], [100], True),
        ([0, 0, 0], [0, 1, 0], False),
        ([-10, -11, -9], [-10, -9, -11.5], False),
    ],
)
def test_an_undecided_change_passes_only_if_a_large_loss_is_ruled_out(old, new, is_doubted):
    change = change_of(old, new)
    assert change.verdict == "inconclusive" and bool(doubt_about(change)) is is_doubted


def test_values_below_zero_are_judged_by_their_difference():
    assert change_of([-10, -10.1, -9.9], [-20, -20.1, -19.9]).verdict == "worse"


@pytest.mark.parametrize(("repeats", "shared_noise"), [(1, 0), (3, 0), (4, 0.02)])
def test_unlike_gpus_are_paired_and_seldom_raise_a_false_alarm(repeats, shared_noise):
    chance = random.Random(0)
    origins = [("n", gpu, repeat) for repeat in range(repeats) for gpu in range(8)]

    def run(levels, share=1.0):
        shared = [chance.gauss(1, shared_noise) for _ in range(repeats)]
        return [
            share * levels[gpu] * shared[repeat] * chance.gauss(1, 0.005)
            for _, gpu, repeat in origins
        ]

    alarms = found = 0
    for _ in range(200):
        levels = [chance.gauss(100, 8) for _ in range(8)]
        alarms += change_of(run(levels), run(levels), origins).is_regression
        found += change_of(run(levels), run(levels, 0.94), origins).verdict == "worse"
    assert alarms <= 14 and found >= 180


def test_what_differed_is_said_of_each_node():
    def circumstances(kernels):
        nodes = {f"n{n}": {"system": kernel, "inherited": None} for n, kernel in enumerate(kernels)}
        return {"system": kernels[0], "packages": {}, "inherited": None, "nodes": nodes}

    lines = changed_circumstances(circumstances("6666"), circumstances("6556"))
    assert lines == ["system: 6 -> 5, on n[1-2]"]


def test_a_limit_needs_a_result_units_and_a_test_of_its_own(project):
    project.write("tests.json", worlds.hyperfine({"fast": 0.1, "slow": 9.0}))
    limit = {"value": {"max": 1}}
    project.set("gpu", command=["true"], requires={"gpus": 1}, may_skip=True, expect=limit)
    project.set(
        "units", command=["echo", "0.5 s"], metrics={"t": {"stdout": r"([\d.]+)"}}, expect=limit
    )
    project.set(
        "tests", command=["cat", str(project.root / "tests.json")], reader="hyperfine", expect=limit
    )
    document = project.json("run", expect=1)
    assert set(reasons(document)) == {
        ("skipped", "gpu"),
        ("missed-limit", "units"),
        ("missed-limit", "tests"),
    }


def test_the_nightly_alarms_until_a_removal_or_another_workload_is_accepted(project):
    def night(expect):
        return project.json("nightly", "--repeat", 2, expect=expect)

    rule = {"bw": {"stdout": r"bw (\d+)", "units": "GB/s"}}
    for name in ("kept", "gone"):
        project.set(name, command=["echo", "bw 100"], metrics=rule)
    night(0)
    del project.entries["gone"]
    project.set("kept", argv=["--other"])
    for _ in range(2):
        document = night(1)
        assert document["benchmarks"]["kept"]["verdict"] == "not-judged"
        assert [alarm["benchmark"] for alarm in document["unchecked_alarms"]] == ["gone"]
    project.bench("nightly", "--accept", "--note", "meant")
    assert night(0)["benchmarks"]["kept"]["verdict"] == "same"


def test_ab_passes_a_benchmark_that_is_newer_than_side_a(project):
    project.add("old")
    project.write(".gitignore", "base/\n")
    project.write("lib/tool.py", "")
    commit_all(project.root)
    project.write("lib/tool.py", "def added(): pass")
    main = "import tool\ntool.added()\n" + (project.root / "old/main.py").read_text()
    project.write("lib/speed.py", main)
    project.set("fresh", definition="./lib", main="speed.py")
    document = project.json("ab", "git:HEAD", "current", GATE, "--max-pairs", 6)
    assert document["benchmarks"]["fresh"]["a"] is None and document["benchmarks"]["fresh"]["b"]


def test_names_with_commas_and_a_wholly_renamed_benchmark_can_be_allowed(project):
    def change(world):
        world.benchmarks["b0"].times = {"other.py::t[a,b]": 1.0}

    two_runs(project, change, kinds=["pytest-benchmark"])
    project.bench("compare", "old", "new", GATE, "--allow-missing", "t?")
    project.bench("compare", "new", "old", GATE, "--allow-missing", "t[a,b]")
    project.bench("compare", "new", "old", GATE, "--allow-missing", "t[a,c]", expect=1)


def test_a_node_that_takes_anothers_place_is_held_to_its_peers(project):
    def change(world):
        del world.nodes["n2"]
        world.nodes["spare"] = 5

    two_runs(project, change, kinds=["hyperfine"])
    document = project.json("compare", GATE, "--allow-missing", "n2", expect=1)
    assert {(kind, node) for kind, *_, node in reasons(document)} == {("slow", "spare")}


def test_accepting_a_night_does_not_accept_a_dip_that_its_recheck_cleared(project):
    def night(script, expect):
        project.write("job.sh", script)
        return project.json("nightly", "--repeat", 2, expect=expect)["benchmarks"]["a"]

    rule = {"bw": {"stdout": r"bw (\d+)", "units": "GB/s"}}
    project.set("a", command=["sh", str(project.root / "job.sh")], metrics=rule)
    night("echo bw 100", 0)
    dips_twice = f"echo >> {project.root}/jobs; [ $(wc -l < {project.root}/jobs) -le 2 ]"
    assert night(f"{dips_twice} && echo bw 50 || echo bw 100", 0)["verdict"] == "same"
    project.bench("nightly", "--accept", "--note", "another benchmark changed")
    assert night("echo bw 55", 1)["verdict"] == "worse"


def test_one_odd_run_in_a_short_history_is_not_taken_for_noise(project):
    for number, level in enumerate([100, 100, 150, 100, 100, 80]):
        store_run(project, f"r{number}", {"a": [level * share for share in worlds.SCATTER]})
    project.bench("compare", "r3", "r4", GATE)
    assert reasons(project.json("compare", "r4", "r5", GATE, expect=1)) == [("worse", "a")]


def test_one_of_the_jobs_that_run_at_once_cannot_slow_down_unseen():
    origins = [("n", None, repeat) for repeat in range(3) for _ in range(4)]
    old, new = (
        [level * share for share in worlds.SCATTER for level in (100, 100, third, 100)]
        for third in (100, 10)
    )
    assert change_of(old, new, origins).verdict == "worse"


def test_ab_fails_a_side_that_crashes_now_and_then(project):
    count = project.root / "count"
    script = (
        f'[ "$B" ] && echo >> {count} && [ $(($(wc -l < {count}) % 2)) = 0 ] && exit 9; echo bw 5'
    )
    rule = {"bw": {"stdout": r"bw (\d+)", "units": "GB/s"}}
    project.set("a", command=["sh", "-c", script], metrics=rule, thresholds={"peak_memory": "100%"})
    assert reasons(project.json("ab", "a.env.B=1", GATE, expect=1)) == [("failed", "a")]


def test_a_night_is_held_to_imports_and_to_a_large_recent_gain(project):
    def night(seconds, expect):
        project.write("result.json", worlds.hyperfine({"x": seconds}))
        project.bench("nightly", "--repeat", 2, expect=expect)

    project.set("a", command=["cat", str(project.root / "result.json")], reader="hyperfine")
    files = [project.write(f"old{n}.json", worlds.hyperfine({"x": 2 + n / 1000})) for n in range(7)]
    project.bench("import", "--reader", "hyperfine", "--benchmark", "a", *files)
    night(4, expect=1)
    for _ in range(2):
        night(1, expect=0)
    night(2, expect=1)


@pytest.mark.parametrize(
    ("levels", "status"), [([100, 90, 90, 100, 82], 1), ([100, 80, 80, 100, 100], 0)]
)
def test_a_regression_that_was_mended_is_not_taken_for_noise(project, levels, status):
    for number, level in enumerate(levels):
        store_run(project, f"r{number}", {"a": [level * share for share in worlds.SCATTER]})
    project.bench("compare", "r3", "r4", GATE, expect=status)


def test_errors_that_rise_from_zero_in_some_jobs_stop_the_gate_unless_they_are_usual():
    old, new, earlier = (
        Metric(values, "", "lower", 0, gates=True)
        for values in ([0, 0, 0], [5000, 0, 9000], [0, 8000, 0])
    )
    questions = [Question(old, new, 0.01), Question(old, new, 0.01, earlier=[[earlier]])]
    unheard_of, usual = answer(questions, FAMILY_ALPHA)
    assert doubt_about(unheard_of) and not doubt_about(usual)


@pytest.mark.parametrize(("errors", "status"), [(2, 0), (5000, 1)])
def test_a_node_with_many_errors_is_not_accepted(project, errors, status):
    rows = "".join(f"n{node},100,{errors if node == 2 else 0}\n" for node in range(5))
    table = project.write("t.csv", f"node,bandwidth,errors\n{rows}")
    project.bench("nodes", "--csv", table, expect=status)


def test_a_test_that_only_some_jobs_give_fails_the_benchmark(project):
    tests = '[{"name": n, "stats": {"mean": 1, "rounds": 5}} for n in sys.argv[1]]'
    script = f"import json, sys; print(json.dumps(dict(machine_info={{}}, benchmarks={tests})))"
    line = 'test -e "$1" && tests=a || tests=ab; touch "$1"; python3 -c "$0" $tests'
    command = ["sh", "-c", line, script, str(project.root / "ran")]
    project.set("lib", command=command, reader="pytest-benchmark")
    assert "lib.1 gave no b" in project.bench("run", "--repeat", 2, expect=1).err


@pytest.mark.parametrize(
    ("points", "status"),
    [("[1, 0], [2, 10]", 0), ("[1, 10], [2, 0]", 1), ("[1, 10], [2, -4]", 1), ("[1, NaN]", 1)],
)
def test_a_curve_that_cannot_be_true_fails_its_job(project, points, status):
    curve = f'"name": "bw", "along": "size", "x_units": "", "units": "GB/s", "points": [{points}]'
    event = f'{{"$event": "curve", "$data": {{{curve}}}}}'
    project.set("a", command=["bash", "-c", 'echo "$0" >&"$DATA_FD"', event])
    project.bench("run", expect=status)


@pytest.mark.parametrize(("first_column", "status"), [("gpu", 1), ("step", 0)])
def test_the_least_of_a_column_needs_every_row(project, first_column, status):
    rule = {"key": "bw", "units": "GB/s", "reduce": "min"}
    project.set("a", command=["printf", f"{first_column},bw\n0,9\n1,\n2,9\n"], metrics={"bw": rule})
    project.bench("run", expect=status)


def test_ab_stops_at_a_limit_that_only_the_new_side_misses(project):
    metrics = {"bw": {"stdout": r"bw (\S+)", "units": "GB/s"}}
    command = ["sh", "-c", "echo bw $BW"]
    project.set("a", command=command, env={"BW": "100"}, metrics=metrics)
    project.set("a", expect={"bw": {"max": 150}})
    assert reasons(project.json("ab", "a.env.BW=200", GATE, expect=1)) == [("missed-limit", "a")]
    project.bench("ab", "a.env.BW=120", GATE)


def test_a_benchmark_that_is_named_is_not_left_out_of_a_mode(project):
    project.set("a", command=["true"], modes={"quick": {}})
    project.set("b", command=["false"])
    assert "b has no mode" in project.bench("run", "--mode=quick", "--select=a,b", expect=2).err
