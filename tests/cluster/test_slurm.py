"""Against a real Slurm."""

import json
import os
import re
import shutil
import signal
import subprocess

from harness import IN_EXTRA, RATES, SLEEPS, wait_until

ON = ("--on", "slurm")
COUNTED = RATES + IN_EXTRA + "open('launches', 'a').write('x')\n"
SLEEPS_ONCE = (
    RATES
    + IN_EXTRA
    + "import time\nif not os.path.exists('started'):\n    open('started', 'w')\n    time.sleep(300)"
)


def job_id(cluster):
    return json.loads(cluster.file("manifest.json").read_text())["slurm"]["parts"]["a0"]["job_id"]


def waiting_on(cluster, name, *words):
    command = cluster.start("run", "--run", "r", "--format", "json", *ON, *words)
    cluster.await_job(name)
    return command


def outcome(command):
    out, err = command.communicate(timeout=300)
    assert "Traceback" not in err
    return command.returncode, json.loads(out)["benchmarks"]


def shadow(cluster, tool, script):
    """Put a script in front of one of Slurm's tools."""
    cluster.write(f"bin/{tool}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    cluster.env["PATH"] = f"{cluster.root / 'bin'}:{cluster.env['PATH']}"


def test_resources_reach_slurm_and_jobs_are_planned_on_the_node(cluster):
    shows = (
        RATES
        + "import os\nprint(os.environ['CUDA_VISIBLE_DEVICES'], os.environ['HF_TOKEN'] == 'hush-hush')"
    )
    hostile = """a "b" 'c' $(touch pwned) #d \\"""
    settings = {"gpus": 2, "time": "00:30:00", "comment": hostile}
    cluster.add(
        "a", shows, plan={"method": "per_gpu"}, slurm=settings, env={"HF_TOKEN": "hush-hush"}
    )
    cluster.add("b", "exit(3)")
    cluster.env["BENCHBASE_SITE"] = str(
        cluster.write("site.yaml", "slurm: {mem: 300M, time: 1:00:00, cpus: 1}")
    )
    words = ["--run", "r 1%j'", *ON, "--cpus", 2, "--sbatch=--no-requeue"]
    script = cluster.json("run", *words, "--dry-run")["scripts"][0]
    held = subprocess.run(
        ["sbatch", "--hold", "--parsable", "--chdir=/", "-o/dev/null"],
        input=script,
        env=cluster.env,
        text=True,
        capture_output=True,
    )
    assert cluster.slurm("squeue", "-hj", held.stdout.strip(), "-o%k") == hostile
    report = cluster.json("run", *words, expect=1)
    assert [(r["status"], r["jobs"]) for r in report["benchmarks"].values()] == [
        ("ok", 2),
        ("failed", 1),
    ]
    assert report["complete"] and report["machine"]["host"] in ("n1", "n2")
    run = cluster.file("", "r 1%j'")
    assert [(run / f"a.{n}.stdout").read_text() for n in (0, 1)] == ["0 True\n", "1 True\n"]
    manifest = json.loads((run / "manifest.json").read_text())
    assert {name: job["status"] for name, job in manifest["jobs"].items()} == {
        "a.0": "ok",
        "a.1": "ok",
        "b.0": "failed",
    }
    shown = cluster.slurm("scontrol", "show", "job", manifest["slurm"]["parts"]["a0"]["job_id"])
    assert all(
        text in shown
        for text in ("TimeLimit=00:30:00", "MinMemoryNode=300M", "CPUs/Task=2", "Requeue=0")
    )
    assert not any(b"hush-hush" in path.read_bytes() for path in run.rglob("*") if path.is_file())


def test_an_array_sets_up_once_in_its_jobs(cluster):
    cluster.current_env = False
    for name in "ab":
        cluster.add(name, install_group="g")
    assert [r["value"] for r in cluster.results(*ON, "--array", "--setup", "job").values()] == [
        100,
        100,
    ]
    assert (
        sum(log.read_text().count("install g: done") for log in cluster.file("slurm").glob("*.log"))
        == 1
    )


def test_detach_status_cancel_and_resume(cluster):
    cluster.add("first", COUNTED)
    cluster.add("slow", SLEEPS_ONCE)
    cluster.bench("run", "--run", "r", *ON, "--detach")
    written = cluster.config.read_text()
    cluster.config.write_text("edited while it is queued")
    cluster.await_job("slow")
    [status] = cluster.json("status")["runs"]
    assert (status["state"], status["jobs"]) == ("running", {"ok": 1, "unfinished": 1})
    cluster.current_env = False
    assert "bench cancel r" in cluster.bench("install", "--from", "suite.tar", expect=2).err
    cluster.current_env = True
    cluster.bench("cancel")
    report = cluster.json("report")
    assert not report["complete"] and report["benchmarks"]["slow"]["status"] == "interrupted"
    cluster.config.write_text(written)
    assert cluster.json("run", "--resume")["complete"]
    assert (cluster.base / "extra" / "first" / "launches").read_text() == "x"


def test_a_preempted_job_resumes(cluster):
    cluster.add("first", COUNTED)
    cluster.add("slow", SLEEPS_ONCE)
    command = waiting_on(cluster, "slow")
    cluster.slurm("sbatch", "-purgent", "-N2", "--exclusive", "-o/dev/null", "--wrap=true")
    code, results = outcome(command)
    assert "DUE TO PREEMPTION" in cluster.file("slurm/a0.log").read_text()
    assert (code, results["slow"]["samples"]) == (0, 5)
    assert (cluster.base / "extra" / "first" / "launches").read_text() == "x"


def test_scancel_and_ctrl_c_interrupt(cluster):
    cluster.add("a", SLEEPS)
    command = waiting_on(cluster, "a")
    cluster.slurm("scancel", job_id(cluster))
    code, results = outcome(command)
    assert (code, results["a"]["status"]) == (1, "interrupted")
    (cluster.base / "extra" / "a" / "started").unlink()
    command = waiting_on(cluster, "a", "--resume")
    command.send_signal(signal.SIGINT)
    assert command.wait() == 130
    wait_until(lambda: not cluster.slurm("squeue", "-h"))


def test_the_time_limit_is_a_timeout_even_without_accounting(cluster):
    cluster.add("a", RATES + IN_EXTRA + "import time\nopen('started', 'w')\ntime.sleep(600)")
    cluster.add("b")
    cluster.bench("run", "--run", "r", *ON, "--time", 1, "--detach")
    cluster.await_job("a")
    wait_until(lambda: not cluster.slurm("squeue", "-h"), seconds=200)
    before = cluster.file("manifest.json").read_text()
    for forgotten in (False, True):
        if forgotten:
            cluster.file("manifest.json").write_text(before)
            shadow(cluster, "squeue", "exit 0")
            shadow(cluster, "sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
        wait_until(lambda: not cluster.json("report")["running"])
        assert [r["status"] for r in cluster.json("report")["benchmarks"].values()] == [
            "timeout",
            "interrupted",
        ]


def test_a_dead_node_fails_its_job_and_each_node_names_it(cluster):
    cluster.add("a", SLEEPS_ONCE)
    command = waiting_on(cluster, "a", "--sbatch=--no-requeue", "--sbatch=--nodelist=n2")
    cluster.slurm("scontrol", "update", "nodename=n2", "state=down", "reason=test")
    code, results = outcome(command)
    assert (code, results["a"]["status"]) == (1, "failed") and "node" in results["a"][
        "job_results"
    ][0]["message"]
    cluster.slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
    assert "did not run: node n2 is" in cluster.bench("run", *ON, "--each-node", expect=1).out


def test_each_node_names_the_gpu_that_lags(cluster):
    main = """
        import os
        from giving import give
        where = os.environ["SLURMD_NODENAME"], os.environ["CUDA_VISIBLE_DEVICES"]
        give(rate=70 if where == ("n2", "1") else 100)
        """
    cluster.add("a", main, plan={"method": "per_gpu"})
    result = cluster.results(*ON, "--each-node", expect=1)["a"]
    assert (result["jobs"], result["total"]) == (4, 185)
    assert [laggard["name"] for laggard in result["lagging"]] == ["node n2 GPU 1"]


def test_gpus_come_with_their_share_of_cpus_unless_someone_has_chosen(cluster):
    def asked(*words):
        script = cluster.json("run", *ON, "--dry-run", *words)["scripts"][0]
        return re.findall(r"--cpus-per-task=(\d+)", script)

    cluster.add("a")
    assert (asked(), asked("--gpus", 1), asked("--gpus", 2)) == ([], ["2"], ["3"])
    assert asked("--each-node") == ["3"] and asked("--gpus", 2, "--cpus", 1) == ["1"]
    assert not asked("--gpus", 2, "--sbatch=--exclusive")
    cluster.slurm("scontrol", "update", "partition=urgent", "JobDefaults=DefCpuPerGPU=1")
    assert not asked("--gpus", 2, "--partition", "urgent")
    cluster.slurm("scontrol", "reconfigure")


def test_a_job_submitted_from_a_job_does_not_take_over_its_resources(cluster):
    cluster.set("a", command=["sh", "-c", "srun true && test -z $CUDA_VISIBLE_DEVICES"])
    cluster.env |= {"SLURM_JOB_ID": "7", "SLURM_MEM_PER_CPU": "1", "CUDA_VISIBLE_DEVICES": "1"}
    assert cluster.results(*ON, "--mem", "300M")["a"]["status"] == "ok"


def test_a_queued_job_is_given_up_only_once_its_node_is_out_of_service(cluster):
    cluster.add("a")
    cluster.bench("run", "--run", "r", *ON, "--each-node", "--sbatch=--hold", "--detach")
    real = shutil.which("squeue")
    waiting = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority"
    for reason in ("PartitionNodeLimit", "InvalidAccount", waiting):
        shadow(cluster, "squeue", f'{real} "$@" | sed "s/JobHeld.*/{reason}/"')
        assert f"2 pending ({reason})" in cluster.bench("status").out
    cluster.slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
    assert "could never start on Slurm: node n2 is drain" in cluster.bench("report").out
    cluster.env["LOGNAME"] = "colleague"
    assert "submitted by root" in cluster.bench("cancel", "r", expect=2).err
    assert len(cluster.slurm(real, "-h").splitlines()) == 1


def test_a_result_that_shows_late_is_waited_for(cluster):
    cluster.add("a")
    cluster.env["BENCHBASE_SLURM_GRACE"] = "90"
    cluster.bench("run", "--run", "r", *ON, "--detach")
    wait_until(lambda: not cluster.slurm("squeue", "-h"))
    hidden = cluster.file("slurm/a0.json").rename(cluster.root / "hidden")
    assert cluster.json("report")["running"]
    hidden.rename(cluster.file("slurm/a0.json"))
    assert cluster.json("report")["complete"]


def test_a_nightly_that_waits_for_its_jobs_keeps_their_place_and_outlasts_them(cluster):
    cluster.add("a", plan={"method": "per_gpu"})
    night = ("nightly", *ON, "--at", "02:00", "--each-node", "--time", 30, "--repeat", 1)
    script = cluster.bench(*night, "--sbatch=--reservation=r", "--dry-run").out
    assert "#SBATCH --reservation=r\n#SBATCH --time=1440" in script
    cluster.bench(*night, "--partition", "urgent", "--notify", "cat > told")
    [first] = cluster.json("status")["nightly"]
    assert cluster.slurm("squeue", "-hj", first, "-o%l") == "3:00:00"
    cluster.slurm("scontrol", "update", f"jobid={first}", "starttime=now")
    wait_until(lambda: (cluster.root / "told").exists() and (cluster.root / "told").read_text())
    assert (cluster.root / "told").read_text().startswith("OK")


def test_a_job_that_vanishes_is_not_waited_for(cluster):
    cluster.add("a")
    shadow(cluster, "sbatch", "echo 99999")  # an id that Slurm has never heard of
    assert "vanished" in cluster.results(*ON, expect=1)["a"]["job_results"][0]["message"]


def test_a_job_that_can_never_start_is_cancelled(cluster):
    cluster.add("a")
    failed = cluster.slurm("sbatch", "--parsable", "-o/dev/null", "--wrap=false")
    result = cluster.results(*ON, f"--sbatch=--dependency=afterok:{failed}", expect=1)["a"]
    assert "DependencyNeverSatisfied" in result["job_results"][0]["message"]


def test_a_controller_that_is_briefly_down_is_waited_for(cluster, sandbox):
    cluster.add(
        "a",
        RATES
        + IN_EXTRA
        + "import time\nopen('started', 'w')\nwhile os.path.exists('started'):\n    time.sleep(0.1)",
    )
    command = waiting_on(cluster, "a")
    controller = int((sandbox / "slurmctld.pid").read_text())
    os.kill(controller, signal.SIGSTOP)
    try:
        assert any("does not answer" in line for line in command.stderr)
    finally:
        os.kill(controller, signal.SIGCONT)
    (cluster.base / "extra" / "a" / "started").unlink()
    assert outcome(command)[0] == 0


def test_a_refusal_gives_slurms_reason_and_a_remedy(cluster):
    cluster.add("a")
    error = cluster.bench("run", "--run", "r", *ON, "--partition", "nope", expect=2).err
    assert (
        "invalid partition" in error.lower() and "sinfo" in error and not cluster.file("").exists()
    )
    assert "Add --on slurm" in cluster.bench("run", "--account", "x", expect=2).err


def test_a_scheduled_nightly_outlives_a_failed_night_until_cancelled(cluster):
    cluster.add("a", "exit(1)")
    cluster.bench("nightly", *ON, "--at", "02:00", "--repeat", 1, "--notify", "cat > told")
    [first] = cluster.json("status")["nightly"]
    assert cluster.slurm("squeue", "-hj", first, "-o%S").endswith("02:00:00")
    cluster.slurm("scontrol", "update", f"jobid={first}", "starttime=now")
    wait_until(
        lambda: (cluster.root / "told").exists() and first not in cluster.json("status")["nightly"]
    )
    assert "ALARM" in (cluster.root / "told").read_text()
    assert list(cluster.json("status")["nightly"].values()) == ["PENDING"]
    cluster.bench("cancel", "nightly")
    assert cluster.slurm("squeue", "-h") == ""


def test_ddp_on_two_nodes(cluster, standard):
    small = "resnet18-ddp: {num_machines: 2, argv: {--batch-size: 2, --seconds: 1}}"
    words = ["run", "--select", "resnet18-ddp", "--override", small]
    assert "needs 2 machines" in cluster.bench(*words, expect=1).out
    result = cluster.json(*words, "--run", "nodes", *ON, "--mem", "3G")["benchmarks"][
        "resnet18-ddp"
    ]
    assert (result["sizes"]["ranks"], result["samples"]) == (2, 6)
    assert result["metrics"]["peak_memory"]["value"] > 200  # of a rank, not of srun
    assert any(event.get("rank") == 1 for event in cluster.events("resnet18-ddp.0", "nodes"))


def test_one_failed_rank_stops_the_rest_and_every_rank_has_its_log(cluster, standard):
    main = """
        import os, time
        print("rank", os.environ["RANK"], "on", os.environ["SLURMD_NODENAME"])
        open(f"up{os.environ['RANK']}", "w")
        while os.environ["RANK"] == "0" or not os.path.exists("up0"):
            time.sleep(0.1)
        raise ValueError("rank 1 broke")
        """
    cluster.bench("install", "--select", "matmul")
    cluster.add("ranks", main, num_machines=2)
    cluster.env["VIRTUAL_ENV"] = str(cluster.base / "venv" / "torch")
    cluster.env["SBATCH_EXPORT"] = "NONE"
    ran = cluster.bench(
        "run",
        "--config",
        cluster.config,
        "--use-current-env",
        "--run",
        "ranks",
        *ON,
        "--mem",
        "3G",
        expect=1,
    )
    assert "rank 1 broke" in ran.out
    assert sorted(cluster.file("ranks.0.stdout", "ranks").read_text().splitlines()) == [
        "0: rank 0 on n1",
        "1: rank 1 on n2",
    ]


def test_tuning_trials_run_as_slurm_jobs_and_are_stored_for_the_nodes(cluster):
    main = "import sys\nfrom giving import give\ngive(rate=int(sys.argv[2]))"
    cluster.add("a", main, argv={"--n": 1}, sweep={"parameters": {"--n": [2, 3]}, "batch": 2})
    assert cluster.json("tune", *ON, "--confirm", 2)["stored"]
    assert cluster.results(*ON, "--tuned")["a"]["value"] == 3
