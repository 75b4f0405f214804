"""What benchbase needs from a GPU vendor's library."""

from typing import Protocol

from benchbase.core.machine import Condition, Device
from benchbase.core.records import Struct


class DeviceReading(Struct, frozen=True):
    """A device's state at one moment. What it does not support is None."""

    load: float | None = None  # 0 to 1
    memory_used_bytes: int | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    throttled: tuple[str, ...] | None = None


class Vendor(Protocol):
    arch: str

    def driver(self) -> str | None: ...

    def cuda(self) -> str | None: ...

    def visible_devices(self) -> list[Device]:
        """Return the devices that the vendor's variables in our own environment leave visible."""

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        """Return the variables that show a job just these devices. None unsets one."""

    def read(self, device: Device) -> DeviceReading: ...

    def condition(self, device: Device) -> Condition: ...

    def near_cpus(self, device: Device) -> set[int]:
        """Return the CPUs of the device's NUMA node, or none where that is not known."""

    def process_ids(self, device: Device) -> list[int]: ...


def listed(devices: list[Device], variable: str | None) -> list[Device]:
    """Apply a *_VISIBLE_DEVICES value: indices or UUID prefixes, up to the first invalid one."""
    if variable is None:
        return devices
    chosen: list[Device] = []
    for word in variable.split(","):
        matches = matching(devices, word)
        if len(matches) != 1:
            break
        if matches[0] not in chosen:
            chosen += matches
    return chosen


def matching(devices: list[Device], word: str) -> list[Device]:
    """Return the devices that a word names, by their index or by the start of their UUID."""
    word = word.strip().lower()
    if word.isdecimal():
        return [device for device in devices if device.index == int(word)]
    return [device for device in devices if word and device.uuid.lower().startswith(word)]
