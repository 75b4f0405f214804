"""The measuring loop of the quick suite's benchmarks."""

import time
from collections.abc import Callable

from giving import give

WINDOW_S = 0.1


def measure(step: Callable[[], object], work: float, units: str, seconds: float) -> None:
    """Call `step`, which does `work`, for about `seconds`. Gives one rate for each window."""
    step()  # the first call pays for page faults and thread start-up
    spent = 0.0
    while spent < seconds:
        steps, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < WINDOW_S:
            step()
            steps += 1
        spent += elapsed
        give(task="train", work=steps * work, seconds=elapsed, units=units)
        give(step_time=elapsed / steps, units="s")
        give(progress=[min(spent, seconds), seconds])
