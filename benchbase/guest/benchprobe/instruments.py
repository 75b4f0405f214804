"""The instrument of a benchmark that has no voirfile: store all it gives, and time its steps."""

from __future__ import annotations

import os
import sys
import time
from typing import Any, Callable, Dict, Iterator

from voir.phase import StopProgram

Record = Dict[str, Any]
_SIMPLE = {str, int, float, bool, type(None)}
_CHECKS = ("eval", "val", "test", "warm")
_LARGEST_ARRAY = 1000


def default_instrument(options: Record) -> Callable[[Any], Iterator[Any]]:
    def instrument(overseer: Any) -> Iterator[Any]:
        yield overseer.phases.init
        recorder = _Recorder(overseer.log, options)
        overseer.given.subscribe(recorder.receive)
        yield overseer.phases.run_script
        recorder.finish()

    return instrument


class _Recorder:
    def __init__(self, log: Callable[[Record], None], options: Record) -> None:
        self._log = log
        self._interval = str(options.get("interval") or 1)
        self._skip = int(options.get("skip") or 0)
        self._stop = int(options.get("stop") or 0)
        self._timers: dict[Any, _StepTimer] = {}
        self._rates: dict[Any, int] = {}
        self._stopped = False

    def receive(self, record: Record) -> None:
        if "$wrap" in record:
            if record["$wrap"]["name"] == "step":
                self._time_step(record)
        elif "$event" not in record:  # voir logs events itself
            if not _SIMPLE.issuperset(map(type, record.values())):
                record = {key: _storable(value) for key, value in record.items()}
            self._store(record)

    def _time_step(self, record: Record) -> None:
        task = record.get("task")
        if task not in self._timers:
            self._timers[task] = _StepTimer(task, self._interval)
        if record["$wrap"]["step"] == "begin":
            # A step that knows its batch as it begins leaves the loading out.
            self._timers[task].begin(is_loaded=_has_batch(record))
        else:
            self._store(self._timers[task].end(_batch_size(record)))

    def _store(self, record: Record | None) -> None:
        if not record:
            return
        if "rate" not in record and _is_window(record):
            record = {**record, "rate": record["work"] / record["seconds"]}
        if "rate" in record:
            record = {**record, "$at": time.time()}  # it may be read much later
        if "rate" not in record or not (self._skip or self._stop):
            self._log(record)
            return
        stream = (str(record.get("task")), record.get("timed_by"))
        seen = self._rates[stream] = self._rates.get(stream, 0) + 1
        if seen <= self._skip:
            record = {
                ("warmup_rate" if key == "rate" else key): value for key, value in record.items()
            }
        self._log(record)
        tasks = {task for task, _ in self._rates}
        # A check on held-out data often comes before the training that is to be measured.
        is_headline = stream[0] == "train" or not (
            "train" in tasks or stream[0].startswith(_CHECKS)
        )
        if self._stop and is_headline and seen >= self._skip + self._stop and not self._stopped:
            self._stopped = True
            self._log({"$event": "stop"})
            # A rank that left would crash the others. The dispatcher ends them together.
            if os.environ.get("WORLD_SIZE", "1") == "1":
                raise StopProgram(None)

    def finish(self) -> None:
        for timer in self._timers.values():
            self._store(timer.close_window())


class _StepTimer:
    """Gives the rates of one task's steps, over windows of N steps or of "Ns" seconds."""

    def __init__(self, task: Any, interval: str) -> None:
        self._task = task
        self._by_time = interval.endswith("s")
        self._window = float(interval.rstrip("s"))
        self._open_window()

    def _open_window(self) -> None:
        self._steps = 0
        self._items = 0.0
        self._seconds = 0.0

    def begin(self, is_loaded: bool) -> None:
        self._is_loaded = is_loaded
        self._handling = sys.exc_info()[1]
        self._began = time.perf_counter()

    def end(self, items: float | None) -> Record | None:
        # A step left by `break` or an exception did not do its work, and would look very fast.
        if items is None or sys.exc_info()[1] is not self._handling:
            if self._steps and items is None:  # the loop is over, but not the work that it queued
                self._seconds += _wait_for_gpu()
            return None
        self._seconds += time.perf_counter() - self._began
        if self._is_loaded:  # or the GPU would work on, untimed, while the next batch loads
            self._seconds += _wait_for_gpu()
        self._steps += 1
        self._items += items
        full = (self._seconds if self._by_time else self._steps) >= self._window
        return self.close_window() if full else None

    def close_window(self) -> Record | None:
        if not self._steps:
            return None
        work = self._items
        seconds = self._seconds + _wait_for_gpu()
        self._open_window()
        rate = {"task": self._task, "rate": work / seconds, "units": "items/s"}
        return {**rate, "work": work, "seconds": seconds, "timed_by": "iterate"}


def _is_window(record: Record) -> bool:
    """Tell whether a record gives the work and the seconds of a task, from which a rate follows."""
    return (
        "task" in record
        and type(record.get("work")) in (int, float)
        and type(record.get("seconds")) in (int, float)
        and record["seconds"] != 0
    )


def _wait_for_gpu() -> float:
    """Wait until the work that PyTorch has queued is done, and return the seconds it took."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return 0.0
    began = time.perf_counter()
    cuda.synchronize()
    return time.perf_counter() - began


def _has_batch(record: Record) -> bool:
    return record.get("batch_size") is not None or record.get("batch") is not None


def _batch_size(record: Record) -> float | None:
    if record.get("batch_size") is not None:
        return float(record["batch_size"])
    batch = record.get("batch")
    if batch is None:
        return None
    if hasattr(batch, "keys") and len(batch):  # named tensors
        batch = batch[next(iter(batch.keys()))]
    elif isinstance(batch, (list, tuple)) and batch and _length(batch[0]):
        lengths = set(map(_length, batch))
        if len(batch) == 2 or (len(lengths) == 1 and _are_unlike(batch)):  # (inputs, targets, ...)
            batch = batch[0]
    return _length(batch) or 1


def _are_unlike(parts: Any) -> bool:
    """Tell whether parts differ in shape or type, as a batch's do and a list's samples do not."""
    forms = {(str(getattr(part, "shape", "")), str(getattr(part, "dtype", ""))) for part in parts}
    return len(forms) > 1


def _length(value: Any) -> int:
    if isinstance(value, (str, bytes, dict)) or getattr(value, "ndim", None) == 0:
        return 0
    return len(value) if hasattr(value, "__len__") else 0


def _storable(value: Any) -> Any:
    """Return a value in plain types, since voir drops a whole record for one tensor in it."""
    if type(value) in _SIMPLE:
        return value
    if isinstance(value, dict):
        return {str(key): _storable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_storable(item) for item in value]
    if hasattr(value, "tolist") and hasattr(value, "shape"):
        size = 1
        for extent in value.shape:
            size *= extent
        if size > _LARGEST_ARRAY:
            return f"<array of shape {tuple(value.shape)}>"
        return _storable(value.tolist())
    return float(value) if hasattr(value, "__float__") else str(value)[:200]
