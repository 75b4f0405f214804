import json
import os
import signal
from xml.etree import ElementTree

import pytest
from harness import RATES, SLEEPS, answer_of, store_run
from prometheus_client.parser import text_string_to_metric_families


def speeds(project, *values):
    """The benchmark gives these, one for each job, and then keeps giving the last."""
    project.write("speeds", "".join(f"{value}\n" for value in values))


def gauges(path):
    families = text_string_to_metric_families(path.read_text())
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name.removeprefix("benchbase_"), *s.labels.values()): s.value for s in samples}
    assert len(found) == len(samples)
    return found


@pytest.mark.slow
def test_nights(project):
    script = 'head -1 "$0"; [ $(wc -l < "$0") = 1 ] || sed -i 1d "$0"'
    project.set(
        "a",
        command=["sh", "-c", script, str(project.root / "speeds")],
        metrics={"m": {"stdout": r"[\d.]+"}},
    )

    def night(*values, expect):
        speeds(project, *values)
        return project.json("nightly", "--notify", "cat > told", expect=expect)["benchmarks"]["a"]

    assert night(100, 100.2, 99.8, expect=0)["verdict"] == "new"
    blip = night(80, 80.2, 79.8, 100.1, 99.9, 100, expect=0)
    assert blip["verdict"] == "same" and "not in a second run" in blip["detail"]
    speeds(project, 500)
    project.bench("run", "--repeat", 2, "--override", "a.env.TRYING=1")
    assert night(80, 80.2, 79.8, 80.1, 79.9, 80, expect=1)["verdict"] == "worse"
    assert "a: regression: 100.0 -> 80.00" in (project.root / "told").read_text()
    assert not project.json("report")["run"].endswith("recheck")
    assert gauges(project.base / "nightly" / "metrics.prom")["nightly_open_alarm", "a"] == 1
    for _ in range(2):
        project.bench("run", "--repeat", 2)
    assert (
        ElementTree.parse(project.base / "nightly" / "junit.xml").getroot().get("failures") == "1"
    )
    assert "--note" in project.bench("nightly", "--accept", expect=2).err
    assert f"--select a --base {project.base}" in (project.root / "told").read_text()
    project.bench("nightly", "--accept", "--note", "only trying", "--dry-run")
    project.bench("prune", "--older-than", "0s")
    assert night(80, 80.2, 79.8, 80.1, 79.9, 80, expect=1)["verdict"] == "worse"
    assert not project.json("compare")["new"].endswith("recheck")
    front = project.base / "nightly" / "index.html"
    assert answer_of(front) == "1 open alarm: a is 20.0% worse."
    project.bench("nightly", "--accept", "--note", "new kernel")
    assert answer_of(front).startswith("No alarm is open.")
    assert night(80, 80.2, 79.8, expect=0)["verdict"] == "same"
    assert "new kernel" in (project.base / "nightly" / "history.html").read_text()
    assert night("broken", expect=1)["verdict"] == "failed"


@pytest.mark.slow
def test_a_benchmark_that_can_no_longer_run_or_has_changed_is_not_passed_over(project):
    project.add("a", expect={"value": {"min": 1}})
    project.add("b")
    project.bench("nightly", "--repeat", 1)
    project.set("a", requires={"gpus": 1})
    project.set("b", argv=["--slow"])
    shown = project.bench("nightly", "--repeat", 1, expect=1).out
    assert "a: lost" in shown and "b: not-judged" in shown and "arguments: none -> --slow" in shown
    project.bench("nightly", "--accept", "--note", "the GPU was taken out")
    assert project.json("nightly", "--repeat", 1)["benchmarks"]["a"]["verdict"] == "skipped"
    assert "its limits were not checked" in project.bench("run", expect=1).err


def test_two_nightlies_never_overlap_and_one_that_cannot_run_says_so(project):
    project.add("a", SLEEPS)
    project.start("nightly")
    project.await_job("a")
    project.bench(
        "nightly", "--notify", "echo $BENCHBASE_STATUS $BENCHBASE_SUMMARY > told", expect=1
    )
    assert (
        (project.root / "told")
        .read_text()
        .startswith("alarm ALARM: the nightly could not run: Another")
    )
    assert len(list((project.base / "runs").iterdir())) == 1


def test_only_prune_deletes_runs(project):
    for name in ("old", "accepted", "latest"):
        store_run(project, name, {"a": [1]})
    project.bench("nightly", "--accept", "accepted", "--note", "why")
    assert "needs a unit" in project.bench("prune", "--older-than", "90", expect=2).err
    assert "Would delete" in project.bench("prune", "--older-than", "90d", "--dry-run").out
    assert project.file("", "old").exists()
    project.bench("prune", "--older-than", "90d")
    assert sorted(path.name for path in (project.base / "runs").iterdir()) == ["accepted", "latest"]


