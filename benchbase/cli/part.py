"""Run one part of a run. The batch scripts and ssh sessions of `bench run --on` call this."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

EXAMPLE = "bench part RUN_DIRECTORY a0"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path)
    parser.add_argument("part")


def execute(arguments: Namespace) -> int:
    from benchbase.api.part import run_part

    return int(not run_part(arguments.run, arguments.part, arguments.progress, arguments.secrets))
