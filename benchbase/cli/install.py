"""Build one virtual environment for each install group, holding exactly what is pinned."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

EXAMPLE = "bench install --variant cuda"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    parser.add_argument(
        "--force", action="store_true", help="do it again, even if it is up to date"
    )
    parser.add_argument(
        "--update", action="store_true", help="fetch the definitions that are in git again"
    )
    options.add_dry_run(parser)


def execute(arguments: Namespace, prepare: bool = False) -> int:
    from benchbase.cli.context import open_workspace, request_of
    from benchbase.core.errors import PhaseError
    from benchbase.engine.setup import Setup

    workspace, selected = open_workspace(arguments, request_of(arguments))
    if arguments.dry_run:
        from benchbase.engine.preview import pending_setup

        print("\n".join(pending_setup(workspace, selected, prepare)) or "Nothing to do.")
        return 0
    workspace.base.create(workspace.progress)
    if arguments.force and workspace.current_env and not prepare:
        workspace.progress.note("--force never deletes the current environment.")
    setup = Setup(workspace, arguments.force and not prepare, arguments.force and prepare)
    failures: list[PhaseError] = []
    for benchmark in selected:
        try:
            with setup.ready(benchmark, prepare):
                pass
        except PhaseError as error:
            if error not in failures:
                failures.append(error)
                workspace.progress.note(f"error: {error}")
    if not failures:
        workspace.progress.note("Everything is up to date.")
    return 1 if failures else 0
