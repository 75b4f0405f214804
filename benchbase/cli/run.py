"""Run the suite's benchmarks, after any install and prepare that is missing or stale."""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ArgumentGroup
from typing import Any

from benchbase.cli import options, report

EXAMPLE = "bench run --select matmul --repeat 5\nbench run --on slurm --account lab --gpus 4"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    options.add_run_name(parser)
    add_measuring(parser)
    parser.add_argument(
        "--fail-on-skip", action="store_true", help="exit 1 if this machine cannot run a benchmark"
    )
    parser.add_argument(
        "--resume",
        metavar="RUN",
        nargs="?",
        const="",
        help="finish a run (default: the one of --run, or the latest)",
    )
    cluster = add_cluster(parser)
    cluster.add_argument(
        "--detach", action="store_true", help="return at once; follow it with `bench status`"
    )
    options.add_dry_run(parser)
    options.add_output(parser, report.FORMATS)


def add_measuring(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--repeat", metavar="N", type=options.positive_int, help="passes over the selection"
    )
    parser.add_argument(
        "--until-precision",
        dest="precision",
        metavar="2%",
        type=options.share,
        help="repeat each benchmark until its 95%% interval is within this share of its value",
    )
    parser.add_argument(
        "--max-repeats",
        metavar="N",
        type=options.positive_int,
        help="the most passes for --until-precision (30)",
    )
    parser.add_argument(
        "--budget",
        dest="budget_s",
        metavar="TIME",
        type=options.seconds,
        help="the most time for --until-precision (1h)",
    )
    parser.add_argument(
        "--mode", metavar="NAME", help="add the arguments of one of the entries' modes"
    )
    parser.add_argument(
        "--tuned", action="store_true", default=None, help="apply what `bench tune` stored"
    )
    parser.add_argument(
        "--validations",
        metavar="A,B",
        type=_validations,
        help="further checks: usage, loss, planning or all",
    )
    add_device(parser)


def _validations(text: str) -> list[str]:
    optional, words = ["loss", "usage", "planning"], options.comma_list(text.lower())
    for word in set(words) - {*optional, "all", "error", "ensure_rate", "version"}:
        raise ArgumentTypeError(f"'{word}' is not one of {', '.join(optional)} and all")
    return [name for name in optional if name in words or "all" in words]


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="A,B",
        type=options.comma_list,
        action="extend",
        help="GPUs by index or UUID, or cpu",
    )


class _SlurmFlag(Action):
    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None
    ) -> None:
        flags = dict(namespace.slurm_flags)
        flags[self.dest] = [*flags.get("options", []), value] if self.dest == "options" else value
        namespace.slurm_flags = flags


def add_cluster(parser: ArgumentParser) -> _ArgumentGroup:
    group = parser.add_argument_group("on Slurm")
    group.add_argument("--on", choices=["local", "slurm"], help="where to run (default: local)")
    parser.set_defaults(slurm_flags={})
    for flag in ("--account", "--partition", "--qos", "--time"):
        group.add_argument(flag, action=_SlurmFlag, help="as for sbatch")
    group.add_argument("--mem", "--memory", action=_SlurmFlag, help="on each node, such as 64G")
    for flag in ("--cpus", "--gpus"):
        group.add_argument(flag, metavar="N", action=_SlurmFlag, help="on each node")
    group.add_argument(
        "--sbatch",
        dest="options",
        metavar="=--OPTION",
        action=_SlurmFlag,
        help="any other sbatch option; repeatable",
    )
    group.add_argument(
        "--site",
        metavar="FILE",
        type=os.path.abspath,
        help="the cluster's settings ($BENCHBASE_SITE)",
    )
    group.add_argument(
        "--array", action="store_true", default=None, help="one array task for each benchmark"
    )
    group.add_argument(
        "--each-node", action="store_true", default=None, help="run on every node of the partition"
    )
    group.add_argument(
        "--setup", choices=["login", "job"], help="where to install and prepare (default: login)"
    )
    group.add_argument(
        "--max-wait",
        metavar="TIME",
        type=options.seconds,
        default=2 * 86400,
        help="stop waiting after this long in the queue (2d)",
    )
    return group


def execute(arguments: Namespace) -> int:
    from benchbase.cli.running import execute_run

    return execute_run(arguments)
