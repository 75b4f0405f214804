"""Timing steps in windows, with the device synchronized only at their edges."""

import argparse
import math
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from giving import give

from torchkit.device import rank, synchronize

_WINDOW_S = 0.5
_FEWEST_WINDOWS = 6


def argument_parser(description: str | None, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=seconds, help="how long to measure")
    return parser


def timed(step: Callable[[], object], count: int, device: torch.device) -> float:
    synchronize(device)
    began = time.perf_counter()
    for _ in range(count):
        step()
    synchronize(device)
    return time.perf_counter() - began


def warm_up(step: Callable[[], object], device: torch.device) -> float:
    """Pay for compilation and autotuning. Returns a step's seconds, the same on every rank."""
    timed(step, 3 if device.type == "cuda" else 1, device)
    count = 1
    while True:
        seconds = torch.tensor(timed(step, count, device), device=device)
        if dist.is_initialized():
            dist.all_reduce(seconds, dist.ReduceOp.MAX)
        if seconds > _WINDOW_S / 5:
            return seconds.item() / count
        count *= 4


def measure(
    step: Callable[[], object],
    work: float,
    units: str,
    seconds: float,
    device: torch.device,
    after_window: Callable[[], None] = lambda: None,
) -> int:
    """Give a rate for each window. `work` is what all ranks do in a step. Returns the steps timed."""
    step_s = warm_up(step, device)
    steps = math.ceil(_WINDOW_S / step_s)
    windows = max(_FEWEST_WINDOWS, round(seconds / (steps * step_s)))
    began = time.perf_counter()
    for window in range(windows):
        spent = timed(step, steps, device)
        after_window()
        if rank() == 0:
            give(task="train", work=steps * work, seconds=spent, units=units)
            give(progress=[window + 1, windows])
    if rank() == 0:
        overall = windows * steps * work / (time.perf_counter() - began)
        print(f"{overall:.6g} {units}, with the time between windows")
    return windows * steps
