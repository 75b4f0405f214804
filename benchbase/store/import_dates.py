"""When the results in imported files were measured, where their content does not say."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

_DATE_IN_A_PATH = re.compile(
    r"(?<!\d)(?P<year>20\d\d)(?P<mark>[-_]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
    r"(?:[-_T ](?P<hour>\d\d)[-_:]?(?P<minute>\d\d)[-_:]?(?P<second>\d\d)?)?(?!\d)"
)
# What schedulers and CI services put before a job's number, and how they end the name of its log.
_BEFORE_A_NUMBER = re.compile(
    r"(?i)((?<![a-z])(slurm|jobs?|jobid|jid|id|pbs|lsf|sge|build|pipeline)[-_./ ]?|[-_.][oej])$"
)
_BATCH_LOGS = (".out", ".err")
_DAY_S = 86400
_OLDEST_S = 10 * 365 * _DAY_S  # before the file was last written
_COPIED_TOGETHER_S = 1
_TIE_S = 1e-4


class Dates:
    """Dates for one import. No two are equal, and ties keep the order in which they were named."""

    def __init__(self, files: Sequence[Path], taken: Iterable[float | None]) -> None:
        self._taken = set(taken)
        self._ties: Counter[float] = Counter()
        self._written = _times_written(files)
        # If one of the files that are named alike has a number that is no date, none has a date.
        self._numbered = {
            _form(file)
            for file in self._written
            if re.search(r"\d{7}", str(file)) and not self._in_path(file)
        }

    def next(self, file: Path, in_content: float | None) -> float:
        """Return the date of the file's next result."""
        if in_content and 0 < in_content < 1e11:
            date = in_content
        else:
            in_path = None if _form(file) in self._numbered else self._in_path(file)
            date = in_path or self._written[file]
        while (untied := date + _TIE_S * self._ties[date]) in self._taken:
            self._ties[date] += 1
        self._taken.add(untied)
        return untied

    def _in_path(self, file: Path) -> float | None:
        """Return the last date in a path."""
        for match in reversed(list(_DATE_IN_A_PATH.finditer(str(file)))):
            parts = match.group("year", "month", "day", "hour", "minute", "second")
            year, month, day, hour, minute, second = (int(part or 0) for part in parts)
            with suppress(ValueError):
                date = datetime(year, month, day, hour, minute, second).timestamp()
                if match["mark"] or match["second"] or self._is_no_job(file, match, date):
                    return date
        return None

    def _is_no_job(self, file: Path, digits: re.Match[str], date: float) -> bool:
        """Tell whether eight bare digits can be trusted. Many a job's number looks like a date."""
        is_in_the_name = "/" not in digits.string[digits.end() :]
        if is_in_the_name and file.suffix in _BATCH_LOGS:
            return False
        if _BEFORE_A_NUMBER.search(digits.string, 0, digits.start()):
            return False
        return -_DAY_S < self._written[file] - date < _OLDEST_S


def _form(file: Path) -> str:
    """Return what is left of a path when its numbers are made alike."""
    return re.sub(r"\d", "0", str(file))


def _times_written(files: Sequence[Path]) -> dict[Path, float]:
    """Give files that were written in one go the same time, since a copy says nothing of order."""
    times = {}
    for file in files:
        with suppress(OSError):  # reading it will report that
            times[file] = file.stat().st_mtime
    shared = {}
    began = previous = float("-inf")
    for file in sorted(times, key=times.__getitem__):
        if times[file] - previous > _COPIED_TOGETHER_S:
            began = times[file]
        shared[file] = began
        previous = times[file]
    return shared
