"""Flags that several commands share. This imports nothing heavy, so that --help stays quick."""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from benchbase.core import amounts
from benchbase.core.errors import BenchError

if TYPE_CHECKING:
    from benchbase.core.records import Struct
    from benchbase.store.base import Context
    from benchbase.store.request import Profiler, RunOptions

Value = TypeVar("Value")
Record = TypeVar("Record", bound="Struct")
MEASURING = "how to measure"
SUITE = "the suite, in detail"
CLUSTER = "on a cluster"
# The help has these groups in this order, after a command's everyday options and its own groups.
LATER_GROUPS = (MEASURING, SUITE, CLUSTER)
PAGES = ("table", "json", "markdown", "html")


def _checked(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """Wrap a parser of values, so that argparse reports its errors with the flag's name."""

    def for_argparse(text: str) -> Value:
        try:
            return parse(text)
        except BenchError as error:
            raise ArgumentTypeError(str(error)) from None

    return for_argparse


comma_list = _checked(amounts.comma_list)
count = _checked(amounts.count)
share = _checked(amounts.share)
seconds = _checked(amounts.seconds)


def context_of(arguments: Namespace) -> "Context":
    from benchbase.api.context import open_context

    system = getattr(arguments, "system", None)
    return open_context(arguments.base, system, arguments.progress, arguments.secrets)


def run_options_of(arguments: Namespace) -> "RunOptions":
    """Return the flags that belong to a run's request. One that the command lacks is not given."""
    from benchbase.store.request import RunOptions

    names = RunOptions.__struct_fields__
    return RunOptions(**{name: getattr(arguments, name, None) for name in names})


def record_of(kind: type[Record], arguments: Namespace) -> Record:
    """Make a record from the flags that are named as its fields are."""
    return kind(**{name: getattr(arguments, name) for name in kind.__struct_fields__})


def group(parser: ArgumentParser, title: str) -> _ActionsContainer:
    """Return the help's group of this title, which is added if it is new."""
    for existing in parser._action_groups:
        if existing.title == title:
            return existing
    return parser.add_argument_group(title)


def add_switch(
    parser: _ActionsContainer, flag: str, meaning: str, *, default: bool | None = False
) -> None:
    """Add a flag without a value. With a default of None, it shows whether it was given."""
    parser.add_argument(flag, action="store_true", default=default, help=meaning)


def add_base(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--base",
        metavar="DIR",
        help="where environments, data and runs go ($BENCHBASE_BASE; default: your data directory)",
    )


def add_selection(parser: ArgumentParser) -> None:
    for option, verb in (("--select", "only"), ("--exclude", "leave out")):
        parser.add_argument(
            option,
            metavar="A,B",
            type=comma_list,
            action="extend",
            help=f"{verb} these names, groups, tags or globs",
        )


def add_allow_missing(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allow-missing",
        metavar="A,B",
        type=comma_list,
        action="extend",
        default=[],
        help="benchmarks, metrics or nodes that may lack a result; globs too",
    )


def add_suite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="the suite, or the name of an embedded one "
        "($BENCHBASE_CONFIG; default: the base's bundle, or quick)",
    )
    add_base(parser)
    add_selection(parser)
    detail = group(parser, SUITE)
    add = detail.add_argument
    add(
        "--override", metavar="NAME.KEY=VALUE", action="append", help="change a setting; repeatable"
    )
    add(
        "--variant",
        help="which pins to use: cpu, cuda, cuda12, rocm or unpinned (default: detected)",
    )
    add_switch(
        detail,
        "--use-current-env",
        "use the active Python environment; what it lacks is added, and nothing is removed",
        default=None,
    )
    add(
        "--system",
        metavar="FILE",
        type=os.path.abspath,
        help="milabench's description of a machine",
    )


def add_dry_run(parser: ArgumentParser) -> None:
    add_switch(parser, "--dry-run", "show what would be done, and do nothing")


def add_output(parser: ArgumentParser, formats: Sequence[str] = ("table", "json")) -> None:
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


def add_min_effect(parser: _ActionsContainer, default: str = "1%") -> None:
    parser.add_argument(
        "--min-effect",
        metavar=default,
        type=share,
        default=default,
        help="the smallest change that matters",
    )


def add_run_name(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--run", "--run-name", metavar="NAME", help="the run's name (default: word.DATE_TIME)"
    )


