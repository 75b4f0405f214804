"""A command never writes its result over a file that it reads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from benchbase.core.errors import BenchError

_output: ContextVar[Path | None] = ContextVar("output", default=None)


@contextmanager
def writing_to(output: Path) -> Iterator[None]:
    """Within the block, refuse to read `output`. A device such as /dev/null has nothing to lose."""
    token = _output.set(output if os.path.isfile(output) else None)
    try:
        yield
    finally:
        _output.reset(token)


def refuse_if_the_output(path: Path) -> None:
    """Raise if an input is the command's output, under any name or link."""
    if (output := _output.get()) is None:
        return
    with suppress(OSError, ValueError):
        if path.samefile(output):
            raise BenchError(
                f"--output {output} would overwrite {path}, which this command reads. "
                "Choose another --output."
            )
