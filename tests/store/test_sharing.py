"""Two users of one group, each with a private umask."""

import fcntl
import os
import re
import shutil
import site
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import RATES, ROOT, commit_all

from benchbase.doctor.base import check_base
from benchbase.envs.repository import commit_of
from benchbase.store.base import Base
from benchbase.store.locks import Lock

GROUP = 61000


@pytest.fixture
def lab():
    if os.geteuid():
        pytest.skip("only root can act as two users")
    folder = Path(tempfile.mkdtemp())  # pytest's own are private
    folder.chmod(0o755)
    (folder / "base").mkdir()
    os.chown(folder / "base", 0, GROUP)
    (folder / "base").chmod(0o2770)
    if bench(folder, 61001, "schema").returncode:
        pytest.skip("other users cannot run this checkout with /usr/bin/python3")
    yield folder
    shutil.rmtree(folder)


def bench(lab, user, *words):
    (home := lab / str(user)).mkdir(exist_ok=True)
    os.chown(home, user, user)
    env = os.environ | {"HOME": str(home), "LOGNAME": f"u{user}", "BENCHBASE_BASE": "base"}
    env |= {"PYTHONPATH": f"{ROOT}:{site.getsitepackages()[0]}", "BENCHBASE_CONFIG": "s.yaml"}
    return subprocess.run(
        ["/usr/bin/python3", "-m", "benchbase", *words],  # ours may lie in root's home
        user=user,
        group=user,
        extra_groups=[GROUP],
        umask=0o077,
        cwd=lab,
        env=env,
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_a_shared_base_works_whatever_the_umask_or_doctor_gives_the_remedy(lab):
    prepare = """import os, tempfile
os.replace(tempfile.mkstemp(dir=(data := os.environ["BENCHBASE_DIR_DATA"]))[1], data + "/d")"""
    main = RATES + "import os, tempfile\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/d')\n"
    main += "os.path.exists('w') or os.replace(tempfile.mkstemp(dir='.')[1], 'w')\nopen('w')"
    (lab / "a").mkdir()
    for name, text in {
        "s.yaml": "a: {definition: a}",
        "a/main.py": main,
        "a/prepare.py": prepare,
    }.items():
        (lab / name).write_text(text)
    for user in (61001, 61002):
        night = bench(lab, user, "nightly", "--repeat", "2")
        assert night.returncode == 0, night.stderr
    assert "1 same" in night.stdout and "install" not in night.stderr
    assert '"user": "u61002"' in bench(lab, 61001, "report", "--format", "json").stdout
    assert re.search(r"base +ok", bench(lab, 61002, "doctor").stdout)
    (lab / "base" / "code" / "a").chmod(0o700)
    told = bench(lab, 61002, "doctor")
    assert told.returncode == 1
    subprocess.run(re.search("has to run: (.*)", told.stdout)[1], shell=True, check=True)
    assert re.search(r"base +ok", bench(lab, 61002, "doctor").stdout)
    assert bench(lab, 61002, "prune", "--older-than", "0s").returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_the_commit_of_what_a_colleague_fetched_is_recorded(tmp_path):
    (folder := tmp_path / "git" / "tool").mkdir(parents=True)
    (folder / "f").touch()
    commit = commit_all(folder)
    subprocess.run(["chown", "-R", "61001", folder], check=True)
    assert commit_of(folder, tmp_path) == {"commit": commit, "modified": False}


def test_without_acls_doctor_asks_for_a_umask(tmp_path):
    tmp_path.chmod(0o2770)
    (tmp_path / "runs").mkdir()
    before = os.umask(0o027)
    try:
        details = [check.detail for check in check_base(Base.at(str(tmp_path)))]
    finally:
        os.umask(before)
    assert any("`umask 007`" in detail for detail in details)


def test_a_file_system_whose_locks_give_errno_524_is_used_and_named(tmp_path, monkeypatch):
    class Progress(list):
        warn = list.append

    def flock(*_):
        raise OSError(524, "Unknown error 524")

    monkeypatch.setattr(fcntl, "flock", flock)
    with Lock(tmp_path / "lock", progress := Progress()) as lock:
        assert lock.try_take() and "no locks" in progress[0]
    assert ("locks", "warning") in [(c.check, c.status) for c in check_base(Base.at(str(tmp_path)))]
