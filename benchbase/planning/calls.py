"""auto(...), auto_batch(...) and expr(...) in an argument."""

import math
import re
import statistics
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.expressions import Expression
from benchbase.core.machine import Machine
from benchbase.suite.model import Benchmark
from benchbase.suite.scaling import Scaling, mebibytes, read_scaling
from benchbase.suite.system import SizerOptions

CALL = re.compile(r"([^=]*=)?((?:auto|auto_batch|expr)\(.*\))", re.DOTALL)
_HEADROOM = 0.1
_FARTHEST = 2  # times the largest batch that was measured


def evaluated(word: str, benchmark: Benchmark, machine: Machine) -> str:
    """The whole word is a call, or what follows its first `=` is. Any other word is kept."""
    if not (call := CALL.fullmatch(word)):
        return word
    functions = {
        "auto": lambda value, default: value if benchmark.system.options.cpu.enabled else default,
        "auto_batch": lambda default: _batch_size(default, benchmark, machine),
        "expr": lambda value: value,
    }
    return f"{call[1] or ''}{Expression(call[2], (), functions)({})}"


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
    return _on_the_line(scaling, room, sizer) or default


def _on_the_line(scaling: Scaling, room_mib: float, sizer: SizerOptions) -> int | None:
    sizes, memories = ([row[n] for row in scaling.observations] for n in (0, 1))
    if min(len(set(sizes)), len(set(memories))) < 2:
        return None
    slope, intercept = statistics.linear_regression(memories, sizes)
    if slope <= 0:
        return None
    size = max(1, min(math.ceil(slope * room_mib + intercept - 0.5), _FARTHEST * max(sizes)))
    if sizer.power:
        return int(sizer.power ** math.floor(math.log(size, sizer.power) + 1e-9))
    return int(size // (sizer.multiple or 1) * (sizer.multiple or 1) or size)


def _room_mib(benchmark: Benchmark, machine: Machine) -> float:
    """A capacity that the user wrote is taken as it is."""
    stated = benchmark.system.options.sizer.capacity or benchmark.system.gpu.capacity or "all"
    if stated.lower() != "all":
        return mebibytes(stated)
    if not (sizes := [d.memory_bytes for d in machine.devices if d.memory_bytes]):
        raise BenchError(
            "There is no GPU to size the batch for. Set sizer.capacity, such as 80GiB."
        )
    return (1 - _HEADROOM) * min(sizes) / 2**20


def _scaling_file(benchmark: Benchmark, machine: Machine) -> Path:
    """The option's; else the one in the checkout for this GPU."""
    if named := benchmark.system.options.sizer.config:
        return Path(named)
    product = machine.devices[0].name if machine.devices else ""
    for parent in (benchmark.definition or Path()).parents:
        files = sorted(parent.glob("config/scaling/*.yaml"), key=lambda f: f.stem not in product)
        if fitting := [file for file in files if file.stem in product or file.stem == "default"]:
            return fitting[0]
    raise BenchError("The sizer has no scaling file. Name one in sizer.config.")
