"""Experiments that measure on a real Slurm."""

import pytest
from harness import build_wheel, wait_until

ON = ("--on", "slurm", "--mem", "300M")
MAIN = """
import os, random, sys, bbfixture
from giving import give
rate = float(sys.argv[2]) if sys.argv[1:] else 100
print("on", os.environ.get("SLURMD_NODENAME"), "in", os.environ.get("SLURM_JOB_ID"))
give(task="train", rate=rate * bbfixture.SPEED * random.gauss(1, 0.001), units="items/s")
"""


@pytest.fixture
def lab(cluster):
    cluster.current_env = False
    cluster.env["PIP_FIND_LINKS"] = str(cluster.root / "wheels")
    build_wheel(cluster.root / "wheels", "bbfixture", "1.0", "SPEED = 1")
    cluster.add("a", MAIN, {"requirements.in": "bbfixture"}, installer="uv")
    return cluster


def allocations(lab, run):
    """Where the run's jobs said that they were."""
    said = [log.read_text() for log in lab.file("", run).rglob("a*.stdout")]
    assert said and all(text.startswith("on n") for text in said)
    return set(said)


def test_ab_runs_both_sides_of_each_pair_in_one_allocation(lab):
    found = lab.json("ab", "a.argv.--rate=80", "--run", "x", *ON)["benchmarks"]["a"]
    assert (found["verdict"], found["ratio"]) == ("worse", pytest.approx(0.8, rel=0.01))
    assert len(allocations(lab, "x")) == -(-found["pairs"] // 4)
    assert "had ended" in lab.bench("cancel", "x").out
    assert lab.json("status", "x")["runs"][0]["state"] != "running"
    assert "a@b" in lab.bench("ab", "a.argv.--rate=fast", *ON, expect=1).out
    assert not any((lab.base / "experiments").iterdir()) and not lab.slurm("squeue", "-h")


def test_reproduce_and_bisect(lab):
    lab.bench("run", "--run", "good", *ON)
    build_wheel(lab.root / "wheels", "bbfixture", "2.0", "SPEED = 0.5")
    lab.write("a/requirements.in", "bbfixture==2.0")
    lab.bench("run", "--run", "bad", *ON)
    again = lab.json("reproduce", "good", "--run", "again", "--on", "slurm")
    assert again["benchmarks"]["a"]["new"] == pytest.approx(100, rel=0.01)
    assert again["not_restored"] == [] and allocations(lab, "again")
    [culprit] = lab.json("bisect", "good", "bad", "--run", "x", "--on", "slurm")["culprits"]
    assert (culprit["package"], culprit["bad"]) == ("bbfixture", "2.0") and allocations(lab, "x")


def test_new_pins_are_verified(lab):
    lab.bench("pin")
    build_wheel(lab.root / "wheels", "bbfixture", "2.0", "SPEED = 0.5")
    assert "bbfixture<=1.0" in lab.bench("pin", "--upgrade", "--verify", *ON, expect=1).out
    [run] = (lab.base / "runs").iterdir()
    assert allocations(lab, run.name)
    assert "bbfixture==1.0" in (lab.root / "a" / "requirements.cpu.txt").read_text()


def test_an_experiment_that_gives_up_or_is_interrupted_leaves_nothing_in_the_queue(lab):
    later = ["ab", "a.argv.--rate=80", *ON, "--sbatch=--begin=now+1hour"]
    assert "Cancelled it" in lab.bench(*later, "--max-wait", "1s", expect=1).err
    wait_until(lambda: not lab.slurm("squeue", "-h"))
    command = lab.start(*later)
    wait_until(lambda: lab.slurm("squeue", "-h"))
    command.terminate()
    assert command.wait() == 143
    wait_until(lambda: not lab.slurm("squeue", "-h"))
    killed = lab.start(*later, "--run", "killed")
    wait_until(
        lambda: any(
            '"job_id"' in m.read_text() for m in lab.file("batches", "killed").glob("k*/*.json")
        )
    )
    assert "Ctrl-C" in lab.bench("cancel", expect=2).err
    killed.kill()
    killed.wait()
    assert "Cancelled" in lab.bench("cancel", "killed").out
    wait_until(lambda: not lab.slurm("squeue", "-h"))
