"""AMD GPUs, through the AMD SMI bindings that come with ROCm."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from benchbase.core.machine import Condition, Device
from benchbase.core.records import replace
from benchbase.hardware.vendor import DeviceReading, listed

_HIP_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_NUMA_NODES = Path("/sys/devices/system/node")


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
        """Call AMD SMI. Return None where this device, or this release of ROCm, has no answer."""
        try:
            answer = getattr(self._smi, f"amdsmi_{function}")(handle, *arguments)
        except (self._smi.AmdSmiException, AttributeError):
            return None
        for step in key.split(".") if key else ():
            answer = answer.get(step) if isinstance(answer, dict) else None
        return None if answer == "N/A" else answer

    def driver(self) -> str | None:
        version: str | None = self._ask("get_gpu_driver_info", self._all[0], key="driver_version")
        return version

    def cuda(self) -> None:
        return None

    def visible_devices(self) -> list[Device]:
        # AMD SMI lists by PCI address; ROCr numbers by its own node order.
        nodes = [self._ask("get_gpu_kfd_info", handle, key="node_id") for handle in self._all]
        order = sorted(range(len(nodes)), key=lambda position: nodes[position] or position)
        gpus = [self._describe(self._all[position], index) for index, position in enumerate(order)]
        by_rocr = listed(gpus, os.environ.get("ROCR_VISIBLE_DEVICES"))
        # HIP's variables choose among what ROCr leaves. Slurm sets all three to the same list.
        variable = next((os.environ[name] for name in _HIP_VARIABLES if name in os.environ), None)
        if variable == os.environ.get("ROCR_VISIBLE_DEVICES"):
            return by_rocr
        return listed([replace(gpu, index=index) for index, gpu in enumerate(by_rocr)], variable)

    def _describe(self, handle: Any, index: int) -> Device:
        uuid = (
            _rocr_uuid(self._ask("get_gpu_kfd_info", handle, key="node_id"))
            or self._ask("get_gpu_enumeration_info", handle, key="hip_uuid")
            or self._ask("get_gpu_device_uuid", handle)
            or ""
        )
        # The partitions of one card may share a UUID, and some cards have none.
        unique = uuid and uuid not in self._handles and "XX" not in uuid
        uuid = uuid if unique else f"{uuid}#{index}"
        self._handles[uuid] = handle
        mebibytes = self._ask("get_gpu_vram_usage", handle, key="vram_total")
        name = self._ask("get_gpu_asic_info", handle, key="market_name") or "AMD GPU"
        mode = self._ask("get_gpu_compute_partition", handle)
        partition = mode if mode in ("DPX", "TPX", "QPX", "CPX") else None
        # By number: ROCr stops at a UUID that it does not know, and voir's monitor takes none.
        memory_bytes = mebibytes and mebibytes * 2**20
        return Device(index, uuid, name, memory_bytes, selector=str(index), partition=partition)

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        chosen = ",".join(device.selector for device in devices)
        return {**dict.fromkeys(_HIP_VARIABLES), "ROCR_VISIBLE_DEVICES": chosen}

    def read(self, device: Device) -> DeviceReading:
        handle = self._handles[device.uuid]
        percent = self._ask("get_gpu_activity", handle, key="gfx_activity")
        mebibytes = self._ask("get_gpu_vram_usage", handle, key="vram_used")
        sensor = (
            self._smi.AmdSmiTemperatureType.HOTSPOT,
            self._smi.AmdSmiTemperatureMetric.CURRENT,
        )
        is_throttled = self._ask("get_gpu_metrics_info", handle, key="throttle_status")
        reasons = ("power or heat",) if is_throttled else ()
        return DeviceReading(
            load=None if percent is None else percent / 100,
            memory_used_bytes=None if mebibytes is None else mebibytes * 2**20,
            temperature_c=self._ask("get_temp_metric", handle, *sensor),
            # MI300 and later give the first; earlier cards the second.
            power_w=self._ask("get_power_info", handle, key="current_socket_power")
            or self._ask("get_power_info", handle, key="average_socket_power"),
            throttled=None if is_throttled is None else reasons,
        )

    def condition(self, device: Device) -> Condition:
        handle = self._handles[device.uuid]
        return Condition(
            corrected_errors=self._ask("get_gpu_total_ecc_count", handle, key="correctable_count"),
            uncorrected_errors=self._ask(
                "get_gpu_total_ecc_count", handle, key="uncorrectable_count"
            ),
            pcie_width=self._ask("get_pcie_info", handle, key="pcie_metric.pcie_width") or None,
            pcie_full_width=self._ask("get_pcie_info", handle, key="pcie_static.max_pcie_width")
            or None,
        )

    def near_cpus(self, device: Device) -> set[int]:
        node = self._ask("topo_get_numa_node_number", self._handles[device.uuid])
        return {int(cpu.name[3:]) for cpu in _NUMA_NODES.glob(f"node{node}/cpu[0-9]*")}

    def process_ids(self, device: Device) -> list[int]:
        processes = self._ask("get_gpu_process_list", self._handles[device.uuid]) or ()
        return [process["pid"] for process in processes]


def _rocr_uuid(node: int | None) -> str | None:
    """Return the UUID that ROCR_VISIBLE_DEVICES takes. Before 2026, AMD SMI's could differ."""
    with contextlib.suppress(OSError):
        properties = (_KFD_NODES / str(node) / "properties").read_text()
        if unique_id := re.search(r"(?m)^unique_id ([1-9]\d*)", properties):
            return f"GPU-{int(unique_id[1]):016x}"
    return None
