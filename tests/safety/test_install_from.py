"""A bundle replaces the last one's files, and neither a user's nor any that a job is using."""

import json
import os
import sysconfig
import tempfile
from pathlib import Path

import pytest
from harness import wait_until

from benchbase.bundles.unpacking import unpack
from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets
from benchbase.store import archive, documents
from benchbase.store.base import Base, Context
from benchbase.store.bundle import HEADER, PLACED, SUITE, Header


class Said(list):
    note = warn = list.append


def bundle_of(project, files, links=()):
    documents.save(
        header := project.root / "header.json", Header("1", sysconfig.get_platform(), [])
    )
    with archive.writing(file := project.root / "bundle.tar") as writer:
        writer.add(HEADER, header)
        for name, text in files.items():
            writer.add(name, project.write("content", text))
        writer.contents.links.update(links)
    return file


def install(project, files, links=(), dry_run=False):
    context = Context(Base.at(str(project.base)), Said(), Secrets())
    unpack(context, bundle_of(project, files, links), dry_run)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("mine", "brought"),
    [
        ("data/a", "data/a"),
        ("data/a", "data/a/b"),
        ("data/a/b", "data/a"),
        ("data/0123456789abcdef.json", "data/0123456789abcdef.json"),
        ("cache/a", "cache/a"),
        ("code/a/made", "code/a/made"),
    ],
)
def test_a_clash_is_named_and_changes_nothing(project, mine, brought, dry_run):
    install(project, {"data/earlier": "1"})
    project.write(f"base/{mine}", "mine")
    before = contents(project.base)
    with pytest.raises(BenchError, match=f"nothing was changed.*\n.*{min(mine, brought)}$"):
        install(project, {brought: "new", "data/other": "new"}, dry_run=dry_run)
    assert contents(project.base) == before


def test_a_users_copy_of_the_same_file_stays_theirs(project):
    mine = project.write("base/data/a", "same")
    install(project, {"data/a": "same", "code/a/made": "1", f"code/a/{ownership.MARK}": ""})
    install(project, {"data/b": "other"})
    assert mine.read_text() == "same" and not ownership.is_ours(project.base / "code" / "a")


@pytest.mark.parametrize("has_checksums", [True, False])
def test_what_was_edited_since_the_last_bundle_is_the_users(project, has_checksums):
    install(project, dict.fromkeys(["data/edited", "data/plain", "cache/a"], "first"))
    if not has_checksums:  # as version 0.1.0 wrote it
        names = list(json.loads((project.base / PLACED).read_text())["files"])
        (project.base / PLACED).write_text(json.dumps(names))
    for name in ("data/edited", "cache/a"):
        os.utime(project.write(f"base/{name}", "edit!"), (2**32, 2**32))
    with pytest.raises(BenchError, match="data/edited"):
        install(project, {"data/edited": "second"})
    install(project, {"cache/a": "second"})
    assert contents(project.base / "data") == {"edited": "edit!"}
    assert contents(project.base / "cache") == {"a": "second"}


def test_files_folders_and_links_of_bundles_replace_each_other(project):
    install(project, {"data/a/b": "1", "data/c": "1"}, {"data/link": "a"})
    install(project, {"data/a": "2", "data/c/d": "2", "data/link/b": "2"})
    assert contents(project.base / "data") == {"a": "2", "c/d": "2", "link/b": "2"}


def test_data_may_be_a_link_to_another_file_system(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        project.base.mkdir()
        (project.base / "data").symlink_to(other)
        for text in ("1", "2"):
            install(project, {"data/set/a": text}, {"data/link": "set/a"})
        assert contents(Path(other)) == {"set/a": "2", "link": "2"}


def test_it_waits_for_a_whole_run(project):
    project.current_env = False
    script = f"touch {project.root}/started; until [ -e {project.root}/go ]; do sleep .05; done"
    files = {
        SUITE: "a: {definition: a, command: [sh, run.sh]}",
        "bundle/suite/a/run.sh": f'{script}; cat "$BENCHBASE_DIR_DATA/first"',
        "code/a/prepared": "a file that prepare.py made beside the code",
    }
    del project.env["BENCHBASE_CONFIG"]
    project.bench("install", "--from", bundle_of(project, files | {"data/first": "1"}))
    run = project.start("run", "--repeat", "3")
    wait_until((project.root / "started").exists)
    second = project.start("install", "--from", bundle_of(project, files | {"data/second": "2"}))
    assert any("Waiting for another bench command" in line for line in second.stderr)
    project.write("go", "")
    assert run.wait() == 0 and second.wait() == 0
    assert os.listdir(project.base / "data") == ["second"]
