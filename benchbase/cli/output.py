"""Where a command's result goes, and in which format."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from benchbase.analysis.gate import Gate
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.views.documents import as_json
from benchbase.views.gates import closing_errors
from benchbase.views.page import Page, as_markdown, as_terminal

_SUFFIXES = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".xml": "junit",
    ".html": "html",
    ".prom": "prometheus",
    ".yaml": "expect",
    ".yml": "expect",
}


def format_of(arguments: Namespace) -> str:
    """Also refuses an --output that cannot be written, so call it before any long work."""
    path = Path(arguments.output or "").absolute()
    if arguments.output:
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        is_placed = nearest == path or nearest.is_dir()
        if path.is_dir() or not is_placed or not os.access(nearest, os.W_OK):
            raise BenchError(f"Cannot write the file {path}. Choose another --output.")
    suffix = Path(arguments.output or "").suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".pdf"):
        raise BenchError(
            f"Cannot write {arguments.output}. Formats: {', '.join(arguments.formats)}."
        )
    by_suffix = _SUFFIXES.get(suffix)
    return str(arguments.format or (by_suffix if by_suffix in arguments.formats else "table"))


def show(
    arguments: Namespace,
    pages: Callable[[], list[Page]],
    document: Callable[[], Any],
    title: str = "",
    **other_formats: Callable[[], str],
) -> None:
    """Only the chosen format is worked out."""
    is_terminal = sys.stdout.isatty() and not arguments.output
    renderers = {
        "table": lambda: "\n".join(as_terminal(page, is_terminal) for page in pages()),
        "markdown": lambda: "\n".join(as_markdown(page) for page in pages()),
        "json": lambda: as_json(document()),
        "html": lambda: view(
            "web.html:pages_html", title or f"bench {arguments.words[0]}", pages()
        )(),
        **other_formats,
    }
    text, path = renderers[format_of(arguments)](), Path(arguments.output or "")
    text = arguments.secrets.without_words().hide(text)
    if not arguments.output:
        sys.stdout.write(text)
        return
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


def view(name: str, *values: Any) -> Callable[[], str]:
    """A function of benchbase.views, such as `web.report:report_html`. Only one in use is imported."""
    return lambda: str(resolve_name(f"benchbase.views.{name}")(*values))


def say(arguments: Namespace, lines: list[str], document: Any) -> None:
    """For a result that is only ever plain text or JSON."""
    arguments.format = "json" if format_of(arguments) == "json" else "table"
    show(arguments, lambda: [Page([], [], lines)], lambda: document)
