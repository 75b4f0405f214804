"""A site's files. A page is written again only when what it is made from has changed."""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchbase.core import interrupts, ownership
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.version import VERSION
from benchbase.store.base import Context
from benchbase.views.cells import Tone
from benchbase.views.document import Answer, Document
from benchbase.views.links import FOLDER, FRONT, SCRIPT
from benchbase.views.render import html

_STAMPS = "stamps.json"
_AFTER_A_SIGNAL_S = 8  # enough for the last night's pages, and well within Slurm's patience


class WantedPage(NamedTuple):
    stamp: str  # of what it is made from
    make: Callable[[], Document]


def stamp_of(*sources: object) -> str:
    return hashlib.sha256(msgspec.json.encode(sources)).hexdigest()[:16]


def write_front(context: Context, folder: Path, front: Document) -> None:
    index, script = folder / FRONT, folder / FOLDER / SCRIPT
    for path in (index, folder / FOLDER / _STAMPS):
        if path.exists() and not ownership.is_ours(path.resolve()):
            raise BenchError(f"{path} is not benchbase's, and stays. Choose another --output.")
    if not script.exists() or script.read_text(encoding="utf-8") != html.shared_script():
        replace_file(script, html.shared_script())
    replace_file(index, html.as_html(front, f"{FOLDER}/{SCRIPT}", context.secrets))


def write_pages(context: Context, folder: Path, wanted: Mapping[str, WantedPage]) -> int:
    """Write the pages that are out of date, and return their number. Remove our other pages."""
    pages, design = folder / FOLDER, _design()
    began = time.monotonic()
    stamps: dict[str, str] = {}
    with suppress(OSError, msgspec.DecodeError):
        stamps = msgspec.json.decode((pages / _STAMPS).read_bytes(), type=dict[str, str])
    stale = [
        file
        for file, page in wanted.items()
        if stamps.get(file) != design + page.stamp or not (pages / file).exists()
    ]
    try:
        for done, file in enumerate(stale):
            # The nightly holds a signal back until it has notified.
            if interrupts.requested() and time.monotonic() > began + _AFTER_A_SIGNAL_S:
                break
            if done and not done % 200:
                context.progress.note(f"Wrote {done:,} of {len(stale):,} pages")
            try:
                stamp, document = design + wanted[file].stamp, wanted[file].make()
            except (BenchError, OSError) as error:  # one run must not cost the site
                context.progress.warn(f"{file} could not be made: {error}")
                answer = Answer(Tone.WARN, f"This page could not be made: {error}", "No page")
                stamp, document = "", Document(title=file, answer=answer)
            replace_file(pages / file, html.as_html(document, SCRIPT, context.secrets))
            stamps[file] = stamp
        for file in stamps.keys() - wanted.keys():
            with suppress(ownership.NotOurs):  # the user has put a page of their own in its place
                ownership.remove((pages / Path(file).name).with_suffix(".html"))
            del stamps[file]
    finally:
        replace_file(pages / _STAMPS, msgspec.json.encode(stamps).decode())
    return len(stale)


def _design() -> str:
    """Return a stamp that changes with the code that makes the pages."""
    files = sorted([*html.FOLDER.parent.rglob("*.*"), *Path(__file__).parent.glob("*.py")])
    return stamp_of(VERSION, [file.read_bytes() for file in files if file.suffix != ".pyc"])
