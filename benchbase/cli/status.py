"""Show how far runs have come. By default: all that are under way, or else the latest."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

USAGE = "[RUN...] [options]"
EXAMPLE = "bench status"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    options.add_base(parser)
    options.add_config(parser, "not needed: a run holds its own settings")
    options.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.analysis.summary import summarize
    from benchbase.backends.slurm.schedule import Schedule
    from benchbase.cli.output import base_of, show
    from benchbase.cli.polling import poll_once
    from benchbase.store.reader import find_run, list_runs, open_run
    from benchbase.views.status import status_document, status_page

    base = base_of(arguments)
    stored = list_runs(base.runs)
    paths = [find_run(base.runs, name) for name in arguments.run]
    paths = paths or [path for path in stored if open_run(path).state == "running"] or stored[-1:]
    polled = [poll_once(arguments, path) for path in paths]
    schedule = Schedule(base.nightly)
    document = status_document(
        list(zip(map(summarize, paths), polled, strict=True)),
        schedule.jobs() if schedule.exists else None,
    )
    show(arguments, lambda: [status_page(document)], lambda: document)
    return 0
