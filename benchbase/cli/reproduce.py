"""Rebuild a run's packages, code and settings apart from the suite, run them again, and compare."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER

USAGE = "RUN [options]"
EXAMPLE = "bench reproduce before --select gemm"
TASKS = (ON_A_CLUSTER,)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("original", metavar="RUN", help="a run's name or path")
    flags.add_selection(parser)
    parser.add_argument("--repeat", metavar="N", type=flags.count, help="default: as in the run")
    flags.add_min_effect(parser)
    flags.add_run_name(parser)
    flags.add_base(parser)
    flags.add_dry_run(parser)
    flags.add_output(parser, flags.PAGES)
    flags.add_device(parser)
    flags.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reproduce import reproduce
    from benchbase.cli.output import format_of, say, show
    from benchbase.views.compare import comparison_document
    from benchbase.views.shapes.comparisons import comparison_shape
    from benchbase.views.shapes.encoding import plain

    format_of(arguments)
    reproduction = reproduce(
        context_of(arguments),
        run_options_of(arguments),
        arguments.original,
        run_name=arguments.run,
        min_effect=arguments.min_effect,
        dry_run=arguments.dry_run,
    )
    caveats = [f"Not restored: {what}" for what in reproduction.not_restored]
    lacking = {"not_restored": reproduction.not_restored}
    if (comparison := reproduction.comparison) is None:
        lines = [f"Would rebuild and run {', '.join(reproduction.names)}.", *caveats]
        say(arguments, lines, {"rebuild": reproduction.names, **lacking})
        return 0
    show(
        arguments,
        lambda: comparison_document(comparison, shifts={}, caveats=caveats),
        lambda: {**plain(comparison_shape(comparison)), "run": comparison.new.name, **lacking},
    )
    return int(reproduction.failed)
