"""The best settings found so far, by benchmark, scope, code and hardware."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchbase.core.records import Struct
from benchbase.store import documents
from benchbase.store.base import Context
from benchbase.store.locks import Lock

PARAMETERS = "parameters"
AUTO_BATCH = "auto-batch"
LARGEST_BATCH = "largest-batch"
# Each is tuned on top of those before it.
LAYERS = (PARAMETERS, "graph", "operator", "gradient")


class Tuned(Struct, frozen=True):
    NEVER_SECRET = ("benchmark", "scope", "hardware", "code", "settings", "run")

    benchmark: str
    scope: str
    hardware: str
    code: str
    context: dict[str, Any]  # the arguments and variables that were not tuned
    settings: dict[str, Any]
    gain: float  # speed, as a multiple of the default's
    run: str
    time: float

    def __post_init__(self) -> None:
        values = list(self.settings.values())
        if self.is_batch_size and not (len(values) == 1 and str(values[0]).isdecimal()):
            raise ValueError("a batch size is one whole number")
        if self.scope == PARAMETERS and not all(
            isinstance(value, str | bool | None) for value in values
        ):
            raise ValueError("a parameter's value is text, true, false or null")

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.benchmark, self.scope, self.hardware, self.code

    @property
    def is_batch_size(self) -> bool:
        return self.scope in (AUTO_BATCH, LARGEST_BATCH)

    @property
    def batch_size(self) -> int:
        [size] = self.settings.values()
        return int(size)


class _File(Struct, frozen=True):
    entries: list[Tuned]


def read_entries(path: Path, remedy: str) -> list[Tuned]:
    return documents.load(path, _File, remedy).entries


def write_entries(path: Path, entries: Iterable[Tuned]) -> None:
    documents.save(path, _File(list(entries)))


class TunedStore:
    def __init__(self, context: Context) -> None:
        self._base = context.base
        self._progress = context.progress
        self._path = context.base.root / "tuning" / "best.json"

    def entries(self) -> list[Tuned]:
        remedy = "Restore it, or delete it and tune again."
        return read_entries(self._path, remedy) if self._path.exists() else []

    def offer(self, entry: Tuned, replaces: Callable[[Tuned], bool] = lambda _: False) -> bool:
        """Store an entry unless a rival has gained as much, and say whether it was stored.

        A rival has the same key and context. It is no obstacle if `replaces` returns true for it.
        """
        with Lock(self._base.locks / "tuned.lock", self._progress) as lock:
            lock.take(None)
            entries = {stored.key: stored for stored in self.entries()}
            rival = entries.get(entry.key)
            if (
                rival
                and rival.context == entry.context
                and rival.gain >= entry.gain
                and not replaces(rival)
            ):
                return False
            write_entries(self._path, {**entries, entry.key: entry}.values())
            return True
