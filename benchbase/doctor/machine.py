"""Checks of the devices, of what makes results noisy, and of the tools that benchbase needs."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

from benchbase.core import cuda
from benchbase.doctor.check import Check
from benchbase.envs.environment import HOST_PYTHON
from benchbase.hardware.inventory import Hardware
from benchbase.hardware.noise import cpu_governors, disturbances

_DRIVERS = {
    "/proc/driver/nvidia/version": "NVIDIA's driver is loaded, but NVML finds no GPU. Try `nvidia-smi`.",
    "/dev/kfd": "AMD's driver is loaded, but AMD SMI finds no GPU. Install amd-smi-lib, or set ROCM_PATH.",
}


def check_machine(hardware: Hardware) -> Iterator[Check]:
    machine = hardware.machine
    driver = f", driver {machine.driver}" if machine.driver else ""
    variant = cuda.OLDER_VARIANT if cuda.needs_cuda12(machine) else machine.arch
    yield Check("devices", "ok", f"{machine.describe()}{driver}; variant {variant}")
    for path, problem in _DRIVERS.items():
        if hardware.vendor is None and Path(path).exists():
            yield Check("GPU driver", "warning", problem)
    if busy := disturbances(hardware, machine.devices):
        yield Check("load", "warning", f"{'; '.join(busy)}. Results will be slower and noisier.")
    else:
        yield Check("load", "ok", "nothing else is using the CPUs or GPUs")
    governors = cpu_governors()
    if varying := governors - {"performance"}:
        remedy = "`cpupower frequency-set -g performance` holds it steady"
        yield Check(
            "CPU governor", "warning", f"{', '.join(sorted(varying))} varies the clock. {remedy}."
        )
    else:
        yield Check(
            "CPU governor", "ok", "performance" if governors else "not exposed on this machine"
        )


def check_own_tools() -> Iterator[Check]:
    modules = {"virtualenv": "virtualenv", "uv": "uv", "pip": "pip", "pip-tools": "piptools"}
    if missing := [
        name for name, module in modules.items() if not importlib.util.find_spec(module)
    ]:
        yield Check("tools", "error", f"{', '.join(missing)} missing. Install benchbase again.")
    else:
        yield Check("tools", "ok", f"Python {HOST_PYTHON}, {', '.join(modules)}")
