"""Masking output that is too long to hold, or that is still being written."""

from collections.abc import Iterable

from benchbase.core import secret_forms as forms
from benchbase.core.secret_search import Secret
from benchbase.core.secrets import Secrets

_LONGEST_LINE_BYTES = 128 * 1024
_LONGEST_PROMPT_BYTES = 4096
_LONGEST_NAME_BYTES = 256


class MaskedStream:
    """Masks secrets in bytes that arrive in pieces, wherever the pieces break.

    Whole lines are masked. An unfinished line goes out at once only as far as it can begin no
    secret, so that a prompt or a row of dots shows while the job runs.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._pending = b""
        self._sent = 0  # bytes at the start of what is pending, which have gone out as they are

    def feed(self, chunk: bytes) -> bytes:
        """Take the next piece, and return what can go out so far."""
        self._pending += chunk
        output = self._release(self._end_of_whole_lines())
        if len(self._pending) > _LONGEST_LINE_BYTES:
            output += self._release_most_of_a_long_line()
        return output + self._harmless_part()

    def finish(self) -> bytes:
        """Return all that has been held back."""
        return self._release(len(self._pending))

    def _end_of_whole_lines(self) -> int:
        pending = self._pending
        end = pending.rfind(b"\n") + 1
        end = max(end, pending.rfind(b"\r", end) + 1)
        # A private key is masked as a whole.
        key = pending.rfind(forms.KEY_BEGINS, max(0, end - forms.LONGEST_KEY_BYTES), end)
        is_a_key = key >= 0 and b"PRIVATE KEY" in pending[key : key + 60]
        if is_a_key and pending.find(forms.KEY_ENDS, key, end) < 0:
            return pending.rfind(b"\n", 0, key) + 1
        return end

    def _release(self, end: int, places: Iterable[Secret] | None = None) -> bytes:
        """Mask and return the pending bytes up to `end`, less those that have gone out."""
        if not end:
            return b""
        content = self._pending[:end]
        self._pending = self._pending[end:]
        if places is None:
            places = forms.find_secrets(content)
        masked = self._secrets.hide_places(content, places)
        sent = min(self._sent, end)
        self._sent -= sent
        while not masked.startswith(content[:sent]):  # the first letters of a token had gone out
            sent -= 1
        return masked[sent:]

    def _release_most_of_a_long_line(self) -> bytes:
        """Release up to a cut that is neither inside a secret nor between one and its name."""
        end = len(self._pending) - 2 * forms.LONGEST_KEY_BYTES
        places = forms.find_secrets(self._pending)
        before_the_cut = [place for place in places if place.start < end + _LONGEST_NAME_BYTES]
        if before_the_cut:
            end = max(end, before_the_cut[-1].end)
        for value in self._secrets.values:
            start = self._pending.find(value, max(0, end - len(value) + 1), end + len(value) - 1)
            if start >= 0:
                end = start + len(value)
        return self._release(end, before_the_cut)

    def _harmless_part(self) -> bytes:
        """Return more of the unfinished line, as far as it can begin no secret."""
        line = self._pending
        if (
            len(line) == self._sent
            or len(line) > _LONGEST_PROMPT_BYTES
            or forms.may_begin_a_secret(line)
        ):
            return b""
        end = min((_first_trace(line, value) for value in self._secrets.values), default=len(line))
        harmless = line[self._sent : end]
        self._sent = max(self._sent, end)
        return harmless


def _first_trace(line: bytes, value: bytes) -> int:
    """Return where the value is in the line, or where the line's end may be its beginning."""
    start = line.find(value)
    if start >= 0:
        return start
    start = line.find(value[:1], max(0, len(line) - len(value) + 1))
    while start >= 0 and not value.startswith(line[start:]):
        start = line.find(value[:1], start + 1)
    return start if start >= 0 else len(line)
