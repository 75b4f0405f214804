"""Rebuild a run's packages, code and settings apart from the suite, run them again, and compare."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options, run

USAGE = "RUN [options]"
EXAMPLE = "bench reproduce before --select gemm"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("original", metavar="RUN", help="a run's name or path")
    options.add_selection(parser)
    parser.add_argument(
        "--repeat", metavar="N", type=options.positive_int, help="default: as in the run"
    )
    options.add_min_effect(parser)
    options.add_run_name(parser)
    run.add_device(parser)
    options.add_stored_runs(parser)
    options.add_dry_run(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))


def execute(arguments: Namespace) -> int:
    from benchbase.analysis.compare import compare_with_first
    from benchbase.analysis.snapshots import load_snapshots
    from benchbase.cli.experiments import bare_workspace, chosen_names, rebuilt
    from benchbase.cli.output import base_of, format_of, show
    from benchbase.experiments import reproduce
    from benchbase.experiments.staging import scratch_folder, staged_recipe
    from benchbase.store.reader import find_run, open_run
    from benchbase.store.writer import unused_run_path
    from benchbase.views import compare as views
    from benchbase.views.page import Page

    format_of(arguments)
    original = open_run(find_run(base_of(arguments).runs, arguments.original))
    names, home = chosen_names(arguments, [original]), bare_workspace(arguments)
    path = unused_run_path(home.base.runs, arguments.run)
    lacking = reproduce.unlike_machine(original, home.hardware.machine)
    for note in lacking:
        arguments.progress.warn(f"Cannot restore {note}.")
    with scratch_folder(home.base) as scratch:
        sides = []
        for name in names:
            recipe, notes = rebuilt(home, original, name, scratch)
            sides.append(staged_recipe(home, recipe, scratch, same_data=False))
            for note in reproduce.unlike_inputs(original.benchmarks[name], sides[-1]):
                arguments.progress.warn(f"Not restored from {original.name}: {name}: {note}.")
                notes.append(f"{name}: {note}")
            lacking += notes
        remarks = [f"Not restored: {note}" for note in lacking]
        if arguments.dry_run:
            page = Page([], [], [f"Would rebuild and run {', '.join(names)}.", *remarks])
            show(arguments, lambda: [page], lambda: {"rebuild": names, "not_restored": lacking})
            return 0
        reproduce.run_again(original, sides, arguments.repeat, path)
    old, new = load_snapshots([original.path, path], home.base.cache)
    old = reproduce.only(old, names)
    [comparison] = compare_with_first([old, new], [], arguments.min_effect)
    page = views.comparison_page(comparison)
    page.remarks.extend(remarks)
    show(
        arguments,
        lambda: [page],
        lambda: {**views.comparison_document(comparison), "run": new.name, "not_restored": lacking},
        html=lambda: views.comparisons_html([comparison]),
    )
    statuses = {measured.status for measured in new.benchmarks.values()}
    return 0 if "ok" in statuses and statuses <= {"ok", "skipped"} else 1
