"""Slurm's own commands: submit, ask and cancel."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.hostlists import expand
from benchbase.core.records import Struct
from benchbase.core.users import current_user

_COMMAND_TIMEOUT_S = 120
_USABLE = ("idle", "alloc", "mix", "comp", "plnd")
# They describe the job that this process is in. Another job would take them for its own.
_OF_THIS_JOB = re.compile(
    r"SLURM_(MEM_PER_|CPUS_PER_|TRES_PER_|GPUS|JOB_GPUS|NTASKS|NPROCS|CPU_BIND|STEP|ARRAY_|THREADS_PER)"
    r"|SRUN_CPUS_PER_TASK|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)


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
    partition: str
    cpus: int
    threads: int  # of a core
    time_limit: str
    features: tuple[str, ...] = ()
    is_default: bool = True  # its partition

    def is_usable(self, with_reservation: bool) -> bool:
        """Tell whether a job may wait for this node.

        A `*` says only that the node has not answered lately, as just after it was resumed. If it
        stays silent, Slurm marks it down, and the job that waits for it is then given up.
        """
        states = (*_USABLE, "resv", "maint") if with_reservation else _USABLE
        return self.state.startswith(states)

    @property
    def is_out_of_service(self) -> bool:
        return self.state.startswith(("down", "drain", "drng", "fail", "inval"))


def _call(words: Sequence[str], script: str = "", env: Mapping[str, str] | None = None) -> str:
    if not shutil.which(words[0]):
        raise BenchError(f"{words[0]} is not on PATH. Run this on a login node of the cluster.")
    # These variables would filter or reformat the answers.
    inherited = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_"))
        and not ("SLURM_JOB_ID" in os.environ and _OF_THIS_JOB.match(k))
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


def accepts(options: Sequence[str]) -> bool:
    """Whether Slurm would take such a job. Nothing is submitted."""
    try:
        _call(["sbatch", "--test-only", *options], "#!/bin/sh\n")
    except BenchError:
        return False
    return True


def gives_cpus_for_gpus(partitions: Collection[str]) -> bool:
    """Whether the site has a default of its own."""
    asked = [["partition", name] for name in partitions] + [["config"]]
    return any("DefCpuPerGPU=" in _call(["scontrol", "show", *words]) for words in asked)


def queue(name: str | None = None) -> dict[str, JobState]:
    """Anyone's jobs of that name, or else this user's. Asking by id fails once one is forgotten."""
    chosen = [f"--name={name}"] if name else ["-u", current_user()]
    lines = _call(["squeue", "-hr", "--all", "-t", "all", *chosen, "-o", "%i|%T|%r"])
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


def nodes(partition: str | None, everywhere: bool = False) -> list[NodeState]:
    """Of a partition. Without one, of the default partition or `everywhere`."""
    chosen = [f"--partition={partition}"] if partition else []
    found: dict[str, NodeState] = {}
    for line in _call(["sinfo", "-hN", *chosen, "-o", "%N|%t|%G|%P|%c|%Z|%l|%f"]).splitlines():
        name, state, resources, listed_in, cpus, threads, limit, features = (line + "||||").split(
            "|"
        )[:8]
        is_default = listed_in.endswith("*")
        if partition or is_default or (everywhere and name not in found):
            gpus = sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", resources)))
            counts = int(cpus or 0), int(threads or 1)
            found[name] = NodeState(
                name,
                state,
                gpus,
                listed_in.rstrip("*"),
                *counts,
                limit,
                _features(features),
                is_default,
            )
    return list(found.values())


def _features(text: str) -> tuple[str, ...]:
    return tuple(word for word in text.split(",") if word not in ("", "(null)"))


def reserved_nodes(names: str) -> list[str]:
    """There are none in one that does not exist yet, which is for sbatch to refuse."""
    shown = ""
    for name in names.split(","):
        with suppress(Refused):
            shown += _call(["scontrol", "show", "reservation", name])
    return [node for listed in re.findall(r"\sNodes=(\w\S*)", shown) for node in expand(listed)]


def about_node(name: str) -> tuple[str, tuple[str, ...]]:
    """Its address, since a name in Slurm need not be a host's; and its active features."""
    shown = _call(["scontrol", "show", "node", name])
    facts = dict(re.findall(r"(NodeAddr|ActiveFeatures)=(\S+)", shown))
    return facts.get("NodeAddr", name), _features(facts.get("ActiveFeatures", ""))
