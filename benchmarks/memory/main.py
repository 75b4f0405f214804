"""Memory bandwidth: c = a + b over arrays far larger than the caches, on every core."""

import argparse
import os
import threading
import time

import numpy as np
from giving import give
from quickkit import WINDOW_S


class Worker(threading.Thread):
    """Adds its own arrays again and again. NumPy releases the GIL while it does.

    It never waits for the others. Threads that sleep between steps are often woken on cores that
    share a path to memory, and may stay there for a whole job at two thirds of the bandwidth.
    """

    def __init__(self, length: int, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.arrays = np.empty((3, length))  # whose pages go to the node that first writes them
        self.is_warm = threading.Event()
        self.done = (0, 0.0)  # its steps, and when the last of them ended
        self._stop_signal = stop

    def run(self) -> None:
        self.arrays[:] = [[1.0], [2.0], [0.0]]
        while not self._stop_signal.is_set():
            np.add(self.arrays[0], self.arrays[1], out=self.arrays[2])
            self.done = (self.done[0] + 1, time.perf_counter())
            self.is_warm.set()


def next_window(workers: list[Worker]) -> float:
    """Wait until every worker has finished a step, and return their gigabytes a second."""
    before = after = [worker.done for worker in workers]
    while any(then == now for then, now in zip(before, after, strict=True)):
        time.sleep(WINDOW_S)
        after = [worker.done for worker in workers]
    steps_a_second = sum(
        (steps_now - steps_then) / (now - then)
        for (steps_then, then), (steps_now, now) in zip(before, after, strict=True)
    )
    # Two reads and a write for each element, as the STREAM benchmark counts.
    return steps_a_second * workers[0].arrays.nbytes / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1536, help="of the three arrays together")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()

    stop, length = threading.Event(), args.mebibytes * 2**20 // (3 * 8 * args.threads)
    workers = [Worker(length, stop) for _ in range(args.threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.is_warm.wait()
    began = time.perf_counter()
    while (spent := time.perf_counter() - began) < args.seconds:
        rate = next_window(workers)
        seconds = time.perf_counter() - began - spent
        give(task="train", work=rate * seconds, seconds=seconds, units="GB/s")
        give(step_time=args.threads * workers[0].arrays.nbytes / 1e9 / rate, units="s")
        give(progress=[min(spent + seconds, args.seconds), args.seconds])
    stop.set()
    for worker in workers:
        worker.join()
    if not all((worker.arrays[2] == 3).all() for worker in workers):
        raise SystemExit("The sums are wrong.")


if __name__ == "__main__":
    main()
