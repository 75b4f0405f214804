"""Rebuild a run's packages, code and settings apart from the suite, run them again, and compare."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of

USAGE = "RUN [options]"
EXAMPLE = "bench reproduce before --select gemm"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("original", metavar="RUN", help="a run's name or path")
    options.add_selection(parser)
    parser.add_argument("--repeat", metavar="N", type=options.count, help="default: as in the run")
    options.add_min_effect(parser)
    options.add_run_name(parser)
    options.add_base(parser)
    options.add_dry_run(parser)
    options.add_output(parser, options.PAGES)
    options.add_device(parser)
    options.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reproduce import reproduce
    from benchbase.cli.output import format_of, say, show
    from benchbase.views.compare import comparison_document
    from benchbase.views.shapes.comparisons import comparison_shape
    from benchbase.views.shapes.encoding import plain

    format_of(arguments)
    done = reproduce(
        context_of(arguments),
        asked_of(arguments),
        arguments.original,
        arguments.run,
        arguments.min_effect,
        arguments.dry_run,
    )
    caveats = [f"Not restored: {what}" for what in done.not_restored]
    lacking = {"not_restored": done.not_restored}
    if (comparison := done.comparison) is None:
        lines = [f"Would rebuild and run {', '.join(done.names)}.", *caveats]
        say(arguments, lines, {"rebuild": done.names, **lacking})
        return 0
    show(
        arguments,
        lambda: comparison_document(comparison, shifts={}, caveats=caveats),
        lambda: {**plain(comparison_shape(comparison)), "run": comparison.new.name, **lacking},
    )
    return int(done.failed)
