"""All that matters in one job's events, in bounded memory. Live runs and reports share it."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

from benchbase.core import limits
from benchbase.core.jobs import Event
from benchbase.core.text import printable, shorten
from benchbase.metrics.devices import DeviceUse
from benchbase.stats.series import Moments, Series

_NUMBERS = (float, int)
_LARGEST = 1e150  # its square is still finite
_RATE_KEYS = frozenset(["task", "rate", "units", "time", "timed_by"])
_NOT_METRICS = _RATE_KEYS | {"progress", "warmup_rate", "step", "epoch", "$queued"}


class Stream(NamedTuple):
    task: str
    units: str
    timed_by: bool  # by our instrument, from voir.iterate


class Tally:
    def __init__(self) -> None:
        self.config: dict[str, Any] = {}
        self.start: dict[str, Any] = {}
        self.end: dict[str, Any] = {}
        self.own_usage: dict[str, float] = {}  # as its ranks reported it
        self.starts = 0
        self.stopped = False
        self.abandoned = False  # stopped by a tuner, as a clear loser
        self.error: str | None = None
        self.instrument_error: str | None = None
        self.skip_reason: str | None = None
        self.messages: list[str] = []
        self.unreadable_records = 0
        self.rates: dict[Stream, Series] = {}
        self.invalid_rates = self.invalid_train_rates = 0
        self.invalid_values: set[str] = set()
        self.values: dict[str, Moments] = {}
        self.units: dict[str, str] = {}
        self.extracted: dict[str, float] = {}
        self.sizes: dict[str, Any] = {}
        self.tuning: dict[str, Any] | None = None  # what a search inside the model found
        self.devices: dict[str, DeviceUse] = defaultdict(DeviceUse)
        self.latest_rate: tuple[float, str] | None = None
        self.progress: float | None = None
        # As milabench counts: every rate of the task "train", and whether a loss was NaN.
        self.train_rates = Moments()
        self.nan_loss = False

    def add(self, events: list[Event]) -> None:
        rates: dict[Any, tuple[list[float], list[float | None]]] = {}
        values: dict[str, list[float]] = defaultdict(list)
        train_rates = []
        for event in events:
            data = event.get("data")
            if event["event"] != "data":
                self._note(event["event"], data if type(data) is dict else {})
                continue
            if type(data) is not dict:
                continue
            if "rate" in data:
                rate, task = data["rate"], data.get("task")
                is_number = type(rate) in _NUMBERS
                if task == "train" and is_number and not abs(rate) > _LARGEST:
                    train_rates.append(rate)
                # Rank 0 reports for all ranks; after a stop the program is shutting down.
                if "rank" in event or self.stopped:
                    pass
                elif is_number and 0 <= rate < _LARGEST:
                    key = (str(task or ""), str(data.get("units") or ""), "timed_by" in data)
                    if key not in rates:
                        rates[key] = ([], [])
                    numbers, times = rates[key]
                    numbers.append(rate)
                    times.append(event.get("time") or data.get("time"))
                else:
                    self.invalid_rates += 1
                    self.invalid_train_rates += task == "train"
                if _RATE_KEYS.issuperset(data):
                    continue
            self._other_data(data, values, rates, is_main="rank" not in event)
        self.train_rates.extend(train_rates)
        self._fold(rates, values)

    def _fold(self, rates: dict[Any, Any], values: dict[str, list[float]]) -> None:
        for key, (numbers, times) in rates.items():
            stream = Stream(*key)
            if stream in self.rates or len(self.rates) < limits.JOB_METRICS:
                self.rates.setdefault(stream, Series()).extend(numbers, times)
            if stream == self.main_stream():
                self.latest_rate = (numbers[-1], stream.units)
        for name, numbers in values.items():
            if name in self.values or len(self.values) < limits.JOB_METRICS:
                self.values.setdefault(name, Moments()).extend(numbers)

    def _other_data(
        self,
        data: dict[str, Any],
        values: dict[str, list[float]],
        rates: dict[Any, Any],
        is_main: bool,
    ) -> None:
        for name, value in data.items():
            if type(value) in _NUMBERS and name not in _NOT_METRICS:
                if not abs(value) < _LARGEST:
                    self.nan_loss |= name == "loss" and type(value) is float and math.isnan(value)
                    if len(self.invalid_values) < limits.JOB_METRICS or name.endswith("loss"):
                        self.invalid_values.add(name)
                elif is_main:
                    values[name].append(value)
                    if (
                        "units" in data
                        and "rate" not in data
                        and len(self.units) < limits.JOB_METRICS
                    ):
                        self.units.setdefault(name, str(data["units"]))
            elif name == "progress" and is_main:
                self._progress(value)
            elif name in ("gpudata", "devicedata") and type(value) is dict:
                seen = sum(series.count for series in self.rates.values())
                seen += sum(len(numbers) for numbers, _ in rates.values())
                for device, reading in value.items():
                    if type(reading) is dict:
                        self.devices[device].add(reading, data.get("time"), seen)
            elif name == "sizes" and type(value) is dict and is_main:
                self.sizes.update(value)

    def _progress(self, value: Any) -> None:
        match value:
            case [int() | float() as done, int() | float() as total] if 0 <= done <= total > 0:
                self.progress = done / total

    def _note(self, kind: str, data: dict[str, Any]) -> None:
        text = shorten(printable(str(data.get("message", ""))), 500)
        described = f"{shorten(printable(str(data.get('type'))), 80)}: {text}".rstrip(": ")
        if kind == "config":
            self.config = data
        elif kind == "start":
            self.start = data
            self.starts += 1
        elif kind == "end":
            self.end = data
        elif kind == "usage" and all(
            type(data.get(key)) in _NUMBERS for key in ("cpu_time", "peak_memory")
        ):
            self.own_usage["cpu_time"] = self.own_usage.get("cpu_time", 0) + data["cpu_time"]
            self.own_usage["peak_memory"] = max(
                self.own_usage.get("peak_memory", 0), data["peak_memory"]
            )
        elif kind == "stop":
            self.stopped = True
            self.abandoned |= "abandoned" in data
        elif kind == "error" and data.get("type") != "SystemExit":
            self.error = self.error or described
        elif kind == "overseer_error":
            self.instrument_error = self.instrument_error or described
        elif kind == "tuning":
            self.tuning = data
        elif kind == "skip":
            self.skip_reason = text or "the benchmark gave no reason"
        elif kind == "format_error":
            self.unreadable_records += 1
        elif kind == "message" and len(self.messages) < 50:
            self.messages.append(text)
        elif kind == "metric" and type(data.get("value")) in _NUMBERS:
            self.extracted[str(data.get("name"))] = data["value"]

    def main_stream(self) -> Stream | None:
        """The task "train", else the first; a rate that the script gave before one we timed."""
        candidates = [s for s in self.rates if s.task == "train" or not self.invalid_train_rates]
        return min(candidates, key=lambda s: (s.task != "train", s.timed_by), default=None)
