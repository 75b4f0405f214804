"""What the nights have decided: which runs raised an alarm, and which were accepted."""

from benchbase.core.records import Struct
from benchbase.store import documents
from benchbase.store.base import Base


class Acceptance(Struct, frozen=True):
    run: str
    started: float
    hardware: str
    benchmarks: list[str]
    note: str
    time: float


class Ledger(Struct):
    alarms: dict[str, list[str]]  # the benchmarks, by run
    accepted: list[Acceptance]

    def save(self, base: Base) -> None:
        documents.save(base.nightly / "ledger.json", self)


def open_ledger(base: Base) -> Ledger:
    if not (path := base.nightly / "ledger.json").exists():
        return Ledger({}, [])
    return documents.load(path, Ledger, "Restore it, or delete it to start afresh.")
