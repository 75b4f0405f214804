"""auto(...), auto_batch(...) and expr(...) in an argument."""

import math
import re
import statistics
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.expressions import Expression
from benchbase.core.machine import Machine
from benchbase.suite.model import Benchmark
from benchbase.suite.scaling import BatchScaling, mebibytes, read_scaling
from benchbase.suite.system import SizerOptions

CALL = re.compile(r"([^=]*=)?((?:auto|auto_batch|expr)\(.*\))", re.DOTALL)
_HEADROOM = 0.1
_FARTHEST = 2  # times the largest batch that was measured


def evaluated(word: str, benchmark: Benchmark, machine: Machine) -> str:
    """Return the word with its call evaluated. A word without one is kept.

    The call is the whole word, or what follows its first `=`.
    """
    if not (call := CALL.fullmatch(word)):
        return word
    functions = {
        "auto": lambda value, default: value if benchmark.system.options.cpu.enabled else default,
        "auto_batch": lambda default: _batch_size(default, benchmark, machine),
        "expr": lambda value: value,
    }
    option, source = call.groups("")
    expression = Expression(source, names=(), functions=functions)
    return f"{option}{expression({})}"


def _batch_size(default: int, benchmark: Benchmark, machine: Machine) -> int:
    sizer = benchmark.system.options.sizer
    if not sizer.auto:
        return default
    if sizer.mult is not None or sizer.add is not None:
        return max(1, int(default * (sizer.mult or 1)) + (sizer.add or 0))
    if sizer.batch_size:
        return sizer.batch_size
    scaling = read_scaling(_scaling_file(benchmark, machine)).get(benchmark.name)
    if scaling is None:
        return default
    if sizer.optimized and scaling.optimized:
        return scaling.optimized
    room = _room_mib(benchmark, machine)
    if sizer.optimized:
        fitting = [
            (rate, size) for size, memory, rate in scaling.observations if rate and memory < room
        ]
        return max(fitting)[1] if fitting else default
    return _interpolated_size(scaling, room, sizer) or default


def _interpolated_size(scaling: BatchScaling, room_mib: float, sizer: SizerOptions) -> int | None:
    """Return the batch size that fills the room, by a straight line through the observations."""
    sizes = [observation.batch_size for observation in scaling.observations]
    memories = [observation.memory_mib for observation in scaling.observations]
    if min(len(set(sizes)), len(set(memories))) < 2:
        return None
    slope, intercept = statistics.linear_regression(memories, sizes)
    if slope <= 0:
        return None
    size = max(1, min(math.ceil(slope * room_mib + intercept - 0.5), _FARTHEST * max(sizes)))
    if sizer.power:
        return int(sizer.power ** math.floor(math.log(size, sizer.power) + 1e-9))
    multiple = sizer.multiple or 1
    return size if size < multiple else size // multiple * multiple


def _room_mib(benchmark: Benchmark, machine: Machine) -> float:
    """Return the memory that a batch may fill. A capacity that the user wrote is taken as it is."""
    stated = benchmark.system.options.sizer.capacity or benchmark.system.gpu.capacity or "all"
    if stated.lower() != "all":
        return mebibytes(stated)
    sizes = [device.memory_bytes for device in machine.devices if device.memory_bytes]
    if not sizes:
        raise BenchError(
            "There is no GPU to size the batch for. Set sizer.capacity, such as 80GiB."
        )
    return (1 - _HEADROOM) * min(sizes) / 2**20


def _scaling_file(benchmark: Benchmark, machine: Machine) -> Path:
    """Return the file that sizer.config names, or else the checkout's file for this GPU."""
    if named := benchmark.system.options.sizer.config:
        return Path(named)
    product = machine.devices[0].name if machine.devices else ""
    for parent in (benchmark.definition or Path()).parents:
        files = list(parent.glob("config/scaling/*.yaml"))
        for_this_gpu = [file for file in files if file.stem in product]
        for_any_gpu = [file for file in files if file.stem == "default"]
        if fitting := for_this_gpu or for_any_gpu:
            return fitting[0]
    raise BenchError("The sizer has no scaling file. Name one in sizer.config.")
