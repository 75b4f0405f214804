"""One device's readings during a job."""

import math
from collections import Counter
from typing import Any

from benchbase.stats.series import BucketSeries, Moments


def _number(value: Any) -> float | None:
    """Return a reading if it is one. Negative values are how some samplers spell "not supported"."""
    return value if type(value) in (int, float) and 0 <= value < math.inf else None


class DeviceUse:
    def __init__(self) -> None:
        self.load = BucketSeries()
        self.load_while_measuring = Moments()
        self.power_while_measuring = Moments()
        self.peak_memory_mib: float | None = None
        self.total_memory_mib: float | None = None
        self.peak_temperature_c: float | None = None
        self.energy_j: float | None = None
        self.throttle_samples = 0
        self.throttled: Counter[str] = Counter()
        self._rates_seen = 0
        self._start_again_after_a_rate()
        self._last_power: tuple[float, float] | None = None

    def _start_again_after_a_rate(self) -> None:
        self._load_since_rate = Moments()
        self._power_since_rate = Moments()

    def add(self, reading: dict[str, Any], time: Any, rates_seen: int) -> None:
        """Take one reading. A job counts as measuring between its first rate and its last."""
        if rates_seen > self._rates_seen > 0:
            self.load_while_measuring.merge(self._load_since_rate)
            self.power_while_measuring.merge(self._power_since_rate)
        if rates_seen > self._rates_seen:
            self._start_again_after_a_rate()
        self._rates_seen = rates_seen
        time = _number(time)
        memory = reading.get("memory")
        if (load := _number(reading.get("load"))) is not None:
            self.load.extend([load], [] if time is None else [time])
            self._load_since_rate.extend([load])
        if isinstance(memory, list) and memory and (used := _number(memory[0])) is not None:
            self.peak_memory_mib = max(used, self.peak_memory_mib or 0)
            self.total_memory_mib = _number(memory[1]) if len(memory) > 1 else None
        if (temperature := _number(reading.get("temperature"))) is not None:
            self.peak_temperature_c = max(temperature, self.peak_temperature_c or 0)
        if isinstance(reasons := reading.get("throttled"), list):
            self.throttle_samples += 1
            self.throttled.update(map(str, reasons))
        if (power := _number(reading.get("power"))) is not None:
            self._power_since_rate.extend([power])
            if time is not None:
                self._integrate(time, power)

    def _integrate(self, time: float, power: float) -> None:
        if self._last_power and time > self._last_power[0]:
            then, earlier = self._last_power
            self.energy_j = (self.energy_j or 0) + (time - then) * (power + earlier) / 2
        self._last_power = (time, power)
