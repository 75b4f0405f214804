"""Against the real Open MPI, on this machine and over both nodes of the test Slurm."""

import os
import signal

import pytest
from harness import ROOT, needs, wait_until

pytestmark = pytest.mark.slow
PROGRAM = r"""
    #include <mpi.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        int rank, ranks, one = atoi(getenv("SHARE")), sum;
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        if (rank == ranks - 1 && !strcmp(argv[1], "fail")) abort();
        if (rank == ranks - 1 && !strcmp(argv[1], "hang")) {
            fclose(fopen(getenv("HANGING"), "w"));
            sleep(300);
        }
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("speed %d\n", 10 + sum);
        return MPI_Finalize();
    }
    """
ON = ("--on", "slurm")


def add_program(project, how="work", **entry):
    needs("mpicc", "mpirun")
    project.current_env = False
    project.write("a/a.c", PROGRAM)
    usual = {
        "definition": "./a",
        "build": ["mpicc", "a.c", "-o", "a"],
        "command": ["./a", how],
        "env": {"SHARE": "10", "HANGING": str(project.root / "hanging")},
        "metrics": {"speed": {"stdout": r"speed (\d+)", "units": "items/s"}},
    }
    project.set("a", **usual | entry)


@pytest.fixture(params=["here", "slurm"])
def place(project, request):
    """Gives the words for `bench run` and the entry's `mpi`, for two ranks."""
    if request.param == "here":
        return (), {"ranks_per_node": 2}
    request.getfixturevalue("cluster")
    return ON, {"nodes": 2, "ranks_per_node": 1}


def test_the_ranks_form_one_job_that_records_its_nodes(project, place):
    add_program(project, mpi=place[1])
    [job] = project.results(*place[0])["a"]["job_results"]
    assert job["value"] == 30
    assert job["nodes"] == (["n1", "n2"] if place[0] else [job["host"]])


@pytest.mark.parametrize(("how", "status"), [("fail", "failed"), ("hang", "timeout")])
def test_one_bad_rank_ends_all(project, place, how, status):
    add_program(project, how, mpi=place[1], max_duration=8)
    result = project.results(*place[0], expect=1)["a"]
    assert (result["status"], result["value"]) == (status, None)
    wait_until(lambda: not project.processes(), "a rank was left behind", 10)


def test_no_rank_outlives_a_killed_bench(project):
    add_program(project, "hang", mpi={"ranks_per_node": 2})
    command = project.start("run")
    wait_until((project.root / "hanging").exists)
    os.kill(command.pid, signal.SIGKILL)
    wait_until(lambda: not project.processes(), "a rank was left behind")


def test_flags_that_change_the_ranks_do_not_pass_for_the_entry(project):
    add_program(project, mpi={"ranks_per_node": 2, "flags": ["-np", "1"]})
    [job] = project.results(expect=1)["a"]["job_results"]
    assert job["reason_code"] == "ranks"


def test_the_site_chooses_srun_with_its_flags_and_binding(cluster):
    site = "mpi: {launcher: srun, bind: none, flags: [--mpi=none]}"
    cluster.env["BENCHBASE_SITE"] = str(cluster.write("site.yaml", site))
    metrics = {"ranks": {"stdout": r"rank (\d+)", "reduce": "sum"}}
    mpi = {"nodes": 2, "ranks_per_node": 2}
    cluster.set("a", command=["sh", "-c", "echo rank $RANK"], mpi=mpi, metrics=metrics)
    [job] = cluster.results(*ON)["a"]["job_results"]
    assert (job["value"], job["nodes"]) == (0 + 1 + 2 + 3, ["n1", "n2"])
    [start] = [event["data"] for event in cluster.events("a.0") if event["event"] == "start"]
    assert start["command"][0] == "srun" and {"--mpi=none", "--cpu-bind=none"} <= {
        *start["command"]
    }


def test_a_matrix_gives_speed_up_and_efficiency(project, place):
    add_program(project, mpi=place[1] | {"nodes" if place[0] else "ranks_per_node": "{n}"})
    project.entries = {
        "s": {"matrix": {"n": [1, 2]}, "job": {"name": "s{n}", **project.entries["a"]}}
    }
    project.set("s")
    report = project.json("run", "--run", "r", "--repeat", 2, *place[0])
    steps = [
        (s["ranks"], s["speedup"], s["efficiency"]) for s in report["scaling"]["s{n}"]["steps"]
    ]
    assert steps == [(1, 1, 1), (2, pytest.approx(1.5), pytest.approx(0.75))]
    assert "75%" in project.bench("report", "r").out


