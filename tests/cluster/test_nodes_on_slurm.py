import pytest
from harness import answer_of, follow

from benchbase.execution.slurm import NodeState

EACH = ("--on", "slurm", "--each-node")
BW = {"bw": {"stdout": r"bw: (\d+)"}}


@pytest.fixture
def fleet(cluster):
    """Each node's speed is in the file of its name. Only n2 has the feature `new`."""
    cluster.set(
        "a", command=["sh", "-c", f"echo bw: $(cat {cluster.root}/$SLURMD_NODENAME)"], metrics=BW
    )
    for node in ("n1", "n2"):
        cluster.write(node, "100")
    cluster.slurm(
        "scontrol", "update", "nodename=n2", "availablefeatures=new", "activefeatures=new"
    )
    yield cluster
    cluster.slurm("scontrol", "update", "nodename=n2", "activefeatures=", "availablefeatures=")


def hosts(project, *words, expect=0):
    jobs = project.json("run", *words, expect=expect)["benchmarks"]["a"]["job_results"]
    return sorted({job["host"] for job in jobs if job["status"] == "ok"})


def test_choosing_nodes(fleet):
    for words in (
        "--nodes=n[2]",
        "--sbatch=--nodelist=n2",
        "--sbatch=-x n1",
        "--sbatch=--constraint=new",
    ):
        scripts = fleet.json("run", *EACH, words, "--dry-run")["scripts"]
        assert ["--nodelist=n2\n" in script for script in scripts] == [True], words
    assert hosts(fleet, *EACH, "--sbatch=--constraint=new") == ["n2"]
    assert hosts(fleet, "--on", "slurm", "--nodes", "n2") == ["n2"]
    assert "no node n3" in fleet.bench("run", *EACH, "--nodes", "n[2-3]", expect=2).err
    assert "No node" in fleet.bench("run", *EACH, "--sbatch=--constraint=old", expect=2).err


def test_a_drained_node_is_tested_in_a_reservation(fleet):
    fleet.slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
    assert hosts(fleet, *EACH, expect=1) == ["n1"]
    assert fleet.json("nodes", expect=1)["nodes"]["n2"]["verdict"] == "untested"
    words = "reservationname=check nodes=n2 users=root starttime=now duration=60 flags=maint,ignore_jobs"
    fleet.slurm("scontrol", "create", "reservation", *words.split())
    try:
        fleet.slurm("scontrol", "update", "nodename=n2", "state=resume")
        assert hosts(fleet, *EACH, "--sbatch=--reservation=check") == ["n2"]
    finally:
        fleet.slurm("scontrol", "delete", "reservationname=check")


def test_a_slow_node_is_bad_until_its_retest_passes(fleet):
    fleet.write("n2", "50")
    fleet.set("b", command=["echo", "bw: 1"], metrics=BW)
    fleet.bench("run", *EACH, "--repeat", 2, expect=1)
    assert fleet.bench("nodes", "--format", "hostlist", expect=1).out == "n2\n"
    assert list(fleet.json("run", "--retest", expect=1)["benchmarks"]) == ["a"]
    assert fleet.bench("nodes", "--format", "hostlist", expect=1).out == "n2\n"
    fleet.write("n2", "100")
    assert hosts(fleet, "--retest") == ["n2"]
    assert fleet.json("nodes")["counts"]["good"] == 2


def test_references_by_feature_and_partition(fleet):
    types = [{"feature": "new", "ref": 200}, {"partition": "main", "ref": 100}]
    fleet.bench("run", *EACH)
    fleet.write("wanted.yaml", str({"a": {"expect": {"value": {"by_node": types}}}}))
    assert (
        fleet.bench("nodes", "--expect", "wanted.yaml", "--format", "hostlist", expect=1).out
        == "n2\n"
    )
    fleet.set("a", expect={"value": {"by_node": types}})
    fleet.bench("run", "--on", "slurm", "--nodes", "n2", expect=1)
    jobs = fleet.results(*EACH, expect=1)["a"]["job_results"]
    assert {job["host"]: len(job["missed_expectations"]) for job in jobs} == {"n1": 0, "n2": 1}


def test_a_pair_waits_for_its_nodes_own_tests(fleet):
    fleet.set(
        "a", command=["sh", "-c", f"sleep 2; touch {fleet.root}/done.$SLURMD_NODENAME; echo bw: 1"]
    )
    script = f"ls {fleet.root}/done.n1 {fleet.root}/done.n2 && echo $BENCHBASE_NODES {{peer}} bw: 5"
    fleet.set("link", command=["sh", "-c", script], metrics=BW, plan={"method": "pairs"})
    [job] = fleet.results(*EACH, "--gpus", 0)["link"]["job_results"]
    assert job["nodes"] == ["n1", "n2"]
    assert "n1,n2 127.0.0.1" in fleet.file(f"{job['id']}.stdout").read_text()
    assert fleet.json("nodes")["counts"]["good"] == 2


def test_the_nightly_and_history_name_the_node(fleet):
    night = ("nightly", *EACH, "--repeat", 2)
    fleet.bench(*night)
    fleet.write("n2", "50")
    assert "Node n2: 50.00, where it used to give 100.0." in fleet.bench(*night, expect=1).out
    assert fleet.json("history")["series"]["a"]["nodes"]["n2"]["values"] == [100, 50]
    assert fleet.json("status")["nights"]["alarms"][0]["nodes"][0]["node"] == "n2"


def test_a_drained_node_alarms_until_it_is_accepted(fleet):
    night = ("nightly", *EACH, "--repeat", 2)
    fleet.bench(*night)
    fleet.slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
    for _ in range(2):
        assert "failed: did not run on n2" in fleet.bench(*night, expect=1).out
    assert not list(fleet.base.glob("runs/*.recheck"))
    fleet.bench("nightly", "--accept", "--note", "sent for repair")
    fleet.bench(*night)
    assert not fleet.json("status")["nights"]["alarms"]


def test_the_walk_through_of_accepting_nodes(cluster):
    """n2 is repaired once the vendor has had its page."""
    is_slow = f"[ $SLURMD_NODENAME = n2 ] && [ ! -e {cluster.root}/delivery.html ]"
    command = ["sh", "-c", f"{is_slow} && echo bw: 13 || echo bw: 26"]
    cluster.set("memory", command=command, metrics={"bw": BW["bw"] | {"units": "GB/s"}})
    follow(cluster, "accept-nodes")
    assert answer_of(cluster.root / "delivery.html") == "2 nodes: 1 bad (n2), 1 good."
    assert answer_of(cluster.root / "site" / "pages" / "node-n2.html").startswith("n2 is bad")


@pytest.mark.parametrize(
    ("state", "is_usable"), [("idle*", True), ("maint*", True), ("down*", False), ("drain", False)]
)
def test_a_node_that_has_not_answered_yet_is_waited_for(state, is_usable):
    node = NodeState("n2", state, gpus=0, partition="main", cpus=1, threads=1, time_limit="")
    assert node.is_usable(with_reservation=True) is is_usable
