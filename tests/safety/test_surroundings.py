"""Containers, cron and daemons start a command in odd ways, none of which may crash or hang it."""

import fcntl
import os
import pwd
import signal
import subprocess
import sys
import time

import pytest
from harness import BENCH, store_run

from benchbase.analysis.peaks import site_table
from benchbase.backends.slurm.allocations import sbatch_options
from benchbase.core.errors import BenchError
from benchbase.envs.tools import tool_variables
from benchbase.store.base import Base
from benchbase.suite.site import SiteSettings, load_site


@pytest.fixture
def quick(project):
    project.set("a", command=["true"], max_duration=20)
    return project


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_closed_streams(quick, closed):
    script = f'"$@" nightly --notify "echo told && touch told" {closed}'
    subprocess.run(["sh", "-c", script, "sh", *BENCH], cwd=quick.root, env=quick.env, check=True)
    assert (quick.root / "told").exists()


def test_a_slow_reader_of_a_non_blocking_pipe_gets_the_whole_result(project):
    store_run(project, "r", {f"b{number}": [100] for number in range(50)})
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    process = project.start("report", "--format", "json", stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        pipe.peek()
        time.sleep(0.2)
        assert len(project.parsed(pipe.read())["benchmarks"]) == 50 and process.wait() == 0


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def test_sigchld_ignored(quick):
    assert quick.start("run", preexec_fn=ignore_children).wait() == 0


def test_the_library_sees_exit_statuses_while_its_caller_ignores_sigchld(quick):
    quick.write(
        "caller.py",
        """
        import concurrent.futures, signal, benchbase
        benchbase.run()
        assert concurrent.futures.ThreadPoolExecutor().submit(benchbase.run).result().gate.passed
        try:
            benchbase.run(override="a.definition={git: nowhere, branch: main}")
        except benchbase.BenchError as error:
            print(error)
        assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        """,
    )
    said = subprocess.check_output(
        [sys.executable, "caller.py"], cwd=quick.root, env=quick.env, preexec_fn=ignore_children
    )
    assert b"Cannot fetch main" in said


@pytest.fixture
def homeless(monkeypatch):
    for name in list(os.environ):
        if name == "HOME" or name.startswith(("XDG_", "BENCHBASE_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)


def test_without_a_home(homeless, tmp_path):
    assert Base.at(str(tmp_path)).option == ["--base", str(tmp_path)]
    assert load_site(None) == SiteSettings()
    assert not site_table().exists()
    assert os.access(tool_variables()["HOME"], os.W_OK)
    for given, remedy in ((None, "--base"), ("~/base", "whole path")):
        with pytest.raises(BenchError, match=remedy):
            Base.at(given)


def test_installers_get_a_cache_where_the_home_cannot_be_written(homeless, monkeypatch):
    monkeypatch.setenv("HOME", "/proc/home")
    assert os.access(tool_variables()["XDG_CACHE_HOME"], os.W_OK)


def test_a_deleted_working_directory_is_named(quick):
    script = 'mkdir gone && cd gone && rmdir ../gone && "$@" run --config suite.yaml'
    words = ["sh", "-c", script, "sh", *BENCH]
    done = subprocess.run(words, cwd=quick.root, env=quick.env, capture_output=True, text=True)
    assert done.returncode and "working directory has been deleted" in done.stderr


@pytest.mark.parametrize(
    ("key", "value", "options"),
    [
        ("exclusive", "True", ["--exclusive"]),
        ("exclusive", "FALSE", []),
        ("exclusive", "no", []),
        ("exclusive", "user", ["--exclusive=user"]),
        ("kill-on-invalid-dep", "no", ["--kill-on-invalid-dep=no"]),
    ],
)
def test_a_switch_of_slurm_is_written_as_any_other(key, value, options):
    assert sbatch_options({key: value})[2:] == options
