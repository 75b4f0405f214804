"""Keeping passwords and tokens out of everything that is stored or shown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "****"
_SECRET_NAME = re.compile(
    r"(^|[_-])(?<!pad.)(?<!eos.)(?<!bos.)(?<!unk.)(?<!mask.)(?<!stop.)(?<!sep.)(?<!cls.)(?<!per.)"
    r"(token|secret|password|passwd|(api|access|secret|private|publish|license)[_-]?key)$",
    re.IGNORECASE,
)
_URL_CREDENTIALS = re.compile(r"://([^\s/:@]*)(?::([^\s/]*))?@")
# Shorter values also occur in ordinary output, which masking them everywhere would corrupt.
_SHORTEST = 6


class Secrets:
    """The secret values that a command has come across."""

    def __init__(self) -> None:
        self._values: list[str] = []

    def learn(self, settings: Mapping[str, Any]) -> None:
        """Take values whose name marks them as secret, and passwords inside addresses."""
        for name, value in settings.items():
            if isinstance(value, str):
                if _SECRET_NAME.search(name):
                    self._add(value)
                self.learn_words([value] if "://" in value else [])
            elif isinstance(value, Mapping):
                self.learn(value)
            elif isinstance(value, list | tuple):
                self.learn_words(word for word in value if isinstance(word, str))

    def learn_words(self, words: Iterable[str]) -> None:
        """The same for a command line: `--token X`, `--token=X` and addresses."""
        previous = ""
        for word in words:
            name, equals, value = word.partition("=")
            if equals and _SECRET_NAME.search(name):
                self._add(value)
            if previous.startswith("-") and _SECRET_NAME.search(previous) and word[:1] != "-":
                self._add(word)
            for user, password in _URL_CREDENTIALS.findall(word):
                # A long user name without a password is a token.
                secret = password or (user if len(user) >= 16 else "")
                self._add(secret, context=("//" if not password else ":") + secret + "@")
                self._add(unquote(secret))
            previous = word

    def _add(self, value: str, context: str = "") -> None:
        secret = value if len(value) >= _SHORTEST else context if value else ""
        if secret and secret not in self._values and not re.fullmatch(r"[\d.]+", secret):
            self._values = sorted([*self._values, secret], key=len, reverse=True)

    def hide(self, value: Any) -> Any:
        """A copy of a JSON value with every secret masked."""
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, MASK)
        elif isinstance(value, dict):
            return {
                key: MASK if _is_named_secret(key, item) else self.hide(item)
                for key, item in value.items()
            }
        elif isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        return value

    def occur_in(self, content: bytes) -> bool:
        return any(value.encode(errors="surrogateescape") in content for value in self._values)

    def stream(self) -> "MaskedStream":
        return MaskedStream([value.encode(errors="surrogateescape") for value in self._values])


def _is_named_secret(name: Any, value: Any) -> bool:
    return isinstance(value, str) and bool(_SECRET_NAME.search(str(name)))


class MaskedStream:
    """Masks secrets in bytes that arrive in pieces, wherever the pieces break."""

    def __init__(self, secrets: list[bytes]) -> None:
        self._secrets = secrets
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if not self._secrets:
            return chunk
        chunk = self._held + chunk
        for secret in self._secrets:
            chunk = chunk.replace(secret, MASK.encode())
        cut = min(_start_of_partial(chunk, secret) for secret in self._secrets)
        self._held = chunk[cut:]
        return chunk[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _start_of_partial(chunk: bytes, secret: bytes) -> int:
    start = chunk.find(secret[:1], max(0, len(chunk) - len(secret) + 1))
    while start >= 0 and not secret.startswith(chunk[start:]):
        start = chunk.find(secret[:1], start + 1)
    return start if start >= 0 else len(chunk)
