"""Predict cost from size, and say when the model is wrong.

fit        fit a model to runs (default: the latest), a CSV file, or a milabench scaling file
predict    the same, and its value --at a size
calibrate  measure a BENCHMARK over --sizes, then fit
batch      find the largest batch of a BENCHMARK that fits, for its auto_batch(...)
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from benchbase.cli import options, run

USAGE = "fit|predict [RUN...] | calibrate|batch BENCHMARK [options]"
EXAMPLE = """bench model calibrate gemm --sizes size=256,384,512,768,1024,1536,2048
bench model predict --at size=4096
bench model fit --csv tasks.csv --target Duration --output fit.html"""


def _point(text: str) -> dict[str, float]:
    pairs = [
        re.fullmatch(r"\s*([^=]+?)\s*=\s*(\d*\.?\d+(?:[eE][-+]?\d\d?)?)\s*", pair)
        for pair in text.split(",")
    ]
    if not all(pair and float(pair[2]) > 0 for pair in pairs):
        raise ArgumentTypeError(f"write '{text}' like M=12,N=8, with values above zero")
    return {pair[1]: float(pair[2]) for pair in pairs if pair}


def _sizes(text: str) -> tuple[str, list[str]]:
    if not re.fullmatch(r"[\w.-]+=\d*\.?\d+(,\d*\.?\d+)+", text):
        raise ArgumentTypeError(f"write '{text}' like size=256,512,1024")
    name, _, values = text.partition("=")
    return name if name.startswith(("-", "env.")) else f"--{name}", values.split(",")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["fit", "predict", "calibrate", "batch"])
    parser.add_argument("subjects", metavar="RUN", nargs="*")
    source = parser.add_mutually_exclusive_group()
    options.add_csv(parser, source, "a table of measurements")
    source.add_argument("--runs", metavar="DIR", type=Path, help="every run in this folder")
    source.add_argument(
        "--scaling", metavar="FILE", type=Path, help="milabench's file of memory by batch size"
    )
    parser.add_argument(
        "--target", metavar="NAME", help="the column or metric to predict (of runs: their cost)"
    )
    parser.add_argument(
        "--size",
        metavar="M,N",
        help="the sizes, or one expression such as 2*M*N*K (default: all that vary)",
    )
    parser.add_argument("--terms", metavar='"M^2*N, M*N"', help="default: search for them")
    parser.add_argument(
        "--kind", choices=["history", "linear", "non-linear", "multiple"], help="default: the best"
    )
    parser.add_argument(
        "--by",
        metavar="COLUMN",
        type=options.comma_list,
        help="one model for each value (default: device)",
    )
    parser.add_argument("--at", metavar="M=12,N=8", type=_point, help="the size to predict at")
    parser.add_argument(
        "--image", metavar="FILE.png", type=Path, help="also draw the plots, as PNG or SVG"
    )
    measuring = parser.add_argument_group("calibrate and batch")
    measuring.add_argument(
        "--sizes",
        metavar="OPTION=A,B,C",
        type=_sizes,
        action="append",
        help="the values of one option; repeatable",
    )
    measuring.add_argument(
        "--passes",
        metavar="N",
        type=options.positive_int,
        default=6,
        help="the most over the sizes (6)",
    )
    measuring.add_argument(
        "--tolerance",
        metavar="5%",
        type=options.share,
        default=0.05,
        help="stop when a pass moves no prediction by more",
    )
    measuring.add_argument("--seed", type=int, default=0)
    measuring.add_argument("--capacity", metavar="80GiB", help="default: the device's memory")
    measuring.add_argument(
        "--headroom",
        metavar="10%",
        type=options.share,
        default=0.1,
        help="of the capacity, left free",
    )
    options.add_run_name(measuring)
    run.add_device(parser)
    options.add_suite(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))
    parser.set_defaults(detach=False)


def execute(arguments: Namespace) -> int:
    from benchbase.cli import modelling

    return modelling.execute(arguments)
