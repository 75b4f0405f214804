"""A command never writes its result over a file that it reads."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from benchbase.core.errors import BenchError


class _Output(NamedTuple):
    path: Path
    at_the_end: ExitStack


_output: ContextVar[_Output | None] = ContextVar("output", default=None)


@contextmanager
def writing_to(output: Path) -> Iterator[None]:
    """Within the block, refuse to read `output`."""
    with ExitStack() as at_the_end:
        token = _output.set(_Output(output, at_the_end))
        try:
            yield
        finally:
            _output.reset(token)


def output_path() -> Path | None:
    """Return the command's --output, if it has one."""
    output = _output.get()
    return output.path if output else None


def after_the_command(action: Callable[[], None]) -> None:
    """Have `action` called once the command has had its chance to write the output."""
    if output := _output.get():
        output.at_the_end.callback(action)


def refuse_if_the_output(path: Path) -> None:
    """Raise if an input is the command's output, under any name or link."""
    output = output_path()
    if output is None or not os.path.isfile(output):  # /dev/null has nothing to lose
        return
    with suppress(OSError, ValueError):
        if path.samefile(output):
            raise BenchError(
                f"--output {output} would overwrite {path}, which this command reads. "
                "Choose another --output."
            )
