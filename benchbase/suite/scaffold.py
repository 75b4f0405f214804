"""The files of a new benchmark."""

import json
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.text import name_problem

_MAIN = '''\
"""Sorts a list of random numbers. Put your own work in its place."""

import argparse
import random
import time

from giving import give


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()

    generator = random.Random(0)
    numbers = [generator.random() for _ in range(args.size)]
    for step in range(args.steps):
        began = time.perf_counter()
        sorted(numbers)
        seconds = time.perf_counter() - began
        give(task="train", work=args.size, seconds=seconds, units="items/s")
        give(progress=[step + 1, args.steps])


if __name__ == "__main__":
    main()
'''
_REQUIREMENTS = "# One package a line, such as numpy. voir is added for you.\n"
_SUITE = """\
{name}:
  definition: .
  argv:
    --size: 100000
  max_duration: 600
"""


def scaffold(folder: Path) -> Path:
    """Write a new benchmark into the folder, and return its suite file."""
    name = folder.name
    problem = name_problem(name)
    if not problem and (name.startswith(("_", "*")) or name == "include"):
        problem = "suites reserve it"
    if problem:
        raise BenchError(f"'{name}' cannot name a benchmark: {problem}. Choose a plain name.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BenchError(f"{folder} already exists. Choose another name.")
    key = name if name.replace("-", "_").isidentifier() else json.dumps(name, ensure_ascii=False)
    files = {
        "main.py": _MAIN,
        "requirements.in": _REQUIREMENTS,
        "suite.yaml": _SUITE.format(name=key),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8")
    return folder / "suite.yaml"
