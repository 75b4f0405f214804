"""Writing a base as a static site."""

from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.users import expanded
from benchbase.nightly.contents import read_base
from benchbase.site.pages import Published, Site
from benchbase.store.base import Context
from benchbase.store.locks import is_held


def dashboard(context: Context, folder: Path | None, min_effect: float) -> Published:
    """Write the dashboard into `folder`, or else into nightly/ under the base."""
    base = context.base
    if not base.runs.is_dir():
        raise BenchError(
            f"There is no run in {base.runs} yet. Make one with `bench run`, or check --base."
        )
    folder = expanded(folder or base.nightly).absolute()
    if folder.is_file() or folder.suffix.lower() == ".html":
        raise BenchError(
            f"The dashboard is a folder of pages, and {folder} is a file. Name a folder."
        )
    was_running = is_held(base.nightly_lock)
    contents = read_base(context)
    if not was_running and not is_held(base.nightly_lock):  # it may just have ended or begun
        contents.ledger.note_kill()
    return Site(context, contents, min_effect).write(folder)
