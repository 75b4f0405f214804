"""Where a command's result goes, and in which format."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.gate import Gate
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.views.document import Document, listing
from benchbase.views.gates import closing_errors
from benchbase.views.render.html import as_html
from benchbase.views.render.markdown import as_markdown
from benchbase.views.render.terminal import as_text
from benchbase.views.shapes.encoding import as_json

_FORMATS_BY_SUFFIX = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".xml": "junit",
    ".html": "html",
    ".prom": "prometheus",
    ".yaml": "expect",
    ".yml": "expect",
}
_READ_BY_PROGRAMS = ("csv", "junit", "prometheus")  # for these, plain text cannot stand in
_NEVER_WRITTEN = (".xlsx", ".xls", ".ods", ".pdf")


def format_of(arguments: Namespace) -> str:
    """Return the chosen format, and refuse an --output that cannot be written.

    Commands call it before any long work, so that such a mistake costs no measurement.
    """
    if not arguments.output:
        return str(arguments.format or "table")
    path = Path(arguments.output).absolute()
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    has_a_place = nearest == path or nearest.is_dir()
    if path.is_dir() or not has_a_place or not os.access(nearest, os.W_OK):
        raise BenchError(f"Cannot write the file {path}. Choose another --output.")
    suffix = path.suffix.lower()
    chosen = str(arguments.format or _FORMATS_BY_SUFFIX.get(suffix, "table"))
    if chosen not in arguments.formats and chosen not in _READ_BY_PROGRAMS:
        chosen = "table"
    if suffix in _NEVER_WRITTEN or chosen not in arguments.formats:
        formats = ", ".join(arguments.formats)
        raise BenchError(f"Cannot write {arguments.output}. This command's formats: {formats}.")
    return chosen


def show(
    arguments: Namespace,
    document: Callable[[], Document],
    shape: Callable[[], Any],
    **other_formats: Callable[[], str],
) -> None:
    """Work out only the chosen format. `shape` gives the public JSON."""
    renderers = {
        "table": lambda: as_text(document(), is_terminal(arguments)),
        "markdown": lambda: as_markdown(document()),
        "html": lambda: as_html(document()),
        "json": lambda: as_json(shape()),
        **other_formats,
    }
    if (chosen := format_of(arguments)) not in renderers:
        raise BenchError(f"This result has no {chosen}. Its formats: {', '.join(renderers)}.")
    _deliver(arguments, renderers[chosen]())


def say(arguments: Namespace, lines: list[str], shape: Any) -> None:
    """Show a result that is only ever plain text or JSON."""
    is_json = format_of(arguments) == "json"
    _deliver(arguments, as_json(shape) if is_json else as_text(listing("", *lines)))


def is_terminal(arguments: Namespace) -> bool:
    return sys.stdout.isatty() and not arguments.output


def _deliver(arguments: Namespace, text: str) -> None:
    text = arguments.secrets.without_words().hide(text)
    if not arguments.output:
        sys.stdout.write(text)
        return
    path = Path(arguments.output)
    if path.exists() and (path.is_symlink() or not path.is_file()):  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
    else:
        replace_file(path, text, is_asked_for=True)
    arguments.progress.note(f"Wrote {path}")


def exit_status(
    arguments: Namespace,
    gates: Sequence[Gate],
    how_to_allow: str = "If that is meant, name it with --allow-missing.",
) -> int:
    """Say why the gates do not pass, whatever the format of the result, and return the status."""
    for gate in gates:
        for line in closing_errors(gate, how_to_allow):
            arguments.progress.note(line)
    return 0 if all(gate.passed for gate in gates) else 1
