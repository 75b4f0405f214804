import json
import subprocess

import pytest
from harness import reference_data


def write_job(project, tag, rates, code=0, extra=(), **config):
    config = {"name": tag[0], "group": tag[0], "tag": tag, **config}
    events = [("config", config), ("start", {"command": [], "time": 1})]
    events += [("data", {"task": "train", "rate": rate}) for rate in rates] + list(extra)
    events += [] if code is None else [("end", {"time": 3, "return_code": code})]
    lines = (
        json.dumps({"event": kind, "data": data, "pipe": None}) + "\n" for kind, data in events
    )
    project.write(f"theirs/{'.'.join(tag)}.data", "".join(lines))


def test_the_reference_figures(project):
    write_job(project, ["a", "D0"], [10, 20, 30, 40, 100], device=0, weight=1)
    write_job(project, ["a", "D1"], [50, 60, 70], device="1", weight=1)
    write_job(project, ["b", "0"], [8, 8], weight=2)
    report = project.json("report", "theirs")
    expected = {"n": 2, "fail": 0, "perf": 45, "std%": 37.95, "sem%": 15.49, "score": 90}
    assert report["benchmarks"]["a"]["milabench"] == pytest.approx(expected, abs=0.01)
    assert report["milabench"]["score"] == pytest.approx(19.46, abs=0.01)


def test_our_figures_do_not_share_its_flaws(project):
    write_job(project, ["dead", "D0"], [100], device=0)
    write_job(project, ["dead", "D1"], [], code=1, device=1)
    write_job(project, ["cut", "0"], [5], code=None)
    write_job(project, ["nan", "0"], [5], -15, [("data", {"loss": float("nan")}), ("stop", None)])
    write_job(project, ["stopped", "0"], [5], -15, [("stop", None)])
    for tag in (["both", "R0", "0"], ["both", "R0", "1"], ["both", "0", "R1"], ["both", "1", "R1"]):
        write_job(project, tag, [100])
    results = project.json("report", "theirs")["benchmarks"]
    assert (results["dead"]["total"], results["dead"]["milabench"]["score"]) == (100, 50)
    assert (results["both"]["total"], results["both"]["milabench"]["score"]) == (200, 100)
    assert [results[name]["status"] for name in ("cut", "nan", "stopped")] == [
        "interrupted",
        "failed",
        "ok",
    ]


def test_published_runs(project):
    subprocess.run(
        ["tar", "-xf", reference_data("runs/milabench-runs.tar.xz"), "-C", project.root], check=True
    )
    rijubigo, sedumoje, kolerovu = project.json("report", "--runs", ".")["runs"]
    expected = {"n": 4, "fail": 0, "perf": 7979.82, "std%": 17.2, "sem%": 2.9, "score": 7979.82}
    assert rijubigo["benchmarks"]["benchio"]["milabench"] == pytest.approx(expected, abs=0.05)
    assert rijubigo["milabench"]["score"] == pytest.approx(7980.82, abs=0.01)
    assert sedumoje["benchmarks"]["benchio"]["status"] == "ok"
    ran = [result for result in kolerovu["benchmarks"].values() if result["status"] != "skipped"]
    assert (len(ran), sum(r["jobs"] for r in ran), sum(r["failed"] for r in ran)) == (43, 142, 33)
    assert kolerovu["milabench"] == pytest.approx(
        {"score": 166.07, "failure_rate": 0.2324}, abs=0.005
    )
    assert kolerovu["benchmarks"]["resnet50"]["milabench"]["score"] == pytest.approx(
        4607.34, abs=0.01
    )
