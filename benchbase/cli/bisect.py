"""Find the commit, package or setting behind the difference between two runs or commits.

After an interruption, the same command goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, record_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL

USAGE = "GOOD BAD [options]"
EXAMPLE = "bench bisect before after --select gemm\nbench bisect git:v1.2 git:main"
TASKS = (SUITE_IN_DETAIL, ON_A_CLUSTER)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a run's name or path, or git:REF")
    parser.add_argument("bad", metavar="BAD", help="the same, or `current` for the working tree")
    flags.add_suite(parser)
    add_switch(parser, "--restart", "ignore an interrupted search")
    flags.add_run_name(parser)
    flags.add_output(parser, flags.PAGES)
    flags.add_pairs(parser)
    flags.add_profile(parser, "end with the operators that grew, as well as the functions")
    flags.add_device(parser)
    flags.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.bisect import Budget, bisect
    from benchbase.cli.output import format_of, show
    from benchbase.views.bisect import bisect_document
    from benchbase.views.shapes.experiments import bisect_shape

    format_of(arguments)
    bisected = bisect(
        context_of(arguments),
        run_options_of(arguments),
        [arguments.good, arguments.bad],
        record_of(Budget, arguments),
        run=arguments.run,
        restart=arguments.restart,
    )
    show(arguments, lambda: bisect_document(bisected), lambda: bisect_shape(bisected))
    return int(bisected.is_undecided)
