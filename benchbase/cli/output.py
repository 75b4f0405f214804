"""Where a command reads its runs from, and where its result goes."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.store.base import Base
from benchbase.views.page import Page, as_markdown, as_terminal

_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".xml": "junit", ".html": "html"}


def base_of(arguments: Namespace) -> Base:
    given = arguments.base or os.environ.get("BENCHBASE_BASE") or os.environ.get("MILABENCH_BASE")
    runs = os.environ.get("MILABENCH_DIRS_RUNS")
    if path := getattr(arguments, "system", None):
        from benchbase.suite.system import load_system

        if system := load_system(path, arguments.progress.warn):
            given, runs = given or system.base, system.roots().get("runs")
    return Base.at(given, runs)


def format_of(arguments: Namespace, default: str = "table") -> str:
    """Also refuses an --output that cannot be written, so call it before any long work."""
    if arguments.output:
        path = Path(arguments.output).absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if (
            path.is_dir()
            or not os.access(nearest, os.W_OK)
            or not (nearest == path or nearest.is_dir())
        ):
            raise BenchError(f"Cannot write the file {path}. Choose another --output.")
    if Path(arguments.output or "").suffix.lower() in (".xlsx", ".xls", ".ods", ".pdf"):
        raise BenchError(
            f"Cannot write {arguments.output}. Formats: {', '.join(arguments.formats)}."
        )
    by_suffix = _SUFFIXES.get(Path(arguments.output or "").suffix.lower(), default)
    chosen: str = arguments.format or (by_suffix if by_suffix in arguments.formats else default)
    return chosen


def write_result(arguments: Namespace, text: str) -> None:
    if not arguments.output:
        sys.stdout.write(text)
        return
    path = Path(arguments.output)
    if path.exists() and (path.is_symlink() or not path.is_file()):  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
    else:
        replace_file(path, text)
    arguments.progress.note(f"Wrote {path}")


def show(
    arguments: Namespace,
    pages: Callable[[], list[Page]],
    document: Callable[[], dict[str, Any]],
    default: str = "table",
    title: str = "",
    **other_formats: Callable[[], str],
) -> None:
    from benchbase.views.documents import as_json

    def html() -> str:
        from benchbase.views.html import Section, as_html

        return as_html(title or f"bench {arguments.words[0]}", [Section("", pages())])

    is_terminal = sys.stdout.isatty() and not arguments.output
    renderers = {
        "table": lambda: "\n".join(as_terminal(page, is_terminal) for page in pages()),
        "markdown": lambda: "\n".join(as_markdown(page) for page in pages()),
        "json": lambda: as_json(document()),
        "html": html,
        **other_formats,
    }
    write_result(arguments, renderers[format_of(arguments, default)]())
