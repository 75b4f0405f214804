"""The lines of a .data file: written from a job's records, and read back."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from benchbase.core import limits
from benchbase.core.jobs import Event
from benchbase.core.lines import TOO_LONG, LineSplitter
from benchbase.core.text import shorten

_CHUNK_BYTES = 48 * 1024  # a batch of events then stays in the CPU's cache
_NAMED_DAMAGES = 3
# Only the dispatcher may write these: a job cannot declare its own end.
_RESERVED = ("config", "meta", "start", "end", "metric", "data")
_OPENING = b'{"event": "data", "data": '
# Our instrument ends a bare rate with the time at which it was given.
_OWN_TIME = re.compile(rb', "\$at": ([\d.]+)}$')


def encode(event: Event) -> bytes:
    return json.dumps(event).encode() + b"\n"


def from_records(records: list[bytes], rank: int, now: float) -> tuple[list[Event], bytes]:
    """voir's records as events, and as the lines to store."""
    stamp: Event = {"pipe": "data", **({"rank": rank} if rank else {}), "time": round(now, 3)}
    closing = b", " + encode(stamp)[1:]
    untimed = closing[: closing.rindex(b" ") + 1]
    events, lines = [], []
    for record in records:
        try:
            payload = from_json(record)
        except ValueError:
            payload = None
        if type(payload) is dict and "$event" not in payload:
            events.append({"event": "data", "data": payload, **stamp})
            if "$at" in payload and (timed := _OWN_TIME.search(record)):
                events[-1]["time"] = payload.pop("$at")
                rest = b"}" + untimed + timed[1] + b"}\n"
                lines.append(_OPENING + record[: timed.start()] + rest)
            else:
                lines.append(_OPENING + record.strip() + closing)
        else:
            unusual = [{**event, **stamp} for event in _unusual(record)]
            events += unusual
            lines += map(encode, unusual)
    return events, b"".join(lines)


def _unusual(record: bytes) -> Iterator[Event]:
    """Named events, records that two writers glued together, and what is no record at all."""
    text = record.decode(errors="replace").strip()
    position = 0
    while position < len(text):
        try:
            end = json.JSONDecoder().raw_decode(text, position)[1]
            payload = from_json(text[position:end])
            if not isinstance(payload, dict):
                raise ValueError("not a JSON object")
        except (ValueError, RecursionError) as error:
            message = text[1:] if record == TOO_LONG else str(error)
            problem = {"line": shorten(text[position:], 200), "message": message}
            yield {"event": "format_error", "data": {**problem, "type": type(error).__name__}}
            return
        kind = payload.get("$event")
        if isinstance(kind, str) and kind not in _RESERVED:
            yield {"event": kind, "data": payload.get("$data")}
        else:
            yield {"event": "data", "data": payload}
        position = end + text[end : end + 1].isspace()


def read_events(path: Path, warn: Callable[[str], None]) -> Iterator[list[Event]]:
    """Batches of events. Damage is skipped, with a warning that names the file and line."""
    try:
        with path.open("rb") as file:
            yield from parse_events(iter(lambda: file.read(_CHUNK_BYTES), b""), str(path), warn)
    except OSError as error:
        warn(f"{path}: cannot be read: {error.strerror}")


def parse_events(
    chunks: Iterable[bytes], source: str, warn: Callable[[str], None]
) -> Iterator[list[Event]]:
    lines_read = damaged = 0
    for lines in _lines(chunks):
        events = _parse_all(lines)
        if events is None:
            events = []
            for number, line in enumerate(lines, start=lines_read + 1):
                # A crash can leave a run of zero bytes before the next good line.
                line = line.strip(b"\0\xef\xbb\xbf")
                if (parsed := _parse_all([line] if line.strip() else [])) is not None:
                    events += parsed
                elif (damaged := damaged + 1) <= _NAMED_DAMAGES:
                    warn(f"{source}:{number}: line {number} is damaged or cut short; skipped it")
        lines_read += len(lines)
        yield events
    if damaged > _NAMED_DAMAGES:
        warn(f"{source}: {damaged - _NAMED_DAMAGES:,} more damaged lines were skipped")
    if not lines_read:
        warn(f"{source}:1: the file is empty")


def _lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    splitter = LineSplitter(2 * limits.RECORD_BYTES)
    for chunk in chunks:
        yield splitter.feed(chunk)
    yield splitter.finish()


def _parse_all(lines: list[bytes]) -> list[Event] | None:
    try:
        events: list[Any] = from_json(b"[%b]" % b",".join(lines))
        kinds = set(map(itemgetter("event"), events))
        is_whole = len(events) == len(lines) and all(type(kind) is str for kind in kinds)
        return events if is_whole else None
    except (ValueError, TypeError, KeyError):
        return None
