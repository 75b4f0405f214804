"""The best settings found so far, by benchmark, scope, code and hardware."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.core.files import read_text, replace_file
from benchbase.core.progress import Progress
from benchbase.store.base import Base
from benchbase.store.locks import Lock

FORMAT = 1
PARAMETERS = "parameters"
AUTO_BATCH = "auto-batch"
LARGEST_BATCH = "largest-batch"
# Each is tuned on top of those before it.
LAYERS = (PARAMETERS, "graph", "operator", "gradient")


@dataclass(frozen=True)
class Tuned:
    benchmark: str
    scope: str
    hardware: str
    code: str
    context: dict[str, Any]  # the arguments and variables that were not tuned
    settings: dict[str, Any]
    gain: float  # speed, as a multiple of the default's
    run: str
    time: float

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


def parse_entries(path: Path) -> list[Tuned]:
    try:
        document = json.loads(read_text(path, 2**28))
        if document["format"] > FORMAT:
            raise BenchError(f"{path} is from a later benchbase. Upgrade benchbase.")
        entries = [
            Tuned(**{f.name: entry[f.name] for f in fields(Tuned)}) for entry in document["entries"]
        ]
        if not all(_is_sound(entry) for entry in entries):
            raise ValueError("an entry has a value of the wrong kind")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BenchError(
            f"{path} does not hold tuned settings ({error}). Use a file from `bench tune --export`."
        ) from None
    return entries


def _is_sound(entry: Tuned) -> bool:
    texts_ok = all(isinstance(text, str) for text in (*entry.key, entry.run))
    numbers_ok = all(isinstance(number, int | float) for number in (entry.gain, entry.time))
    if not (
        texts_ok
        and numbers_ok
        and isinstance(entry.context, dict)
        and isinstance(entry.settings, dict)
    ):
        return False
    if entry.is_batch_size:
        return [str(size).isdecimal() for size in entry.settings.values()] == [True]
    return entry.scope != PARAMETERS or all(
        isinstance(v, str | bool | None) for v in entry.settings.values()
    )


def as_text(entries: Sequence[Tuned]) -> str:
    return json.dumps({"format": FORMAT, "entries": list(map(asdict, entries))}, indent=1) + "\n"


class TunedStore:
    def __init__(self, base: Base, progress: Progress) -> None:
        self._base, self._progress = base, progress
        self._path = base.root / "tuning" / "best.json"

    def entries(self) -> list[Tuned]:
        return parse_entries(self._path) if self._path.exists() else []

    def offer(self, entry: Tuned, replaces: Callable[[Tuned], bool] = lambda _: False) -> bool:
        """Keep it, unless an entry with its key has a greater gain and `replaces` does not say so."""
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
            replace_file(self._path, as_text(list({**entries, entry.key: entry}.values())))
            return True
