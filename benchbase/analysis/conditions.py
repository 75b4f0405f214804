"""What the GPUs said of their own health before and after a run's jobs, and what is wrong in it."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from benchbase.core.machine import Condition, Machine
from benchbase.core.records import Struct, replace
from benchbase.core.text import counted
from benchbase.core.verdicts import Health
from benchbase.metrics.tally import Tally

_AGAINST_PEERS = ("pcie_width", "nvlinks", "power_limit_w")


class Fault(Struct, frozen=True):
    verdict: Health  # good for what is worth knowing, but no fault of this GPU
    message: str


class GpuCondition(Struct, frozen=True):
    host: str
    device: int
    name: str
    before: Condition  # before its first job
    after: Condition  # after its last job
    faults: list[Fault] = []


def conditions_in(jobs: Sequence[tuple[Machine, Tally]]) -> list[GpuCondition]:
    """Return each GPU's first and last reading among these jobs, with its faults."""
    readings = [
        (machine, event)
        for machine, tally in jobs
        for event in (tally.start, tally.end)
        if "conditions" in event
    ]
    gpus: dict[tuple[str, int], GpuCondition] = {}
    for machine, event in sorted(readings, key=lambda reading: reading[1]["time"]):
        by_index = _stored(event["conditions"])
        for device in machine.devices:
            if now := by_index.get(str(device.index)):
                first = GpuCondition(machine.host, device.index, device.name, before=now, after=now)
                key = machine.host, device.index
                gpus[key] = replace(gpus.get(key, first), after=now)
    return with_faults([gpus[key] for key in sorted(gpus)])


def _stored(conditions: Any) -> dict[str, Condition]:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(conditions, dict[str, Condition])
    return {}


def with_faults(gpus: Sequence[GpuCondition]) -> list[GpuCondition]:
    """Return the GPUs, each with what is wrong with it.

    Links and limits differ by design from one server to the next, so each is held to its peers.
    """
    readings = defaultdict(list)
    for gpu in gpus:
        for field in _AGAINST_PEERS:
            if (value := getattr(gpu.after, field)) is not None:
                readings[gpu.name, field].append(value)
    usual: dict[str, dict[str, Any]] = defaultdict(dict)
    for (name, field), values in readings.items():
        usual[name][field] = statistics.median_high(values)
    return [
        replace(gpu, faults=[*_of_memory(gpu), *_of_links(gpu, Condition(**usual[gpu.name]))])
        for gpu in gpus
    ]


def _of_memory(gpu: GpuCondition) -> Iterator[Fault]:
    after = gpu.after
    if new := after.rise("uncorrected_errors", gpu.before):
        yield Fault(Health.BAD, f"had {counted(new, 'uncorrected ECC error')} during the run")
    elif after.uncorrected_errors:
        errors = counted(after.uncorrected_errors, "uncorrected ECC error")
        yield Fault(Health.SUSPECT, f"has had {errors} since its driver was loaded")
    if after.remap_failed:
        yield Fault(Health.BAD, "failed to remap a faulty row of its memory")
    if after.remap_pending:
        yield Fault(Health.SUSPECT, "needs a reset to stop using faulty memory")
    elif new := after.rise("remapped_rows", gpu.before):
        yield Fault(Health.SUSPECT, f"remapped {counted(new, 'row')} of memory during the run")
    if new := after.rise("corrected_errors", gpu.before):
        yield Fault(Health.GOOD, f"corrected {counted(new, 'ECC error')} during the run")


def _of_links(gpu: GpuCondition, usual: Condition) -> Iterator[Fault]:
    before, after = gpu.before, gpu.after
    width = f"has a PCIe link of x{after.pcie_width}"
    if before.rise("pcie_width", after):
        yield Fault(Health.SUSPECT, f"{width}, down from x{before.pcie_width} before the run")
    elif usual.rise("pcie_width", after):
        yield Fault(Health.SUSPECT, f"{width}, where its peers have x{usual.pcie_width}")
    elif after.pcie_width and after.pcie_width < (after.pcie_full_width or 0):
        yield Fault(Health.GOOD, f"{width}, of a possible x{after.pcie_full_width}")
    links = f"has {counted(after.nvlinks or 0, 'NVLink')} up"
    if before.rise("nvlinks", after):
        yield Fault(Health.BAD, f"{links}, down from {before.nvlinks} before the run")
    elif usual.rise("nvlinks", after):  # with none at all, it may be a card without a bridge
        verdict = Health.BAD if after.nvlinks else Health.SUSPECT
        yield Fault(verdict, f"{links}, where its peers have {usual.nvlinks}")
    if usual.rise("power_limit_w", after):
        limits = f"{after.power_limit_w:g} W, where its peers have {usual.power_limit_w:g} W"
        yield Fault(Health.SUSPECT, f"is limited to {limits}")
