"""Build one virtual environment for each install group, holding exactly what is pinned."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of

EXAMPLE = "bench install --variant cuda"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    add_switch(parser, "--force", "do it again, even if it is up to date")
    add_switch(parser, "--update", "fetch the definitions that are in git again")
    options.add_dry_run(parser)


def execute(arguments: Namespace, prepare: bool = False) -> int:
    from benchbase.api.suite import pending, set_up

    subject = context_of(arguments), asked_of(arguments), prepare, arguments.update
    if arguments.dry_run:
        print("\n".join(pending(*subject)) or "Nothing to do.")
        return 0
    return 0 if set_up(*subject, arguments.force) else 1
