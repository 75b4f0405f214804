"""The lines of a .data file: written from a job's records, read back, and masked both ways."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchbase.core import limits
from benchbase.core.events import Event
from benchbase.core.lines import TOO_LONG, LineSplitter
from benchbase.core.secrets import Secrets
from benchbase.core.text import shorten
from benchbase.store.manifest import IDENTITY

_CHUNK_BYTES = 48 * 1024  # a batch of events then stays in the CPU's cache
_NAMED_DAMAGES = 3
_DECODER = msgspec.json.Decoder(list[Event])
# Only the dispatcher may write these: a job cannot declare its own end.
_RESERVED = ("config", "meta", "start", "end", "metric", "reading", "data")
_SETTINGS = ("config", "start")  # which are among the first lines
_FIRST_LINES = 4
_OPENING = b'{"event": "data", "data": '
# Our instrument ends a rate with the time at which it was given.
_OWN_TIME = re.compile(rb', "\$at": ([\d.]+)}$')


def encode(kind: str, data: Any, **stamp: Any) -> bytes:
    return json.dumps({"event": kind, "data": data, **stamp}).encode() + b"\n"


def masked(kind: str, data: Any, secrets: Secrets) -> Any:
    """Return an event's data as it may be stored and shown."""
    if kind == "meta":
        return data
    if kind in (*_SETTINGS, "end"):
        return secrets.hide(data, keep=IDENTITY)
    return secrets.hide(data, keep=["name"]) if kind == "metric" else secrets.hide_data(data)


def masked_lines(lines: bytes, secrets: Secrets) -> bytes:
    """Mask whole lines. Those without a secret stay as they are, byte for byte."""
    if not secrets.occur_in(lines):
        return lines
    return b"\n".join(_masked_line(line, secrets) for line in lines.split(b"\n"))


def _masked_line(line: bytes, secrets: Secrets) -> bytes:
    if not secrets.occur_in(line):
        return line
    try:
        event = json.loads(line.strip(b"\0"))
        if event["event"] in _SETTINGS:
            secrets.learn(event)
        event["data"] = masked(event["event"], event["data"], secrets)
    except (ValueError, LookupError, TypeError, RecursionError):
        return line  # it is damaged, and no reader takes anything from it
    return json.dumps(event).encode()


def secrets_of_job(path: Path) -> Secrets:
    """Return the secrets in a stored job's settings, which its writer may have left unmasked."""
    secrets = Secrets()
    with suppress(OSError), path.open("rb") as file:
        for line in islice(iter(lambda: file.readline(2**20), b""), _FIRST_LINES):
            for event in _parse_all([line]) or ():
                if event.event in _SETTINGS:
                    secrets.learn({"data": event.data})
    return secrets


def from_records(records: list[bytes], rank: int, now: float) -> tuple[list[Event], bytes]:
    """Return voir's records as events, and as the lines to store."""
    from pydantic_core import from_json  # it reads NaN, and refuses what is nested too deeply

    now = round(now, 3)
    stamp = {"pipe": "data", **({"rank": rank} if rank else {}), "time": now}
    closing = b", " + json.dumps(stamp).encode()[1:] + b"\n"
    untimed = closing[: closing.rindex(b" ") + 1]
    events = []
    lines = []
    for record in records:
        try:
            payload = from_json(record)
        except ValueError:
            payload = None
        if type(payload) is not dict or "$event" in payload:
            for kind, data in _unusual(record, from_json):
                events.append(Event(kind, data, now, rank or None))
                lines.append(encode(kind, data, **stamp))
        elif "$at" in payload and (timed := _OWN_TIME.search(record)):
            events.append(Event("data", payload, payload.pop("$at"), rank or None))
            lines.append(b"%b%b}%b%b}\n" % (_OPENING, record[: timed.start()], untimed, timed[1]))
        else:
            events.append(Event("data", payload, now, rank or None))
            lines.append(_OPENING + record.strip() + closing)
    return events, b"".join(lines)


def _unusual(record: bytes, parse: Callable[[str], Any]) -> Iterator[tuple[str, Any]]:
    """Yield the kind and data of named events, of records glued together, and of non-records."""
    text = record.decode(errors="replace").strip()
    position = 0
    while position < len(text):
        try:
            end = json.JSONDecoder().raw_decode(text, position)[1]
            payload = parse(text[position:end])
            if not isinstance(payload, dict):
                raise ValueError("not a JSON object")
        except (ValueError, RecursionError) as error:
            message = text[1:] if record == TOO_LONG else str(error)
            problem = {"line": shorten(text[position:], 200), "message": message}
            yield "format_error", {**problem, "type": type(error).__name__}
            return
        kind = payload.get("$event")
        if isinstance(kind, str) and kind not in _RESERVED:
            yield kind, payload.get("$data")
        else:
            yield "data", payload
        position = end + 1 if text[end : end + 1].isspace() else end


def read_events(path: Path, warn: Callable[[str], None]) -> Iterator[list[Event]]:
    """Yield batches of events. Damage is skipped, with a warning that names the file and line."""
    try:
        with path.open("rb") as file:
            yield from parse_events(iter(lambda: file.read(_CHUNK_BYTES), b""), str(path), warn)
    except OSError as error:
        warn(f"{path}: cannot be read: {error.strerror}")


def parse_events(
    chunks: Iterable[bytes], source: str, warn: Callable[[str], None]
) -> Iterator[list[Event]]:
    lines_read = 0
    damaged = 0
    for lines in _masked_batches(chunks):
        events = _parse_all(lines)
        if events is None:
            events = []
            for number, line in enumerate(lines, start=lines_read + 1):
                parsed = _parse_leniently(line)
                if parsed is not None:
                    events += parsed
                    continue
                damaged += 1
                if damaged <= _NAMED_DAMAGES:
                    warn(f"{source}:{number}: line {number} is damaged or cut short; skipped it")
        lines_read += len(lines)
        yield events
    if damaged > _NAMED_DAMAGES:
        warn(f"{source}: {damaged - _NAMED_DAMAGES:,} more damaged lines were skipped")
    if not lines_read:
        warn(f"{source}:1: the file is empty")


def _masked_batches(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    secrets = Secrets()
    for lines in _lines(chunks):
        if secrets.occur_in(b"\n".join(lines)):
            yield [_masked_line(line, secrets) for line in lines]
        else:
            yield lines


def _parse_leniently(line: bytes) -> list[Event] | None:
    """Parse a line that may be blank, or have a byte order mark or the zeros that a crash leaves."""
    stripped = line.strip(b"\0\xef\xbb\xbf")
    return _parse_all([stripped]) if stripped.strip() else []


def _lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    splitter = LineSplitter(2 * limits.RECORD_BYTES)
    for chunk in chunks:
        yield splitter.feed(chunk)
    yield splitter.finish()


def _parse_all(lines: list[bytes]) -> list[Event] | None:
    """Return an event for each line, or None if any line is damaged."""
    text = b"[%b]" % b",".join(lines)
    try:
        try:
            events = _DECODER.decode(text)
        except msgspec.DecodeError:  # perhaps only for a NaN, which voir writes and JSON lacks
            from pydantic_core import from_json

            events = msgspec.convert(from_json(text), list[Event])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return events if len(events) == len(lines) else None
