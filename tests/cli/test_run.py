import json
import os
import pty
import subprocess
import sys

import pytest
from harness import RATES

from benchbase.cli.main import COMMANDS


def test_a_run_stores_its_jobs_and_report_prints_it_again(project):
    project.add("a", RATES + "print('hello')", plan={"n": 2}, weight=3)
    project.add("b", RATES.replace("100.0", "50.0"))
    ran = project.bench("run", "--run", "r", "--repeat", 2)
    assert ran.out == project.bench("report").out
    assert str(project.file("")) in ran.out and "\x1b" not in ran.out + ran.err
    report = project.json("report", "r")
    a = report["benchmarks"]["a"]
    assert (a["status"], a["jobs"], a["failed"], a["samples"]) == ("ok", 4, 0, 20)
    assert (a["value"], a["total"], a["ci"], a["units"]) == (100, 200, [100, 100], "items/s")
    assert report["complete"] and report["score"] == pytest.approx((200**3 * 50) ** 0.25)
    assert report["milabench"]["score"] == pytest.approx(101)  # b has no weight there
    assert [project.file(f"a.{n}.stdout").read_text() for n in range(4)] == ["hello\n"] * 4
    assert project.file("b.1.stderr").read_bytes() == b""
    kinds = [event["event"] for event in project.events("a.0")]
    assert kinds[:3] == ["config", "meta", "start"] and kinds[-1] == "end"
    manifest = json.loads(project.file("manifest.json").read_text())
    assert {job["status"] for job in manifest["jobs"].values()} == {"ok"}
    assert (
        "voir" in manifest["environments"][manifest["benchmarks"]["a"]["environment"]]["packages"]
    )


def test_the_jobs_of_a_plan_run_at_the_same_time(project):
    meet = """
        import glob, os, time
        os.chdir(os.environ["BENCHBASE_DIR_EXTRA"])
        open(f"here{os.environ['BENCHBASE_JOB_NUMBER']}", "w").close()
        while len(glob.glob("here*")) < 4:
            time.sleep(0.01)
        from giving import give
        give(rate=1)
        """
    project.add("a", meet, plan={"n": 4}, max_duration=60)
    assert project.results()["a"]["total"] == 4


def test_arguments_and_variables_reach_the_program_as_typed(project):
    project.write(
        "a/main.py",
        RATES + "import json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ)]))",
    )
    words = [
        "1e-4",
        "3.10",
        "010",
        "12:00:00",
        "no",
        "auto",
        "$HOME",
        "a b; c",
        "0x1F",
        "2024-01-02",
    ]
    project.write(
        "suite.yaml",
        "a:\n  definition: a\n  env: {A: 3.10, B: '{data}/x', C: True}\n  argv:\n"
        + "".join(f"    --k{i}: {word}\n" for i, word in enumerate(words))
        + """    --json: '{"a": {"b": 1}}'\n    --: [--, '{name}']\n""",
    )
    project.results()
    argv, env = json.loads(project.file("a.0.stdout").read_text())
    assert argv[1::2] == [*words, '{"a": {"b": 1}}', "a"] and argv[-2] == "--"
    assert (env["A"], env["B"], env["C"]) == ("3.10", f"{project.base}/data/x", "True")
    assert env["BENCHBASE_DIR_DATA"] == env["MILABENCH_DIR_DATA"] == str(project.base / "data")


def test_code_runs_from_its_copy_and_follows_edits(project):
    main = "import helper, os\nfrom giving import give\ngive(rate=helper.RATE)\nprint(os.getcwd())"
    project.add("a", main, {"helper.py": "RATE = 1", "old.txt": ""})
    assert project.results()["a"]["value"] == 1
    assert project.file("a.0.stdout").read_text() == f"{project.base}/code/a.job0\n"
    project.write("a/helper.py", "RATE = 2")
    (project.root / "a" / "old.txt").unlink()
    assert project.json("run")["benchmarks"]["a"]["value"] == 2
    assert not (project.base / "code" / "a" / "old.txt").exists()
    assert sorted(os.listdir(project.root / "a")) == ["helper.py", "main.py"]


def test_rates_from_iterate_leave_out_a_step_that_was_abandoned(project):
    main = """
        import time, voir
        for step in voir.iterate("train", range(99), report_batch=True, batch_size=10):
            if step == 5:
                break
            time.sleep(0.02)
        """
    project.add("a", main)
    result = project.results()["a"]
    assert result["samples"] == 5 and 0 < result["value"] <= 500


