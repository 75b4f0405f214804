"""AMD GPUs, through the AMD SMI bindings that come with ROCm."""

import contextlib
import os
import sys
from typing import Any

from benchbase.core.machine import Device
from benchbase.core.records import replace
from benchbase.hardware.vendor import Reading, listed

_HIP_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def open_amd() -> "Amd | None":
    bindings = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "share", "amd_smi")
    if os.path.isdir(bindings):
        sys.path.append(bindings)
    try:
        with contextlib.redirect_stdout(None):  # it prints when its C library is missing
            import amdsmi
    except (ImportError, OSError, KeyError, AttributeError):
        return None
    try:
        amdsmi.amdsmi_init()
        return Amd(amdsmi) if amdsmi.amdsmi_get_processor_handles() else None
    except amdsmi.AmdSmiException:
        return None


class Amd:
    arch = "rocm"

    def __init__(self, library: Any) -> None:
        self._smi = library
        self._all = library.amdsmi_get_processor_handles()
        self._handles: dict[str, Any] = {}

    def _ask(self, function: str, handle: Any, *arguments: Any, key: str | None = None) -> Any:
        """None where this device, or this release of ROCm, has no answer."""
        try:
            answer = getattr(self._smi, f"amdsmi_get_{function}")(handle, *arguments)
        except (self._smi.AmdSmiException, AttributeError):
            return None
        answer = answer.get(key) if key else answer
        return None if answer == "N/A" else answer

    def driver(self) -> str | None:
        version: str | None = self._ask("gpu_driver_info", self._all[0], key="driver_version")
        return version

    def visible_devices(self) -> list[Device]:
        # AMD SMI lists by PCI address; ROCr numbers by its own node order.
        nodes = [self._ask("gpu_kfd_info", handle, key="node_id") for handle in self._all]
        order = sorted(range(len(nodes)), key=lambda position: nodes[position] or position)
        gpus = [self._describe(self._all[position], index) for index, position in enumerate(order)]
        by_rocr = listed(gpus, os.environ.get("ROCR_VISIBLE_DEVICES"))
        # HIP's variables choose among what ROCr leaves. Slurm sets all three to the same list.
        variable = next((os.environ[name] for name in _HIP_VARIABLES if name in os.environ), None)
        if variable == os.environ.get("ROCR_VISIBLE_DEVICES"):
            return by_rocr
        return listed([replace(gpu, index=index) for index, gpu in enumerate(by_rocr)], variable)

    def _describe(self, handle: Any, index: int) -> Device:
        runtime_uuid = self._ask("gpu_enumeration_info", handle, key="hip_uuid")
        uuid = runtime_uuid or self._ask("gpu_device_uuid", handle) or ""
        # The partitions of one card may share a UUID, and some cards have none.
        unique = uuid and uuid not in self._handles and "XX" not in uuid
        uuid = uuid if unique else f"{uuid}#{index}"
        self._handles[uuid] = handle
        mebibytes = self._ask("gpu_vram_usage", handle, key="vram_total")
        name = self._ask("gpu_asic_info", handle, key="market_name") or "AMD GPU"
        selector = uuid if runtime_uuid and unique else str(index)
        return Device(index, uuid, name, mebibytes and mebibytes * 2**20, selector)

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        chosen = ",".join(device.selector for device in devices)
        return {**dict.fromkeys(_HIP_VARIABLES), "ROCR_VISIBLE_DEVICES": chosen}

    def read(self, device: Device) -> Reading:
        handle = self._handles[device.uuid]
        percent = self._ask("gpu_activity", handle, key="gfx_activity")
        mebibytes = self._ask("gpu_vram_usage", handle, key="vram_used")
        sensor = (
            self._smi.AmdSmiTemperatureType.HOTSPOT,
            self._smi.AmdSmiTemperatureMetric.CURRENT,
        )
        throttled = self._ask("gpu_metrics_info", handle, key="throttle_status")
        return Reading(
            load=None if percent is None else percent / 100,
            memory_used_bytes=None if mebibytes is None else mebibytes * 2**20,
            temperature_c=self._ask("temp_metric", handle, *sensor),
            # MI300 and later give the first; earlier cards the second.
            power_w=self._ask("power_info", handle, key="current_socket_power")
            or self._ask("power_info", handle, key="average_socket_power"),
            throttled=None if throttled is None else ("power or heat",) if throttled else (),
        )

    def process_ids(self, device: Device) -> list[int]:
        found = self._ask("gpu_process_list", self._handles[device.uuid]) or ()
        return [process["pid"] for process in found]
