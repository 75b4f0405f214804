"""Make a run of each result that a tool wrote, so that it joins history and compare."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import context_of

USAGE = "--reader NAME FILE... [options]"
EXAMPLE = "bench import --reader fio --benchmark scratch results/*.json"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", type=Path, nargs="+")
    add(
        "--reader",
        metavar="NAME",
        required=True,
        help="the tool, such as nccl-tests, fio or pyperf",
    )
    add("--benchmark", metavar="NAME", help="the entry whose results they are (the reader's name)")
    add("--run", metavar="NAME", help="for a single file (the file's name)")
    flags.add_base(parser)
    flags.add_output(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.importing import import_files
    from benchbase.cli.output import format_of, show
    from benchbase.store.imports import Fate
    from benchbase.views.imports import imports_document

    format_of(arguments)
    results = import_files(
        context_of(arguments),
        arguments.files,
        reader_name=arguments.reader,
        benchmark=arguments.benchmark,
        run=arguments.run,
    )
    files = list(results)
    show(arguments, lambda: imports_document(files), lambda: {"files": files})
    for imported in files:
        if imported.message:
            words = ["error:", imported.run, imported.message]
            arguments.progress.note(" ".join(filter(None, words)))
    outcomes = {imported.outcome for imported in files}
    return 2 if Fate.REFUSED in outcomes else int(Fate.FAILED in outcomes)
