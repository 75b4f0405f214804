from xml.etree import ElementTree

from harness import SLEEPS, store_run


def speeds(project, *values):
    """The benchmark gives these, one for each job, and then keeps giving the last."""
    project.write("speeds", "".join(f"{value}\n" for value in values))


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
    for _ in range(2):
        project.bench("run", "--repeat", 2, "--override", "a.env.TRYING=1")
    assert night(80, 80.2, 79.8, 80.1, 79.9, 80, expect=1)["verdict"] == "worse"
    assert "a: regression: 100.0 -> 80.00" in (project.root / "told").read_text()
    assert (
        ElementTree.parse(project.base / "nightly" / "junit.xml").getroot().get("failures") == "1"
    )
    assert "--note" in project.bench("nightly", "--accept", expect=2).err
    assert f"--select a --base {project.base}" in (project.root / "told").read_text()
    project.bench("nightly", "--accept", "--note", "only trying", "--dry-run")
    project.bench("prune", "--older-than", "0s")
    assert night(80, 80.2, 79.8, 80.1, 79.9, 80, expect=1)["verdict"] == "worse"
    assert not project.json("compare")["new"].endswith("recheck")
    project.bench("nightly", "--accept", "--note", "new kernel")
    assert night(80, 80.2, 79.8, expect=0)["verdict"] == "same"
    assert "new kernel" in (project.base / "nightly" / "history.html").read_text()
    assert night("broken", expect=1)["verdict"] == "failed"


def test_a_benchmark_that_can_no_longer_run_or_has_changed_is_not_passed_over(project):
    project.add("a", expect={"value": {"min": 1}})
    project.add("b")
    project.bench("nightly", "--repeat", 1)
    project.set("a", requires={"gpus": 1})
    project.set("b", argv=["--slow"])
    shown = project.bench("nightly", "--repeat", 1, expect=1).out
    assert "a: lost" in shown and "b: starts afresh: arguments: none -> --slow" in shown
    project.bench("nightly", "--accept", "--note", "the GPU was taken out")
    assert project.json("nightly", "--repeat", 1)["benchmarks"]["a"]["verdict"] == "skipped"
    assert "expected of a was not checked" in project.bench("run").err
    project.bench("run", "--fail-on-skip", expect=1)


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
