"""Keeping passwords and tokens out of everything that is stored or shown.

A secret is known by its form (`secret_forms.py`), or by its value once a setting has named it.
"""

import copy
import html
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any
from urllib.parse import quote, unquote

from benchbase.core import secret_commands as commands
from benchbase.core import secret_forms as forms
from benchbase.core import secret_names as names
from benchbase.core import secret_values as looks
from benchbase.core.records import Struct, asdict
from benchbase.core.secret_search import FormSearch, Secret

MASK = "****"
# What an entry of a bundle has for a secret variable that it needs and has not been given.
NOT_EXPORTED = f"{MASK} not exported"
# Shorter values also occur in ordinary output, which masking them everywhere would corrupt.
_SHORTEST = 6
# Output is less to be trusted than settings, and each value costs a pass over every log.
_SHORTEST_PRINTED = 10
_MOST_PRINTED = 16
_ASSIGNMENT = re.compile(r"""([\w.-]{1,80})=['"]?([^\s'"$;&*(\[{\\][^\s'";&]*)""")
_OVERRIDE = re.compile(r"(?s)([\w-]+\.)?(.*)")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class Secrets:
    """The secret values that a command has come across. A new one knows only the forms."""

    def __init__(self) -> None:
        self._learnt: set[str] = set()
        self._printed = 0
        self._names: set[str] = set()
        self._patterns: set[str] = set()
        self._with_words: Secrets | None = None  # those that these were taken from
        # Each spelling of each value, longest first. Threads read these while others are learnt.
        self.values: list[bytes] = []
        self._distinct_values: list[bytes] = []  # which can be no word and no name

    def without_words(self) -> "Secrets":
        """Return these secrets, less any that is also a plain word or part of a benchmark's name.

        That is for whole files and finished documents, whose keys and names must stay as they are.
        """
        fewer = copy.copy(self)
        fewer._with_words = self
        fewer.values = self._distinct_values
        return fewer

    def learn(self, settings: Mapping[str, Any]) -> None:
        """Take the values whose name marks them as secret, and the secrets inside the others."""
        self._note_what_to_spare(settings)
        for name, value in settings.items():
            if isinstance(value, str):
                self._learn_setting(str(name), value)
                self._learn_inside(value)
            elif isinstance(value, Mapping):
                self.learn(value)
            elif isinstance(value, list | tuple):
                self.learn_words(item for item in value if isinstance(item, str))
                for item in value:
                    if isinstance(item, Mapping):
                        self.learn(item)
                    elif isinstance(item, str) and names.suggests_a_secret(str(name), item):
                        self._add(item)

    def _learn_setting(self, name: str, value: str) -> bool:
        """Take the value if it is a secret, and tell whether it is."""
        if not names.is_secret_setting(name, value):
            return False
        self._add(value)
        # A program may print one key of a list, or the password of a login, by itself.
        for part in re.split(r"[,:]", value):
            if looks.looks_like_a_password(part):
                self._add(part)
        return True

    def learn_words(self, words: Iterable[str]) -> None:
        """Take the secrets of a command line, such as `--token X`, `--token=X` and addresses."""
        words = list(words)
        for index, start in _passwords_among(words).items():
            self._add(words[index][start:])
        option = ""  # the one that the next word may be a value of
        previous = ""
        for word in words:
            name, _, value = word.partition("=")
            is_a_pattern = value.startswith(("(", "\\", ".*"))  # a rule's, such as token=(\d+)
            if value and not is_a_pattern:
                self._learn_setting(name, value)
            if word.startswith("-"):
                option = "" if value else word
            elif option and (previous == option or looks.looks_random(word)):  # it may take several
                if not self._learn_setting(option, word):
                    option = ""
            else:
                option = ""
            self._learn_inside(word)
            previous = word

    def learn_credentials(self, text: str) -> None:
        """Take the secrets in a file of credentials, apart from words that any log could hold."""
        in_file = Secrets()
        if len(text.split()) == 1 and not re.search(r"=[^=\s]|://", text):
            in_file._add(text.strip())
        in_file.learn_words([text])
        for value in in_file._learnt:
            if not looks.is_plain_word(value):
                self._add(value)

    def _note_what_to_spare(self, settings: Mapping[str, Any]) -> None:
        """Note an entry's name and the words of its rules, which may also be a weak password."""
        before = len(self._names), len(self._patterns)
        if isinstance(name := settings.get("name") or settings.get("benchmark"), str):
            self._names.add(name)
        for key in ("metrics", "fail_on", "ready"):
            if isinstance(rules := settings.get(key), Mapping | list | tuple):
                self._patterns.update(re.findall(r"[A-Za-z]+", str(rules)))
        if self._learnt and before != (len(self._names), len(self._patterns)):
            self._list_values()

    def _learn_inside(self, text: str) -> None:
        """Take the secrets that a setting holds among other things."""
        content = _encoded(text)
        for secret in forms.find_secrets(content):
            value = content[secret.start : secret.end].decode(errors="surrogatepass")
            self._add(value)
            self._add(unquote(value))
        # In settings, a password is one even if it is short or a number.
        if "=" in text:
            for assignment in _ASSIGNMENT.finditer(text):
                name, password = assignment.groups()
                if _is_password(name, password):
                    self._add(password if _is_telling(password) else assignment[0])
        words = re.sub(r"['\"]", "", text).replace(";", " ").split()
        if words and words != [text]:  # a line for a shell, in which $NAME only points to a secret
            self.learn_words("-" if "$" in word else word for word in words)

    def _learn_printed(self, value: bytes) -> None:
        """Take a value that was printed beside its name, since it may appear again without it."""
        if self._with_words:
            self._with_words._learn_printed(value)
        text = value.decode(errors="replace")
        is_new = text not in self._learnt and self._printed < _MOST_PRINTED
        if is_new and len(text) >= _SHORTEST_PRINTED and re.fullmatch(r"(?=.*[\dA-Z])\S+", text):
            self._printed += 1
            if not looks.is_plain_word(text):
                self._add(text)

    def _add(self, value: str) -> None:
        # Logs are masked line by line, so a value of several lines is known by each of them.
        lines = [line.strip() for line in value.splitlines()]
        parts = lines if len(lines) == 1 else [line for line in lines if " " not in line]
        new = {part for part in parts if _is_telling(part)} - self._learnt
        if new:
            self._learnt = self._learnt | new
            self._list_values()

    def _list_values(self) -> None:
        values: set[bytes] = set()
        distinct: set[bytes] = set()
        for value in self._learnt:
            is_a_word = looks.is_plain_word(value)
            if is_a_word and value in self._patterns:
                continue
            values |= _spellings(value)
            if not is_a_word and not any(value in name for name in list(self._names)):
                distinct |= _spellings(value)
        longest_first = sorted(values, key=lambda value: (-len(value), value))
        self._distinct_values = [value for value in longest_first if value in distinct]
        self.values = self._distinct_values if self._with_words else longest_first

    def hide(self, value: Any, keep: Collection[str] = ()) -> Any:
        """Return a copy with every secret masked in its texts.

        Structure is never masked: keys, enumerations, what is under `keep`, and the fields that a
        record lists as NEVER_SECRET. Both may name a key inside a field, as in `entry.name`.
        """
        if isinstance(value, str) and not isinstance(value, Enum):
            return self._hide_text(value)
        if isinstance(value, dict):
            return {key: self._hide_named(key, item, keep) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = self._hide_items(value)
            if hasattr(value, "_fields"):
                return type(value)(*items)
            return tuple(items) if isinstance(value, tuple) else items
        if isinstance(value, Struct):
            return type(value)(**self.hide(asdict(value), getattr(value, "NEVER_SECRET", ())))
        return value

    def _hide_named(self, name: Any, value: Any, keep: Collection[str]) -> Any:
        if name in keep:
            return value
        if isinstance(value, str):
            is_secret = value == NOT_EXPORTED or names.is_secret_setting(str(name), value)
            return MASK if is_secret else self.hide(value)
        if name == "override" and isinstance(value, list):  # NAME.KEY=VALUE keeps its NAME
            matches = (_OVERRIDE.fullmatch(str(text)) for text in value)
            return [(match[1] or "") + self.hide(match[2]) for match in matches if match]
        if not isinstance(value, dict):
            return self.hide(value)
        prefix = f"{name}."
        keep_inside = [key.removeprefix(prefix) for key in keep if key.startswith(prefix)]
        return self.hide(value, keep_inside)

    def _hide_items(self, items: Sequence[Any]) -> list[Any]:
        hidden = []
        previous = None
        for item in items:
            hidden.append(MASK if _is_password_option(previous, item) else self.hide(item))
            previous = item
        for index, start in _passwords_among(items).items():
            if MASK not in hidden[index]:
                hidden[index] = items[index][:start] + MASK
        return hidden

    def hide_data(self, value: Any) -> Any:
        """Mask what a job or a tool gave, in which a key may hold a secret too.

        A name alone masks nothing here, since any name may be that of a metric.
        """
        if isinstance(value, str):
            return self._hide_text(value)
        if isinstance(value, list | tuple):
            return [self.hide_data(item) for item in value]
        if not isinstance(value, dict):
            return value
        in_keys = self.without_words()
        hidden = {}
        for key, item in value.items():
            is_secret = isinstance(item, str) and _is_secret_datum(str(key), item)
            hidden[in_keys.hide(key)] = MASK if is_secret else self.hide_data(item)
        return hidden

    def _hide_text(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        content = _encoded(text)
        masked = self.hide_places(content, forms.find_secrets(content))
        return text if masked == content else masked.decode(errors="surrogatepass")

    def hide_places(self, content: bytes, places: Iterable[Secret]) -> bytes:
        """Mask these places, and then the values that have been learnt."""
        pieces = []
        position = 0
        for secret in places:
            # A known value may hold a character at which its form ends.
            known = (value for value in self.values if content.startswith(value, secret.start))
            end = max(secret.end, secret.start + len(next(known, b"")))
            if secret.start >= position:
                pieces += [content[position : secret.start], MASK.encode()]
            position = max(position, end)
            if not secret.may_be_a_word:
                self._learn_printed(content[secret.start : end])
        if pieces:
            content = b"".join([*pieces, content[position:]])
        for value in self.values:
            content = content.replace(value, MASK.encode())
        return content

    def occur_in(self, content: bytes) -> bool:
        """Tell whether any secret is there, by its value or by its form."""
        return self.values_occur_in(content) or any(forms.find_secrets(content))

    def values_occur_in(self, content: bytes) -> bool:
        return any(value in content for value in self.values)


def _is_telling(value: str) -> bool:
    """Tell whether a value can be masked wherever it occurs."""
    return len(value) >= _SHORTEST and not looks.is_number(value) and MASK not in value


def _passwords_among(words: Sequence[Any]) -> dict[int, int]:
    """Return the index of each word of a command that ends in a password, with where that starts."""
    if len(words) < 2 or not all(isinstance(word, str) for word in words):
        return {}
    # Each word stays one word, and each character one byte. A script is searched as a text instead.
    plain = [re.sub(r"""[^!-~]|["',;|&]""", "_", word) for word in words]
    line = " ".join(plain).encode()
    starts = {}
    for secret in FormSearch(commands.FORMS).secrets_in(line):
        before = line[: secret.start].split(b" ")
        starts[len(before) - 1] = len(before[-1])
    return starts


def _is_secret_datum(name: str, value: str) -> bool:
    if not names.names_a_secret(name):
        return names.suggests_a_secret(name, value)
    return any(forms.find_secrets(json.dumps({name: value}).encode()))


def _is_password_option(option: Any, value: Any) -> bool:
    if not (isinstance(option, str) and isinstance(value, str) and option.startswith("-")):
        return False
    return not value.startswith("-") and _is_password(option, value)


def _is_password(name: str, value: str) -> bool:
    return names.names_a_password(name) and names.is_secret_setting(name, value)


def _spellings(value: str) -> set[bytes]:
    """Return a value as it is, and as JSON, a web page, an address and a shell's trace write it."""
    try:
        raw = value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raw = _encoded(value)
    escaped = [json.dumps(value)[1:-1], html.escape(value), value.replace("'", "'\\''")]
    spellings = {_encoded(value), quote(raw, safe="").encode(), *map(_encoded, escaped)}
    return spellings | {raw}
