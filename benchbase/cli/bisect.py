"""Find the commit, package or setting behind the difference between two runs or commits.

After an interruption, the same command goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of, filled

USAGE = "GOOD BAD [options]"
EXAMPLE = "bench bisect before after --select gemm\nbench bisect git:v1.2 git:main"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a run's name or path, or git:REF")
    parser.add_argument("bad", metavar="BAD", help="the same, or `current` for the working tree")
    options.add_suite(parser)
    add_switch(parser, "--resume", "the default; see --restart")
    add_switch(parser, "--restart", "ignore an interrupted search")
    options.add_run_name(parser)
    options.add_output(parser, options.PAGES)
    options.add_pairs(parser)
    options.add_profile(parser, "end with the operators that grew, as well as the functions")
    options.add_device(parser)
    options.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.bisect import Budget, bisect
    from benchbase.cli.output import format_of, show
    from benchbase.views.bisect import bisect_document
    from benchbase.views.shapes.experiments import bisect_shape

    format_of(arguments)
    context, asked, ends = (
        context_of(arguments),
        asked_of(arguments),
        [arguments.good, arguments.bad],
    )
    found = bisect(
        context, asked, ends, filled(Budget, arguments), arguments.run, arguments.restart
    )
    show(arguments, lambda: bisect_document(found), lambda: bisect_shape(found))
    return int(found.is_undecided)
