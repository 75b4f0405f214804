"""The result of a bisection."""

from benchbase.core.text import counted, percent, shorten
from benchbase.experiments.diagnosis import Bisected, Blame
from benchbase.views.cells import Tone
from benchbase.views.document import Answer, Document, Section, Table
from benchbase.views.profiles import shifts_section

_MOST_FILES = 12
_MOST_SKIPPED = 5
_TONES = {Blame.NONE: Tone.PLAIN, Blame.UNDECIDED: Tone.WARN}


def bisect_document(bisected: Bisected) -> Document:
    diagnosis = bisected.diagnosis
    rows = [
        [culprit.package, culprit.good or "-", culprit.bad or "-", percent(culprit.ratio)]
        for culprit in diagnosis.culprits
    ]
    table = Table(["package", "last good", "first bad", "change"], rows)
    tone = _TONES.get(diagnosis.cause, Tone.BAD)
    return Document(
        title="Bisection",
        answer=Answer(tone, diagnosis.message, "Bisection", starts_with_a_name=True),
        heading=diagnosis.message,
        about=bisected.title,
        sections=[
            Section("", [table, *_remarks(bisected)]),
            shifts_section({diagnosis.benchmark: diagnosis.profile} if diagnosis.profile else {}),
        ],
    )


def _remarks(bisected: Bisected) -> list[str]:
    diagnosis, lines = bisected.diagnosis, []
    if files := diagnosis.files:
        more = f" and {len(files) - _MOST_FILES} more" if len(files) > _MOST_FILES else ""
        lines.append(f"That commit changed {', '.join(files[:_MOST_FILES])}{more}.")
    if diagnosis.comparisons:
        line = f"It took {counted(diagnosis.comparisons, 'comparison')}."
        if diagnosis.ratio:
            line += f" With every change, the value moves by {percent(diagnosis.ratio)}."
        lines.append(line)
    skipped = list(dict.fromkeys(diagnosis.skipped))[:_MOST_SKIPPED]
    lines += [f"Skipped {shorten(what, 200)}" for what in skipped]
    if diagnosis.cause in (Blame.NONE, Blame.UNDECIDED):
        lines += [f"Between the runs, {line}" for line in bisected.machine]
    return lines
