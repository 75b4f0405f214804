"""What a bisection comes to, and the record from which it resumes."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.profiles import Shift
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.secrets import Secrets
from benchbase.core.verdicts import Reason, Word
from benchbase.experiments.ab import Paired
from benchbase.store import documents

RECORD = "bisect.json"


class Blame(Word):
    PACKAGES = "packages"
    CODE = "code"
    SETTINGS = "settings"
    PYTHON = "python"
    NONE = "none"
    UNDECIDED = "undecided"


class Culprit(Struct, frozen=True):
    package: str
    good: str | None  # the last good release; None where it was not installed
    bad: str | None
    ratio: float | None  # with all the culprits, against the good run


class Diagnosis(Struct, frozen=True):
    NEVER_SECRET = ("benchmark", "commit", "suspects")

    benchmark: str
    cause: Blame
    message: str
    reason_code: Reason | None = None  # why it is undecided
    ratio: float | None = None
    culprits: list[Culprit] = []
    comparisons: int = 0
    skipped: list[str] = []
    commit: str | None = None  # the first slow one
    subject: str | None = None
    files: list[str] = []  # that it changed
    suspects: list[str] = []  # in its place, commits that could not be told apart
    profile: Shift | None = None  # with the cause, against without it


class Bisected(Struct, frozen=True):
    run: str
    title: str
    diagnosis: Diagnosis
    metric: str | None  # that was followed, if not the headline
    machine: list[str]  # how that of the two runs differed

    @property
    def is_undecided(self) -> bool:
        return self.diagnosis.cause is Blame.UNDECIDED


class BisectRecord(Struct):
    NEVER_SECRET = ("machine", "followed")

    comparisons: dict[str, Paired]
    subject: str = ""
    followed: tuple[str, str | None] | None = None  # benchmark and metric, once they are chosen
    machine: Machine | None = None  # of the latest comparison
    diagnosis: Diagnosis | None = None

    def save(self, run: Path, secrets: Secrets) -> None:
        documents.save(run / RECORD, self, secrets)


def load_search(path: Path) -> BisectRecord:
    return documents.load(path, BisectRecord, "Delete it; that bisection then starts afresh.")


def with_doubts(diagnosis: Diagnosis, doubts: Sequence[str], others: Sequence[str]) -> Diagnosis:
    """Name what was not covered. A doubt could be the cause, so it keeps the software suspect."""
    if diagnosis.cause is Blame.NONE and doubts:
        diagnosis = replace(
            diagnosis,
            cause=Blame.UNDECIDED,
            reason_code=Reason.NOT_REBUILT,
            message="What could be rebuilt shows no difference.",
        )
    if notes := dict.fromkeys([*doubts, *others]):
        return replace(diagnosis, message=f"{diagnosis.message} Not covered: {'; '.join(notes)}.")
    return diagnosis
