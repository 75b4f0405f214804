"""Pack a suite's code, wheels and prepared data, and benchbase itself, into one tar file.

It installs and prepares here first. `bench install --from FILE` sets it up on a machine that has
the same kind of processor and the same version of Python, and needs no network.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of

USAGE = "--output FILE [options]"
EXAMPLE = "bench bundle --config standard --variant cuda --output suite.tar"


def add_arguments(parser: ArgumentParser) -> None:
    help = "the bundle; a name that ends in .gz or .tgz is compressed"
    parser.add_argument("--output", metavar="FILE", type=Path, required=True, help=help)
    options.add_suite(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.bundle import bundle

    print(bundle(context_of(arguments), asked_of(arguments), arguments.output))
    return 0
