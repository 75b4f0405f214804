"""Predict cost from size, and say when the model is wrong.

`fit` fits a model to runs (default: the latest), a CSV file, or a milabench scaling file.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import context_of, record_of, run_options_of
from benchbase.cli.tasks import SUITE_IN_DETAIL, Task
from benchbase.core.errors import BenchError

USAGE = "fit|predict [RUN...] | calibrate|batch BENCHMARK [options]"
EXAMPLE = """bench model calibrate gemm --sizes size=256,384,512,768,1024,1536,2048
bench model predict --at size=4096
bench model fit --csv tasks.csv --target Duration --output fit.html"""
_FITTING = "--target --size --terms --kind --by --format --output --image --base"
TASKS = (
    Task(
        typed="predict [RUN...]",
        summary="fit a model, and give its value at a size",
        flags="--at",
        shared=f"{_FITTING} --runs --csv --decimal --select --exclude",
        example="bench model predict --at size=4096",
    ),
    Task(
        typed="calibrate BENCHMARK",
        summary="measure a benchmark over several sizes, and then fit",
        flags="--sizes --passes --tolerance --seed --config --run --device",
        shared=f"{_FITTING} --at",
        example="bench model calibrate gemm --sizes size=256,384,512,768,1024,1536,2048",
        combines_with=(SUITE_IN_DETAIL,),
    ),
    Task(
        typed="batch BENCHMARK",
        summary="find the largest batch that fits, for its auto_batch(...)",
        flags="--capacity --headroom --config --run --device",
        shared="--scaling --format --output --base",
        example="bench model batch resnet18 --config standard --capacity 80GiB",
        combines_with=(SUITE_IN_DETAIL,),
    ),
    SUITE_IN_DETAIL,
)


def _point(text: str) -> dict[str, float]:
    """Parse the value of --at."""
    point = {}
    for part in text.split(","):
        pair = re.fullmatch(r"\s*([^=]+?)\s*=\s*(\d*\.?\d+(?:[eE][-+]?\d\d?)?)\s*", part)
        if not pair or float(pair[2]) <= 0:
            raise ArgumentTypeError(f"write '{text}' like M=12,N=8, with values above zero")
        point[pair[1]] = float(pair[2])
    return point


def _sizes(text: str) -> tuple[str, list[str]]:
    """Parse a value of --sizes into the benchmark's option and its values."""
    if not re.fullmatch(r"[\w.-]+=\d*\.?\d+(,\d*\.?\d+)+", text):
        raise ArgumentTypeError(f"write '{text}' like size=256,512,1024")
    name, _, values = text.partition("=")
    return name if name.startswith(("-", "env.")) else f"--{name}", values.split(",")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=["fit", "predict", "calibrate", "batch"])
    add("subjects", metavar="RUN", nargs="*")
    source = flags.add_runs_or_csv(parser, "a table of measurements")
    source.add_argument(
        "--scaling", metavar="FILE", type=Path, help="milabench's file of memory by batch size"
    )
    add("--target", metavar="NAME", help="the column or metric to predict (of runs: their cost)")
    add("--at", metavar="M=12,N=8", type=_point, help="the size to predict at")
    flags.add_suite(parser)
    flags.add_output(parser, flags.PAGES)
    add("--image", metavar="FILE.png", type=Path, help="also draw the plots, as PNG or SVG")
    _add_fitting(flags.group(parser, "the model"))
    _add_measuring(flags.group(parser, "measuring"))
    flags.add_device(parser)


def _add_fitting(fitting: _ActionsContainer) -> None:
    add = fitting.add_argument
    add(
        "--size",
        metavar="M,N",
        help="the sizes, or one expression such as 2*M*N*K (default: all that vary)",
    )
    add("--terms", metavar='"M^2*N, M*N"', help="default: search for them")
    add("--kind", choices=["history", "linear", "non-linear", "multiple"], help="default: the best")
    add(
        "--by",
        metavar="COLUMN",
        type=flags.comma_list,
        help="one model for each value (default: device)",
    )
    flags.add_decimal(fitting)


def _add_measuring(measuring: _ActionsContainer) -> None:
    add = measuring.add_argument
    add(
        "--sizes",
        metavar="OPTION=A,B,C",
        type=_sizes,
        action="append",
        help="its values; repeatable",
    )
    add("--passes", metavar="N", type=flags.count, default=6, help="the most over the sizes (6)")
    add(
        "--tolerance",
        metavar="5%",
        type=flags.share,
        default=0.05,
        help="stop when a pass moves no prediction by more",
    )
    add("--seed", type=int, default=0, help="for the order of the measurements (0)")
    add("--capacity", metavar="80GiB", help="default: the device's memory")
    add(
        "--headroom",
        metavar="10%",
        type=flags.share,
        default=0.1,
        help="of the capacity, left free",
    )
    flags.add_run_name(measuring)


def execute(arguments: Namespace) -> int:
    from benchbase.api import sizing
    from benchbase.api.model import ModelOptions, model
    from benchbase.cli.output import format_of, show
    from benchbase.views import models as views
    from benchbase.views.model_charts import model_charts
    from benchbase.views.render.vega import require_image_support, save_image
    from benchbase.views.shapes.models import models_shape

    if Path(arguments.output or "").suffix.lower() in (".png", ".svg"):
        arguments.image, arguments.output = Path(arguments.output), None
    if arguments.image and arguments.image.suffix.lower() not in (".png", ".svg"):
        raise BenchError(f"--image writes .png or .svg, not {arguments.image}.")
    if arguments.image:
        require_image_support()
    format_of(arguments)
    context, options = context_of(arguments), run_options_of(arguments)
    if arguments.action == "batch":
        largest = sizing.largest_batch(
            context,
            options,
            arguments.subjects,
            run_name=arguments.run,
            capacity=arguments.capacity,
            headroom=arguments.headroom,
            scaling_file=arguments.scaling,
        )
        show(arguments, lambda: views.largest_batch_document(largest), lambda: largest)
        return 0
    if arguments.scaling:
        lines = sizing.fit_scaling(arguments.scaling)
        show(arguments, lambda: views.memory_lines_document(lines), lambda: lines)
        return 0
    fitted = model(context, options, record_of(ModelOptions, arguments))
    show(arguments, lambda: views.models_document(fitted), lambda: models_shape(fitted))
    if arguments.image:
        save_image(model_charts(fitted), arguments.image)
        arguments.progress.note(f"Wrote {arguments.image}")
    return 1 if fitted.failed else 0
