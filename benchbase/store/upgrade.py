"""What earlier releases stored otherwise than this one does. No other part of `store` knows of it.

Nothing is rewritten on disk: each function brings what was just read up to date. "The first
release" is the one before version 0.1.0.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.core.records import Struct, replace
from benchbase.core.secrets import MASK
from benchbase.store import documents, ledger
from benchbase.store.base import Base
from benchbase.store.request import Kind, Request

PlacedNames = list[str]  # version 0.1.0 listed a bundle's files without their checksums


class FirstLedger(Struct):
    """A ledger of format 1, whose baselines were whatever runs it did not list.

    The nightly makes today's ledger from it by judging the stored nights again.
    """

    alarms: dict[str, list[str]]  # the benchmarks that were run again, by night
    accepted: list[ledger.Acceptance]


def open_ledger(base: Base) -> ledger.Ledger | FirstLedger:
    """Return the base's ledger, in whichever format it has."""
    path = ledger.path_in(base)
    if not path.exists():  # the first release wrote none until it had something to record
        return FirstLedger(alarms={}, accepted=[])
    remedy = "Restore it, or delete it: the stored nights give all but its acceptances."
    formats = {1: FirstLedger, ledger.FORMAT: ledger.Ledger}
    opened: ledger.Ledger | FirstLedger = documents.load_any(path, formats, remedy)
    return opened


def with_kind(request: Request, run_name: str, *, has_only_variants: bool) -> Request:
    """Add the kind of a run of the first release, which told it from its name and its entries."""
    if request.kind:
        return request
    if request.reproduces or has_only_variants:
        return replace(request, kind=Kind.EXPERIMENT)
    if run_name.endswith(".recheck"):
        return replace(request, kind=Kind.RECHECK, rechecks=run_name.removesuffix(".recheck"))
    return replace(request, kind=Kind.NIGHT if run_name.startswith("nightly.") else Kind.RUN)


def benchmark_of_job(job_id: str, stored_name: str, benchmarks: Iterable[str]) -> str:
    """Return a job's benchmark, whose name the first release masked if it was also a password."""
    if MASK not in stored_name:
        return stored_name
    owners = (name for name in benchmarks if job_id.startswith(f"{name}."))
    return max(owners, key=len, default=stored_name)


def records_work_and_start_up(end_event: Mapping[str, Any]) -> bool:
    """Say whether a job recorded the work of each step, and benchbase's own start-up time.

    Neither the first release nor milabench did.
    """
    return "start_up" in end_event


def with_unknown_checksums(names: PlacedNames) -> dict[str, str | None]:
    return dict.fromkeys(names)


def was_written_over(stamp: Path, all_stamps: Sequence[Path], files: Iterable[Path]) -> bool:
    """Say whether data that version 0.1.0 prepared, with a stamp but no record, has been replaced.

    The sign is that no file dates from its preparation, while some date from a later one.
    """
    ended_ns = stamp.stat().st_mtime_ns
    all_ends_ns = [other.stat().st_mtime_ns for other in all_stamps]
    began_ns = max((end for end in all_ends_ns if end < ended_ns), default=0)
    last_ns = max(all_ends_ns)
    if last_ns <= ended_ns:
        return False
    has_later_files = False
    for path in files:
        with suppress(OSError):
            status = path.lstat()
            if any(began_ns < ns <= ended_ns for ns in (status.st_mtime_ns, status.st_ctime_ns)):
                return False
            has_later_files |= ended_ns < status.st_mtime_ns <= last_ns
    return has_later_files
