"""Refusing an --output that is one of the command's own inputs, before any work."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchbase.core import overwriting
from benchbase.core.errors import BenchError

# Any other option that names a file is parsed into a Path.
_FILES_AS_TEXT = ("config", "system", "site")
_VARIABLES = ("BENCHBASE_CONFIG", "MILABENCH_CONFIG", "BENCHBASE_SITE", "BENCHBASE_PEAKS")


@contextmanager
def inputs_protected(arguments: Namespace) -> Iterator[None]:
    """Check the files that are named at once, and those that they lead to as the block reads them."""
    output = getattr(arguments, "output", None)
    if not output:
        yield
        return
    with overwriting.writing_to(Path(output)):
        for path in _named_files(arguments):
            overwriting.refuse_if_the_output(path)
        _refuse_a_file_of_a_run(Path(output))
        yield


def _named_files(arguments: Namespace) -> Iterator[Path]:
    for name, given in vars(arguments).items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            if value and name != "output" and (isinstance(value, Path) or name in _FILES_AS_TEXT):
                yield Path(os.path.expanduser(value))
    for variable in _VARIABLES:
        if os.environ.get(variable):
            yield Path(os.path.expanduser(os.environ[variable]))


def _refuse_a_file_of_a_run(output: Path) -> None:
    """Refuse a file of any run, since most commands read runs that they are not given by name."""
    from benchbase.store.run_files import is_a_runs_own

    if os.path.isfile(output) and is_a_runs_own(output.resolve()):
        raise BenchError(f"--output {output} is part of a stored run. Choose another --output.")
