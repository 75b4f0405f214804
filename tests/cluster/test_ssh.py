import shutil
import signal

import psutil
import pytest
from harness import needs, wait_until

ON = ("--on", "ssh")
BW = {"bw": {"stdout": r"bw: (\d+)"}}
BW_OF_EACH_RANK = {"bw": BW["bw"] | {"reduce": "first"}}
# Its second trial waits while the file `hold` is in the host's home.
HOLDS = """if [ $BENCHBASE_JOB != a.$WHERE.0 ] && [ -e ~/hold ]; then
    (setsid sleep 300 &); touch ~/held; sleep 300
fi; echo bw: 100"""


def by_host(project, name, script, **entry):
    project.set(name, command=["sh", "-c", script], metrics=BW, **entry)


def verdicts(project, *words, expect):
    nodes = project.json("nodes", *words, expect=expect)["nodes"]
    return {name: node["verdict"] for name, node in nodes.items()}


def test_each_host_gets_a_verdict_and_a_lost_one_costs_only_itself(project, rack):
    for name in ("n1", "n2", "n3"):
        rack.add(name)
    rack.add("n4", is_up=False)
    rack.add("n5", is_known=False)
    (rack.folder / "n2" / "slow").touch()
    by_host(project, "a", "[ -e ~/slow ] && echo bw: 50 || echo bw: 100")
    project.bench("run", "--run", "r", *ON, "--nodes", "n[1-5]", "--each-node", expect=1)
    nodes = project.json("nodes", expect=1)["nodes"]
    assert [(name, node["verdict"]) for name, node in nodes.items()] == [
        *[("n2", "bad"), ("n4", "untested"), ("n5", "untested"), ("n1", "good"), ("n3", "good")]
    ]
    assert "refused" in nodes["n4"]["reasons"][0]["message"]
    assert "Host key verification failed" in nodes["n5"]["reasons"][0]["message"]
    assert str(rack.ports["n5"]) not in rack.known.read_text()

    rack.start("n4")
    before = project.file("a.n1.0.data").read_text()
    project.bench("run", "--resume", expect=1)
    assert verdicts(project, expect=1)["n4"] == "good"
    assert project.file("a.n1.0.data").read_text() == before

    (rack.folder / "n2" / "slow").unlink()
    jobs = project.json("run", "--retest")["benchmarks"]["a"]["job_results"]
    assert [job["host"] for job in jobs] == ["n2"]
    assert verdicts(project, "--allow-missing", "n5", expect=0) == {"n5": "untested"} | {
        f"n{n}": "good" for n in (1, 2, 3, 4)
    }
    assert "nothing is tested again" in project.bench("run", "--retest").out


def test_hosts_run_side_by_side_up_to_the_limit(project, rack):
    for name in ("n1", "n2", "n3"):
        rack.add(name)
    rack.settings(at_once=2)
    # None ends until two have begun. The third then finds that one has ended.
    script = f"""cd {project.root}; ended=$(ls | grep -c ended); touch began.$WHERE
        until [ $(ls | grep -c began) -gt 1 ]; do sleep 0.1; done
        touch ended.$WHERE; echo bw: $((1000 + ended))"""
    by_host(project, "a", script, max_duration=60)
    jobs = project.results(*ON, "--nodes", "n[1-3]", "--each-node")["a"]["job_results"]
    assert [job["value"] > 1000 for job in jobs] == [False, False, True]


@pytest.mark.parametrize("how", ["Ctrl-C", "killed", "dropped", "stopped there"])
def test_a_run_that_is_cut_off_leaves_no_process_and_resumes(project, rack, how):
    rack.add("n1")
    (hold := rack.folder / "n1" / "hold").touch()
    by_host(project, "a", HOLDS)
    command = project.start("run", "--run", "r", *ON, "--nodes", "n1", "--each-node", "--repeat", 2)
    wait_until(hold.with_name("held").exists)
    if how == "dropped":
        [client] = psutil.Process(command.pid).children()
        client.kill()
    elif how == "stopped there":  # as after a long silence
        [part] = (p for p in project.processes() if p.cmdline()[1:4] == ["-m", "benchbase", "part"])
        part.terminate()
    else:
        command.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
    assert command.wait(60) == {"Ctrl-C": 130, "killed": -9}.get(how, 1)
    wait_until(lambda: not project.processes(), "a process was left on the host", 20)
    report = project.json("report")
    assert not report["running"] and not report["complete"]
    assert verdicts(project, expect=1) == {"n1": "untested"}  # it has no peers
    first = project.file("a.n1.0.data").read_text()
    hold.unlink()
    assert project.json("run", "--resume")["benchmarks"]["a"]["jobs"] == 2
    assert project.file("a.n1.0.data").read_text() == first


