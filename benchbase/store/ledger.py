"""What the nights have decided: which runs raised an alarm, and which were accepted."""

from dataclasses import dataclass

from benchbase.store import documents
from benchbase.store.base import Base


@dataclass(frozen=True)
class Acceptance:
    run: str
    started: float
    hardware: str
    benchmarks: list[str]
    note: str
    time: float


@dataclass
class Ledger:
    alarms: dict[str, list[str]]  # the benchmarks, by run
    accepted: list[Acceptance]

    def save(self, base: Base) -> None:
        documents.save(base.nightly / "ledger.json", self)


def open_ledger(base: Base) -> Ledger:
    if not (path := base.nightly / "ledger.json").exists():
        return Ledger({}, [])
    return documents.load(path, Ledger, "Restore it, or delete it to start afresh.")
