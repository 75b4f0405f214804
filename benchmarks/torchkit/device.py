"""The device and process group of this rank, and sizes that fit the device."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch
import torch.distributed as dist
from giving import give


@contextmanager
def this_device() -> Iterator[torch.device]:
    """Under torchrun it also joins the other ranks: NCCL on GPUs, gloo on CPUs."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    elif os.environ.get("BENCHBASE_GPU_COUNT", "0") != "0":
        torch.cuda.init()  # raises with the reason; a CPU's speed must not pass for the GPU's
    torch.manual_seed(0)
    if "RANK" in os.environ and device.type == "cuda":
        dist.init_process_group("nccl", device_id=device)
    elif "RANK" in os.environ:
        dist.init_process_group("gloo")
    yield device
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def sized(device: torch.device, cpu: int, gpu: int) -> int:
    """`gpu` is the full size, for 40 GB and more. It halves as the memory does."""
    if device.type == "cpu":
        return cpu
    gigabytes = torch.cuda.get_device_properties(device).total_memory / 1e9
    return max(1, gpu >> sum(gigabytes < step for step in (38, 19, 9.5, 4.7)))


def fast_dtype(device: torch.device) -> torch.dtype:
    """The precision that people use on this device."""
    if device.type == "cpu":
        return torch.float32
    return torch.bfloat16 if has_bf16(device) else torch.float16


def has_bf16(device: torch.device) -> bool:
    if device.type == "cpu":
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.cuda.is_bf16_supported(including_emulation=False)


def skip(reason: str) -> NoReturn:
    give(**{"$event": "skip", "$data": {"message": reason}})
    print(f"Skipped: {reason}")
    sys.exit(0)
