"""Measure two variants in randomly ordered pairs, until the difference is decided.

A variant is an override (NAME.KEY=VALUE), a pinned file, an earlier run, or `current` for the suite
as it is. With one variant, A is `current`.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options, run

USAGE = "[A] B [options]"
EXAMPLE = """bench ab --select gemm gemm.env.OMP_NUM_THREADS=1
bench ab before after --select gemm"""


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
    options.add_pairs(parser)
    parser.add_argument("--fail-on-regression", action="store_true", help="exit 1 if B is worse")
    options.add_run_name(parser)
    run.add_device(parser)
    options.add_suite(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))


def execute(arguments: Namespace) -> int:
    from benchbase.cli.pairing import execute_ab

    return execute_ab(arguments)
