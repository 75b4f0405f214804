"""That no difference is recorded must be true."""

import pytest

from benchbase.analysis.differences import changed_values, settings_that_matter
from benchbase.planning.variables import inherited_variables


@pytest.mark.parametrize(
    "change",
    [
        {"main": "other.py"},
        {"torchrun": True},
        {"metrics": {"m": {"given": "x", "reduce": "max"}}},
        {"slurm": {"cpus": "4"}},
        {"dirs": {"data": "/slow/disk"}},
        {"a_key_of_the_benchmarks_own": 1},
    ],
)
def test_any_key_is_a_difference_unless_it_cannot_matter(change):
    harmless = {"tags": ["x"], "weight": 2, "slurm": {"account": "lab"}, "thresholds": {"m": 0.1}}
    assert not changed_values({}, settings_that_matter(harmless))
    assert changed_values({}, settings_that_matter(harmless | change))


def test_a_difference_can_be_seen_in_its_line():
    long = "/opt/lib:" * 100
    assert changed_values({"P": long + "/a"}, {"P": long + "/b"})[0].endswith("/opt/lib:/b")
    assert changed_values({}, {"V": ""}) == ['V: none -> ""']


def test_only_variables_that_affect_speed_and_reach_the_job_are_kept():
    caller = dict.fromkeys(["HOME", "TF_VAR_db", "PYTHONPATH", "UCX_TLS", "PATH", "VLLM_AUTH"], "x")
    job = caller | {"PYTHONPATH": "/guest", "PATH": "/venv/bin:x"}
    assert inherited_variables(caller, job, ["UCX_TLS"]) == {"PATH": "x", "VLLM_AUTH": "****"}


@pytest.mark.slow
def test_inherited_variables_are_recorded_compared_and_doubted(project):
    project.add("a")
    for name in ("old", "same"):
        project.bench("run", "--run", name)
    assert "No difference is recorded" in project.bench("compare", "old", "same").out
    project.env.update(NCCL_IB_DISABLE="1", NVIDIA_API_KEY="hunter2-hunter2", UNRELATED="1")
    project.bench("run", "--run", "new")
    assert project.json("compare", "old", "new")["differences"] == [
        "inherited.NCCL_IB_DISABLE: none -> 1",
        "inherited.NVIDIA_API_KEY: none -> ****",
    ]
    assert "hunter2" not in project.file("a.0.data", "new").read_text()
    cause = project.json("bisect", "old", "new", expect=1)
    # The first variable is varied, whereas the secret's value was never stored.
    assert cause["cause"] == "undecided" and "NVIDIA_API_KEY" in cause["message"]
    assert "NCCL_IB_DISABLE" not in cause["message"]
