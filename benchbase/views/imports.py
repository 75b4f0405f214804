"""What became of each result in the files that were imported."""

import time
from collections import Counter
from collections.abc import Sequence

from benchbase.core.records import Struct
from benchbase.core.verdicts import Word
from benchbase.views.page import Page


class Outcome(Word):
    IMPORTED = "imported"
    FAILED = "failed"  # by the tool's own account, and stored as such
    KNOWN = "known"
    REFUSED = "refused"


class Imported(Struct, frozen=True):
    file: str
    outcome: Outcome
    run: str | None = None
    date: float | None = None
    message: str | None = None
    result: int | None = None  # its place, from 1, in a file that holds several


_WORDS = {
    Outcome.IMPORTED: "imported",
    Outcome.FAILED: "stored as failed",
    Outcome.KNOWN: "there already",
    Outcome.REFUSED: "refused",
}


def imports_page(results: Sequence[Imported]) -> Page:
    rows = []
    for imported in results:
        date = time.strftime("%F %R", time.localtime(imported.date)) if imported.date else "-"
        rows.append([imported.file, imported.outcome, imported.run or "-", date])
    counts = Counter(imported.outcome for imported in results)
    total = ", ".join(f"{counts[kind]:,} {words}" for kind, words in _WORDS.items() if counts[kind])
    what = "Results" if any(imported.result for imported in results) else "Files"
    return Page(["file", "outcome", "run", "date"], rows, [f"{what}: {total}."])
