"""Searching text for forms of secrets, and the pieces of syntax that the forms share.

RE2 searches for many forms at once, in linear time and at the speed at which a job can print.
Each place that it finds is then judged in Python. So the patterns use only what both engines know,
and they rule out by themselves what logs are full of, such as numbers.
"""

import functools
import heapq
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

COLOUR = r"\x1b\[[0-9;]*m"
QUOTE = r"""(?:\\*["']|&quot;|&#3[49];|&#x27;)"""  # also as JSON and HTML write it
NEXT_ITEM = rf"{QUOTE}?(?:,\s*|\r?\n *- +)"  # of a list in JSON, Python or YAML
ENDS_A_VALUE = r"""\x00-\x20\x7f"'`\\<>,;&|()\[\]{}"""
IN_A_VALUE = rf"[^{ENDS_A_VALUE}]"

_STRETCH_BYTES = 2048
_QUOTED_REST = {
    quote: re.compile(rb"(?:[^\n\\%b]{0,200}[^\s\\%b])?(?=\\*%b(?!\w))" % (quote, quote, quote))
    for quote in (b'"', b"'")
}
_NAME_BEFORE = re.compile(rb"[\w.-]*\Z")
_ESCAPE_BEFORE = re.compile(rb"(?:\x1b\[[0-9;]*m|\\[nrt]|%[0-9A-F]{2})")


class Secret(NamedTuple):
    """The place of a secret in some text."""

    start: int
    end: int
    is_unmistakable: bool = False  # its form is used for nothing else
    may_be_a_word: bool = False  # its name is also used for other things


class Form(NamedTuple):
    """A way of writing a secret. `judge` returns the secrets at a place that `pattern` matches."""

    pattern: str
    judge: Callable[[re.Match[bytes]], list[Secret]]


class FormSearch:
    """A search for several families of forms. What one refuses is still seen by the others."""

    def __init__(self, *families: tuple[Form, ...]) -> None:
        self._families = [(forms, tuple(form.pattern for form in forms)) for forms in families]
        self._patterns = tuple(form.pattern for forms in families for form in forms)

    def secrets_in(self, content: bytes) -> Iterator[Secret]:
        """Yield the secrets in their order. No two of them overlap."""
        position = 0
        end_of_last_secret = 0
        # Most text has no form at all and is read once. Only the stretch after one is read again.
        while place := for_searching(self._patterns).search(content, position):
            position = max(place.end(), place.start() + _STRETCH_BYTES)
            stretch = range(place.start(), position)
            searches = [
                _secrets_of(forms, patterns, content, stretch) for forms, patterns in self._families
            ]
            for secret in heapq.merge(*searches, key=lambda secret: secret.start):
                if secret.start >= end_of_last_secret:
                    end_of_last_secret = secret.end
                    yield secret
            position = max(position, end_of_last_secret)


def _secrets_of(
    forms: tuple[Form, ...], patterns: tuple[str, ...], content: bytes, stretch: range
) -> Iterator[Secret]:
    """Yield the secrets of the forms that begin in a stretch, though they may end after it."""
    any_form = for_searching(patterns)
    position = stretch.start
    while position < stretch.stop:
        place = any_form.search(content, position, stretch.stop + _STRETCH_BYTES)
        if not place or place.start() >= stretch.stop:
            return
        start, position = place.span()
        for form in forms:
            if match := compiled(form.pattern).match(content, start):
                secrets = form.judge(match)
                yield from secrets
                position = secrets[-1].end if secrets else _after_a_refusal(match)
                break


def _after_a_refusal(match: re.Match[bytes]) -> int:
    """Return where to search on. What was taken for a `name`'s value may itself be a name."""
    return match.end("name") if "name" in match.re.groupindex else match.end()


@functools.cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


@functools.cache
def for_searching(patterns: tuple[str, ...]) -> Any:
    """Return one RE2 expression that matches any of the patterns."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # logs are bytes, and not always UTF-8
    options.never_capture = True
    unnamed = re.sub(r"\(\?P<\w+>", "(", "|".join(patterns))  # RE2 would capture named groups
    return re2.compile(unnamed.encode(), options)


def as_text(content: bytes) -> str:
    return content.decode(errors="replace")


def word_before(match: re.Match[bytes]) -> bytes:
    """Return the part of a word that the match continues, without any colour or escape."""
    before = match.string[max(0, match.start() - 60) : match.start()]
    word = _NAME_BEFORE.search(_ESCAPE_BEFORE.sub(b" ", before))
    return word[0] if word else b""


def closing_quote(content: bytes, start: int, end: int) -> int | None:
    """Return where a value that follows a quote really ends, since it may hold any character."""
    rest = _QUOTED_REST.get(content[start - 1 : start])
    quoted = rest.match(content, end) if rest else None
    return quoted.end() if quoted else None
