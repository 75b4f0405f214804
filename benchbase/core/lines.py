"""Lines out of bytes that arrive in arbitrary pieces, in bounded memory."""

from benchbase.core import limits

TOO_LONG = b"\0a record over the limit of %d MiB" % (limits.RECORD_BYTES >> 20)


class LineSplitter:
    """A line over the limit comes out as TOO_LONG, so that line numbers stay true."""

    def __init__(self, limit_bytes: int = limits.RECORD_BYTES) -> None:
        self._limit = limit_bytes
        self._partial = b""
        self._overflowed = False

    def feed(self, chunk: bytes) -> list[bytes]:
        content = self._partial + chunk
        *lines, self._partial = content.split(b"\n")
        if len(content) > self._limit:
            lines = [TOO_LONG if len(line) > self._limit else line for line in lines]
        if lines and self._overflowed:
            lines[0] = TOO_LONG
            self._overflowed = False
        if len(self._partial) > self._limit:
            self._partial = b""
            self._overflowed = True
        return lines

    def finish(self) -> list[bytes]:
        """Return the last line, if it had no newline."""
        return self.feed(b"\n") if self._partial or self._overflowed else []
