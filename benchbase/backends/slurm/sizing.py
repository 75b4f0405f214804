"""What a job needs but nobody asked for: CPUs for its GPUs, and time for a nightly that waits."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from benchbase.core.errors import BenchError
from benchbase.execution import slurm
from benchbase.store.manifest import Part

_SETS_CPUS = ("--cpus-per-", "-c", "--exclusive", "--mincpus")
_GPUS = re.compile(r"(?:--gres=(?:.*,)?gpu:?|--gpus(?:-per-\w+)?=|-G *)([^,]*)")
_CPUS_PER_GPU_UNSEEN = 4  # where Slurm cannot be asked, as in a dry run off the cluster
_COORDINATOR_MINUTES = (24 * 60, 12 * 60, 8 * 60, 4 * 60, 2 * 60, 60)
_SHORT = {"--partition": "-p", "--time": "-t", "--account": "-A", "--qos": "-q"}
_SHORT |= {"--nodelist": "-w", "--nodefile": "-F", "--exclude": "-x", "--constraint": "-C"}
_PLACE = ("--account", "--partition", "--qos", "--reservation", "--wckey", "--export")


def value_of(name: str, options: Iterable[str]) -> str | None:
    """Return the value of an option, in its long or short form. The last wins, as in sbatch."""
    forms = "|".join(filter(None, [f"{name}=", _SHORT.get(name)]))
    values = [
        match[1] for option in options if (match := re.fullmatch(f"(?:{forms}) *(.+)", option))
    ]
    return values[-1] if values else None


def without(names: Iterable[str], options: Iterable[str]) -> list[str]:
    names = list(names)
    return [option for option in options if not any(value_of(name, [option]) for name in names)]


def with_tasks(options: Sequence[str], tasks: int) -> list[str]:
    """Return options for at least so many tasks on each node, which share the CPUs asked for."""
    before = int(value_of("--ntasks-per-node", options) or 1)
    if tasks <= before:
        return list(options)
    changes = {"--ntasks-per-node": tasks}
    cpus = value_of("--cpus-per-task", options)
    if cpus and cpus.isdecimal():
        changes["--cpus-per-task"] = max(1, int(cpus) * before // tasks)
    return without(changes, options) + [f"{name}={value}" for name, value in changes.items()]


def gpus_asked(options: Iterable[str]) -> int:
    counts = [match[1].rpartition(":")[2] for option in options if (match := _GPUS.match(option))]
    if not counts:
        return 0
    return int(counts[-1]) if counts[-1].isdecimal() else 1


def add_cpus(parts: Sequence[Part], nodes: Sequence[slurm.NodeState] = ()) -> None:
    """Give each part its GPUs' share of a node's CPUs, since Slurm's default is only one."""
    if "SBATCH_CPUS_PER_GPU" in os.environ or "SBATCH_EXCLUSIVE" in os.environ:
        return
    by_name = {node.name: node for node in nodes}
    cpus_by_kind: dict[object, int | None] = {}
    for part in parts:
        sets_cpus = any(option.startswith(_SETS_CPUS) for option in part.options)
        if sets_cpus or not gpus_asked(part.options):
            continue
        node = by_name.get(part.node or "")
        options = part.options
        if node:
            options = [option for option in options if not option.startswith("--nodelist=")]
        kind = (*options, node and (node.cpus, node.gpus))  # a fleet is asked about once
        if kind not in cpus_by_kind:
            cpus_by_kind[kind] = _cpus(options, node)
        if cpus_by_kind[kind]:
            part.options.append(f"--cpus-per-task={cpus_by_kind[kind]}")


def _cpus(options: Sequence[str], chosen: slurm.NodeState | None) -> int | None:
    """Return the CPUs for each task that Slurm accepts, or None if the site has a default."""
    gpus = gpus_asked(options)
    nodes = []
    with suppress(BenchError):
        nodes = [chosen] if chosen else slurm.nodes(value_of("--partition", options))
        if slurm.gives_cpus_for_gpus({node.partition for node in nodes}):
            return None
    # One core is left, or a nightly that waits on this node would keep its own job from starting.
    shares = [
        min(node.cpus * gpus // node.gpus, node.cpus - node.threads)
        for node in nodes
        if node.gpus >= gpus and node.cpus
    ]
    tasks = int(value_of("--ntasks-per-node", options) or 1)
    fair = max(1, min(shares, default=gpus * _CPUS_PER_GPU_UNSEEN) // tasks)
    # Some cores may be the system's, and a site may allow fewer.
    counts = dict.fromkeys(max(1, fair * eighths // 8) for eighths in (8, 7, 6, 4, 2, 1))
    for count in counts:
        if slurm.accepts([*options, f"--cpus-per-task={count}"]):
            return count
    return fair


def coordinator_options(parts: Sequence[Part]) -> list[str]:
    """Return the options of the small job that submits a night's parts and outlasts them."""
    given = {name: value_of(name, parts[0].options) for name in _PLACE}
    place = [f"{name}={value}" for name, value in given.items() if value]
    least = max(_minutes(value_of("--time", part.options) or "0") for part in parts)
    limits = []
    with suppress(BenchError):
        limits = [_minutes(node.time_limit) for node in slurm.nodes(given["--partition"])]
    longest = min([max(_COORDINATOR_MINUTES[0], 3 * least), *limits])
    shorter = (minutes for minutes in _COORDINATOR_MINUTES if least < minutes < longest)
    choices = [
        f"--time={minutes}" for minutes in (longest, *shorter, least) if 0 < minutes < math.inf
    ]
    for choice in choices:
        if slurm.accepts([*place, choice]):
            return [*place, choice]
    return [*place, choices[0] if choices else "--time=UNLIMITED"]


def _minutes(text: str) -> float:
    """Read Slurm's M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Anything else means no limit."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not match:
        return math.inf
    days, clock = match.groups()
    numbers = [int(number) for number in clock.split(":")]
    if not days and len(numbers) < 3:  # it starts with the minutes
        numbers.insert(0, 0)
    hours, minutes, seconds = [*numbers, 0, 0][:3]
    return (int(days or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)
