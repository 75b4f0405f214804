"""What else is using the machine, which would disturb a measurement. Only ever looks."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from benchbase.core.machine import Device
from benchbase.hardware.inventory import Hardware

_BUSY_SHARE = 0.2


def disturbances(hardware: Hardware, devices: Sequence[Device]) -> list[str]:
    """Describe what else uses the CPUs and these devices. Ask while none of our jobs is running."""
    remarks = []
    if (share := _busy_cpu_share()) >= _BUSY_SHARE:
        remarks.append(f"other processes were using {share:.0%} of the CPUs")
    for device in devices:
        if hardware.vendor and (pids := hardware.vendor.process_ids(device)):
            remarks.append(f"GPU {device.index} was in use by process {', '.join(map(str, pids))}")
    return remarks


def _busy_cpu_share() -> float:
    # The load average still holds the previous job. Count runnable tasks, which costs nothing on
    # a quiet machine, and take the time for a measurement only if some stay runnable.
    for _ in range(4):
        if int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) <= 1:
            return 0.0
        time.sleep(0.003)
    import psutil

    percents = psutil.cpu_percent(interval=0.1, percpu=True)
    ours = [percents[cpu] for cpu in os.sched_getaffinity(0) if cpu < len(percents)] or percents
    return sum(ours) / len(ours) / 100


def cpu_governors() -> set[str]:
    files = Path("/sys/devices/system/cpu/cpufreq").glob("policy*/scaling_governor")
    return {file.read_text().strip() for file in files if os.access(file, os.R_OK)}
