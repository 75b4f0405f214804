"""`bench import`: each result in the files that a tool wrote becomes a run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import digest, read_text
from benchbase.core.machine import Machine
from benchbase.core.text import name_problem, printable
from benchbase.core.verdicts import JobVerdict, Reason, Status, failed
from benchbase.metrics.readers import Reader, Result, find_reader
from benchbase.metrics.readers.parsing import Unreadable
from benchbase.metrics.reading import Reading, as_jobs, stored_reading
from benchbase.store.base import Context
from benchbase.store.import_dates import Dates
from benchbase.store.imports import Fate, Import, ImportedResult, write_import
from benchbase.store.locks import Lock
from benchbase.store.reader import list_runs, open_runs
from benchbase.store.writer import unused_run_path


def import_files(
    context: Context,
    files: Sequence[Path],
    *,
    reader_name: str,
    benchmark: str | None,
    run: str | None,
) -> Iterator[ImportedResult]:
    """Yield what became of each result. One that cannot be read does not stop the others."""
    reader = find_reader(reader_name)
    base = context.base
    benchmark = benchmark or reader.name
    if problem := name_problem(benchmark):
        raise BenchError(f"'{benchmark[:200]}' cannot name a benchmark: {problem}.")
    if run and len(files) > 1:
        raise BenchError("--run names a single run. Give one file, or leave it out.")
    base.create(context.progress)
    with Lock(base.locks / "import.lock", context.progress) as lock:
        lock.take("the imported runs")
        importer = _Importer(context, files, reader, benchmark, run)
        for file in files:
            try:
                yield from importer.import_file(file)
            except BenchError as error:
                yield ImportedResult(str(file), Fate.REFUSED, message=str(error))


class _Importer:
    def __init__(
        self,
        context: Context,
        files: Sequence[Path],
        reader: Reader,
        benchmark: str,
        run: str | None,
    ) -> None:
        self._context = context
        self._reader = reader
        self._benchmark = benchmark
        self._run = run
        self._run_by_key: dict[str | None, str] = {}
        taken_dates = []
        for stored in open_runs(list_runs(context.base.runs), context.progress.warn):
            self._run_by_key[stored.request.imported] = stored.name
            taken_dates.append(stored.started)
        self._dates = Dates(files, taken=taken_dates)

    def import_file(self, file: Path) -> Iterator[ImportedResult]:
        text = read_text(file, limits.CSV_FILE_BYTES)
        key = self._key(text)
        if key in self._run_by_key:
            yield ImportedResult(str(file), Fate.KNOWN, self._run_by_key[key])
            return
        text = self._context.secrets.hide(text)
        try:
            results = self._reader.results(text)
        except Unreadable as error:
            raise BenchError(f"{file} {error}.") from None
        if len(results) == 1:
            yield self._import_result(file, Result(text, results[0].outcome), key, number=None)
            return
        # A log may grow, and the lines after its last result with it. So a later result is known
        # by its numbers and by all that came before it.
        before = ""
        for number, result in enumerate(results, start=1):
            key = digest([before, repr(result.outcome)]) if before else self._key(result.text)
            yield self._import_result(file, result, key, number)
            before = digest([before, self._key(result.text)])

    def _key(self, text: str) -> str:
        return digest([self._benchmark, self._reader.name, text.split()])

    def _import_result(
        self, file: Path, result: Result, key: str, number: int | None
    ) -> ImportedResult:
        """Store one result as a run. `number` is its place in a file that holds several."""
        if key in self._run_by_key:
            return ImportedResult(str(file), Fate.KNOWN, self._run_by_key[key], result=number)
        which = f"result {number} of " if number else ""
        if isinstance(result.outcome, Unreadable):
            message = f"{which}{file} {result.outcome}."
            return ImportedResult(str(file), Fate.REFUSED, message=message, result=number)
        if isinstance(result.outcome, Reading):
            reading = result.outcome
            verdict = JobVerdict(Status.OK)
            outcome = Fate.IMPORTED
        else:
            message = f"gave no usable result: {which}{file.name} {result.outcome}"
            reading = Reading({})
            verdict = failed(Reason.BAD_METRIC, message)
            outcome = Fate.FAILED
        path = unused_run_path(self._context.base.runs, self._name(file, key, number))
        host = "" if reading.host in (None, "localhost") else str(reading.host)
        to_store = Import(
            benchmark=self._benchmark,
            reader=self._reader.name,
            digest=key,
            text=result.text,
            date=self._dates.next(file, reading.date),
            machine=Machine(host, reading.cpu or ""),
            commit=reading.commit,
            verdict=verdict,
            readings=[stored_reading(job) for job in as_jobs(reading)] if reading.metrics else [],
        )
        write_import(path, to_store, self._context.secrets)
        self._run_by_key[key] = path.name
        return ImportedResult(str(file), outcome, path.name, to_store.date, verdict.message, number)

    def _name(self, file: Path, key: str, number: int | None) -> str:
        suffix = f".{number}" if number else ""
        if self._run:
            return self._run + suffix
        stem = re.sub(r"[^\w.:+=@,-]+", "_", printable(file.stem)).lstrip(".-")
        name = (stem.encode()[:120].decode(errors="ignore") or "import") + suffix
        return f"{name}.{key[:8]}" if os.path.lexists(self._context.base.runs / name) else name
