"""An environment survives its replacement being cut off at any point."""

import itertools
import os
from pathlib import Path

import pytest

from benchbase.envs import replacing
from benchbase.envs.project_copies import from_a_copy
from benchbase.envs.projects import sources_digest
from benchbase.envs.venv import STAMP

FILES = ("bin/python", "lib/package", STAMP)


class Killed(BaseException):
    pass


def build(path, text, files=FILES):
    for name in files:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)


@pytest.mark.parametrize("succeeds", [True, False])
def test_a_kill_at_any_move_leaves_one_whole_environment(tmp_path, monkeypatch, succeeds):
    rename = Path.replace
    for last in itertools.count():
        build(path := tmp_path / "venv" / str(last), "old")
        moves, is_killed = itertools.count(), False

        def dying(source, target, moves=moves, last=last):
            if next(moves) >= last:
                raise Killed
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            try:
                with replacing.replacing(path):
                    build(path, "new", FILES if succeeds else ["bin/python", "half"])
            except Killed:
                is_killed = True
        if (path / STAMP).exists():  # it is taken as whole, without any recovery
            assert len({(path / name).read_text() for name in FILES}) == 1
        replacing.recover(path)
        [text] = {(path / name).read_text() for name in FILES}
        assert {entry.name for entry in path.iterdir()} == {
            "bin",
            "lib",
            STAMP,
            ".made-by-benchbase",
        }
        if not is_killed:
            assert last > 3 and text == ("new" if succeeds else "old")
            break


def test_a_projects_copy_sees_its_repository_and_writes_nothing_back(tmp_path):
    repository = tmp_path / "repository"
    build(repository, "1", [".git/HEAD", "VERSION", "libs/a/src/a.py", "libs/b/b.py"])
    build(repository, "stale", ["libs/a/build/bdist.linux/x", "libs/a/src/a.egg-info/x"])
    before = sorted(repository.rglob("*"))
    for name in ("libs/a", "libs/b", "."):
        line = from_a_copy(f"a @ {(repository / name).as_uri()}[extra]", tmp_path / "work")
        copy = Path(line.removeprefix("a @ file://").removesuffix("[extra]"))
        assert (copy / ("VERSION" if name == "." else "../../VERSION")).read_text() == "1"
        assert not (copy / "build").exists() and not (copy / "src/a.egg-info").exists()
        build(copy, "made", ["build/x", "src/version.py"])
    assert sorted(repository.rglob("*")) == before


def test_a_project_changes_with_its_sources_and_not_with_what_lies_beside_them(tmp_path):
    build(tmp_path, "1", ["pyproject.toml", "lib/__init__.py", "lib/table.txt", "kernel.cu"])
    seen = [sources_digest(tmp_path.as_uri())]
    build(
        tmp_path,
        "1",
        ["results.csv", "lib/built.abi3.so", "build/bdist.x/a.py", "v/pyvenv.cfg", "v/a.py"],
    )
    assert sources_digest(tmp_path.as_uri()) == seen[0]
    for name in ("lib/table.txt", "kernel.cu", "lib/__init__.py"):
        build(tmp_path, "2", [name])
        os.utime(tmp_path / name, (0, 0))
        seen.append(sources_digest(tmp_path.as_uri()))
    assert len(set(seen)) == 4
