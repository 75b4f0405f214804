"""What readers share: their errors, and ways to find things in text."""

import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import pairwise
from typing import NamedTuple

HPCC_BANNER = r"^This is the DARPA/DOE HPC Challenge"


class Invocation(NamedTuple):
    """How a tool was started. An imported file has none, and may be an excerpt of its output."""

    command: str
    stderr: str


class Unreadable(ValueError):
    pass


class NotItsOutput(Unreadable):
    pass


class Failed(ValueError):
    """The tool failed, by its own account."""


def cut_short(lack: str) -> Unreadable:
    return Unreadable(f"it is cut short, and lacks {lack}")


def first(pattern: str, text: str) -> str | None:
    """Return the group of a pattern's first match, or else all that it matches."""
    match = re.search(pattern, text, re.MULTILINE)
    return match[match.re.groups].strip() if match else None


def recognize(pattern: str, text: str) -> None:
    if not re.search(pattern, text, re.MULTILINE):
        raise NotItsOutput


def fail_on(pattern: str, text: str) -> None:
    if problem := first(pattern, text):
        raise Failed(" ".join(problem.split()))


def only_one(count: int) -> None:
    if count > 1:
        raise Unreadable(
            f"it holds {count} results. Run the tool once in a job; under MPI, check that "
            "the program was built with the launcher's MPI"
        )


def command_lines(program: str, text: str, launch: Invocation | None) -> str:
    """Return the job's command, and then the lines that name the program, as `set -x` prints."""
    logs = f"{launch.stderr}\n{text}" if launch else text
    echoed = [line for line in logs.splitlines() if program in line]
    return "\n".join([launch.command if launch else "", *echoed])


def cut_at(text: str, positions: Iterable[int]) -> list[str]:
    edges = sorted({0, *positions, len(text)})
    return [text[start:end] for start, end in pairwise(edges)] or [text]


def split_by_stages(text: str, *stages: str, repeating: Container[str] = ()) -> list[str]:
    """Cut a log wherever the tool starts over.

    The stages are patterns for lines that one launch prints in that order. Any of them may be
    missing, and only those that are `repeating` may come twice.
    """
    marks = sorted(
        (text.rfind("\n", 0, match.start()) + 1, number)
        for number, pattern in enumerate(stages)
        for match in re.finditer(pattern, text, re.MULTILINE)
    )
    starts = [
        line_start
        for (_, earlier), (line_start, stage) in pairwise(marks)
        if stage < earlier or (stage == earlier and stages[stage] not in repeating)
    ]
    return cut_at(text, starts)


def seconds_of(date: str | None, zone: tzinfo | None = None) -> float | None:
    """Return a date as seconds since 1970. One without a zone is in `zone`, or in this machine's."""
    text = re.sub(r"\.\d+", "", " ".join((date or "").split())).replace("Z", "+00:00")
    forms: list[Callable[[], datetime]] = [
        lambda: datetime.fromisoformat(text.replace("/", "-")),
        lambda: datetime.strptime(text, "%a %b %d %H:%M:%S %Y"),
        lambda: datetime.strptime(text, "%Y%m%d-%H%M%S"),
    ]
    for form in forms:
        with suppress(ValueError):
            moment = form()
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    return None
