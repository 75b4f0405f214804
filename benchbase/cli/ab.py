"""Measure two variants in randomly ordered pairs, until the difference is decided.

A variant is an override (NAME.KEY=VALUE), a pinned file, an earlier run, a commit (git:REF), or
`current` for the suite as it is. With one variant, A is `current`.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of, filled
from benchbase.core.errors import BenchError

USAGE = "[A] B [options]"
EXAMPLE = """bench ab --select gemm gemm.env.OMP_NUM_THREADS=1
bench ab before after --select gemm
bench ab git:main current --fail-on-regression --format markdown"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variants", metavar="A B", nargs="*")
    for side in "ab":
        help = f"instead, a part of {side.upper()}; repeatable"
        parser.add_argument(f"--{side}", metavar="VARIANT", action="append", default=[], help=help)
    add_switch(parser, "--fail-on-regression", "exit 1 if B is worse, or could not be judged")
    options.add_allow_missing(parser)
    options.add_suite(parser)
    options.add_run_name(parser)
    options.add_output(parser, options.PAGES)
    options.add_pairs(parser)
    options.add_profile(parser, "list the functions, or also the operators, that made B worse")
    options.add_device(parser)
    options.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.ab import Budget, ab
    from benchbase.cli.output import exit_status, format_of, show
    from benchbase.views.ab import ab_comment, ab_document
    from benchbase.views.shapes.experiments import ab_shape

    given, flagged = arguments.variants, [arguments.a, arguments.b]
    if len(given) > 2 or bool(given) == any(flagged):
        raise BenchError(
            "Give one or two variants, or use --a and --b. `bench ab --help` has examples."
        )
    format_of(arguments)
    sides = [[], *([word] for word in given)][-2:] if given else flagged
    budget = filled(Budget, arguments)
    contest = ab(
        context_of(arguments),
        asked_of(arguments),
        sides,
        budget,
        arguments.run,
        arguments.allow_missing,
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
