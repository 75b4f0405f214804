"""Show the suite's benchmarks, with every include, parent and override applied."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options

EXAMPLE = "bench list --config config/quick.yaml --format json"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    parser.add_argument("--all", action="store_true", help="also name the disabled entries")
    options.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.cli.context import open_workspace, request_of
    from benchbase.cli.output import show
    from benchbase.core.errors import BenchError
    from benchbase.suite.load import check_folders
    from benchbase.views.plans import suite_document, suite_page

    workspace, selected = open_workspace(arguments, request_of(arguments), needs_code=False)
    try:
        check_folders(workspace.suite, selected)
    except BenchError as error:
        arguments.progress.warn(str(error))
    entries = {
        benchmark.name: arguments.secrets.hide(
            {**benchmark.model_dump(mode="json"), "argv": workspace.arguments(benchmark)}
        )
        for benchmark in selected
    }
    disabled = workspace.suite.disabled if arguments.all else ()
    show(
        arguments,
        lambda: [suite_page(entries, disabled)],
        lambda: suite_document(entries, disabled),
    )
    return 0
