"""Make a folder with a working benchmark, and a suite that runs it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

USAGE = "NAME"
EXAMPLE = "bench new mybench && bench run --config mybench/suite.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", type=Path, help="the new folder; its last part names the benchmark"
    )


def execute(arguments: Namespace) -> int:
    import shlex

    from benchbase.suite.scaffold import scaffold

    suite = scaffold(arguments.name)
    print(f"Made {arguments.name}. Edit its main.py, and run it with:")
    print(f"  bench run --config {shlex.quote(str(suite))}")
    return 0