def test_an_alarm_has_what_is_needed_to_act_on_it(project):
    name = 'a"b\\'
    project.set(
        name, command=["sh", str(project.write("job", "echo 5"))], metrics={"m": {"stdout": "5"}}
    )
    good = project.json("nightly", "--repeat", 1)["run"]
    assert gauges(project.base / "nightly" / "metrics.prom")["value", name, ""] == 5
    project.write("job", "echo '<b>torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 1")
    project.set(name, env={"BATCH": "64"})
    tell = 'cat > told; cp "$BENCHBASE_RESULT" result'
    project.bench("nightly", "--repeat", 1, "--notify", tell, "--output", "x.html", expect=1)
    told, page = ((project.root / file).read_text() for file in ("told", "x.html"))
    found = project.parsed((project.root / "result").read_text())["benchmarks"][name]
    assert (found["cause_code"], found["last_good"]) == ("gpu-memory", good)
    for text in (found["cause"], found["log"], os.uname().nodename, "env.BATCH: none -> 64"):
        assert text in told
    assert "| <b>torch.Out" in told and "&lt;b&gt;torch.Out" in page and page.startswith("<!")
    assert f"Open alarm of {name}: failed" in project.bench("status").out
    project.bench("report", "--output", "x.prom")
    shown = gauges(project.root / "x.prom")
    assert shown["benchmark_ok", name] == 0 and not any(key[0] == "value" for key in shown)
    project.set(name, enabled=False)
    project.set("b", command=["true"])
    assert f"Not checked tonight: {name}" in project.bench("nightly", "--repeat", 1, expect=1).out
    assert "Closed" in project.bench("nightly", "--accept", "--select", name, "--note", "gone").out
    assert project.json("status")["nights"]["alarms"] == []


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes a CPU away")
@pytest.mark.slow
def test_losing_cpus_is_an_alarm_until_it_is_accepted(project):
    project.set("a", command=["echo", "5"], metrics={"m": {"stdout": "5"}})
    project.bench("nightly", "--repeat", 2)
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        for _ in range(2):
            found = project.json("nightly", "--repeat", 2, expect=1)["benchmarks"]["a"]
            assert found["verdict"] == "hardware-changed" and "-> 1 x " in found["detail"]
        project.env["LOGNAME"] = "admin"
        project.bench("nightly", "--accept", "--note", "a socket was taken out")
        shown = project.bench("nightly", "--repeat", 2).out
        assert (
            "1 same" in shown
            and "admin accepted" in (project.base / "nightly" / "history.html").read_text()
        )
    finally:
        os.sched_setaffinity(0, cpus)


def test_a_night_that_is_not_judged_says_so_everywhere(project):
    folder, tell = project.base / "nightly", ("--notify", 'cat - "$BENCHBASE_RESULT" > told')

    def said(words, outcome):
        assert words in (project.root / "told").read_text()
        assert f'"outcome": "{outcome}"' in (project.root / "told").read_text()
        for file in (folder / "junit.xml", folder / "history.html", project.root / "x.json"):
            assert words in file.read_text()
        assert words in answer_of(folder / "index.html")
        shown = gauges(folder / "metrics.prom")
        assert shown[("nightly_alarm",)] == shown["nightly_outcome", outcome] == 1
        assert project.json("status")["nights"]["last"]["outcome"] == outcome

    project.add("a", SLEEPS)
    night = project.start("nightly", *tell, "--output", "x.json")
    project.await_job("a")
    night.terminate()
    assert night.wait() == 128 + signal.SIGTERM
    said("was interrupted by SIGTERM", "interrupted")
    assert list(folder.glob("pages/logs-*.html"))
    project.bench("nightly", *tell, "--output", "x.json", "--select", "none", expect=2)
    said("could not run", "error")
    (project.base / "extra" / "a" / "started").unlink()
    night = project.start("nightly")
    project.await_job("a")
    assert project.json("status")["nights"]["last"]["outcome"] == "running"
    night.kill()
    night.wait()
    assert "was killed" in project.bench("status").out
    assert "has not finished" in (folder / "junit.xml").read_text()
    assert "has not finished" in answer_of(folder / "index.html")
    project.add("a")
    assert "was killed before it was judged" in project.bench("nightly", "--repeat", 1).out
    assert not project.json("status")["nights"]["overdue"]
    ledger = json.loads((folder / "ledger.json").read_text())
    for attempt in ledger["nights"]:
        attempt.update(started=attempt["started"] - 2 * 86400, ended=None)
    (folder / "ledger.json").write_text(json.dumps(ledger))
    assert "overdue: no night has been judged for 48 hours" in project.bench("status").out
    project.bench("status", "--output", "x.prom")
    assert gauges(project.root / "x.prom")[("nightly_overdue",)] == 1


@pytest.mark.slow
def test_a_search_for_the_cause_keeps_to_its_budget_and_is_remembered(project):
    project.current_env = False
    project.add("a")
    night = ("nightly", "--repeat", 2, "--bisect")
    project.bench(*night)
    project.add("a", RATES.replace("100.0", "50.0"))
    found = project.json(*night, "0.01s", expect=1)["benchmarks"]["a"]
    assert not found["bisect"] and "the search for its cause stopped" in found["warnings"][0]
    for is_remembered in (False, True):
        ran = project.bench(*night, "--format", "json", expect=1)
        document = project.parsed(ran.out)
        assert document["benchmarks"]["a"]["bisect"]["cause"] == "code"
        assert ("Comparison 1" not in ran.err) == is_remembered
        assert project.json("report")["run"] == document["run"]


@pytest.mark.slow
def test_renaming_a_metric_does_not_mend_it(project):
    def night(name, latency):
        rules = {"speed": {"stdout": "^(5)"}, name: {"stdout": r"(\d+) ms", "units": "ms"}}
        project.set("a", command=["sh", "-c", "echo 5 $L ms"], env={"L": latency}, metrics=rules)
        return project.bench("nightly", "--repeat", 2, "--notify", "false x1y2z3", expect=1)

    assert "x1y2z3" not in night("lat", 10).err
    night("lat", 20)
    assert "nothing shows that lat was mended" in night("latency", 20).out
