"""What prepare.py and main.py must agree on."""

import argparse
import os
from pathlib import Path

BLOCK_BYTES = 2**20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--mebibytes", type=int, default=256, help="the file's size")
    parser.add_argument("--seconds", type=float, default=3)
    return parser.parse_args()


def data_file(mebibytes: int) -> Path:
    return Path(os.environ["BENCHBASE_DIR_DATA"], "disk", f"{mebibytes}MiB.bin")
