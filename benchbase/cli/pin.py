"""Resolve each requirements.in into requirements.VARIANT.txt, one install group at a time."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from benchbase.cli import options

EXAMPLE = "bench pin --config suite.yaml --upgrade-package numpy"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    parser.add_argument(
        "--constraints",
        metavar="FILE",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="further limits on versions",
    )
    parser.add_argument(
        "--upgrade", "--from-scratch", action="store_true", help="take the newest releases"
    )
    parser.add_argument(
        "--upgrade-package",
        metavar="NAME",
        action="append",
        default=[],
        help="take the newest release of one package",
    )
    parser.add_argument(
        "--hashes",
        "--generate-hashes",
        action=BooleanOptionalAction,
        help="pin each file's hash too (default: as before)",
    )
    parser.add_argument(
        "--pip-compile",
        metavar="=ARG",
        nargs="+",
        action="extend",
        default=[],
        help="further options for pip-compile",
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if the pins are out of date"
    )
    measuring = parser.add_argument_group("measuring before writing")
    measuring.add_argument(
        "--verify", action="store_true", help="write new pins only if no benchmark regresses"
    )
    options.add_pairs(measuring, min_effect="5%")
    options.add_dry_run(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.cli.context import open_workspace, request_of
    from benchbase.core.errors import PhaseError
    from benchbase.core.text import shorten
    from benchbase.engine.pin import PinOptions, pin_groups, resolve_group, write_pins
    from benchbase.envs.requirements import read_constraints

    workspace, selected = open_workspace(arguments, request_of(arguments))
    constraints = [
        line for path in arguments.constraints for line in read_constraints(path).constraints
    ]
    wanted = PinOptions(
        constraints,
        arguments.upgrade,
        arguments.upgrade_package,
        arguments.hashes,
        arguments.pip_compile,
    )
    groups = pin_groups(workspace, selected)
    workspace.base.create(workspace.progress)
    failed = False
    for group in groups:
        try:
            resolved = resolve_group(workspace, group, wanted)
        except PhaseError as error:
            workspace.progress.note(f"error: {error}")
            failed = True
            continue
        if arguments.verify and not (arguments.check or arguments.dry_run):
            from benchbase.cli.verifying import objections

            if reasons := objections(arguments, workspace, selected, resolved):
                print(*reasons, f"The pins of {group.name} are unchanged.", sep="\n")
                failed = True
                continue
        for pinned in resolved:
            changes = shorten("; ".join(pinned.changes), 400)
            if not changes and (arguments.check or pinned.needs.is_stamped):
                print(f"{pinned.path} is current")
            elif arguments.check or arguments.dry_run:
                print(f"{pinned.path} is out of date: {changes}. Run `bench pin`.")
                failed |= arguments.check
            else:
                write_pins(pinned)
                print(
                    f"Wrote {pinned.path}"
                    + (f": {changes}" if changes and pinned.needs.pinned else "")
                )
    return 1 if failed else 0
