"""Options that several commands share. Imports nothing heavy, so that --help stays quick."""

import argparse
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path


def comma_list(text: str) -> list[str]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not words:
        raise argparse.ArgumentTypeError("give at least one name")
    return words


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def share(text: str) -> float:
    """2% or 0.02."""
    try:
        value = float(text.replace(",", ".").rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a share: write it like 2% or 0.02")
    return value


def seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|)", text.lower())
    if not found:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a duration: write it like 90s, 30m or 2h"
        )
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86400}.get(found[2][:1], 1)


def add_base(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--base",
        metavar="DIR",
        help="where environments, data and runs go ($BENCHBASE_BASE; default: your data directory)",
    )


def add_config(parser: argparse.ArgumentParser, help: str = "") -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help=help
        or "the suite, or the name of an embedded one ($BENCHBASE_CONFIG; default: quick)",
    )


def add_stored_runs(parser: argparse.ArgumentParser) -> None:
    """For commands that only read runs. They take --config, so that one set of options fits all."""
    add_base(parser)
    add_config(parser, "not needed: a run holds its own settings")


def add_selection(parser: argparse.ArgumentParser) -> None:
    for option, verb in (("--select", "only"), ("--exclude", "leave out")):
        parser.add_argument(
            option,
            metavar="A,B",
            type=comma_list,
            action="extend",
            help=f"{verb} these names, groups, tags or globs",
        )


def add_suite(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_base(parser)
    add_selection(parser)
    parser.add_argument(
        "--override", metavar="NAME.KEY=VALUE", action="append", help="change a setting; repeatable"
    )
    parser.add_argument(
        "--system",
        metavar="FILE",
        type=os.path.abspath,
        help="milabench's description of a machine",
    )
    parser.add_argument(
        "--variant", help="which pins to use: cpu, cuda, rocm or unpinned (default: detected)"
    )
    parser.add_argument(
        "--use-current-env",
        action="store_true",
        default=None,
        help="use the active Python environment; what it lacks is added, and nothing is removed",
    )


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="show what would be done, and do nothing"
    )


def add_output(parser: argparse.ArgumentParser, formats: Sequence[str] = ("table", "json")) -> None:
    parser.add_argument(
        "--format",
        choices=formats,
        type=lambda name: {"md": "markdown"}.get(name.lower(), name.lower()),
        help="default: table, or what --output's suffix says",
    )
    parser.add_argument(
        "--output", metavar="FILE", help="write the result here, not to standard output"
    )
    parser.set_defaults(formats=formats)


def add_min_effect(parser: argparse._ActionsContainer, default: str = "1%") -> None:
    parser.add_argument(
        "--min-effect",
        metavar=default,
        type=share,
        default=default,
        help="the smallest change that matters",
    )


def add_run_name(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--run", "--run-name", metavar="NAME", help="the run's name (default: word.DATE_TIME)"
    )


def add_pairs(parser: argparse._ActionsContainer, min_effect: str = "1%") -> None:
    add_min_effect(parser, min_effect)
    parser.add_argument(
        "--max-pairs", metavar="N", type=positive_int, default=40, help="for one comparison (40)"
    )
    parser.add_argument(
        "--budget",
        dest="pairs_budget_s",
        metavar="TIME",
        type=seconds,
        default=3600,
        help="for one comparison (1h)",
    )
    parser.add_argument(
        "--same-data", action="store_true", help="never prepare separate data for a variant"
    )


def add_csv(parser: argparse.ArgumentParser, source: argparse._ActionsContainer, help: str) -> None:
    source.add_argument("--csv", metavar="FILE", type=Path, help=help)
    add_decimal(parser)


def add_decimal(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the CSV's decimal mark, where it is ambiguous",
    )
