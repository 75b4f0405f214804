"""Find out what this machine has."""

import ctypes
import os
import re
from collections.abc import Sequence
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.hosts import hosts_of_this_part
from benchbase.core.machine import Condition, Device, Machine
from benchbase.core.records import Struct, replace
from benchbase.hardware.amd import open_amd
from benchbase.hardware.declared import open_declared
from benchbase.hardware.vendor import Vendor, matching


def _open_nvidia() -> Vendor | None:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:  # so that machines without the driver do not import its large bindings
        return None
    from benchbase.hardware.nvidia import open_nvidia

    return open_nvidia()


VENDORS = (_open_nvidia, open_amd, open_declared)


class Hardware(Struct, frozen=True):
    machine: Machine
    vendor: Vendor | None

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        return self.vendor.selection(devices) if self.vendor else {}

    def conditions(self, devices: Sequence[Device]) -> dict[str, Condition]:
        """Return the condition of each device that tells anything, by its index."""
        if not self.vendor:
            return {}
        by_index = {str(device.index): self.vendor.condition(device) for device in devices}
        return {
            index: condition for index, condition in by_index.items() if condition != Condition()
        }

    def near_cpus(self, device: Device) -> set[int]:
        return self.vendor.near_cpus(device) if self.vendor else set()


def detect(wanted_devices: Sequence[str] = ()) -> Hardware:
    """Return this machine's hardware, with only the wanted devices if any are named."""
    vendor: Vendor | None = next(filter(None, (open_vendor() for open_vendor in VENDORS)), None)
    visible = vendor.visible_devices() if vendor else []
    devices = [replace(device, index=index) for index, device in enumerate(visible)]
    if wanted_devices:
        devices = _pick(devices, wanted_devices)
    system = os.uname()
    over_ssh = [host.name for host in hosts_of_this_part()]
    machine = Machine(
        host=next(iter(over_ssh), None) or os.environ.get("SLURMD_NODENAME") or system.nodename,
        cpu=_cpu_model() or system.machine,
        cpu_count=_usable_cpus(),
        memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        system=f"{system.sysname} {system.release} {system.machine}",
        arch=vendor.arch if vendor and devices else "cpu",
        driver=vendor.driver() if vendor else None,
        devices=tuple(devices),
        nodes=len(over_ssh) or int(os.environ.get("SLURM_JOB_NUM_NODES", 1)),
        partition=os.environ.get("SLURM_JOB_PARTITION"),
        cuda=vendor.cuda() if vendor else None,
    )
    return Hardware(machine, vendor)


def _pick(devices: list[Device], words: Sequence[str]) -> list[Device]:
    picked = []
    for word in words:
        matches = matching(devices, word)
        # Device 0 of a machine without a GPU is its CPU.
        is_the_cpu = word == "cpu" or (word == "0" and not devices)
        if len(matches) != 1 and not is_the_cpu:
            gpus = [f"{device.index} ({device.name}, {device.uuid})" for device in devices]
            choices = ", ".join([*gpus, "cpu"])
            raise BenchError(
                f"--device {word} does not name one visible device. Choose: {choices}."
            )
        picked += matches
    return list(dict.fromkeys(picked))


def _cpu_model() -> str:
    with open("/proc/cpuinfo") as cpuinfo:
        model = re.search(r"^model name\s*: (.+)", cpuinfo.read(4096), re.MULTILINE)
    return " ".join(model[1].split()) if model else ""


def _usable_cpus() -> int:
    count = len(os.sched_getaffinity(0))
    quota = Path("/sys/fs/cgroup/cpu.max")  # a container's share
    allowed, period = quota.read_text().split() if quota.exists() else ("max", "")
    return count if allowed == "max" else max(1, min(count, round(int(allowed) / int(period))))
