"""Cancel runs on Slurm, or with `nightly` the scheduled nightly. What was measured is kept.

With no RUN it cancels the one thing that is under way, and asks if there are several.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = "bench cancel\nbench cancel nightly"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    options.add_base(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.upkeep import cancel

    for line in cancel(context_of(arguments), arguments.run):
        print(line)
    return 0