def add_pairs(parser: ArgumentParser, min_effect: str = "1%") -> None:
    measuring = group(parser, MEASURING)
    add_min_effect(measuring, min_effect)
    add = measuring.add_argument
    add(
        "--max-pairs",
        dest="pairs",
        metavar="N",
        type=count,
        default=40,
        help="the most pairs for one comparison (40)",
    )
    add(
        "--budget",
        dest="seconds",
        metavar="TIME",
        type=seconds,
        default=3600,
        help="the most time for one comparison (1h)",
    )
    add_switch(measuring, "--same-data", "never prepare separate data for a variant")


def add_decimal(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the CSV's decimal mark, where it is ambiguous",
    )


def add_runs_or_csv(
    parser: ArgumentParser, table_help: str, **csv_settings: Any
) -> _ActionsContainer:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--runs", metavar="DIR", type=Path, help="every run in this folder")
    source.add_argument("--csv", metavar="FILE", type=Path, help=table_help, **csv_settings)
    return source


def add_device(parser: ArgumentParser) -> None:
    group(parser, MEASURING).add_argument(
        "--device",
        metavar="A,B",
        type=comma_list,
        action="extend",
        help="GPUs by index or UUID, or cpu",
    )


def add_profile(parser: ArgumentParser, meaning: str) -> None:
    def profiler(word: str) -> "Profiler":
        from benchbase.store.request import Profiler

        return Profiler(word.lower())

    add = group(parser, MEASURING).add_argument
    add("--profile", metavar="torch", nargs="?", const="python", type=profiler, help=meaning)


def add_measuring(parser: ArgumentParser) -> None:
    parser.add_argument("--repeat", metavar="N", type=count, help="passes over the selection")
    measuring = group(parser, MEASURING)
    add = measuring.add_argument
    add(
        "--until-precision",
        dest="precision",
        metavar="2%",
        type=share,
        help="repeat each benchmark until its 95%% interval is within this share of its value",
    )
    add("--max-repeats", metavar="N", type=count, help="the most passes for that (30)")
    add(
        "--budget",
        dest="budget_s",
        metavar="TIME",
        type=seconds,
        help="the most time for that (1h)",
    )
    add_device(parser)
    add("--mode", metavar="NAME", help="add the arguments of one of the entries' modes")
    add_switch(measuring, "--tuned", "apply what `bench tune` stored", default=None)
    add(
        "--validations",
        metavar="A,B",
        type=_checked(amounts.validations),
        help="further checks: usage, loss, planning or all",
    )


class _SlurmFlag(Action):
    """Gathers the flags that are passed on to sbatch in one dictionary, `slurm`."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None
    ) -> None:
        flags = dict(namespace.slurm or {})
        if self.dest == "options":  # --sbatch, which is repeatable
            flags["options"] = [*flags.get("options", []), value]
        else:
            flags[self.dest] = value
        namespace.slurm = flags


def add_cluster(parser: ArgumentParser, *, can_spread: bool = False) -> None:
    cluster = group(parser, CLUSTER)
    add = cluster.add_argument
    add("--on", choices=["local", "slurm", "ssh"], help="where to run (default: local)")
    add(
        "--nodes",
        metavar="LIST",
        type=_checked(amounts.hosts),
        help="the hosts to use, such as n[01-04,07]",
    )
    parser.set_defaults(slurm=None)
    for flag in ("--account", "--partition", "--qos", "--time"):
        add(flag, action=_SlurmFlag, help="as for sbatch")
    add("--mem", "--memory", action=_SlurmFlag, help="on each node, such as 64G")
    for flag in ("--cpus", "--gpus"):
        add(flag, metavar="N", action=_SlurmFlag, help="on each node")
    add(
        "--sbatch",
        dest="options",
        metavar="=--OPTION",
        action=_SlurmFlag,
        help="any other sbatch option; repeatable",
    )
    add(
        "--site",
        metavar="FILE",
        type=os.path.abspath,
        help="the cluster's settings ($BENCHBASE_SITE)",
    )
    add("--setup", choices=["login", "job"], help="where to install and prepare (default: login)")
    add(
        "--max-wait",
        dest="max_wait_s",
        metavar="TIME",
        type=seconds,
        help="stop waiting after this long in the queue (2d)",
    )
    if can_spread:
        add_switch(cluster, "--array", "one array task for each benchmark", default=None)
        add_switch(
            cluster, "--each-node", "run on each of --nodes, or of the partition", default=None
        )
