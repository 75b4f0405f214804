"""Cancel runs on Slurm, or with `nightly` the scheduled nightly. What was measured is kept.

With no RUN it cancels the one thing that is under way, and asks if there are several.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

USAGE = "[RUN...] [options]"
EXAMPLE = "bench cancel\nbench cancel nightly"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    options.add_base(parser)
    options.add_config(parser, "not needed: a run holds its own settings")


def execute(arguments: Namespace) -> int:
    from benchbase.backends.slurm.schedule import Schedule
    from benchbase.backends.slurm.watch import cancel
    from benchbase.cli.output import base_of
    from benchbase.core.errors import BenchError
    from benchbase.store import parts
    from benchbase.store.reader import find_run, list_runs, open_run

    base = base_of(arguments)
    schedule, names = Schedule(base.nightly), arguments.run
    if not names:
        on_slurm = (path for path in list_runs(base.runs) if (path / parts.FOLDER).is_dir())
        names = [path.name for path in on_slurm if open_run(path).state == "running"] + [
            "nightly"
        ] * schedule.exists
        if len(names) > 1:
            raise BenchError(f"Several are under way. Name which to cancel: {', '.join(names)}")
        if not names:
            print("Nothing is on Slurm.")
    for name in names:
        if name == "nightly" and not (base.runs / name).exists():
            print(
                "Cancelled the scheduled nightly."
                if schedule.exists
                else "No nightly is scheduled."
            )
            schedule.cancel()
            continue
        path = find_run(base.runs, name)
        if not (path / parts.FOLDER).is_dir():
            raise BenchError(f"{path.name} is not a Slurm run. Stop a local run with Ctrl-C.")
        waiting = cancel(path, arguments.progress, arguments.secrets)
        print(f"Cancelled {path.name}." if waiting else f"{path.name} had ended already.")
    return 0
