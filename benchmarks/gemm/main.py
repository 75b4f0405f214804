"""Dense matrix multiplication through NumPy's BLAS, on synthetic matrices."""

import argparse

import numpy as np
from quickkit import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="rows and columns")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()

    generator = np.random.default_rng(0)
    left, right = generator.random((2, args.size, args.size), dtype=args.dtype)
    product = np.empty_like(left)
    measure(
        lambda: np.matmul(left, right, out=product), 2 * args.size**3 / 1e9, "GFLOP/s", args.seconds
    )

    # Freivalds' check: a wrong product almost surely disagrees on a random vector.
    probe = generator.random(args.size)
    np.testing.assert_allclose(product @ probe, left @ (right @ probe), rtol=1e-3)


if __name__ == "__main__":
    main()
