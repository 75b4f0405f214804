"""Faults that no result shows: a node that has lost a GPU or memory, and what GPUs report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from benchbase.analysis.conditions import GpuCondition, with_faults
from benchbase.analysis.fleet.evidence import Incident, NodeReason, ReasonKind
from benchbase.core.machine import Machine
from benchbase.core.text import counted
from benchbase.core.verdicts import Health

_FEWEST_OF_A_KIND = 3


def is_rare(count: int, of_the_usual_kind: int) -> bool:
    return count < min(of_the_usual_kind, max(_FEWEST_OF_A_KIND, of_the_usual_kind / 10))


def odd_hardware(machines: Mapping[str, Machine]) -> Iterator[Incident]:
    """Find the nodes that have less hardware than most with their CPU.

    Such a node would otherwise be a kind of its own, and pass.
    """
    kinds: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, machine in machines.items():
        kinds[machine.cpu][machine.describe()].append(name)
    for alike in kinds.values():
        by_number = sorted(
            alike.values(), key=lambda names: (len(names), _amounts(machines[names[0]]))
        )
        most = by_number.pop()
        usual = machines[most[0]]
        for names in by_number:
            odd = machines[names[0]]
            if health := _health(odd, usual, is_rare(len(names), len(most))):
                peers = f"{counted(len(most), 'node')} with {usual.describe()}"
                message = f"has {odd.describe()}, unlike {peers}"
                is_mild = len(odd.devices) >= len(usual.devices)
                reason = NodeReason(health, ReasonKind.HARDWARE, message=message, is_mild=is_mild)
                yield from (Incident(name, reason) for name in names)


def gpu_faults(gpus: Iterable[GpuCondition]) -> Iterator[Incident]:
    for gpu in with_faults(list(gpus)):
        for fault in gpu.faults:
            if fault.verdict is Health.GOOD:
                continue
            reason = NodeReason(
                fault.verdict,
                ReasonKind.HARDWARE,
                device=gpu.device,
                message=fault.message,
                is_mild=True,
            )
            yield Incident(gpu.host, reason)


def _health(odd: Machine, usual: Machine, is_odd: bool) -> Health | None:
    if not {device.name for device in odd.devices} <= {device.name for device in usual.devices}:
        return None
    # A model may be sold with half as many GPUs, but not with seven of eight.
    if 0 < len(odd.devices) < len(usual.devices) and len(usual.devices) % len(odd.devices):
        return Health.BAD
    has_less = any(has < should for has, should in zip(_amounts(odd), _amounts(usual), strict=True))
    return Health.SUSPECT if is_odd and has_less else None


def _amounts(machine: Machine) -> list[int]:
    """Return its numbers of GPUs and CPUs, and its GiB of memory and of GPU memory."""
    sizes = [device.memory_bytes or 0 for device in machine.devices]
    gibibytes = [round(size / 2**30) for size in (machine.memory_bytes or 0, sum(sizes))]
    return [len(sizes), machine.cpu_count, *gibibytes]
