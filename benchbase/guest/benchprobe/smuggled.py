"""voir's stdout mode: records hidden in escape sequences among a program's ordinary output."""

from __future__ import annotations

import os
import re
import select
import signal
import subprocess
import sys
from typing import NoReturn

from benchprobe.spool import open_new

_SEQUENCE = re.compile(rb"\x1b\[((?:[0-?]{2})*)z")
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]*)?\Z")
_TO_HEX = bytes.maketrans(b":;<=>?", b"abcdef")
_LONGEST = 2**24


class Separator:
    def __init__(self) -> None:
        self.held = b""

    def feed(self, chunk: bytes) -> tuple[bytes, bytes]:
        """Return the ordinary output and the hidden text. An unfinished sequence is held back."""
        chunk = self.held + chunk
        start = _UNFINISHED.match(chunk, max(0, chunk.rfind(b"\x1b")))
        cut = start.start() if start and len(start[0]) < _LONGEST else len(chunk)
        self.held = chunk[cut:]
        parts = _SEQUENCE.split(chunk[:cut])
        hidden = bytes.fromhex(b"".join(parts[1::2]).translate(_TO_HEX).decode())
        return b"".join(parts[::2]), hidden


def run_separating(command: list[str]) -> NoReturn:
    env = {**os.environ, "DATA_FD": "1", "MILABENCH_USE_STDOUT": "1"}
    try:
        child = subprocess.Popen(command, stdout=subprocess.PIPE, env=env)
    except OSError as error:
        sys.exit(f"Cannot start {command[0]}: {error.strerror}")
    # The program gets the same signals, and its last words must still be read.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    assert child.stdout
    separator = Separator()
    pipe = child.stdout.fileno()
    with open(open_new(), "wb", buffering=0) as records:
        while True:
            has_ended = child.poll() is not None
            if not select.select([pipe], [], [], 0 if has_ended else 0.5)[0]:
                if has_ended:  # though something that it left behind holds the pipe
                    break
                continue
            if not (chunk := os.read(pipe, 2**20)):
                break
            output, hidden = separator.feed(chunk)
            records.write(hidden)
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    sys.stdout.buffer.write(separator.held)
    sys.stdout.flush()
    if (code := child.wait()) < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
