"""The plan of a run: trials run in turn, and the jobs of one trial run together."""

from collections.abc import Sequence

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.expressions import Expression
from benchbase.core.machine import Device, Machine
from benchbase.core.records import Struct
from benchbase.core.text import counted
from benchbase.suite.model import Benchmark


class Slot(Struct, frozen=True):
    """One job's place in a trial."""

    id: str
    number: int
    devices: tuple[Device, ...]


class Trial(Struct, frozen=True):
    benchmark: Benchmark
    label: str  # what its results are filed under
    repeat: int
    slots: tuple[Slot, ...]
    skip_reason: str | None = None

    def ranks_per_node(self, slot: Slot) -> int:
        assert self.benchmark.mpi
        return self.benchmark.mpi.ranks_per_node or len(slot.devices) or 1

    def device_of(self, slot: Slot) -> int | None:
        """Return the device that a per_gpu job has to itself. The CPU stands in as device 0."""
        if self.benchmark.plan.method != "per_gpu":
            return None
        return slot.devices[0].index if slot.devices else 0


def plan_trial(
    benchmark: Benchmark, machine: Machine, repeat: int, node: str | None = None
) -> Trial:
    """Return one trial. `node` goes into the jobs' names, where several nodes run the same trial."""
    label = benchmark.label
    prefix = f"{label}.{node}" if node else label
    if benchmark.plan.method == "per_gpu":
        shares: list[tuple[Device, ...]] = [(device,) for device in machine.devices] or [()]
    else:
        shares = [_shared_devices(benchmark, machine)] * benchmark.plan.n
    slots = tuple(
        Slot(f"{prefix}.{repeat * len(shares) + number}", number, devices)
        for number, devices in enumerate(shares)
    )
    return Trial(benchmark, label, repeat, slots, _skip_reason(benchmark, machine))


def _shared_devices(benchmark: Benchmark, machine: Machine) -> tuple[Device, ...]:
    if not benchmark.plan.gpus:
        return ()
    if benchmark.torchrun or benchmark.num_machines > 1:  # NCCL cannot join MIG slices
        whole = tuple(device for device in machine.devices if device.partition != "MIG")
        return whole or machine.devices[:1]
    return machine.devices


def _skip_reason(benchmark: Benchmark, machine: Machine) -> str | None:
    needs = benchmark.requires
    if machine.nodes < benchmark.nodes:
        return f"needs {benchmark.nodes} machines: run it with --on slurm, or --on ssh and as many --nodes"
    if len(machine.devices) < needs.gpus:
        return f"needs {counted(needs.gpus, 'GPU')}, and this machine has {len(machine.devices)}"
    if benchmark.plan.gpus and len(_shared_devices(benchmark, machine)) < needs.gpus:
        return f"needs {needs.gpus} whole GPUs, since NCCL cannot join MIG slices"
    if needs.arch and machine.arch not in needs.arch:
        return f"needs {' or '.join(needs.arch)}, and this machine is {machine.arch}"
    for condition in benchmark.requires_capabilities:
        if not holds(condition, benchmark, machine):
            return f"needs {condition}"
    return None


def holds(condition: str, benchmark: Benchmark, machine: Machine) -> bool:
    """Say whether one of requires_capabilities holds. What a system file states wins over detection."""
    system = benchmark.system
    smallest = min((device.memory_bytes or 0 for device in machine.devices), default=0)
    gpu = {"count": len(machine.devices), "capacity": f"{smallest >> 20} MiB"}
    facts = {
        **(system.model_extra or {}),
        "arch": system.arch or machine.arch,
        "gpu": gpu | system.gpu.model_dump(exclude_none=True),
        "nodes": [{}] * machine.nodes,
    }
    return bool(Expression(condition, facts)(facts))


def reuses_its_server(benchmark: Benchmark) -> bool:
    return bool(benchmark.service and benchmark.service.reuse)


def plan_trials(
    benchmarks: Sequence[Benchmark], machine: Machine, repeats: int, node: str | None = None
) -> list[Trial]:
    """Return whole passes over the selection, so that a drifting machine affects all alike.

    A benchmark that reuses its server has all its trials in the first pass, since the server would
    disturb the others.
    """
    jobs = repeats * sum(len(plan_trial(benchmark, machine, 0).slots) for benchmark in benchmarks)
    if jobs > limits.RUN_JOBS:
        raise BenchError(
            f"The run would have {jobs:,} jobs, over the limit of {limits.RUN_JOBS:,}. "
            "Lower --repeat or select fewer benchmarks."
        )
    trials = []
    for turn in range(repeats):
        for benchmark in benchmarks:
            if not reuses_its_server(benchmark):
                trials.append(plan_trial(benchmark, machine, turn, node))
            elif turn == 0:
                trials += [
                    plan_trial(benchmark, machine, repeat, node) for repeat in range(repeats)
                ]
    return trials
