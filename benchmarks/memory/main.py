"""Memory bandwidth: c = a + b over arrays far larger than the caches, on every core."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from quickkit import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1536, help="of the three arrays together")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()

    length = args.mebibytes * 2**20 // (3 * 8 * args.threads)
    with ThreadPoolExecutor(args.threads) as pool:  # NumPy releases the GIL
        parts = list(
            pool.map(lambda _: np.full((3, length), [[1.0], [2.0], [0.0]]), range(args.threads))
        )

        def add() -> None:
            list(pool.map(lambda part: np.add(part[0], part[1], out=part[2]), parts))

        # Two reads and a write for each element, as the STREAM benchmark counts.
        measure(add, sum(part.nbytes for part in parts) / 1e9, "GB/s", args.seconds)
    if not all((part[2] == 3).all() for part in parts):
        raise SystemExit("The sums are wrong.")


if __name__ == "__main__":
    main()
