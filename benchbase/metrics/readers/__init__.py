"""Readers: each turns the text that one tool wrote into a Reading.

One of READERS is the module of its name, which has these:

- `WANTS` says what output it takes, and `FILES`, if it is there, where the tool writes it.
- `split(text)` cuts a log into pieces, none of which holds more than one result.
- `read(text)` reads one piece.
- `check(text, launch)`, if it is there, refuses a piece that is not all that the tool was asked for.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

import msgspec

from benchbase.core import limits
from benchbase.core.errors import BenchError, suggest
from benchbase.core.text import printable, shorten
from benchbase.metrics.readers.embedded_json import json_documents
from benchbase.metrics.readers.parsing import Failed, Invocation, NotItsOutput, Unreadable, only_one
from benchbase.metrics.reading import Reading, points_of

READERS = (
    "nccl-tests",
    "osu",
    "stream",
    "hpl",
    "fio",
    "iperf3",
    "ior",
    "nvbandwidth",
    "vllm",
    "guidellm",
    "llama-bench",
    "hyperfine",
    "pytest-benchmark",
    "pyperf",
    "google-benchmark",
)

ENTRY_POINT = "benchbase.readers"
# What `srun --label` and `mpirun --tag-output` put before each line. A job of fio's may be named 1.
_RANK_LABEL = re.compile(r"(?m)^ *\d+: (?!\(g(?:roupid)?=)|^\[\d+,\d+\]<std(?:out|err)>:")


class Result(NamedTuple):
    """One launch of a tool within a log. An error's text goes on from the name of the output."""

    text: str
    outcome: Reading | Unreadable | Failed


class Reader(NamedTuple):
    name: str
    parse: Callable[[str], object]
    wants: str = ""  # the output that it takes, and how to get it
    files: tuple[str, ...] = ()  # globs, for a tool that writes its result to a file
    split: Callable[[str], list[str]] = lambda text: [text]
    check: Callable[[str, Invocation | None], None] | None = None

    def read(self, text: str, launch: Invocation | None = None) -> Reading:
        """Return the only result in the text, or raise Unreadable or Failed."""
        outcomes = [result.outcome for result in self.results(text, launch)]
        for outcome in outcomes:
            if isinstance(outcome, Failed):
                raise outcome
        try:
            only_one(len(outcomes))
        except Unreadable as error:
            raise self._unreadable(str(error)) from None
        if not isinstance(outcomes[0], Reading):
            raise outcomes[0]
        return outcomes[0]

    def results(self, text: str, launch: Invocation | None = None) -> list[Result]:
        """Return every result in a log, whole or not, or raise Unreadable if it holds none."""
        text = self._cleaned(text)
        try:
            pieces = self.split(text)
        except (LookupError, TypeError, ValueError):  # reading it will say what is wrong
            pieces = [text]
        if launch is None and len(pieces) > 1:  # a log of several launches is no excerpt
            launch = Invocation(command="", stderr="")
        results = [Result(piece, self._outcome(piece, launch)) for piece in pieces]
        results = [result for result in results if not isinstance(result.outcome, NotItsOutput)]
        if not results:
            raise NotItsOutput(f"is not the output of {self.name}{self._advice(text)}")
        return results

    def _outcome(self, text: str, launch: Invocation | None) -> Reading | Unreadable | Failed:
        try:
            reading = _checked(msgspec.convert(self.parse(text), Reading))
            if self.check:
                self.check(text, launch)
        except NotItsOutput as error:
            return error
        except Failed as error:
            return Failed(f"shows that {self.name} failed: {shorten(str(error), 300)}")
        except ValueError as error:
            return self._unreadable(str(error))
        except KeyError as error:  # a reader simply takes what it expects to find
            return self._unreadable(shorten(f"it lacks {error}", 200))
        except Exception as error:
            return self._unreadable(shorten(repr(error), 200))
        return reading

    def _unreadable(self, problem: str) -> Unreadable:
        return Unreadable(f"is no whole output of {self.name}: {problem}")

    def _cleaned(self, text: str) -> str:
        text = printable(text.replace("\r\n", "\n").replace("\r", "\n"))
        # Lines of someone else's tool may start with a number, so most of them must have a label.
        if self.name in READERS or 2 * len(_RANK_LABEL.findall(text)) > text.count("\n"):
            return _RANK_LABEL.sub("", text)
        return text

    def _advice(self, text: str) -> str:
        for other in map(find_reader, READERS):
            with suppress(Exception):
                other.parse(other.split(text)[0])
                return f", but of {other.name}. Use that reader"
        try:
            list(json_documents(text))
        except Unreadable as error:
            return f": {error}"
        return f". The reader takes {self.wants}" if self.wants else ""


def _checked(reading: Reading) -> Reading:
    """Return the reading, or raise if it holds nothing, too much or what cannot be true."""
    if not reading.metrics:
        raise Unreadable("it holds no result")
    numbers = points_of(reading.curves) | reading.metrics
    if len(numbers) > limits.READER_METRICS:
        raise Unreadable(f"it is over the limit of {limits.READER_METRICS:,} results")
    for name, quantity in numbers.items():
        if not math.isfinite(quantity.value):
            raise Failed(f"its {name} is {quantity.value}")
    name, headline = next(iter(reading.metrics.items()))
    if headline.value <= 0 and headline.units:
        raise Failed(f"its {name} is {headline.value:g} {headline.units}, so it did no work")
    return reading


def find_reader(name: str) -> Reader:
    """Return the reader of that name, which is one of ours or an installed package's."""
    usual = name.lower().replace("_", "-")
    if usual in READERS:
        module = import_module(f"{__name__}.{usual.replace('-', '_')}")
        files, check = getattr(module, "FILES", ()), getattr(module, "check", None)
        return Reader(usual, module.read, module.WANTS, files, module.split, check)
    from importlib.metadata import entry_points

    others = entry_points(group=ENTRY_POINT)
    if name not in others.names:
        hint = suggest(name, [*READERS, *others.names])
        raise BenchError(f"There is no reader '{name}'.{hint}")
    try:
        return Reader(name, others[name].load())
    except Exception as error:
        raise BenchError(
            f"The reader '{name}' cannot be loaded ({error!r}). Install its package again."
        ) from None
