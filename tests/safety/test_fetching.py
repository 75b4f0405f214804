"""A host's results come back whole or not at all. A local shell stands in for the connection."""

import os
import resource
from pathlib import Path

import pytest
from harness import store_run

from benchbase.backends.ssh.copies import Copy, RemotePart
from benchbase.core.errors import PhaseError, explained
from benchbase.core.hosts import Host
from benchbase.execution import ssh
from benchbase.store.manifest import MANIFEST, Part, load_manifest
from benchbase.store.parts import OVER_SSH

OUTPUT = "x" * 2**22


@pytest.fixture
def remote(project, monkeypatch):
    monkeypatch.setattr(ssh, "command_line", lambda host, login: ["bash", "-s"])
    (run := store_run(project, "r", {})).joinpath(OVER_SSH).mkdir()
    copy, manifest = Copy(str(project.root / "host"), "", True), load_manifest(run / MANIFEST)
    made = RemotePart(Host("n1", "n1", ()), copy, run, manifest, Part("p", [], []))
    project.write(Path(made.run, "a.0.stdout"), OUTPUT)
    return made


def test_a_full_disk_is_named_and_the_next_fetch_works(project, remote):
    before = os.listdir(project.file(""))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(OUTPUT) // 2, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            remote.fetch()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The disk is full" in explained(failure.value)
    assert os.listdir(project.file("")) == before
    remote.fetch()
    assert project.file("a.0.stdout").read_text() == OUTPUT


@pytest.mark.parametrize("size_bytes", [0, 100_000])
def test_a_transfer_that_is_cut_short_leaves_nothing(project, remote, monkeypatch, size_bytes):
    cut = ["bash", "-c", f"bash -s | head -c {size_bytes}"]
    monkeypatch.setattr(ssh, "command_line", lambda host, login: cut)
    with pytest.raises(PhaseError, match="fetching the results failed"):
        remote.fetch()
    assert not project.file("a.0.stdout").exists()
