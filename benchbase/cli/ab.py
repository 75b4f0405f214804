"""Measure two variants in randomly ordered pairs, until the difference is decided.

A variant is an override (NAME.KEY=VALUE), a pinned file, an earlier run, a commit (git:REF), or
`current` for the suite as it is. With one variant, A is `current`.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, record_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL
from benchbase.core.errors import BenchError

USAGE = "[A] B [options]"
EXAMPLE = """bench ab --select gemm gemm.env.OMP_NUM_THREADS=1
bench ab before after --select gemm
bench ab git:main current --fail-on-regression --format markdown"""
TASKS = (SUITE_IN_DETAIL, ON_A_CLUSTER)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variants", metavar="A B", nargs="*")
    for side in "ab":
        parser.add_argument(
            f"--{side}",
            metavar="VARIANT",
            action="append",
            default=[],
            help=f"instead, a part of {side.upper()}; repeatable",
        )
    add_switch(parser, "--fail-on-regression", "exit 1 if B is worse, or could not be judged")
    flags.add_allow_missing(parser)
    flags.add_suite(parser)
    flags.add_run_name(parser)
    flags.add_output(parser, flags.PAGES)
    flags.add_pairs(parser)
    flags.add_profile(parser, "list the functions, or also the operators, that made B worse")
    flags.add_device(parser)
    flags.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.ab import Budget, ab
    from benchbase.cli.output import exit_status, format_of, show
    from benchbase.views.ab import ab_comment, ab_document
    from benchbase.views.shapes.experiments import ab_shape

    given = arguments.variants
    flagged = [arguments.a, arguments.b]
    if len(given) > 2 or bool(given) == any(flagged):
        raise BenchError(
            "Give one or two variants, or use --a and --b. `bench ab --help` has examples."
        )
    format_of(arguments)
    if len(given) == 2:
        sides = [[given[0]], [given[1]]]
    elif len(given) == 1:
        sides = [[], given]  # a variant without words is the suite as it is
    else:
        sides = flagged
    budget = record_of(Budget, arguments)
    contest = ab(
        context_of(arguments),
        run_options_of(arguments),
        sides,
        budget,
        run=arguments.run,
        allow_missing=arguments.allow_missing,
    )
    show(
        arguments,
        lambda: ab_document(contest),
        lambda: ab_shape(contest),
        markdown=lambda: ab_comment(contest),
    )
    if arguments.fail_on_regression:
        return exit_status(arguments, [contest.gate])
    return 1 if contest.unmeasured else 0
