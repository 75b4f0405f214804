"""Runs that lack what later releases measure keep their values, raise no alarm and pass no gate."""

import json

import pytest

BATCHES = """
    import os, time, voir
    now = 0.0
    time.perf_counter = lambda: now
    for size in voir.iterate("train", [1, 1, 1, 200] * 8, report_batch=True, batch_size=int):
        now += (0.02 + size * 0.0005) * float(os.environ.get("SLOWER", 1))
    """
TRUTH = 203 / (0.08 + 203 * 0.0005)
WITHOUT_WORK = "only one of the runs allows for the work of each step"


def not_comparable(comparison):
    reasons = comparison["gate"]["reasons"]
    return [
        (reason["benchmark"], reason["message"])
        for reason in reasons
        if reason["kind"] == "not-comparable"
    ]


def as_the_first_release_stored_it(run):
    for file in run.glob("*.data"):
        events = [json.loads(line) for line in file.read_text().splitlines()]
        for event in events:
            data = event["data"]
            for key in ("work", "seconds", "variables"):
                data.pop(key, None)
            if event["event"] == "metric":
                event["data"] = {"name": data["name"], "value": 28.8}
            if event["event"] == "end":
                data["wall_time"] += data.pop("start_up")["wall_time"]
        file.write_text("".join(json.dumps(event) + "\n" for event in events))


@pytest.mark.slow
def test_the_upgrade_raises_no_alarm_and_says_what_is_measured_otherwise(project):
    project.add("batches", BATCHES)
    project.set("fio", command=["echo", "IOPS=28.8k"], metrics={"v": {"stdout": r"=([\d.]+)"}})
    for name in ("old0", "old1", "old2"):
        project.bench("run", "--run", name, "--repeat", 2)
        as_the_first_release_stored_it(project.file("", name))
    stored = project.json("report", "old0")["benchmarks"]
    assert stored["fio"]["value"] == 28_800 and stored["batches"]["value"] < TRUTH / 2
    for _ in range(3):
        night = project.json("nightly", "--repeat", 2)["benchmarks"]
        assert night["fio"]["verdict"] == "same"
        assert night["batches"]["verdict"] in ("better", "same")
    series = project.json("history")["series"]
    assert series["batches"]["values"] == pytest.approx(
        [stored["batches"]["value"]] * 3 + [TRUTH] * 3
    )
    [step] = series["batches"]["changes"]
    assert f"how rate is measured: {WITHOUT_WORK}" in step["differences"]
    assert series["fio"]["changes"] == []
    project.env["SLOWER"] = "2"
    project.bench("run", "--run", "slow", "--repeat", 2)
    comparison = project.json("compare", "old0", "slow", "--no-history")
    assert comparison["benchmarks"]["batches"]["base"] == stored["batches"]["value"]
    assert ("batches", f"differs: {WITHOUT_WORK}") in not_comparable(comparison)


def test_a_stored_wall_time_with_our_start_up_in_it_stands_and_is_no_baseline(project):
    project.set("a", command=["sleep", "0.01"])
    true = project.results()["a"]["value"]
    copy = project.file("", "old")
    copy.mkdir()
    for name in ("manifest.json", "a.0.data"):
        (copy / name).write_bytes(project.file(name).read_bytes())
    as_the_first_release_stored_it(copy)
    stored = project.json("report", "old")["benchmarks"]["a"]["value"]
    assert stored > true
    comparison = project.json("compare", "old", "r")
    assert comparison["benchmarks"]["a"]["base"] == stored
    why = "only one of the runs allows for benchbase's own start-up time"
    assert not_comparable(comparison) == [("a", f"differs: {why}")]
    assert f"how wall_time is measured: {why}" in comparison["differences"]
    assert not_comparable(project.json("compare", "old", "old")) == []


def test_a_run_resumes_without_the_environment_that_it_never_used(project):
    project.current_env = False
    project.write("a/run.sh", "true")
    project.set("a", definition="./a", command=["sh", "run.sh"])
    project.bench("run", "--run", "r", "--repeat", 2)
    manifest = json.loads(project.file("manifest.json").read_text())
    manifest["environments"] = {"old": {"python": "3.11.0", "packages": {"voir": "0.2.24"}}}
    manifest["benchmarks"]["a"]["environment"] = "old"
    manifest["jobs"]["a.1"]["status"], manifest["state"] = "pending", "interrupted"
    project.file("manifest.json").write_text(json.dumps(manifest))
    project.file("a.1.data").unlink()
    result = project.json("run", "--resume", "r")["benchmarks"]["a"]
    assert (result["status"], result["jobs"], result["failed"]) == ("ok", 2, 0)
