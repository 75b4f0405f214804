"""Whatever happens to bench itself, what was measured stays readable and the run can be finished."""

import os
import random
import signal
import subprocess
import time

import pytest
from harness import IN_EXTRA, RATES, SLEEPS, wait_until

COUNTED = RATES + IN_EXTRA + "open('launches', 'a').write('x')\n"
SLEEPS_ONCE = (
    RATES
    + IN_EXTRA
    + "import time\nif not os.path.exists('started'):\n    open('started', 'w')\n    time.sleep(120)"
)


def launches(project, name):
    return len((project.base / "extra" / name / "launches").read_text())


def statuses(report):
    return [result["status"] for result in report["benchmarks"].values()]


def heed_hangups():
    """Under nohup, the tests would pass the signal on as ignored."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_run_is_readable_and_resumes(project, number):
    project.add("first", COUNTED)
    project.add(
        "slow", "import subprocess\nsubprocess.Popen(['setsid', 'sleep', '300'])\n" + SLEEPS_ONCE
    )
    project.add("last")
    command = project.start("run", "--run", "r", preexec_fn=heed_hangups)
    project.await_job("slow")
    wait_until(lambda: project.file("slow.0.data").read_text().count('"rate"') == 5)
    assert project.json("report")["running"]
    assert "still running" in project.bench("run", "--resume", expect=2).err
    command.send_signal(number)
    assert command.wait() == (-9 if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in command.stderr.read()
    wait_until(lambda: not project.processes())
    report = project.json("report")
    assert not report["complete"] and statuses(report) == ["ok", "interrupted", "interrupted"]
    del project.env["BENCHBASE_CONFIG"]  # the run knows its suite
    report = project.json("run", "--resume")
    assert report["complete"] and statuses(report) == ["ok"] * 3
    assert (report["benchmarks"]["slow"]["samples"], launches(project, "first")) == (5, 1)


def test_a_closed_pipe_does_not_end_a_run(project):
    project.add("a")
    command = project.start("run")
    command.stderr.close()
    assert command.wait() == 0 and project.json("report")["complete"]


def test_resume_repeats_only_what_failed(project):
    project.add("good", COUNTED)
    project.add("bad", "exit(1)")
    project.bench("run", "--run", "r", "--resume", "--repeat", 2, expect=1)
    project.write("bad/main.py", COUNTED)
    assert statuses(project.json("run", "--resume", "r")) == ["ok", "ok"]
    project.bench("run", "--resume")
    assert (launches(project, "good"), launches(project, "bad")) == (2, 2)


def test_resume_refuses_a_changed_suite_or_pins(project):
    project.add("a", "exit(1)", {"requirements.cpu.txt": "voir==0.2.24"}, argv={"--size": 1})
    project.bench("run", expect=1)
    project.set("a", argv={"--size": 2})
    project.write("a/requirements.cpu.txt", "voir==0.2.23")
    error = project.bench("run", "--resume", expect=2).err
    assert "argv.--size: 1 -> 2" in error and "pins.voir: 0.2.24 -> 0.2.23" in error


def test_resume_never_mixes_two_versions_of_the_code(project):
    project.add("a", COUNTED + "import os\nexit(os.path.getsize('launches') - 1)")
    project.bench("run", "--repeat", 2, expect=1)
    project.write("a/main.py", RATES.replace("100.0", "5.0"))
    assert (
        "main.py changed after its first jobs ran" in project.bench("run", "--resume", expect=2).err
    )
    assert project.json("report")["benchmarks"]["a"]["value"] == 100


@pytest.mark.slow
def test_sigkill_at_random_moments_never_loses_or_doubles_a_job(project):
    project.current_env = False
    slowly = "import time\ntime.sleep(0.3)\n"
    prepare = slowly + "import os\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/ready', 'w')"
    main = "import os\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/ready')\n" + RATES + slowly
    project.add("a", main, {"prepare.py": prepare}, plan={"n": 2}, install_group="g")
    project.add("b", install_group="g")
    chance = random.Random(3)
    # A line of progress, and the seconds after it within which to strike.
    moments = [
        ("Made the base", 0.05),
        ("install g ...", 2.5),
        ("prepare a ...", 0.5),
        ("[1/4]", 1.5),
        ("[3/4]", 1.5),
    ]
    for round_number, (marker, within_s) in enumerate(moments * 2):
        if "Made" in marker or "install" in marker:
            project.env["BENCHBASE_BASE"] = str(project.root / f"base{round_number}")
        elif "prepare" in marker:
            subprocess.run(["rm", "-r", project.env["BENCHBASE_BASE"] + "/data"], check=True)
        words = ["run", "--run", f"r{round_number}", "--repeat", 2]
        command = project.start(*words)
        assert any(marker in line for line in command.stderr)
        time.sleep(chance.uniform(0, within_s))
        command.kill()
        command.wait()
        if os.path.exists(f"{project.env['BENCHBASE_BASE']}/runs/r{round_number}"):
            partial = project.json("report", f"r{round_number}")["benchmarks"]
            assert {result["value"] for result in partial.values()} <= {None, 100}
        report = project.json(*words, "--resume")
        counts = [
            (r["jobs"], r["failed"], r["samples"], r["total"])
            for r in report["benchmarks"].values()
        ]
        assert report["complete"] and counts == [(4, 0, 20, 200), (2, 0, 10, 100)]


@pytest.mark.parametrize("filler", ["print('x' * 2**20)", "give(x='x' * 2**20)"])
def test_a_full_disk_stops_the_run_with_that_cause(project, filler):
    project.base.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", project.base]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        project.add("first")
        project.add("filler", RATES + f"for _ in range(20):\n    {filler}")
        project.add("last")
        assert "disk is full" in project.bench("run", expect=1).err
        report = project.json("report")
        assert not report["complete"] and report["benchmarks"]["first"]["value"] == 100
        assert report["benchmarks"]["filler"]["value"] is None
        subprocess.run(["mount", "-o", "remount,size=100m", project.base], check=True)
        assert statuses(project.json("run", "--resume")) == ["ok"] * 3
    finally:
        subprocess.run(["umount", "--lazy", project.base], check=True)


def test_a_file_cut_at_the_end_of_a_line_is_named_and_gives_no_value(project):
    project.add("a")
    project.results()
    lines = project.file("a.0.data").read_text().splitlines(keepends=True)
    project.file("a.0.data").write_text("".join(lines[:9]))
    report = project.json("report")
    assert "a.0.data: the file is cut short" in report["warnings"][0]
    assert (report["benchmarks"]["a"]["status"], report["benchmarks"]["a"]["value"]) == (
        "failed",
        None,
    )


def test_damaged_files_cost_only_what_is_damaged(project):
    project.add("a", plan={"n": 3})
    project.results()
    project.file("a.0.data").write_text("")
    torn = project.file("a.1.data").read_bytes()
    project.file("a.1.data").write_bytes(torn[:-30])
    lines = project.file("a.2.data").read_bytes().splitlines(keepends=True)
    project.file("a.2.data").write_bytes(b"".join([*lines[:8], b"\0\xff{oops\n", *lines[9:]]))
    warnings = project.bench("report").err
    last_line = len(torn.splitlines())
    assert all(
        place in warnings for place in ("a.0.data:1:", f"a.1.data:{last_line}:", "a.2.data:9:")
    )
    result = project.json("report")["benchmarks"]["a"]
    assert (result["failed"], result["samples"], result["value"]) == (1, 9, 100)
    assert project.json("run", "--resume")["benchmarks"]["a"]["samples"] == 15
    project.file("manifest.json").write_text('{"form')
    report = project.json("report", "r")
    assert (
        report["benchmarks"]["a"]["total"] == 300
        and "manifest.json is damaged" in report["warnings"][0]
    )


def test_a_later_format_is_refused_not_misread(project):
    project.write("base/runs/r/manifest.json", '{"format": 99}')
    assert "Upgrade benchbase" in project.bench("report", "r", expect=2).err


def test_a_run_name_is_used_once(project):
    project.add("a", SLEEPS)
    project.start("run", "--run", "r")
    project.await_job("a")
    assert "already exists" in project.bench("run", "--run_name", "r", expect=2).err
    assert not project.file("attempts").exists()


@pytest.mark.parametrize("name", ["../out", "a/b", "..", "x" * 300])
def test_a_run_name_cannot_leave_the_base(project, name):
    project.add("a")
    assert "cannot name a run" in project.bench("run", "--run", name, expect=2).err
    assert not project.base.exists()


def test_paths_with_spaces_and_accents_work(project):
    project.current_env = False
    project.add(
        "mön bench",
        files={
            "prepare.py": "",
            "voirfile.py": "from voir.instruments import log\ninstrument_a = log('*')",
        },
    )
    assert project.json("run", "--base", "l'été 1", "--run", "ça va")["score"] == pytest.approx(100)


def test_a_file_system_without_locks_gets_a_warning(project):
    refuses = """
        import errno, fcntl
        def flock(*_):
            raise OSError(errno.ENOLCK, "No locks available")
        fcntl.flock = flock
        """
    project.env["PYTHONPATH"] = str(project.write("mount/sitecustomize.py", refuses).parent)
    project.add("a", files={"prepare.py": ""})
    assert project.bench("run").err.count("has no locks") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--select", "alpha,bta"], "Did you mean 'beta'"),
        (["--override", "beta.definition=./bet"], "no folder"),
        (["--override", "beta.agrv=[1]"], "Did you mean 'argv'"),
        (["--config", "suit.yaml"], "no suite file"),
        (["--repeat", "10000000"], "limit of 100,000"),
        (["--repaet", "2"], "Did you mean '--repeat'"),
        (["--output", "."], "Cannot write"),
    ],
)
def test_a_mistake_runs_nothing(project, words, message):
    project.add("alpha")
    project.add("beta")
    assert message in project.bench("run", *words, expect=2).err
    assert not project.base.exists()
