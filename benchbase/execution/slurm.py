"""Slurm's own commands: submit, ask and cancel."""

import getpass
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct

_COMMAND_TIMEOUT_S = 120
_USABLE = ("idle", "alloc", "mix", "comp", "plnd")


class SlurmUnreachable(PhaseError):
    pass


class Refused(BenchError):
    """Slurm's reason, as it gave it."""


class JobState(NamedTuple):
    state: str
    reason: str


class NodeState(Struct, frozen=True):
    name: str
    state: str
    gpus: int

    @property
    def usable(self) -> bool:
        return self.state.startswith(_USABLE) and "*" not in self.state


def _call(words: Sequence[str], script: str = "", env: Mapping[str, str] | None = None) -> str:
    if not shutil.which(words[0]):
        raise BenchError(f"{words[0]} is not on PATH. Run this on a login node of the cluster.")
    # These variables would filter or reformat the answers.
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_"))
    }
    try:
        done = subprocess.run(
            words,
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_TIMEOUT_S,
            env={**inherited, **(env or {})},
        )
    except subprocess.TimeoutExpired:
        raise SlurmUnreachable(f"{words[0]} gave no answer. Is Slurm's controller up?") from None
    reason = done.stderr.strip()
    if done.returncode and re.search(
        "Unable to contact|timed out|Connection refused|Zero Bytes", reason
    ):
        raise SlurmUnreachable(f"{reason}. Try again when Slurm's controller is back.")
    if done.returncode:
        raise Refused(reason)
    return done.stdout


def submit(script: str, options: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Returns the job's id. The script's options are repeated, since SBATCH_* variables beat its lines."""
    return _call(["sbatch", "--parsable", *options], script, env).split()[-1].partition(";")[0]


def queue(name: str | None = None) -> dict[str, JobState]:
    """All of this user's jobs, in one query. Asking by id fails once a job is forgotten."""
    named = [f"--name={name}"] if name else []
    lines = _call(
        ["squeue", "-hr", "--all", "-t", "all", "-u", getpass.getuser(), *named, "-o", "%i|%T|%r"]
    )
    rows = (line.split("|", 2) for line in lines.splitlines() if line.count("|") >= 2)
    return {job: JobState(state, reason) for job, state, reason in rows}


def accounting(job_ids: Sequence[str]) -> dict[str, JobState]:
    """Empty on a cluster without accounting."""
    jobs = ",".join(dict.fromkeys(job.partition("_")[0] for job in job_ids))
    try:
        lines = _call(["sacct", "-nXP", "-j", jobs, "-o", "JobID,State"])
    except BenchError:
        return {}
    rows = (line.split("|") for line in lines.splitlines() if "|" in line)
    return {job: JobState(state.partition(" ")[0], "") for job, state in rows}


def cancel(job_ids: Sequence[str]) -> None:
    if job_ids:
        _call(["scancel", "--quiet", *job_ids])


def nodes(partition: str | None) -> list[NodeState]:
    """Of a partition, or of the default one."""
    chosen = [f"--partition={partition}"] if partition else []
    found = {}
    for line in _call(["sinfo", "-hN", *chosen, "-o", "%N|%t|%G|%P"]).splitlines():
        name, state, resources, listed_in = line.split("|")
        if partition or listed_in.endswith("*"):
            gpus = re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", resources)
            found[name] = NodeState(name, state, sum(map(int, gpus)))
    return list(found.values())


def first_node_address() -> str:
    """Of this allocation. A node's name in Slurm need not be a host name."""
    first = _call(["scontrol", "show", "hostnames"]).split()[0]
    address = re.search(r"NodeAddr=(\S+)", _call(["scontrol", "show", "node", first]))
    return address[1] if address else first
