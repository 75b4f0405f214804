"""Predict cost from size, and say when the model is wrong.

fit        fit a model to runs (default: the latest), a CSV file, or a milabench scaling file
predict    the same, and its value --at a size
calibrate  measure a BENCHMARK over --sizes, then fit
batch      find the largest batch of a BENCHMARK that fits, for its auto_batch(...)
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of, filled
from benchbase.core.errors import BenchError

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
    add = parser.add_argument
    add("action", choices=["fit", "predict", "calibrate", "batch"])
    add("subjects", metavar="RUN", nargs="*")
    source = options.add_runs_or_csv(parser, "a table of measurements")
    source.add_argument(
        "--scaling", metavar="FILE", type=Path, help="milabench's file of memory by batch size"
    )
    add("--target", metavar="NAME", help="the column or metric to predict (of runs: their cost)")
    add("--at", metavar="M=12,N=8", type=_point, help="the size to predict at")
    options.add_suite(parser)
    options.add_output(parser, options.PAGES)
    add("--image", metavar="FILE.png", type=Path, help="also draw the plots, as PNG or SVG")
    add = (fitting := options.group(parser, "the model")).add_argument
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
        type=options.comma_list,
        help="one model for each value (default: device)",
    )
    options.add_decimal(fitting)
    add = (measuring := options.group(parser, "calibrate and batch")).add_argument
    add(
        "--sizes",
        metavar="OPTION=A,B,C",
        type=_sizes,
        action="append",
        help="its values; repeatable",
    )
    add("--passes", metavar="N", type=options.count, default=6, help="the most over the sizes (6)")
    help = "stop when a pass moves no prediction by more"
    add("--tolerance", metavar="5%", type=options.share, default=0.05, help=help)
    add("--seed", type=int, default=0)
    add("--capacity", metavar="80GiB", help="default: the device's memory")
    add(
        "--headroom",
        metavar="10%",
        type=options.share,
        default=0.1,
        help="of the capacity, left free",
    )
    options.add_run_name(measuring)
    options.add_device(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api import sizing
    from benchbase.api.model import ModelFlags, model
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
    context, asked = context_of(arguments), asked_of(arguments)
    if arguments.action == "batch":
        room = arguments.capacity, arguments.headroom, arguments.scaling
        largest = sizing.largest_batch(context, asked, arguments.subjects, arguments.run, *room)
        show(arguments, lambda: views.largest_batch_document(largest), lambda: largest)
        return 0
    if arguments.scaling:
        lines = sizing.fit_scaling(arguments.scaling)
        show(arguments, lambda: views.memory_lines_document(lines), lambda: lines)
        return 0
    fitted = model(context, asked, filled(ModelFlags, arguments))
    show(arguments, lambda: views.models_document(fitted), lambda: models_shape(fitted))
    if arguments.image:
        save_image(model_charts(fitted), arguments.image)
        arguments.progress.note(f"Wrote {arguments.image}")
    return int(bool(fitted.failed))