def test_the_ping_pong_example_crosses_nodes(cluster):
    needs("mpicc", "mpirun")
    cluster.current_env = False
    cluster.write(
        "suite.yaml",
        f"""
        include: {ROOT}/config/examples/cluster.yaml
        pingpong: {{mpi: {{nodes: 2, ranks_per_node: 1, bind: none}}}}  # both are this machine
        """,
    )
    result = cluster.results("--select", "pingpong", *ON)["pingpong"]
    assert result["job_results"][0]["nodes"] == ["n1", "n2"] and result["better"] == "lower"
    assert len(result["curves"]["bandwidth"]["points"]) == 23


def test_an_mpi_program_that_srun_gives_no_pmi_fails(cluster):
    add_program(cluster, mpi={"nodes": 2, "launcher": "srun", "flags": ["--mpi=none"]})
    [job] = cluster.results(*ON, expect=1)["a"]["job_results"]
    assert job["cause"] == "srun cannot start this MPI's ranks"
    assert "gave these ranks no PMI" in cluster.file("a.0.stderr").read_text()


def test_a_site_s_srun_flags_do_not_reach_mpirun(project):
    site = project.write("site.yaml", "mpi: {launcher: srun, flags: [--mpi=pmix]}")
    project.env["BENCHBASE_SITE"] = str(site)
    add_program(project, mpi={"ranks_per_node": 2})
    mpi = {"launcher": "mpirun", "bind": "none", "flags": ["--report-bindings"]}
    rule = {"cpus": {"stdout": r"^\d+"}}
    project.set("b", command=["nproc"], mpi=mpi, env={"OMP_NUM_THREADS": None}, metrics=rule)
    results = project.results()
    assert (results["a"]["value"], results["b"]["value"]) == (30, len(os.sched_getaffinity(0)))


def test_every_rank_may_print_a_value_only_if_they_are_known_to_form_one_job(project):
    add_program(project, mpi={"ranks_per_node": 2}, command=["sh", "run.sh"])
    project.write("a/a.c", PROGRAM.replace("if (rank == 0) ", ""))
    project.write("a/run.sh", "./a work")
    rule = {"count": {"stdout": r"\d+"}}
    project.set("b", command=["echo", "7"], mpi={"ranks_per_node": 2}, metrics=rule)
    results = project.results(expect=1)
    assert results["a"]["value"] == 30
    assert "once for each of its 2 ranks" in results["b"]["job_results"][0]["message"]


def test_a_program_of_another_mpi_fails_whatever_it_prints(project):
    needs("cc", "mpirun")
    project.current_env = False
    project.write("a/mpich.c", "int MPI_Init(void) { return 0; }")
    project.write("a/a.c", "int MPI_Init(void); int main(void) { return MPI_Init(); }")
    project.write("a/run.sh", '"$PWD"/a')
    build = "cc -shared -fPIC mpich.c -o libmpich.so.12 && cc a.c ./libmpich.so.12 -o a"
    for name, command in {"a": ["env", "./a"], "b": ["sh", "run.sh"]}.items():
        project.set(name, definition="./a", build=build, command=command, mpi={"ranks_per_node": 2})
    for result in project.results(expect=1).values():
        assert "each of its 2 ranks alone" in result["job_results"][0]["message"]


def test_srun_hears_a_failed_rank_out(cluster):
    script = """
        if [ $RANK = 0 ]; then touch up; exec sleep 300; fi
        until [ -e up ]; do sleep 0.1; done
        sleep 0.2; echo last words >&2; exit 3
        """
    mpi = {"nodes": 2, "launcher": "srun", "flags": ["--mpi=none"]}
    cluster.write("a/ranks.sh", script)
    cluster.set("a", definition="./a", command=["sh", "ranks.sh"], mpi=mpi)
    assert cluster.results(*ON, expect=1)["a"]["status"] == "failed"
    log = cluster.file("a.0.stderr").read_text()
    assert "last words" in log and "task 1: Exited with exit code 3" in log
    assert "Force Terminated" not in log  # srun's sign that it stopped reading