def test_secrets_and_tuning_variables_reach_the_host_but_no_file(project, rack):
    rack.add("n1")
    (rack.folder / "n1" / ".bash_profile").write_text("set -euxv\n")
    project.env |= {"NCCL_ALGO": "it's $(tree)", "CUDA_VISIBLE_DEVICES": "7"}
    script = (
        'echo "$MY_TOKEN $NCCL_ALGO/$CUDA_VISIBLE_DEVICES/"; echo bw: $(echo $MY_TOKEN | wc -c)'
    )
    by_host(
        project,
        "a",
        script,
        env={"MY_TOKEN": "hunter2hunter2"},
    )
    assert project.results(*ON, "--nodes", "n1")["a"]["value"] == 15
    assert project.file("a.0.stdout").read_text().startswith("**** it's $(tree)//")
    assert not any(b"hunter2" in p.read_bytes() for p in project.base.rglob("*") if p.is_file())


def test_pairs_blame_the_node_and_the_link(project, rack):
    for number in range(1, 7):
        rack.add(f"n{number}")
    script = """test {peer} = 127.0.0.1 && case $(ls $TEST_PROJECT/mended || echo $BENCHBASE_NODES) in
        /*) echo bw: 100;;
        *n3*|n1,n5|n5,n1) echo bw: 40;; *) echo bw: 100;; esac"""
    by_host(project, "link", script, plan={"method": "pairs", "rounds": "all"})
    result = project.results(*ON, "--nodes", "n[1-6]", "--each-node", expect=1)["link"]
    assert result["jobs"] == 16 and result["total"] == result["value"]  # the link ran twice
    judged = project.json("nodes", expect=1)
    assert [name for name, node in judged["nodes"].items() if node["verdict"] == "bad"] == ["n3"]
    assert [(set(link["nodes"]), link["verdict"]) for link in judged["links"]] == [
        ({"n1", "n5"}, "bad")
    ]
    project.bench("run", "--retest", expect=1)
    assert project.json("nodes", expect=1)["links"][0]["verdict"] == "bad"
    project.write("mended", "")
    project.bench("run", "--retest")
    assert set(verdicts(project, expect=0).values()) == {"good"}


def test_mpi_spans_the_nodes_of_a_system_file(project, rack):
    needs("mpirun")
    for name in ("n1", "n2"):
        rack.add(name)
    nodes = [
        {
            "name": f"box{n}",
            "ip": "127.0.0.1",
            "user": "root",
            "sshport": rack.ports[f"n{n}"],
            "main": n == 2,
        }
        for n in (1, 2)
    ]
    project.write("system.yaml", str({"system": {"sshkey": str(rack.key), "nodes": nodes}}))
    rack.config.write_text(f"UserKnownHostsFile {rack.known}\n")
    by_host(project, "a", "echo on $WHERE; echo bw: 7", mpi={"nodes": 2, "bind": "none"})
    project.set("a", metrics=BW_OF_EACH_RANK)
    [job] = project.results(*ON, "--system", "system.yaml")["a"]["job_results"]
    assert job["nodes"] == ["box2", "box1"]
    assert {"on n1", "on n2"} <= set(project.file("a.0.stdout").read_text().splitlines())


def test_torchrun_spans_hosts(llm, rack):
    for name in ("n1", "n2"):
        rack.add(name)
    words = ("--select", "llama-fsdp-nodes", "--override", "*.argv.--seconds=0.1")
    [result] = llm.json("run", *ON, "--nodes", "n[1-2]", *words)["benchmarks"].values()
    assert result["job_results"][0]["nodes"] == ["n1", "n2"]
    assert (result["sizes"]["ranks"], result["samples"]) == (2, 5)


def test_every_host_of_a_job_starts_clean_although_they_share_nothing(project, rack):
    needs("mpirun")
    project.current_env = False
    for name in ("n1", "n2"):
        rack.add(name, shares=False)
    project.write("a/run.sh", "test -e input && test ! -e ckpt && touch ckpt && echo bw: 7")
    project.write("a/input", "")
    project.set("a", definition="./a", command=["sh", "{code}/run.sh"], metrics=BW_OF_EACH_RANK)
    project.set("a", mpi={"nodes": 2, "bind": "none"})
    assert project.results(*ON, "--nodes", "n[1-2]", "--repeat", 2)["a"]["jobs"] == 2
    assert not list(rack.folder.glob("n*/.cache/benchbase/copies/*/code/a.job*"))


