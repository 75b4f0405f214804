"""Build one virtual environment for each install group, holding exactly what is pinned."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, run_options_of
from benchbase.core.text import counted

EXAMPLE = "bench install --variant cuda\nbench install --from suite.tar --base /scratch/bench"


def add_set_up(parser: ArgumentParser) -> None:
    """Add the flags that `install` and `prepare` share."""
    flags.add_suite(parser)
    add_switch(parser, "--force", "do it again, even if it is up to date")
    add_switch(parser, "--update", "fetch the definitions that are in git again")
    flags.add_dry_run(parser)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="bundle",
        metavar="FILE",
        type=Path,
        help="set the base up from what `bench bundle` made, without a network",
    )
    add_set_up(parser)


def execute(arguments: Namespace) -> int:
    if arguments.bundle:
        _install_bundle(arguments)
        return 0
    return execute_set_up(arguments, prepare=False)


def execute_set_up(arguments: Namespace, *, prepare: bool) -> int:
    from benchbase.api.suite import pending, set_up

    context, options = context_of(arguments), run_options_of(arguments)
    if arguments.dry_run:
        steps = pending(context, options, prepare=prepare, update=arguments.update)
        print("\n".join(steps) or "Nothing to do.")
        return 0
    if not set_up(
        context, options, prepare=prepare, update=arguments.update, force=arguments.force
    ):
        return 1
    arguments.progress.note("Everything is up to date.")
    return 0


def _install_bundle(arguments: Namespace) -> None:
    from benchbase.api.bundle import check_bundle, install_bundle

    context, options = context_of(arguments), run_options_of(arguments)
    if arguments.dry_run:
        check_bundle(context, options, arguments.bundle)
        print(f"{arguments.bundle} is whole, and fits this machine.")
        return
    installed = install_bundle(context, options, arguments.bundle)
    words = ["bench", "run"]
    if installed.suite_to_name:
        words += ["--config", installed.suite_to_name]
    words += context.base.option
    print(f"Installed {counted(installed.benchmarks, 'benchmark')}. To run: {shlex.join(words)}")
