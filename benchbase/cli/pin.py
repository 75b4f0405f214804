"""Resolve each requirements.in into requirements.VARIANT.txt, one install group at a time."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of, filled

EXAMPLE = "bench pin --config suite.yaml --upgrade-package numpy"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    add = parser.add_argument
    add("--upgrade", "--from-scratch", action="store_true", help="take the newest releases")
    add(
        "--upgrade-package",
        metavar="NAME",
        action="append",
        default=[],
        help="the same, of one package",
    )
    add_switch(
        parser, "--verify", "measure first, and write new pins only if no benchmark regresses"
    )
    add_switch(parser, "--check", "write nothing; exit 1 if the pins are out of date")
    add_switch(parser, "--pylock", "also write the pins as a pylock.toml, now and from now on")
    options.add_dry_run(parser)
    add = options.group(parser, "resolving").add_argument
    add(
        "--constraints",
        metavar="FILE",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="further limits on versions",
    )
    help = "pin each file's hash too (default: as before)"
    add("--hashes", "--generate-hashes", action=BooleanOptionalAction, help=help)
    add(
        "--pip-compile",
        metavar="=ARG",
        nargs="+",
        action="extend",
        default=[],
        help="further options for pip-compile",
    )
    options.add_pairs(parser, min_effect="5%")
    options.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.pin import Budget, Pinning, pin

    how, budget, has_failed = filled(Pinning, arguments), filled(Budget, arguments), False
    for line, is_good in pin(context_of(arguments), asked_of(arguments), how, budget):
        has_failed |= not is_good
        print(line, end="\n" if line else "")
    return int(has_failed)
