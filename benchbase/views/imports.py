"""What became of each result in the files that were imported."""

import time
from collections import Counter
from collections.abc import Sequence

from benchbase.store.imports import Fate, ImportedResult
from benchbase.views.cells import badge
from benchbase.views.document import Document, Table, listing

_WORDS = {
    Fate.IMPORTED: "imported",
    Fate.FAILED: "stored as failed",
    Fate.KNOWN: "there already",
    Fate.REFUSED: "refused",
}


def imports_document(results: Sequence[ImportedResult]) -> Document:
    rows = []
    for result in results:
        date = time.strftime("%F %R", time.localtime(result.date)) if result.date else "-"
        rows.append([result.file, badge(result.outcome), result.run or "-", date])
    counts = Counter(result.outcome for result in results)
    total = ", ".join(f"{counts[fate]:,} {words}" for fate, words in _WORDS.items() if counts[fate])
    what = "Results" if any(result.result for result in results) else "Files"
    return listing("Import", Table(["file", "outcome", "run", "date"], rows), f"{what}: {total}.")
