"""The one sampler of this machine's GPUs, driven by the supervisor's tick."""

import time
from collections.abc import Sequence
from typing import Any

from benchbase.core.machine import Device
from benchbase.hardware.vendor import Vendor

_PERIOD_S = 0.5


class Sampler:
    def __init__(self, vendor: Vendor | None, devices: Sequence[Device]) -> None:
        self._vendor = vendor
        self._devices = devices
        self._due = 0.0
        self._readings: dict[Device, dict[str, Any]] = {}

    def sample(self) -> bool:
        """Read each device if it is time, and say whether it was."""
        if not self._vendor or not self._devices or time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + _PERIOD_S
        self._time = time.time()
        for device in self._devices:
            reading = self._vendor.read(device)
            used = reading.memory_used_bytes
            total = device.memory_bytes
            fields = {
                "memory": None if used is None else [used / 2**20, total and total / 2**20],
                "load": reading.load,
                "temperature": reading.temperature_c,
                "power": reading.power_w,
                "throttled": None if reading.throttled is None else list(reading.throttled),
            }
            self._readings[device] = {
                key: value for key, value in fields.items() if value is not None
            }
        return True

    def record(self, devices: Sequence[Device]) -> dict[str, Any]:
        """Return the latest readings of these devices, as a data record."""
        readings = {str(device.index): self._readings[device] for device in devices}
        # milabench's reader fails on a `gpudata` that lacks one of these.
        whole = all({"memory", "load", "power"} <= reading.keys() for reading in readings.values())
        return {"task": "main", "time": self._time, "gpudata" if whole else "devicedata": readings}
