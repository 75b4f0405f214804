"""An instrument that runs PyTorch's profiler over a few of a benchmark's steps."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any, Callable, Iterator

_FEWEST_STEPS = 3
_MOST_STEPS = 100
_ENOUGH_S = 0.5


def trace_operators(folder: str) -> Callable[[Any], Iterator[Any]]:
    def instrument(overseer: Any) -> Iterator[Any]:
        yield overseer.phases.init
        tracer = _Tracer(os.path.join(folder, os.urandom(6).hex()))
        overseer.given.subscribe(tracer.receive)
        yield overseer.phases.run_script
        tracer.finish()

    return instrument


class _Tracer:
    """Profiles from the end of one step to the end of a later one. A step is what gives a rate."""

    def __init__(self, stem: str) -> None:
        self._stem = stem
        self._steps = 0
        self._is_done = False
        self._profiler: Any = None

    def receive(self, record: dict[str, Any]) -> None:
        ends_a_step = "rate" in record or {"work", "seconds"} <= record.keys()
        ends_a_step = ends_a_step or record.get("$wrap", {}).get("step") == "end"
        if self._is_done or not ends_a_step or "torch" not in sys.modules:
            return
        if self._profiler is None:
            self._profiler = sys.modules["torch"].profiler.profile()
            self._profiler.start()
            self._began = time.perf_counter()
            return
        self._steps += 1
        is_enough = self._steps >= _FEWEST_STEPS and time.perf_counter() - self._began > _ENOUGH_S
        if is_enough or self._steps >= _MOST_STEPS:
            self.finish()

    def finish(self) -> None:
        if self._is_done or self._profiler is None:
            return
        self._is_done = True
        seconds = time.perf_counter() - self._began
        self._profiler.stop()
        if self._steps:
            self._profiler.export_chrome_trace(f"{self._stem}.trace")
            with open(f"{self._stem}.operators", "w") as file:
                json.dump([seconds, _own_seconds(self._profiler.key_averages())], file)


def _own_seconds(events: Any) -> dict[str, float]:
    """Return each operator's own time, on the GPU if that did any work.

    In a CUDA graph the kernels belong to no operator, so they are listed instead.
    """
    operators = [event for event in events if event.device_type.name == "CPU"]
    kernels = [event for event in events if event.device_type.name != "CPU"]
    if not kernels:
        return {event.key: event.self_cpu_time_total / 1e6 for event in operators}
    by_operator = {event.key: event.self_device_time_total / 1e6 for event in operators}
    by_kernel = {event.key: event.self_device_time_total / 1e6 for event in kernels}
    return by_operator if sum(by_operator.values()) > sum(by_kernel.values()) / 2 else by_kernel
