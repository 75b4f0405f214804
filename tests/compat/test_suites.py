"""milabench's suites, system files and command line."""

import json

import pytest
from harness import RATES, commit_all, reference_data


def argv(project, *words):
    return project.json("list", *words)["benchmarks"]["a"]["argv"]


def test_the_standard_suite_lists_without_its_folders(project):
    entries = project.json("list", "--config", reference_data("suites/standard.yaml"))["benchmarks"]
    assert len(entries) == 51 and sum(entry["weight"] for entry in entries.values()) == 25
    resnet = " ".join(entries["resnet50"]["argv"])
    assert "--num-workers 8 --loader pytorch" in resnet and "--batch-size 256" in resnet
    assert not [
        w for entry in entries.values() for w in entry["argv"] if "auto(" in w or "{mila" in w
    ]


def test_calls_are_evaluated_and_lookalikes_are_not(project):
    words = ["auto({n_worker}, 8)", "size=auto_batch(12)", "expr({gpu_count} * 10 + 1)"]
    project.add("a", argv=[*words, "automatic", "--mode=auto", "{site}"])
    assert argv(project) == ["8", "size=12", "1", "automatic", "--mode=auto", "{site}"]
    options = "{cpu: {enabled: true, n_workers: 5}, sizer: {auto: 1, mult: 0.5, add: 1}}"
    project.write("s.yaml", f"system: {{site: lab, gpu: {{count: 4}}, options: {options}}}")
    assert argv(project, "--system", "s.yaml") == [
        "5",
        "size=7",
        "41",
        "automatic",
        "--mode=auto",
        "lab",
    ]
    project.env["MILABENCH_SIZER_AUTO"] = "0"
    assert argv(project, "--system", "s.yaml")[1] == "size=12"
    project.set("a", argv=["expr(__import__('os').getpid())"])
    assert "suite.yaml:" in project.bench("run", expect=2).err


def test_the_sizer_and_its_effect_on_comparisons(project):
    seen = [(8, 1800, 10), (16, 2600, 30), (32, 4200, 20), (64, 7400, 50)]
    rows = [{"batch_size": n, "memory": f"{mib} MiB", "perf": rate} for n, mib, rate in seen]
    project.write("scaling.yaml", json.dumps({"a": {"observations": rows}}))
    project.add("a", argv=["auto_batch(3)"])
    project.bench("run", "--run", "plain")
    project.env |= {
        "MILABENCH_SIZER_AUTO": "1",
        "MILABENCH_SIZER_CONFIG": "scaling.yaml",
        "MILABENCH_SIZER_CAPACITY": "6000 MiB",
    }
    assert argv(project) == ["48"]
    project.bench("run", "--run", "sized")
    assert (
        project.json("compare", "plain", "sized")["benchmarks"]["a"]["verdict"] == "not-comparable"
    )
    project.env["MILABENCH_SIZER_OPTIMIZED"] = "1"
    assert argv(project) == ["16"]
    project.write("scaling.yaml", json.dumps({"a": {"observations": rows[:1]}}))
    project.env["MILABENCH_SIZER_OPTIMIZED"] = "0"
    assert argv(project) == ["3"]


def test_a_system_file_gives_architecture_folders_and_nodes(project):
    project.add("a", argv=["{device_name}", "{milabench_data}", "${system.arch}"], num_machines=2)
    nodes = "[{name: b, ip: 10.0.0.2, user: u}, {name: boss, ip: cn1.lab, main: true}, {name: c}]"
    project.write("s.yaml", f"system: {{arch: rocm, sshkey: k, dirs: {{data: d}}, nodes: {nodes}}}")
    assert argv(project, "--system", "s.yaml") == ["cuda", str(project.root / "d"), "rocm"]
    planned = project.bench("run", "--system", "s.yaml", "--on", "slurm", "--dry-run")
    assert "--nodelist=cn1,b\n" in planned.out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "system: {arch: cpu}\nmultirun: {runs: []}",
            "s.yaml:2: benchbase does not support multirun",
        ),
        ("system:\n  docker: {image: x}", "s.yaml:2: benchbase does not support docker"),
        ("system:\n  arch: hpu", "'hpu' is not supported"),
        ("system:\n  options:\n    cpu: {workers: 2}", "s.yaml:3: options.cpu.workers"),
        ("arch: cuda", "s.yaml:1: A system file holds"),
    ],
)
def test_what_a_system_file_cannot_have_is_named(project, text, message):
    project.add("a")
    project.write("s.yaml", text)
    assert message in project.bench("list", "--system", "s.yaml", expect=2).err


def test_capabilities_skip_an_entry(project):
    project.add("a", requires_capabilities=["gpu['count'] > 1"])
    project.add("b", num_machines=1, requires_capabilities=["len(nodes) >= ${..num_machines}"])
    assert [result["status"] for result in project.results().values()] == ["skipped", "ok"]


def test_a_definition_in_git_is_fetched_once_and_on_update(project):
    def commit(rate):
        project.write("repo/main.py", RATES.replace("100.0", rate))
        commit_all(project.root / "repo")

    commit("1.0")
    project.set("a", definition={"git": "./repo", "branch": "trunk"})
    assert project.json("run")["score"] == 1
    commit("2.0")
    assert project.json("run")["score"] == 1
    project.bench("install", "--update")
    assert project.json("run")["score"] == 2
    project.set("a", definition={"git": "./repo", "branch": "nope"})
    assert "Cannot fetch nope" in project.bench("run", expect=2).err


def test_milabenchs_command_line(project):
    project.add("a")
    flags = [
        "--dash",
        "no",
        "--noterm",
        "--fulltrace",
        "--report",
        "--capabilities=x=1",
        "--resume",
    ]
    for _ in range(2):
        project.bench("run", "--run_name", "n.{time}", *flags)
    project.bench("run", "--run-name", project.root / "outside" / "r")
    assert len(list((project.base / "runs").iterdir())) == 1
    assert project.json("report", "--runs", "outside", "--price", "500")[
        "price_per_score"
    ] == pytest.approx(5)
    project.bench("run")
    assert project.json("analysis", "compare", "--last", "2")["benchmarks"]["a"]["ratio"] == 1
    project.bench("analysis", "summary", "--runs", "outside", "--out", "s.json")
    assert json.loads((project.root / "s.json").read_text())["score"] == pytest.approx(100)
    assert "--publish is not supported" in project.bench("run", "--publish", "k", expect=2).err


def test_validations(project):
    main = """
        from giving import give
        for step in range(5):
            give(task="train", rate=1, loss=step)
            give(gpudata={"0": {"load": 0.2, "memory": [10, 100], "power": 1}})
        """
    project.add("a", main, validation={"usage": {"gpu_load_threshold": 0.3}})
    project.bench("run")
    checked = project.bench("run", "--validations", "all", expect=1)
    assert "a load of 20%; expected at least 30%" in checked.err
    assert "only 10% of the memory" in checked.out and "loss rose from 0 to 4" in checked.out
