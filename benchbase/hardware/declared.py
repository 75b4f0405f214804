"""GPUs that Slurm gave this job, but that no vendor's library can see."""

import os

from benchbase.core.machine import Condition, Device
from benchbase.hardware.vendor import DeviceReading


def open_declared() -> "Declared | None":
    allocated = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return Declared() if allocated and os.environ.get("CUDA_VISIBLE_DEVICES") else None


class Declared:
    """Such GPUs still get their jobs, since running on the CPU would give a wrong number."""

    arch = "cuda"

    def driver(self) -> None:
        return None

    def cuda(self) -> None:
        return None

    def visible_devices(self) -> list[Device]:
        names = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
        return [
            Device(index, uuid=name, name="GPU of unknown make", memory_bytes=None, selector=name)
            for index, name in enumerate(names)
        ]

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(device.selector for device in devices)}

    def read(self, device: Device) -> DeviceReading:
        return DeviceReading()

    def condition(self, device: Device) -> Condition:
        return Condition()

    def near_cpus(self, device: Device) -> set[int]:
        return set()

    def process_ids(self, device: Device) -> list[int]:
        return []
