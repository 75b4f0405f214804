"""Build one virtual environment for each install group, holding exactly what is pinned."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of

EXAMPLE = "bench install --variant cuda\nbench install --from suite.tar --base /scratch/bench"


def add_set_up(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    add_switch(parser, "--force", "do it again, even if it is up to date")
    add_switch(parser, "--update", "fetch the definitions that are in git again")
    options.add_dry_run(parser)


def add_arguments(parser: ArgumentParser) -> None:
    help = "set the base up from what `bench bundle` made, without a network"
    parser.add_argument("--from", dest="bundle", metavar="FILE", type=Path, help=help)
    add_set_up(parser)


def execute(arguments: Namespace, prepare: bool = False) -> int:
    from benchbase.api.suite import pending, set_up

    if not prepare and arguments.bundle:
        from benchbase.api.bundle import install_from

        context, asked = context_of(arguments), asked_of(arguments)
        print(install_from(context, asked, arguments.bundle, arguments.dry_run))
        return 0
    subject = context_of(arguments), asked_of(arguments), prepare, arguments.update
    if arguments.dry_run:
        print("\n".join(pending(*subject)) or "Nothing to do.")
        return 0
    return 0 if set_up(*subject, arguments.force) else 1
