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
    for _ in range(2):  # a regression does not become the baseline by lasting
        assert night(80, 80.2, 79.8, 80.1, 79.9, 80, expect=1)["verdict"] == "worse"
    assert "a: regression: 100.0 -> 80.00" in (project.root / "told").read_text()
    assert (
        ElementTree.parse(project.base / "nightly" / "junit.xml").getroot().get("failures") == "1"
    )
    assert "--note" in project.bench("nightly", "--accept", expect=2).err
    project.bench("nightly", "--accept", "--note", "new kernel")
    assert night(80, 80.2, 79.8, expect=0)["verdict"] == "same"
    assert "new kernel" in (project.base / "nightly" / "history.html").read_text()
    assert night("broken", expect=1)["verdict"] == "failed"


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
    assert "Would delete" in project.bench("prune", "--older-than", "90d", "--dry-run").out
    assert project.file("", "old").exists()
    project.bench("prune", "--older-than", "90d")
    assert sorted(path.name for path in (project.base / "runs").iterdir()) == ["accepted", "latest"]
