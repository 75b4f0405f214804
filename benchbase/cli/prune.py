"""Delete old runs. Nothing else ever does. Running runs, and those that the nightly needs, are kept."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from benchbase.cli import options

USAGE = "--older-than AGE [options]"
EXAMPLE = "bench prune --older-than 400d --dry-run"


def _age(text: str) -> float:
    if not text[-1:].isalpha():
        raise ArgumentTypeError(f"'{text}' needs a unit, such as {text}d for days")
    return options.seconds(text)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--older-than", metavar="90d", type=_age, required=True, help="in s, m, h or d"
    )
    parser.add_argument(
        "--keep",
        metavar="N",
        type=options.positive_int,
        default=1,
        help="always keep the latest N (1)",
    )
    options.add_base(parser)
    options.add_dry_run(parser)


def execute(arguments: Namespace) -> int:
    import shutil
    import time

    from benchbase.analysis.snapshots import readable_snapshots
    from benchbase.cli.output import base_of
    from benchbase.experiments.nightly import Ledger
    from benchbase.store.reader import list_runs, open_run

    base = base_of(arguments)
    ledger, paths = Ledger(base.nightly / "ledger.json"), list_runs(base.runs)
    judged = paths if ledger.has_alarms else []  # a snapshot reads all of a run's events
    kept = ledger.needed_runs(readable_snapshots(judged, base.cache, warn=lambda _: None))
    old = [
        run.path
        for run in map(open_run, paths[: -arguments.keep])
        if run.started is not None and run.started < time.time() - arguments.older_than
        if run.state != "running" and run.name not in kept and not run.path.is_symlink()
    ]
    for path in old:
        print(f"{'Would delete' if arguments.dry_run else 'Deleting'} {path}")
        if not arguments.dry_run:
            shutil.rmtree(path)
    if not old:
        arguments.progress.note("Nothing to delete.")
    return 0
