"""Show the suite's benchmarks, with every include, parent and override applied."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, run_options_of

EXAMPLE = "bench list --config config/quick.yaml --format json"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_suite(parser)
    add_switch(parser, "--all", "also name the disabled entries")
    flags.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.suite import entries
    from benchbase.cli.output import show
    from benchbase.views.plans import suite_document

    enabled, disabled = entries(context_of(arguments), run_options_of(arguments))
    listed_too = disabled if arguments.all else []
    shape = {"benchmarks": enabled | {name: {"enabled": False} for name in listed_too}}
    show(arguments, lambda: suite_document(enabled, listed_too), lambda: shape)
    return 0
