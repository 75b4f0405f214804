"""Run each benchmark's prepare.py into the shared data folder, after any missing install."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import install

EXAMPLE = "bench prepare --select digits"


def add_arguments(parser: ArgumentParser) -> None:
    install.add_set_up(parser)


def execute(arguments: Namespace) -> int:
    return install.execute_set_up(arguments, prepare=True)
