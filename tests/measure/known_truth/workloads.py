"""Loops that sleep in known patterns. Each prints its own work over its own time."""

import sys
import time

import voir
from giving import give

STEADY = [(32, 0.02)] * 100
PATTERNS = {
    "steady": STEADY,
    "stalls": [(32, 0.2 if step % 10 == 9 else 0.02) for step in range(100)],
    "stalls-first": [(32, 0.3 if step % 25 == 0 else 0.02) for step in range(100)],
    "instant": [(32, 0 if step == 30 else 0.02) for step in range(50)],
    "batches": [(size, 0.02 + size * 0.0005) for size in [1, 1, 1, 200] * 20],
    "throttled": [(32, 0.02)] * 50 + [(32, 0.03)] * 150,
    "clocked": [(work, 0.1) for work in [100, 100, 20, 100, 0, 100] * 6],
    "warm-up": STEADY,
}


def main(pattern: str, how: str) -> None:
    warm_up = [(32, 0.3)] * 5 if pattern == "warm-up" else []
    steps = warm_up + PATTERNS[pattern]
    if how == "iterate":
        steps = voir.iterate("train", steps, report_batch=True, batch_size=lambda step: step[0])
    taken = []
    for work, pause in steps:
        began = time.perf_counter()
        time.sleep(pause)
        seconds = time.perf_counter() - began
        taken.append((work, seconds))
        if how == "rates":
            give(task="train", rate=work / seconds, units="items/s")
        elif how == "windows":
            give(task="train", work=work, seconds=seconds, units="items/s")
    work, seconds = map(sum, zip(*taken[len(warm_up) :], strict=True))
    print(work / seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