def test_hosts_that_share_nothing_get_a_bundle_and_send_their_results_back(project, rack):
    needs("mpirun")
    project.current_env = False
    for name in ("n1", "n2"):
        rack.add(name, shares=False)
    main = """
        import os, time
        from giving import give
        assert not os.listdir(os.environ["TEST_PROJECT"]) and os.environ["MY_TOKEN"] == "hunter2" * 2
        if os.path.exists(hold := os.path.expanduser("~/hold")) and os.environ["BENCHBASE_JOB"][-1] == "1":
            os.rename(hold, os.path.expanduser("~/held"))
            time.sleep(300)
        give(rate=float(open(os.environ["BENCHBASE_DIR_DATA"] + "/rate").read()))
        """
    prepare = "import os\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/rate', 'w').write('42')"
    project.add("a", main, {"prepare.py": prepare}, env={"MY_TOKEN": "hunter2hunter2"})
    project.set("link", command=["sh", "-c", "echo on $WHERE; echo bw: 7"], metrics=BW_OF_EACH_RANK)
    project.set("link", plan={"method": "pairs"}, mpi={"bind": "none"})
    (rack.folder / "n2" / "hold").touch()
    words = ("run", "--run", "r", *ON, "--nodes", "n[1-2]", "--each-node", "--repeat", 2)
    command = project.start(*words)
    wait_until(lambda: (rack.folder / "n2" / "held").exists() or command.poll(), seconds=600)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130, command.stderr.read()
    first = project.file("a.n2.0.data").read_text()
    [copy] = (rack.folder / "n2").glob(".cache/benchbase/copies/*")
    shutil.rmtree(copy / "parts")  # what was fetched goes back there
    resumed = project.bench("run", "--resume", "--format", "json")
    results = project.parsed(resumed.out)["benchmarks"]
    assert "Sending" not in resumed.err and project.file("a.n2.0.data").read_text() == first
    assert (results["a"]["jobs"], results["a"]["value"]) == (4, 42)
    assert set(results["link"]["job_results"][0]["nodes"]) == {"n1", "n2"}
    assert "Sending" not in project.bench("run", *ON, "--nodes", "n1", "--select", "a").err
    assert not list(copy.glob("parts/*")) and not list(copy.glob("*.tar"))


def test_a_host_gets_the_credentials_that_a_benchmark_reads_but_no_bundle_does(project, rack):
    project.current_env = False
    rack.add("n1", shares=False)
    needed, other = "madeUp" + "Needed1", "madeUp" + "Other22"
    files = {"go.sh": "cat token; echo; echo bw: $(wc -c <token)", "token": needed, ".envrc": other}
    for name, text in files.items():
        project.write(f"a/{name}", text)
    project.set("a", definition="./a", command=["sh", "go.sh"], metrics=BW_OF_EACH_RANK)
    assert project.results(*ON, "--nodes", "n1")["a"]["value"] == len(needed)
    for folder in ("runs", "outbox", "logs"):
        files = [path for path in (project.base / folder).rglob("*") if path.is_file()]
        assert not any(b"madeUp" in path.read_bytes() for path in files)
    [copy] = (rack.folder / "n1").glob(".cache/benchbase/copies/*")
    assert not list(copy.rglob(".envrc"))
    assert {path.stat().st_mode & 0o077 for path in copy.glob("[bc]*/**/a/token")} == {0}


def test_a_late_host_does_not_get_other_code(project, rack):
    rack.add("n1")
    rack.add("n2", is_up=False)
    project.add("a")
    project.bench("run", *ON, "--nodes", "n[1-2]", "--each-node", expect=1)
    rack.start("n2")
    project.write("a/more.py", "")
    assert "more.py changed" in project.bench("run", "--resume", expect=2).err


def test_a_part_that_was_stopped_after_its_last_job_can_be_finished(project, rack):
    rack.add("n1")
    by_host(project, "a", "echo bw: 1")
    project.bench("run", "--run", "r", *ON, "--nodes", "n1")
    part = project.file("ssh/a0.json")
    part.write_text(part.read_text().replace('"complete"', '"interrupted"'))
    assert "began on n1" in project.bench("run", "--resume", "--nodes", "n9", expect=2).err
    assert project.json("run", "--resume")["complete"]


def test_an_experiment_runs_on_a_host(project, rack):
    rack.add("n1")
    project.set(
        "a", command=["sh", "-c", "test $WHERE = n1 && echo bw: $0"], argv=["100"], metrics=BW
    )
    sides = ("--a", "a.argv=[100]", "--b", "a.argv=[200]", "--max-pairs", 4)
    assert project.json("ab", *sides, *ON, "--nodes", "n1", expect=None)["benchmarks"]["a"][
        "ratio"
    ] == pytest.approx(2)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (ON, "--on ssh needs hosts"),
        ((*ON, "--nodes=-oProxyCommand=x"), "is not a list of hosts"),
        ((*ON, "--nodes", "4"), "is a count"),
        ((*ON, "--nodes", "n[1-999999999]"), "over the limit"),
        ((*ON, "--nodes", "n1", "--gpus", "1"), "are for Slurm"),
        (("--nodes", "n1"), "--on slurm or --on ssh"),
    ],
)
def test_what_cannot_work_is_refused(project, words, said):
    project.set("a", command=["true"])
    assert said in project.bench("run", *words, expect=2).err
    assert not project.base.exists()
