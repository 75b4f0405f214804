"""compare, ab, bisect, history and the nightly judge every metric that has a direction."""

import json
import re
import time

import pytest
from harness import store_run

SERVER = """
    import os, pathlib
    from giving import give
    p99, megabytes, errors = map(int, pathlib.Path(os.environ["LOAD"]).read_text().split())
    held = b"x" * (megabytes << 20)
    give(speed=100.0)
    give(p99=p99, units="ms")
    give(errors=errors)
    """
RULES = {
    "speed": {"given": "speed", "units": "req/s"},
    "p99": {"given": "p99"},
    "errors": {"given": "errors"},
}


@pytest.fixture
def serve(project):
    project.add("serve", SERVER, metrics=RULES, env={"LOAD": str(project.root / "load")})

    def run(name, p99=12, megabytes=0, errors=0):
        project.write("load", f"{p99} {megabytes} {errors}")
        if name:
            project.bench("run", "--run", name, "--repeat", 3)

    return run


def gate(project, new, expect):
    document = project.json(
        "compare", "old", new, "--fail-on-regression", "--no-history", expect=expect
    )
    change = document["benchmarks"]["serve"]
    assert (change["ratio"], change["verdict"]) == (1, "same")
    assert document["regressions"] == ["serve"] * expect
    return change["metrics"]


@pytest.mark.slow
def test_the_gate_fails_on_what_is_declared_and_on_a_resource_with_a_threshold(project, serve):
    serve("old")
    serve("slow", p99=60)
    serve("erring", errors=2)
    serve("large", megabytes=200)
    project.set("serve", thresholds={"p99": "500%", "peak_memory": "20%"})
    serve("tolerated", p99=60)
    serve("too-large", megabytes=200)
    metrics = gate(project, "slow", 1)
    assert (metrics["p99"]["ratio"], metrics["p99"]["verdict"]) == (5, "worse")
    assert metrics["errors"]["verdict"] == "same"
    assert gate(project, "erring", 1)["errors"]["verdict"] == "worse"
    assert gate(project, "large", 0)["peak_memory"]["verdict"] == "worse"
    assert gate(project, "tolerated", 0)["p99"]["verdict"] == "same"
    assert gate(project, "too-large", 1)["peak_memory"]["gates"]
    lines = project.bench("compare", "old", "slow", "--no-history").out.splitlines()
    assert lines[0] == "slow against old: worse in serve: p99 by 400.0%"
    assert lines[3].split()[:6] == ["serve:", "p99", "12.00", "60.00", "ms", "+400%"]
    assert (
        "serve: peak_memory" in project.bench("compare", "old", "slow", "large", "--no-history").out
    )


@pytest.mark.slow
def test_history_and_the_nightly(project, serve):
    serve(None)
    for _ in range(3):
        project.bench("nightly", "--repeat", 2)
    serve(None, p99=60)
    night = project.json("nightly", "--repeat", 2, expect=1)["benchmarks"]["serve"]
    assert night["verdict"] == night["metrics"]["p99"]["verdict"] == "worse"
    assert night["detail"].startswith("p99 12.00 -> 60.00 ms (+400%)")
    for _ in range(2):
        project.bench("run")
    series = project.json("history")["series"]["serve"]
    [change] = series["metrics"]["p99"]["changes"]
    assert (change["index"], change["verdict"], series["changes"]) == (3, "worse", [])
    assert "serve: p99" in project.bench("history").out


@pytest.mark.slow
def test_ab_and_bisect(project, serve):
    project.set("serve", installer="uv")
    serve("old")
    project.write("other", "60 200 0")
    slower = f"serve.env.LOAD={project.root / 'other'}"
    found = project.json("ab", slower, "--fail-on-regression", expect=1)["benchmarks"]["serve"]
    verdicts = [found["metrics"][name]["verdict"] for name in ("p99", "peak_memory", "errors")]
    assert (found["verdict"], verdicts) == ("same", ["worse", "worse", "same"])
    assert found["metrics"]["p99"]["b"] / found["metrics"]["p99"]["a"] == pytest.approx(5)
    project.bench("run", "--run", "new", "--repeat", 3, "--override", slower)
    cause = project.json("bisect", "old", "new")
    assert (cause["cause"], cause["metric"]) == ("settings", "p99")


def test_a_unit_that_changes_between_runs_or_jobs_is_followed(project):
    script = 'head -1 "$0"; sed -i 1d "$0"'
    rule = {"t": {"stdout": r"[\d.]+"}}
    project.set("a", command=["sh", "-c", script, str(project.root / "says")], metrics=rule)
    project.write("says", "990 us\n1.01 ms\n1 ms\n2.02 ms\n1.98 ms\n2 ms\n")
    for name in ("old", "new"):
        project.bench("run", "--run", name, "--repeat", 3)
    assert project.json("report", "old")["benchmarks"]["a"]["value"] == pytest.approx(1000)
    change = project.json("compare", "old", "new")["benchmarks"]["a"]
    assert (change["ratio"], change["verdict"]) == (pytest.approx(2), "worse")
    assert project.json("history")["series"]["a"]["values"] == pytest.approx([1, 2])


def test_a_gate_that_can_judge_nothing_fails(project):
    for name, benchmarks in {"one": {"a": [100]}, "half": {"a": [50]}, "b": {"b": [1, 1]}}.items():
        store_run(project, name, benchmarks)
    for new in ("half", "b"):
        done = project.bench("compare", "one", new, "--fail-on-regression", expect=1)
        assert "error: not judged: a is" in done.err
    project.bench("compare", "one", "b")


def test_figures_agree_and_an_undecided_row_says_what_it_rules_out(project):
    store_run(project, "old", {"wild": [10, 100, 190], "calm": [99, 100, 101, 99, 101]})
    store_run(project, "new", {"wild": [90, 100, 110], "calm": [99, 100, 101, 100, 100]})
    changes = project.json("compare", "old", "new")["benchmarks"]
    assert changes["wild"]["ratio"] == changes["wild"]["new"] / changes["wild"]["base"] == 1
    shown = project.bench("compare", "old", "new").out
    bound = float(re.search(r"(?m)^calm .* no change beyond ([\d.]+)%", shown)[1]) / 100
    assert changes["calm"]["verdict"] == "inconclusive" and "bench ab old new" in shown
    assert changes["calm"]["ci"][1] <= 1 + bound <= changes["calm"]["ci"][1] + 0.01


def test_scores_side_by_side_cover_the_same_benchmarks(project):
    store_run(project, "x", {"a": [100], "b": [1], "c": [5]})
    store_run(project, "y", {"a": [200], "c": [None]})
    store_run(project, "z", {"a": [400], "b": [1], "c": [5]})
    document = project.json("compare", "x", "y", "z")
    assert [run["score"] for run in document["runs"]] == pytest.approx([100, 200, 400])
    assert "every overall speed and score: b, c" in project.bench("compare", "x", "y", "z").out
    store_run(project, "w", {"a": [1]})
    assert "cover different benchmarks" in project.bench("report", "x", "w").err


def test_a_run_from_the_future_is_pointed_out(project):
    manifest = store_run(project, "early", {"a": [1]}) / "manifest.json"
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"started": time.time() + 9e5})
    )
    store_run(project, "late", {"a": [1]})
    for command in ("report", "history"):
        assert "early is dated 10.4 days in the future" in project.bench(command).err
    for command in ("compare", "nodes"):
        assert "the order of the runs is not known" in project.bench(command, expect=2).err
    assert project.json("compare", "early", "late")["base"] == "early"
