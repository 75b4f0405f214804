"""Delete old runs. Nothing else ever does. Running and accepted runs are kept."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

EXAMPLE = "bench prune --older-than 400d --dry-run"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--older-than", metavar="90d", type=options.seconds, required=True)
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

    from benchbase.cli.output import base_of
    from benchbase.store.reader import list_runs, open_run
    from benchbase.workflows.nightly import Ledger

    base = base_of(arguments)
    accepted = {entry["run"] for entry in Ledger(base.nightly / "ledger.json").accepted}
    for path in list_runs(base.runs)[: -arguments.keep]:
        run = open_run(path)
        is_old = run.started is not None and run.started < time.time() - arguments.older_than
        if is_old and run.state != "running" and run.name not in accepted and not path.is_symlink():
            print(f"{'Would delete' if arguments.dry_run else 'Deleting'} {path}")
            if not arguments.dry_run:
                shutil.rmtree(path)
    return 0
