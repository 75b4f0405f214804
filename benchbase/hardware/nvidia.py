"""NVIDIA GPUs and their MIG slices, through NVML."""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import pynvml

from benchbase.core.machine import Condition, Device
from benchbase.core.records import replace
from benchbase.hardware.vendor import DeviceReading, listed

# Bits of nvmlClocksThrottleReasons that slow work down. The others mean idle, or a chosen clock.
_THROTTLES = {0x04: "power cap", 0x08: "hardware", 0x60: "heat", 0x80: "power brake"}
_MOST_CPUS = 4096
_ASK_CUDA = """
import ctypes, uuid
cuda, count, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for ordinal in range(count.value):
    raw = ctypes.create_string_buffer(16)
    assert cuda.cuDeviceGet(ctypes.byref(device), ordinal) == 0
    assert cuda.cuDeviceGetUuid(raw, device) == 0
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}")
"""


def _optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """Call NVML, and return None if it has no answer."""
    try:
        return call(*arguments)
    except pynvml.NVMLError:
        return None


def open_nvidia() -> "Nvidia | None":
    try:
        pynvml.nvmlInit()
        return Nvidia() if pynvml.nvmlDeviceGetCount() else None
    except pynvml.NVMLError:
        return None


class Nvidia:
    arch = "cuda"

    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}

    def driver(self) -> str | None:
        version: str | None = _optional(pynvml.nvmlSystemGetDriverVersion)
        return version

    def cuda(self) -> str | None:
        number = _optional(pynvml.nvmlSystemGetCudaDriverVersion)
        return f"{number // 1000}.{number % 1000 // 10}" if number else None

    def visible_devices(self) -> list[Device]:
        gpus: list[Device] = []
        slices = {}
        for index in range(pynvml.nvmlDeviceGetCount()):
            # A cgroup may deny some of the GPUs that NVML counts; CUDA does not number those.
            handle = _optional(pynvml.nvmlDeviceGetHandleByIndex, index)
            if handle is not None:
                gpus.append(self._describe(handle, len(gpus)))
                slices[gpus[-1].uuid] = self._slices(handle, gpus[-1])
        # vLLM and others take only numbers. Beside MIG slices, CUDA's numbers are not NVML's.
        if not any(slices.values()):
            gpus = [replace(gpu, selector=str(gpu.index)) for gpu in gpus]
        variable = os.environ.get("CUDA_VISIBLE_DEVICES")
        if variable and len({gpu.name for gpu in gpus}) > 1:
            # CUDA numbers unlike GPUs fastest first, and only it knows which that is.
            variable = _uuids_from_cuda() if variable[0].isdigit() else variable
        every_slice = [device for devices in slices.values() for device in devices]
        chosen = listed(gpus + every_slice if variable else gpus, variable)
        usable = []
        for device in chosen:
            usable += slices.get(device.uuid) or [device]
        return usable

    def _describe(self, handle: Any, index: int) -> Device:
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        self._handles[uuid] = handle
        memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        name = _optional(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"
        capability = _optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
        dotted = capability and ".".join(map(str, capability))
        return Device(index, uuid, name, memory and memory.total, selector=uuid, capability=dotted)

    def _slices(self, handle: Any, whole: Device) -> list[Device]:
        mode = _optional(pynvml.nvmlDeviceGetMigMode, handle)
        if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
            return []
        places = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle))
        handles = [
            _optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, place) for place in places
        ]
        parts = (self._describe(part, index=-1) for part in handles if part is not None)
        return [replace(part, capability=whole.capability, partition="MIG") for part in parts]

    def selection(self, devices: tuple[Device, ...]) -> dict[str, str | None]:
        chosen = ",".join(device.selector for device in devices)
        # NVML's order. By default CUDA puts the fastest GPU first.
        order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if devices else {}
        return {"CUDA_VISIBLE_DEVICES": chosen, **order}

    def read(self, device: Device) -> DeviceReading:
        handle = self._handles[device.uuid]
        use = _optional(pynvml.nvmlDeviceGetUtilizationRates, handle)
        memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        milliwatts = _optional(pynvml.nvmlDeviceGetPowerUsage, handle)
        reasons = _optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
        throttled = None
        if reasons is not None:
            throttled = tuple(name for bits, name in _THROTTLES.items() if reasons & bits)
        return DeviceReading(
            load=None if use is None else use.gpu / 100,
            memory_used_bytes=None if memory is None else memory.used,
            temperature_c=_optional(
                pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU
            ),
            power_w=None if milliwatts is None else milliwatts / 1000,
            throttled=throttled,
        )

    def condition(self, device: Device) -> Condition:
        def ask(call: Callable[..., Any], *arguments: Any) -> Any:
            return _optional(call, self._handles[device.uuid], *arguments)

        corrected, uncorrected = (
            ask(pynvml.nvmlDeviceGetTotalEccErrors, kind, pynvml.NVML_VOLATILE_ECC)
            for kind in (
                pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
                pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            )
        )
        rows = ask(pynvml.nvmlDeviceGetRemappedRows)
        # Before Ampere, GPUs retire pages instead.
        pending = rows[2] if rows else ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
        links = [
            ask(pynvml.nvmlDeviceGetNvLinkState, link)
            for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
        ]
        milliwatts = ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        return Condition(
            corrected_errors=corrected,
            uncorrected_errors=uncorrected,
            remapped_rows=rows[0] + rows[1] if rows else None,
            remap_pending=None if pending is None else bool(pending),
            remap_failed=bool(rows[3]) if rows else None,
            pcie_width=ask(pynvml.nvmlDeviceGetCurrPcieLinkWidth) or None,
            pcie_full_width=ask(pynvml.nvmlDeviceGetMaxPcieLinkWidth) or None,
            nvlinks=None if set(links) == {None} else links.count(pynvml.NVML_FEATURE_ENABLED),
            power_limit_w=milliwatts / 1000 if milliwatts else None,
        )

    def near_cpus(self, device: Device) -> set[int]:
        handle = self._handles[device.uuid]
        words = _optional(pynvml.nvmlDeviceGetCpuAffinity, handle, _MOST_CPUS // 64) or ()
        cpus: set[int] = set()
        for position, word in enumerate(words):
            cpus.update(64 * position + bit for bit in range(64) if (word >> bit) & 1)
        return cpus

    def process_ids(self, device: Device) -> list[int]:
        processes = _optional(
            pynvml.nvmlDeviceGetComputeRunningProcesses, self._handles[device.uuid]
        )
        return [process.pid for process in processes or ()]


def _uuids_from_cuda() -> str:
    """Ask CUDA for the visible GPUs in a child process, so that we never load its driver."""
    asked = subprocess.run([sys.executable, "-c", _ASK_CUDA], capture_output=True, text=True)
    if asked.returncode:
        return os.environ["CUDA_VISIBLE_DEVICES"]
    return ",".join(asked.stdout.split())
