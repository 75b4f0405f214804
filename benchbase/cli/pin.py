"""Resolve each requirements.in into requirements.VARIANT.txt, one install group at a time."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, record_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL, Task
from benchbase.core.text import shorten

if TYPE_CHECKING:
    from benchbase.api.pin import PinsResult

EXAMPLE = "bench pin --config suite.yaml --upgrade-package numpy"
TASKS = (
    Task(
        typed="--verify",
        summary="measure first, and write new pins only if no benchmark regresses",
        flags="--verify --min-effect --max-pairs --budget --same-data",
        shared="--config --base --select --exclude --upgrade --upgrade-package",
        example="bench pin --config suite.yaml --upgrade --verify",
        combines_with=(ON_A_CLUSTER,),
    ),
    SUITE_IN_DETAIL,
    ON_A_CLUSTER,
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_suite(parser)
    add = parser.add_argument
    add("--upgrade", "--from-scratch", action="store_true", help="take the newest releases")
    add(
        "--upgrade-package",
        metavar="NAME",
        action="append",
        default=[],
        help="take the newest release of one package",
    )
    add_switch(
        parser, "--verify", "measure first, and write new pins only if no benchmark regresses"
    )
    add_switch(parser, "--check", "write nothing; exit 1 if the pins are out of date")
    add_switch(parser, "--pylock", "also write the pins as a pylock.toml, now and from now on")
    flags.add_dry_run(parser)
    add = flags.group(parser, "resolving").add_argument
    add(
        "--constraints",
        metavar="FILE",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="further limits on versions",
    )
    add(
        "--hashes",
        "--generate-hashes",
        action=BooleanOptionalAction,
        help="pin each file's hash too (default: as before)",
    )
    add(
        "--pip-compile",
        metavar="=ARG",
        nargs="+",
        action="extend",
        default=[],
        help="further options for pip-compile",
    )
    flags.add_pairs(parser, min_effect="5%")
    flags.add_cluster(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api import pin as api

    pinning, budget = record_of(api.Pinning, arguments), record_of(api.Budget, arguments)
    has_failed = False
    for step in api.pin(context_of(arguments), run_options_of(arguments), pinning, budget):
        match step:
            case api.PinsResult():
                print(_pins_line(step))
                has_failed |= pinning.check and step.state is api.PinState.OUT_OF_DATE
            case api.ForeignLock(benchmark, path, problem):
                print(
                    problem or f"{benchmark} has {path}. To change it, use the tool that wrote it."
                )
                has_failed |= bool(problem)
            case api.Verification(detail, is_harmless):
                print(detail)
                has_failed |= not is_harmless
            case api.HeldBack(group):
                print(f"The pins of {group} are unchanged.")
                has_failed = True
            case api.Unresolved(error):
                arguments.progress.note(f"error: {error}")
                has_failed = True
    return int(has_failed)


def _pins_line(pins: "PinsResult") -> str:
    from benchbase.api.pin import PinState

    changes = shorten("; ".join(pins.changes), 400)
    if pins.state is PinState.CURRENT:
        return f"{pins.path} is current"
    if pins.state is PinState.OUT_OF_DATE:
        return f"{pins.path} is out of date: {changes}. Run `bench pin`."
    return f"Wrote {pins.path}: {changes}" if changes else f"Wrote {pins.path}"
