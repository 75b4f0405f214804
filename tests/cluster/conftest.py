import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import wait_until
from sshd import Rack

SANDBOX = Path(__file__).with_name("slurm-sandbox")


def free_ports():
    for first in range(26817, 27800, 4):
        probes = [socket.socket() for _ in range(4)]
        busy = any(
            probe.connect_ex(("127.0.0.1", first + n)) == 0 for n, probe in enumerate(probes)
        )
        for probe in probes:
            probe.close()
        if not busy:
            return first
    pytest.fail("no free ports for Slurm")


@pytest.fixture(scope="session")
def sandbox():
    folder = Path(tempfile.mkdtemp(prefix="slurm"))  # short, for its sockets
    env = {**os.environ, "SLURM_SANDBOX_PORT": str(free_ports())}
    started = subprocess.run(
        ["bash", SANDBOX, "up", folder], env=env, capture_output=True, text=True
    )
    assert not started.returncode, f"Slurm cannot start here: {started.stderr}"
    yield folder
    subprocess.run(["bash", SANDBOX, "down", folder], check=True)
    shutil.rmtree(folder)


@pytest.fixture
def cluster(project, sandbox):
    """A project whose commands reach a real two-node Slurm. `cluster.slurm(...)` runs one of its tools."""

    def slurm(*words):
        return subprocess.run(
            words, env=project.env, check=True, capture_output=True, text=True
        ).stdout.strip()

    project.env.update(SLURM_CONF=str(sandbox / "slurm.conf"), BENCHBASE_SLURM_GRACE="2")
    project.slurm = slurm
    yield project
    slurm("scancel", "--user=root")
    subprocess.run(
        ["scontrol", "update", "nodename=n[1-2]", "state=resume"],
        env=project.env,
        capture_output=True,
    )
    wait_until(lambda: "*" not in slurm("sinfo", "-hN", "-o%t"), "a node never responded again")


@pytest.fixture
def rack(project, tmp_path_factory):
    made = Rack(project, tmp_path_factory.mktemp("rack"))
    yield made
    made.close()
