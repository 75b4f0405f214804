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
# These variables would filter or reformat the answers.
_ALTER_ANSWERS = ("SQUEUE_", "SACCT_", "SINFO_", "SCANCEL_")
_UNREACHABLE = re.compile("Unable to contact|timed out|Connection refused|Zero Bytes")
# They describe the job that this process is in. Another job would take them for its own.
_OF_THIS_JOB = re.compile(
    r"SLURM_(MEM_PER_|CPUS_PER_|TRES_PER_|GPUS|JOB_GPUS|NTASKS|NPROCS|CPU_BIND|STEP|ARRAY_|THREADS_PER)"
    r"|SRUN_CPUS_PER_TASK|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)


class SlurmUnreachable(PhaseError):
    pass


class Refused(BenchError):
    """Slurm refused a command. The message is its reason, as it gave it."""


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
    is_in_a_job = "SLURM_JOB_ID" in os.environ
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_ALTER_ANSWERS) and not (is_in_a_job and _OF_THIS_JOB.match(name))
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
    if done.returncode and _UNREACHABLE.search(reason):
        raise SlurmUnreachable(f"{reason}. Try again when Slurm's controller is back.")
    if done.returncode:
        raise Refused(reason)
    return done.stdout


def submit(script: str, options: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Submit a script, and return the job's id.

    The script's options are given again, since SBATCH_* variables beat its lines.
    """
    last_word = _call(["sbatch", "--parsable", *options], script, env).split()[-1]
    return last_word.partition(";")[0]  # the cluster's name may follow


def accepts(options: Sequence[str]) -> bool:
    """Tell whether Slurm would take a job with these options. Nothing is submitted."""
    try:
        _call(["sbatch", "--test-only", *options], "#!/bin/sh\n")
    except BenchError:
        return False
    return True


def gives_cpus_for_gpus(partitions: Collection[str]) -> bool:
    """Tell whether the site has its own default for the CPUs that come with a GPU."""
    asked = [["partition", name] for name in partitions] + [["config"]]
    return any("DefCpuPerGPU=" in _call(["scontrol", "show", *words]) for words in asked)


def queue(name: str | None = None) -> dict[str, JobState]:
    """Return anyone's jobs of that name, or else this user's, by their ids.

    Asking by id would fail once Slurm has forgotten one.
    """
    chosen = [f"--name={name}"] if name else ["-u", current_user()]
    lines = _call(["squeue", "-hr", "--all", "-t", "all", *chosen, "-o", "%i|%T|%r"])
    rows = (line.split("|", 2) for line in lines.splitlines() if line.count("|") >= 2)
    return {job: JobState(state, reason) for job, state, reason in rows}


def accounting(job_ids: Sequence[str]) -> dict[str, JobState]:
    """Return the states of jobs by their ids, or nothing on a cluster without accounting."""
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
    """Return the nodes of a partition. Without one, those of the default or of `everywhere`."""
    chosen = [f"--partition={partition}"] if partition else []
    by_name: dict[str, NodeState] = {}
    for line in _call(["sinfo", "-hN", *chosen, "-o", "%N|%t|%G|%P|%c|%Z|%l|%f"]).splitlines():
        node = _node_in(line)
        if partition or node.is_default or (everywhere and node.name not in by_name):
            by_name[node.name] = node
    return list(by_name.values())


def _node_in(line: str) -> NodeState:
    fields = (line + "||||").split("|")[:8]  # the last four may be missing
    name, state, resources, partition, cpus, threads, time_limit, features = fields
    return NodeState(
        name=name,
        state=state,
        gpus=sum(map(int, re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)", resources))),
        partition=partition.rstrip("*"),
        cpus=int(cpus or 0),
        threads=int(threads or 1),
        time_limit=time_limit,
        features=_features(features),
        is_default=partition.endswith("*"),
    )


def _features(text: str) -> tuple[str, ...]:
    return tuple(word for word in text.split(",") if word not in ("", "(null)"))


def reserved_nodes(names: str) -> list[str]:
    """Return the nodes of these reservations. One that does not exist is for sbatch to refuse."""
    shown = ""
    for name in names.split(","):
        with suppress(Refused):
            shown += _call(["scontrol", "show", "reservation", name])
    return [node for listed in re.findall(r"\sNodes=(\w\S*)", shown) for node in expand(listed)]


def about_node(name: str) -> tuple[str, tuple[str, ...]]:
    """Return a node's address, which need not be its name in Slurm, and its active features."""
    shown = _call(["scontrol", "show", "node", name])
    facts = dict(re.findall(r"(NodeAddr|ActiveFeatures)=(\S+)", shown))
    return facts.get("NodeAddr", name), _features(facts.get("ActiveFeatures", ""))