def test_everything_given_is_stored_numpy_numbers_included(project):
    main = """
        import numpy
        from giving import give
        give(task="train", rate=numpy.float32(8), batch_size=4, shape=numpy.arange(2))
        give(task="train", rate=8, batch_size=4)
        give(task="eval", rate=3, units="x/s")
        give(latency=2, units="ms")
        """
    project.add("a", main)
    result = project.results()["a"]
    assert (result["value"], result["samples"]) == (8, 2)
    assert (
        result["metrics"]["eval_rate"]["value"] == 3
        and result["metrics"]["latency"]["units"] == "ms"
    )
    assert any(event["data"].get("shape") == [0, 1] for event in project.events("a.0"))


def test_a_voirfile_gets_the_suites_options(project):
    voirfile = """
        from dataclasses import dataclass
        from voir import configurable

        @dataclass
        class Options:
            rate: int = 1

        @configurable
        def instrument_main(ov, options: Options):
            yield ov.phases.run_script
            ov.log({"task": "train", "rate": options.rate})
        """
    project.add("a", "", {"voirfile.py": voirfile}, voir={"options": {"rate": 7}})
    project.add("b")
    project.write("voirfile.py", "raise RuntimeError('lies above the base')")
    assert [result["value"] for result in project.results().values()] == [7, 100]


def test_any_program_is_timed_and_its_resources_are_its_own(project):
    project.set("small", command=["sleep", "0.2"])
    project.add("large", "data = b'x' * 300 * 2**20", command=["main.py"])
    results = project.results()
    assert results["small"]["value"] >= 0.2 and results["small"]["better"] == "lower"
    assert results["small"]["metrics"]["peak_memory"]["value"] < 20
    assert 300 < results["large"]["metrics"]["peak_memory"]["value"] < 350
    assert results["large"]["metrics"]["cpu_time"]["value"] > 0


def test_dry_run_and_list_write_nothing(project):
    project.add("a", files={"prepare.py": ""}, argv={"--size": 512})
    project.set("off", enabled=False)
    project.current_env = False
    plan = project.bench("run", "--dry-run").out
    assert "install a" in plan and "prepare a" in plan and "voir main.py --size 512" in plan
    [(name, listed)] = project.json("list")["benchmarks"].items()
    assert (name, listed["argv"], listed["tags"], listed["weight"]) == (
        "a",
        ["--size", "512"],
        [],
        1,
    )
    assert not project.base.exists()


def test_a_new_benchmark_works(project):
    project.bench("new", "my bénch")
    assert project.results("--config", "my bénch/suite.yaml")["my bénch"]["value"] > 0
    assert "already exists" in project.bench("new", "my bénch", expect=2).err


def test_a_terminal_shows_the_current_rate(project):
    project.add("a", RATES + "give(progress=[1, 2])\nimport time\ntime.sleep(2.5)")
    project.env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    assert project.start("run", stderr=theirs).wait() == 0
    screen = os.read(ours, 65536).decode()
    assert "a.0  100.0 items/s" in screen and "left" in screen


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example_and_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "benchbase", *command.split(), "--help"]
    shown = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in shown.stderr.splitlines()
    }
    assert f"bench {command}".strip() in shown.stdout.partition("example:")[2]
    assert "argparse" in imported
    assert not imported & {
        "pydantic",
        "pydantic_core",
        "omegaconf",
        "numpy",
        "rich",
        "yaml",
        "scipy",
    }


def test_another_definition_is_installed_even_if_its_files_look_alike(project):
    project.add("a", "import os\nfrom giving import give\ngive(rate=1)")
    project.write("other/main.py", "import os\nfrom giving import give\ngive(rate=2)")
    project.results()
    assert project.json("run", "--override", "a.definition=other")["score"] == pytest.approx(2)


def test_a_batch_is_a_list_of_samples_or_a_pair_of_arrays(project):
    main = """
        import time, numpy, voir
        batches = {"train": [[0] * 3] * 64, "pair": (numpy.zeros((8, 3)), numpy.zeros(8))}
        clock = iter(range(99))
        time.perf_counter = lambda: next(clock)
        for task, batch in batches.items():
            for _ in voir.iterate(task, [batch], report_batch=True):
                pass
        """
    project.add("a", main)
    result = project.results()["a"]
    assert (result["value"], result["metrics"]["pair_rate"]["value"]) == (64, 8)


def test_every_name_can_be_selected(project):
    for name in ("-x", "p,q", "p", "q"):
        project.set(name, command=["true"])
    assert list(project.results("--select", "-x", "--select", "p,q")) == ["-x", "p,q"]
    assert list(project.json("history", "--exclude", "-x")["series"]) == ["p,q"]


def test_list_gives_the_direction_that_a_rule_will_have(project):
    rules = {"took": {"stdout": "(.)", "units": "ms"}, "hits": {"stdout": "(.)"}}
    project.set("a", command=["true"], metrics=rules)
    listed = project.json("list")["benchmarks"]["a"]["metrics"]
    assert [rule["better"] for rule in listed.values()] == ["lower", "higher"]
