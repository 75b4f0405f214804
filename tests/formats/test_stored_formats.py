"""What users stored with a released format must keep opening. The folders are never edited."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("base-*")), ids=lambda path: path.name)
def stored(request, project):
    shutil.copytree(request.param, project.base)
    return project


def test_a_run_opens_and_is_rebuilt(stored):
    result = stored.json("report", "nightly")["benchmarks"]["cube"]
    assert (result["jobs"], result["value"], result["units"]) == (2, pytest.approx(125), "items/s")
    assert stored.json("reproduce", "nightly")["benchmarks"]["cube"]["ratio"] == pytest.approx(1)


def test_the_store_and_a_search_open(stored):
    [entry] = stored.json("tune", "--list")["entries"]
    assert (entry["settings"], entry["gain"]) == ({"--n": "1"}, pytest.approx(8))
    stored.write("space.csv", "--n,cost\n1,1\n2,8\n")
    replayed = stored.json("tune", "--replay", "space.csv", "--warm-start", "base/runs/search")
    assert replayed["trials"][0]["value"] == 1


def test_a_calibration_predicts(stored):
    assert stored.json("model", "predict", "sizes", "--at", "n=10")["value"] == pytest.approx(1)


def test_the_nightlys_decisions_hold(stored):
    stored.bench("prune", "--older-than", "1s", "--keep", "1")
    assert sorted(run.name for run in stored.base.glob("runs/*")) == ["nightly", "sizes"]
