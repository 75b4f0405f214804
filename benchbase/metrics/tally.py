"""All that matters in one job's events, in bounded memory. Live runs and reports share it."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from benchbase.core import limits
from benchbase.core.events import Event
from benchbase.core.records import replace
from benchbase.core.text import printable, shorten
from benchbase.metrics.devices import DeviceUse
from benchbase.metrics.reading import RULES_VERSION, Curve, Reading
from benchbase.metrics.units import converted, parse_unit
from benchbase.stats.series import BucketSeries, Moments

_NUMBERS = (float, int)
_LARGEST = 1e150  # its square is still finite
_INSTANT_S = 1e-9
_KEPT_LINES = 200
_KEPT_MESSAGES = 50
_EARLIEST_CLOCK = 1e9  # a smaller `time` is a duration
_RATE_KEYS = frozenset(["task", "rate", "units", "time", "timed_by"])
_NOT_METRICS = _RATE_KEYS | {"progress", "warmup_rate", "step", "epoch", "$queued"}


class Stream(NamedTuple):
    task: str
    units: str
    timed_by: bool  # by our instrument, from voir.iterate

    @property
    def is_of_times(self) -> bool:
        """Whether it gives the times of steps, in units such as s/it."""
        return parse_unit(self.units).nature == "time"


class _Batch(NamedTuple):
    """What one batch of events adds. A position is an event's number within the job."""

    # By the fields of a Stream: each rate with its time, position and seconds, as BucketSeries takes them.
    rates: dict[tuple[str, str, bool], list[tuple[float, float, int, float]]]
    values: dict[str, list[tuple[float, int]]]  # with their positions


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
        self.rates: dict[Stream, BucketSeries] = {}
        self.invalid_rates = self.invalid_train_rates = 0
        self.invalid_values: set[str] = set()
        self.values: dict[str, BucketSeries] = {}
        self.units: dict[str, str] = {}
        self.shared_units: set[str] = set()  # metrics whose units came with several numbers
        self.skipped_rates: list[int] = []  # the first and last position of voir.options.skip's
        self.extracted: dict[str, dict[str, Any]] = {}  # the `metric` events
        self.reading: Reading | None = None
        # What an earlier release took from the job's output, by rules that have changed since.
        self.outdated_rules: set[str] = set()
        self.has_outdated_reading = False
        self.curves: dict[str, Curve] = {}  # its reader's, and those that it gave
        self.hosts_by_rank: dict[int, str] = {}  # of a job that mpirun or srun spread
        self.sizes: dict[str, Any] = {}
        self.tuning: dict[str, Any] | None = None  # what a search inside the model found
        self.devices: dict[str, DeviceUse] = defaultdict(DeviceUse)
        self.latest_rate: tuple[float, str] | None = None
        self.progress: float | None = None
        self.stage: str | None = None  # what a search inside the model is trying
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        # As milabench counts: every rate of the task "train", and whether a loss was NaN.
        self.train_rates = Moments()
        self.nan_loss = False
        self.finished = False  # voir got to its last phase
        self._events = 0

    @property
    def printed(self) -> str:
        """The end of its output, where the events hold it, as milabench's do."""
        return "".join(self._lines)

    def add(self, events: list[Event]) -> None:
        batch = self._read(events)
        for key, samples in batch.rates.items():
            stream = Stream(*key)
            if stream in self.rates or len(self.rates) < limits.JOB_METRICS:
                self.rates[stream] = self.rates.get(stream) or BucketSeries()
                self.rates[stream].extend(*zip(*samples, strict=True))
            if stream == self.main_stream():
                self.latest_rate = (samples[-1][0], stream.units)
        for name, pairs in batch.values.items():
            if name in self.values or len(self.values) < limits.JOB_METRICS:
                numbers, positions = zip(*pairs, strict=True)
                self.values[name] = self.values.get(name) or BucketSeries()
                self.values[name].extend(numbers, positions=positions)

    def _read(self, events: list[Event]) -> _Batch:
        """Take in all but the series of numbers, and return those.

        This loop is half of a report's time, so the usual rate takes the fewest steps and no call.
        """
        batch = _Batch(rates=defaultdict(list), values=defaultdict(list))
        train_rates = []
        nan = math.nan
        last_task = last_units = last_timed = None
        for position, event in enumerate(events, self._events):
            data = event.data
            if event.event != "data":
                self._note(event.event, data)
                continue
            if type(data) is not dict:
                continue
            seconds = nan
            if "seconds" in data and "work" in data:
                data, seconds = _as_rate(data)
            if "rate" in data:
                rate = data["rate"]
                task = data.get("task")
                units = data.get("units")
                is_number = type(rate) is float or type(rate) is int
                is_valid = is_number and 0.0 <= rate < _LARGEST
                if task == "train" and (is_valid or (is_number and not abs(rate) > _LARGEST)):
                    train_rates.append(rate)
                # Rank 0 reports for all ranks; after a stop the program is shutting down.
                if event.rank or self.stopped:
                    pass
                elif is_valid:
                    timed = "timed_by" in data
                    time = data.get("time")
                    if type(time) is not float or time < _EARLIEST_CLOCK:
                        time = event.time or time  # when it was given, or read
                    if task != last_task or units != last_units or timed is not last_timed:
                        last_task, last_units, last_timed = task, units, timed
                        samples = batch.rates[str(task or ""), str(units or ""), timed]
                    samples.append((rate, time if type(time) is float else nan, position, seconds))
                else:
                    self.invalid_rates += 1
                    self.invalid_train_rates += task == "train"
                if (len(data) == 3 and task and units) or _RATE_KEYS.issuperset(data):
                    continue  # it holds nothing but the rate
            self._other_data(data, position, batch, is_main=not event.rank)
        self._events += len(events)
        self.train_rates.extend(train_rates)
        return batch

    def _in_its_first_units(self, name: str, value: float, data: dict[str, Any]) -> float:
        """Return a value in the units that its metric first came in, if it can be converted."""
        units = str(data["units"])
        if name not in self.units and len(self.units) < limits.JOB_METRICS:
            self.units[name] = units
            if sum(type(data[key]) in _NUMBERS for key in data.keys() - _NOT_METRICS) > 1:
                self.shared_units.add(name)
        if self.units.get(name, units) == units or name in self.shared_units:
            return value
        same = converted(value, units, self.units[name])
        return value if same is None else same

    def _other_data(
        self, data: dict[str, Any], position: int, batch: _Batch, is_main: bool
    ) -> None:
        for name, value in data.items():
            if type(value) in _NUMBERS and name not in _NOT_METRICS:
                if not abs(value) < _LARGEST:
                    self.nan_loss |= name == "loss" and type(value) is float and math.isnan(value)
                    if len(self.invalid_values) < limits.JOB_METRICS or name.endswith("loss"):
                        self.invalid_values.add(name)
                elif is_main:
                    has_units = "units" in data and "rate" not in data and "warmup_rate" not in data
                    number = self._in_its_first_units(name, value, data) if has_units else value
                    batch.values[name].append((number, position))
            elif name == "warmup_rate" and is_main and not (self.rates or batch.rates):
                first = self.skipped_rates[0] if self.skipped_rates else position
                self.skipped_rates = [first, position]
            elif name == "progress" and is_main:
                self._progress(value)
            elif name in ("gpudata", "devicedata") and type(value) is dict:
                self._device_readings(value, data.get("time"), batch)
            elif name == "sizes" and type(value) is dict and is_main:
                self.sizes.update(value)

    def _device_readings(self, readings: dict[str, Any], time: Any, batch: _Batch) -> None:
        rates_seen = sum(series.count for series in self.rates.values())
        rates_seen += sum(map(len, batch.rates.values()))
        for device, reading in readings.items():
            if type(reading) is dict:
                self.devices[device].add(reading, time, rates_seen)

    def _progress(self, value: Any) -> None:
        match value:
            case [int() | float() as done, int() | float() as total] if 0 <= done <= total > 0:
                self.progress = done / total

    def _note(self, kind: str, data: Any) -> None:
        """Take in an event of any kind but `data`."""
        if kind == "line":
            if type(data) is str:
                self._lines.append(data[-1000:])
            return
        fields = data if type(data) is dict else {}
        self._note_the_course(kind, fields)
        self._note_a_remark(kind, fields)
        self._note_a_result(kind, fields)

    def _note_the_course(self, kind: str, data: dict[str, Any]) -> None:
        """Take in an event that tells how the job began, where it ran or how it ended."""
        if kind == "config":
            self.config = data
        elif kind == "start":
            self.start = data
            self.starts += 1
        elif kind == "end":
            self.end = data
        elif kind == "stop":
            self.stopped = True
            self.abandoned |= "abandoned" in data
        elif kind == "rank" and type(data.get("rank")) is int:
            self.hosts_by_rank[data["rank"]] = shorten(printable(str(data.get("host"))), 255)
        elif kind == "phase":
            self.finished |= data.get("name") == "finalize"

    def _note_a_remark(self, kind: str, data: dict[str, Any]) -> None:
        """Take in an event that holds an error or a message."""
        if kind == "error" and data.get("type") != "SystemExit":
            self.error = self.error or _described(data)
        elif kind == "overseer_error":
            self.instrument_error = self.instrument_error or _described(data)
        elif kind == "stage":
            self.stage = _message(data)
        elif kind == "skip":
            self.skip_reason = _message(data) or "the benchmark gave no reason"
        elif kind == "format_error":
            self.unreadable_records += 1
        elif kind == "message" and len(self.messages) < _KEPT_MESSAGES:
            self.messages.append(_message(data))

    def _note_a_result(self, kind: str, data: dict[str, Any]) -> None:
        """Take in an event that holds something measured."""
        if kind == "usage":
            self._add_usage(data)
        elif kind == "tuning":
            self.tuning = data
        elif kind == "metric" and type(data.get("value")) in _NUMBERS:
            self.extracted[str(data.get("name"))] = data
            if data.get("version") != RULES_VERSION or "units" not in data:
                self.outdated_rules.add(str(data.get("name")))
        elif kind == "reading":
            with suppress(msgspec.ValidationError):  # the job then lacks its value, and fails
                self.take_reading(msgspec.convert(data, Reading))
                self.has_outdated_reading = data.get("version") != RULES_VERSION
        elif kind == "curve" and len(self.curves) < limits.JOB_METRICS:
            try:
                self.curves[str(data.get("name"))] = msgspec.convert(data, Curve)
            except msgspec.ValidationError:
                self.unreadable_records += 1

    def _add_usage(self, of_a_rank: dict[str, Any]) -> None:
        if any(type(of_a_rank.get(key)) not in _NUMBERS for key in ("cpu_time", "peak_memory")):
            return
        usage = self.own_usage
        usage["cpu_time"] = usage.get("cpu_time", 0) + of_a_rank["cpu_time"]
        usage["peak_memory"] = max(usage.get("peak_memory", 0), of_a_rank["peak_memory"])

    def take_reading(self, reading: Reading) -> None:
        """Take a reading in place of any earlier one, and of that one's sizes and curves."""
        if self.reading:
            self.sizes = {
                name: size for name, size in self.sizes.items() if name not in self.reading.sizes
            }
            self.curves = {
                name: curve
                for name, curve in self.curves.items()
                if name not in self.reading.curves
            }
        self.reading = reading
        self.sizes.update(reading.sizes)
        self.curves.update(reading.curves)

    def mark_sizes_as_partial(self) -> None:
        self.reading = self.reading and replace(self.reading, sizes_are_partial=True)

    def main_stream(self) -> Stream | None:
        """Return the rates of the task "train", or else the first task's.

        A rate that the script gave comes before one that we timed.
        """
        candidates = [
            stream
            for stream in self.rates
            if stream.task == "train" or not self.invalid_train_rates
        ]
        return min(
            candidates, key=lambda stream: (stream.task != "train", stream.timed_by), default=None
        )


