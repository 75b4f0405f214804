"""Find the packages, code or settings behind the difference between two runs.

After an interruption, the same command goes on where it stopped.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import options, run

if TYPE_CHECKING:
    from benchbase.store.base import Base
    from benchbase.store.runs import StoredRun

USAGE = "GOOD BAD [options]"
EXAMPLE = "bench bisect before after --select gemm"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("good", metavar="GOOD", help="a run's name or path")
    parser.add_argument("bad", metavar="BAD", help="the same")
    options.add_selection(parser)
    options.add_pairs(parser)
    parser.add_argument("--resume", action="store_true", help="the default; see --restart")
    parser.add_argument("--restart", action="store_true", help="ignore an interrupted search")
    options.add_run_name(parser)
    run.add_device(parser)
    options.add_stored_runs(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))


def _most_changed(
    base: "Base", paths: list[Path], names: list[str], min_effect: float
) -> tuple[str, str | None]:
    """The one that slowed down most; one that newly fails comes first.

    Where no headline is worse but another metric fails the gate, that metric too.
    """
    from benchbase.analysis.compare import compare_with_first
    from benchbase.analysis.snapshots import load_snapshots

    [comparison] = compare_with_first(load_snapshots(paths, base.cache), [], min_effect)
    changes = {name: comparison.benchmarks[name] for name in names}
    failing = [(name, key) for name, change in changes.items() for key in change.failing_metrics]
    if failing and not any(change.verdict == "worse" for change in changes.values()):
        return min(failing, key=lambda found: changes[found[0]].metrics[found[1]].speed or 0)

    def speed(name: str) -> float:
        old, new = changes[name].base, changes[name].new
        if not old or not new:
            return 0 if old else float("inf")
        return new / old if changes[name].better == "higher" else old / new

    return min(names, key=speed), None


def _unbuildable(runs: "list[StoredRun]", name: str) -> list[str]:
    old, new = (run.benchmarks[name] for run in runs)
    same_minor = str(old.python).split(".")[:2] == str(new.python).split(".")[:2]
    prints = [(stored.dataset or {}).get("fingerprint") for stored in (old, new)]
    changed = {
        "the container image": old.image != new.image,
        "Python's patch release": same_minor and old.python != new.python,
        "the data": prints[0] != prints[1],
    }
    for package, build in old.builds.items():
        is_one_file = old.sources.get(package) == new.sources.get(package)
        changed[f"the build of {package}"] = is_one_file and build != new.builds.get(package, build)
    return [what for what, is_changed in changed.items() if is_changed]


def _unfinished(base: "Base", subject: str) -> Path | None:
    from benchbase.experiments.bench import load_record
    from benchbase.experiments.bisect import RECORD

    for file in base.runs.glob(f"*/{RECORD}"):
        record = load_record(file)
        if record.get("subject") == subject and "diagnosis" not in record:
            return file.parent
    return None


def execute(arguments: Namespace) -> int:
    from dataclasses import asdict

    from benchbase.cli import experiments
    from benchbase.cli.output import base_of, format_of, show
    from benchbase.core.files import digest
    from benchbase.experiments.bench import load_record, open_bench
    from benchbase.experiments.bisect import RECORD, Bisection
    from benchbase.experiments.packages import WITHDRAWN
    from benchbase.experiments.recipes import NOT_KEPT, PROGRAM
    from benchbase.experiments.reproduce import unlike_machine
    from benchbase.experiments.staging import scratch_folder
    from benchbase.store.reader import find_run, open_run
    from benchbase.store.request import Request
    from benchbase.store.writer import unused_run_path
    from benchbase.views.experiments import bisect_page

    format_of(arguments)
    base, budget = base_of(arguments), experiments.budget_of(arguments)
    runs = [open_run(find_run(base.runs, name)) for name in (arguments.good, arguments.bad)]
    names, home = experiments.chosen_names(arguments, runs), experiments.bare_workspace(arguments)
    name, metric = _most_changed(base, [run.path for run in runs], names, budget.min_effect)
    followed = f"{name}: {metric}" if metric else name
    if names[1:] or metric:
        arguments.progress.note(
            f"Following {followed}, which slowed down most. --select picks another."
        )
    subject = digest(
        [followed, asdict(budget), home.hardware.machine.describe(), *(r.started for r in runs)]
    )
    if is_elsewhere := runs[1].machine.describe() != home.hardware.machine.describe():
        arguments.progress.warn(
            f"{runs[1].name} ran on {runs[1].machine.describe()}. On this machine its cause may not show."
        )
    resumed = None if arguments.restart else _unfinished(base, subject)
    path = resumed or unused_run_path(home.base.runs, arguments.run)
    with scratch_folder(base) as scratch:
        (good, lacking), (bad, more) = (experiments.rebuilt(home, r, name, scratch) for r in runs)
        with open_bench(home, path, Request("", mode=runs[0].request.get("mode"))) as bench:
            if resumed:
                arguments.progress.note(f"Resuming {path.name}")
            else:
                bench.save_record(RECORD, {"subject": subject, "comparisons": {}})
            search = Bisection(bench, good, bad, budget, scratch, arguments.same_data, metric)
            found = search.diagnose()
            bench.save_record(RECORD, {**load_record(path / RECORD), "diagnosis": asdict(found)})
    elsewhere = [f"this changed: {note}" for note in unlike_machine(runs[0], runs[1].machine)]
    doubts = [f"{what} changed, which cannot be rebuilt" for what in _unbuildable(runs, name)]
    doubts += experiments.unrestorable_variables(base, runs, name)
    doubts += [note for note in (*lacking, *more) if WITHDRAWN in note or PROGRAM in note]
    if good.code != bad.code:
        doubts += [note for note in (*lacking, *more) if NOT_KEPT in note]
    doubts += ["this is not the runs' hardware"] * (is_elsewhere and found.comparisons > 0)
    if found.cause == "none" and doubts:
        found.cause, found.message = "undecided", "What could be rebuilt shows no difference."
    if notes := dict.fromkeys([*doubts, *lacking, *more]):
        found.message += f" Not covered: {'; '.join(notes)}."
    found.message = arguments.secrets.hide(found.message)
    found.skipped = arguments.secrets.hide(found.skipped)
    page = bisect_page(found, f"{followed}: {runs[1].name} against {runs[0].name}", elsewhere)
    document = {"run": path.name, **asdict(found), "metric": metric, "machine": elsewhere}
    show(arguments, lambda: [page], lambda: document)
    return int(found.cause == "undecided")
