"""What the phases tell whoever is watching."""

from collections.abc import Sequence
from typing import Protocol

from benchbase.core.records import Struct


class JobProgress(Struct, frozen=True):
    id: str
    rate: float | None
    units: str
    done: float | None  # a fraction, if the job reports its progress
    limit_s: float | None
    stage: str | None = None  # in the job's own words, if it gives no rate


class Progress(Protocol):
    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def begin(self, activity: str) -> None:
        """Say that something starts that may take a while."""

    def update(self, jobs: Sequence[JobProgress] = ()) -> None:
        """Show how far it has come. This is called several times a second while it lasts."""

    def end(self, outcome: str) -> None: ...