def _message(data: dict[str, Any]) -> str:
    """Return an event's message on one line, since it is shown inside a sentence."""
    return shorten(" ".join(printable(str(data.get("message", ""))).split()), 500)


def _described(error: dict[str, Any]) -> str:
    return f"{shorten(printable(str(error.get('type'))), 80)}: {_message(error)}".rstrip(": ")


def _as_rate(data: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """Return a window's `work` and `seconds` as a rate and a duration, unless they mean something else."""
    work = data["work"]
    seconds = data["seconds"]
    rate = math.nan
    if all(type(part) in _NUMBERS and 0 <= part < _LARGEST for part in (work, seconds)):
        seconds = max(seconds, _INSTANT_S)
        rate = work / seconds
    stated = data.get("rate", data.get("warmup_rate"))
    if stated is None:
        is_window = "task" in data
    else:
        is_window = type(stated) in _NUMBERS and 0.99 * rate <= stated <= 1.01 * rate
    if not is_window:
        return data, math.nan
    rest = {key: value for key, value in data.items() if key not in ("work", "seconds")}
    return (rest if "warmup_rate" in rest else {"rate": rate, **rest}), seconds


def given_values(batches: Iterable[list[Event]], name: str, start: float) -> Iterator[float]:
    """Yield each value of one metric from the position `start` on, from a second reading of a job."""
    tally = Tally()
    for events in batches:
        yield from (
            value for value, position in tally._read(events).values[name] if position >= start
        )
