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
    """The last one wins, as in sbatch."""
    forms = "|".join(filter(None, [f"{name}=", _SHORT.get(name)]))
    found = [
        match[1] for option in options if (match := re.fullmatch(f"(?:{forms}) *(.+)", option))
    ]
    return found[-1] if found else None


def without(names: Iterable[str], options: Iterable[str]) -> list[str]:
    names = list(names)
    return [option for option in options if not any(value_of(name, [option]) for name in names)]


def with_tasks(options: Sequence[str], tasks: int) -> list[str]:
    """At least so many on each node. They share the CPUs that were asked for."""
    before, cpus = (value_of(name, options) for name in ("--ntasks-per-node", "--cpus-per-task"))
    if tasks <= int(before or 1):
        return list(options)
    own = [f"--ntasks-per-node={tasks}"]
    if cpus and cpus.isdecimal():
        own.append(f"--cpus-per-task={max(1, int(cpus) * int(before or 1) // tasks)}")
    return [*without((option.partition("=")[0] for option in own), options), *own]


def gpus_asked(options: Iterable[str]) -> int:
    counts = [found[1].rpartition(":")[2] for option in options if (found := _GPUS.match(option))]
    return (int(counts[-1]) if counts[-1].isdecimal() else 1) if counts else 0


def add_cpus(parts: Sequence[Part], nodes: Sequence[slurm.NodeState] = ()) -> None:
    """Slurm's default is one CPU, however many GPUs. Each GPU gets its share of the node's."""
    if "SBATCH_CPUS_PER_GPU" in os.environ or "SBATCH_EXCLUSIVE" in os.environ:
        return
    by_name, chosen = {node.name: node for node in nodes}, dict[object, int | None]()
    for part in parts:
        if gpus_asked(part.options) and not any(o.startswith(_SETS_CPUS) for o in part.options):
            node = by_name.get(part.node or "")
            options = [o for o in part.options if not (node and o.startswith("--nodelist="))]
            kind = (*options, node and (node.cpus, node.gpus))  # a fleet is asked about once
            if kind not in chosen:
                chosen[kind] = _cpus(options, node)
            part.options += [f"--cpus-per-task={chosen[kind]}"] if chosen[kind] else []


def _cpus(options: Sequence[str], node: slurm.NodeState | None) -> int | None:
    gpus, partition, nodes = gpus_asked(options), value_of("--partition", options), []
    with suppress(BenchError):
        nodes = [node] if node else slurm.nodes(partition)
        if slurm.gives_cpus_for_gpus({one.partition for one in nodes}):
            return None
    # One core is left, or a nightly that waits on this node would keep its own job from starting.
    shares = [
        min(n.cpus * gpus // n.gpus, n.cpus - n.threads) for n in nodes if n.gpus >= gpus and n.cpus
    ]
    tasks = int(value_of("--ntasks-per-node", options) or 1)
    fair = max(1, min(shares, default=gpus * _CPUS_PER_GPU_UNSEEN) // tasks)
    # Some cores may be the system's, and a site may allow fewer.
    counts = dict.fromkeys(max(1, fair * eighths // 8) for eighths in (8, 7, 6, 4, 2, 1))
    return next((n for n in counts if slurm.accepts([*options, f"--cpus-per-task={n}"])), fair)


def coordinator_options(parts: Sequence[Part]) -> list[str]:
    """For the small job that submits a night's parts, and must outlast their time in the queue."""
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
    allowed = (choice for choice in choices if slurm.accepts([*place, choice]))
    return [*place, next(allowed, next(iter(choices), "--time=UNLIMITED"))]


def _minutes(text: str) -> float:
    """Slurm writes M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Anything else has no limit."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)):
        return math.inf
    numbers = [int(number) for number in found[2].split(":")]
    numbers = numbers if found[1] or len(numbers) == 3 else [0, *numbers]
    hours, minutes, seconds = [*numbers, 0, 0][:3]
    return (int(found[1] or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)
