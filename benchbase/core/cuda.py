"""Which CUDA a driver and a GPU can run, and which one a set of packages was built for."""

import re
from collections.abc import Mapping

from benchbase.core.machine import Machine

Version = tuple[int, ...]
OLDER_VARIANT = "cuda12"
# A driver runs every minor release of its major one.
_FIRST_DRIVER = {13: 580, 12: 525, 11: 450}
# The oldest compute capability, from each release on. 12.8's is that of PyTorch's builds.
_OLDEST_GPU = {(13, 0): (7, 5), (12, 8): (7, 0), (12, 0): (5, 0)}
_BLACKWELL = (10, 0)
_FIRST_FOR_BLACKWELL = (12, 8)


def _version(text: str | None) -> Version:
    return tuple(map(int, re.findall(r"\d+", text or "")[:2]))


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def built_for(packages: Mapping[str, str]) -> Version | None:
    """Return the release of CUDA that these packages were built for, if they show one."""
    if local := re.search(r"\+cu(\d\d)(\d)", packages.get("torch", "")):
        return int(local[1]), int(local[2])
    runtimes = (
        version for name, version in packages.items() if name.startswith("nvidia-cuda-runtime")
    )
    return max(map(_version, runtimes), default=None)


def mismatch(build: Version, machine: Machine) -> str | None:
    """Say why that CUDA cannot run on the machine. What the machine does not tell is no objection."""
    name = f"CUDA {_dotted(build)}"
    driver = _version(machine.driver)
    is_offered = _version(machine.cuda)[:1] >= build[:1]  # perhaps by a compatibility package
    if driver and not is_offered and driver[0] < (first := _FIRST_DRIVER.get(build[0], 0)):
        return f"{name} needs driver {first} or later, and this one is {machine.driver}"
    oldest = next((gpu for release, gpu in _OLDEST_GPU.items() if build >= release), ())
    for device in machine.devices:
        if not device.capability:
            continue
        capability = _version(device.capability)
        if capability < oldest or (capability >= _BLACKWELL and build < _FIRST_FOR_BLACKWELL):
            return f"{name} has no code for the {device.name} (compute capability {_dotted(capability)})"
    return None


def needs_cuda12(machine: Machine) -> bool:
    return machine.arch == "cuda" and mismatch((13, 0), machine) is not None


def remedy(machine: Machine) -> str:
    if not mismatch((13, 0), machine):
        return "Use a build for CUDA 13, such as --variant cuda."
    if not mismatch(_FIRST_FOR_BLACKWELL, machine):
        return f"Use a build for CUDA 12.8, such as --variant {OLDER_VARIANT}."
    return (
        "No shipped pins fit this machine. Pin an older build of PyTorch, or upgrade an old driver."
    )
