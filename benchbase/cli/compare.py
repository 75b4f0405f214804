"""Say what changed between two runs, and whether it is more than noise.

Without names, the latest two. With more than two, show them side by side, each against the first.
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import options

if TYPE_CHECKING:
    from benchbase.analysis.compare import Comparison

USAGE = "BASE NEW [RUN...] [options]"
EXAMPLE = "bench compare before after --fail-on-regression"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("named", metavar="RUN", nargs="*", help="a run's name or path")
    parser.add_argument("--folder", metavar="DIR", type=Path, help="or the runs in this folder")
    parser.add_argument("--filter", metavar="GLOB", help="or those with such a name")
    parser.add_argument("--last", metavar="N", type=options.positive_int, help="or the newest")
    # milabench's. Verdicts rest on each benchmark's value, which is a mean.
    parser.add_argument("--metric", choices=["train_rate"], help=SUPPRESS)
    parser.add_argument("--stat", choices=["mean", "median"], help=SUPPRESS)
    options.add_min_effect(parser)
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 if a benchmark is worse or newly fails, or nothing could be compared",
    )
    parser.add_argument(
        "--no-history", action="store_true", help="ignore earlier runs' night-to-night noise"
    )
    options.add_stored_runs(parser)
    options.add_output(parser, ("table", "json", "csv", "markdown", "html"))


def execute(arguments: Namespace) -> int:
    from benchbase.analysis.compare import compare_with_first
    from benchbase.analysis.snapshots import RECHECK, load_snapshots, readable_snapshots
    from benchbase.cli.output import base_of, show
    from benchbase.core.errors import BenchError
    from benchbase.store.reader import find_run, list_runs, open_run, runs_in
    from benchbase.views import compare as views

    base = base_of(arguments)
    paths = [find_run(base.runs, name) for name in arguments.named]
    if not paths:
        found = runs_in(arguments.folder) if arguments.folder else list_runs(base.runs)
        paths = [path for path in found if fnmatchcase(path.name, arguments.filter or "*")]
        wanted = arguments.last or (None if arguments.folder or arguments.filter else 2)
        ordinary = (
            path
            for path in reversed(paths)
            if not (path.name.endswith(RECHECK) or open_run(path).is_experiment)
        )
        paths = list(islice(ordinary, wanted))[::-1]
    if len(paths) < 2:
        raise BenchError("A comparison needs two runs: bench compare BASE NEW.")
    if arguments.stat == "median":
        arguments.progress.warn("--stat median is not supported: these values are means.")
    runs = load_snapshots(paths, base.cache)
    if empty := [run.name for run in runs if not run.benchmarks]:
        raise BenchError(f"{empty[0]} holds only an experiment's trials. Name ordinary runs.")
    for warning in (warning for run in runs for warning in run.warnings):
        arguments.progress.warn(warning)
    stored = [] if arguments.no_history else list_runs(base.runs)
    known = readable_snapshots(stored, base.cache, arguments.progress.warn)
    comparisons = compare_with_first(runs, known, arguments.min_effect)
    show(
        arguments,
        lambda: views.pages(comparisons),
        lambda: views.document(comparisons),
        csv=lambda: views.comparisons_csv(comparisons),
        html=lambda: views.comparisons_html(comparisons),
    )
    return _gate(arguments, comparisons) if arguments.fail_on_regression else 0


def _gate(arguments: Namespace, comparisons: "list[Comparison]") -> int:
    from benchbase.views.compare import regressions, undecided

    if unchecked := dict.fromkeys(name for one in comparisons for name in undecided(one)):
        arguments.progress.warn(f"The gate could not decide on {', '.join(unchecked)}.")
    if regressed := dict.fromkeys(name for one in comparisons for name in regressions(one)):
        arguments.progress.note(f"Regression in {', '.join(regressed)}")
    if unjudged := [one.new.name for one in comparisons if one.judged_nothing]:
        arguments.progress.note(f"error: The gate could compare nothing in {', '.join(unjudged)}.")
    return int(bool(regressed or unjudged))
