"""What the look of a value says about whether it is a secret."""

import base64
import re

_MEASUREMENT = re.compile(
    r"[-+~]?(\d+[.,]\d.*|\d+([eE][-+]?\d+)?[A-Za-zµ/%_]{0,12}|(\d+(h|min|[mun]?s|m))+)|[\d\W]+"
)
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_SWITCH = re.compile(
    r"(?i)|[\dtfyn]|-1|true|false|yes|no|on|off|none|null|auto|always|never|(en|dis)abled?|empty"
)
_SAID_OF_SECRETS = re.compile(
    r"(?i)(false|empty|unset|not[_-].*|undefined|missing|required|optional|invalid|incorrect"
    r"|expired|hidden|redacted|masked|enabled|disabled|default|string|failed|skipped|timeout"
    r"|interrupted|inconclusive|better|worse|your[_-].*|x+|\w+[_-]x{4,})"
)
_PATH = re.compile(r"~?/([a-z0-9._-]+/.*|[a-z._-]+)")
_FILE_OR_ADDRESS = re.compile(r".*://.*|\.\.?/.*|.*\.[a-z]{2,5}\d?(:\d+)?")
_TECHNICAL_TERM = re.compile(
    r"(?i)0x[\da-f]+|\d+(x\d+)+\w*|\d{4}-?\d\d-?\d\d[T_-]\d\d[\d:.+-]*Z?|sha\d+:.*"
    r"|(argon|pbkdf|sha|aes|rsa|base|oauth|b?float|u?int|utf|ed|x)\d+[a-z]{0,8}"
)
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_HEXADECIMAL = re.compile(r"(?=.*\d)(?=.*\D)([\da-f]{16,}|[\dA-F]{16,})")
_RUN = re.compile(r"[A-Za-z0-9+!@#$%^&*]{8,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|.")
_WORD = re.compile(r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{5})[a-z]{4,}|[gs]et|[a-z]*key|to|of|is")
_LOGIN = re.compile(r"[\w.@-]+:(?!//)([^\s:]+)")


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def is_measurement(value: str) -> bool:
    """Tell whether this is a number, perhaps with its units."""
    return bool(_MEASUREMENT.fullmatch(value))


def is_plain_word(value: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(value))


def is_switch(value: str) -> bool:
    return bool(_SWITCH.fullmatch(value))


def is_said_of_secrets(value: str) -> bool:
    """Tell whether this is what programs and manuals write in the place of a secret."""
    return bool(_SAID_OF_SECRETS.fullmatch(value))


def is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value))


def looks_random(value: str) -> bool:
    """Tell whether a machine drew this value, since no one would name a thing so."""
    if _UUID.fullmatch(value) or _HEXADECIMAL.fullmatch(value):
        return True
    return any(map(_is_random_run, _runs(value)))


def looks_like_a_password(value: str) -> bool:
    """Tell whether a value is random, or mixes letters with digits or signs as people do."""
    return looks_random(value) or any(
        re.search(r"[A-Za-z]{3}", run) and re.search(r"[\d!@#]", run) for run in _runs(value)
    )


def could_be_a_digest(value: str) -> bool:
    """Tell whether a random value has letters of one case, as commits and cache keys do."""
    return all(run in (run.lower(), run.upper()) for run in _runs(value))


def password_in_login(value: str) -> str | None:
    """Return the password of `user:password`, which `host:8000` and `mode:basic` lack."""
    login = _LOGIN.fullmatch(value)
    if login and not (is_plain_word(login[1]) or is_measurement(login[1]) or is_path(login[1])):
        return login[1]
    return None


def is_an_encoded_login(value: str) -> bool:
    """Tell whether a value is `user:password` in base64, as npm, Docker and HTTP keep it."""
    try:
        decoded = base64.b64decode(value + "=" * (-len(value) % 4), validate=True)
    except ValueError:
        return False
    return bool(re.fullmatch(rb"[\w.@$-]{2,}:[!-~]{4,}", decoded))


def _runs(value: str) -> list[str]:
    """Return the long stretches without a separator. A name such as Llama-3.1-8B has none."""
    is_something_else = (
        re.search(r"\s|\*{3}|=[^=]|^[$%]", value)
        or is_path(value)
        or is_said_of_secrets(value)
        or is_measurement(value)
        or _FILE_OR_ADDRESS.fullmatch(value)
        or _TECHNICAL_TERM.fullmatch(value)
    )
    return [] if is_something_else else _RUN.findall(value)


def _is_random_run(run: str) -> bool:
    """Tell whether a run changes between capitals, small letters and digits too often for words."""
    pieces = _PIECE.findall(run)
    letters = sum(map(str.isalpha, run))
    letters_in_words = sum(len(piece) for piece in pieces if _WORD.fullmatch(piece))
    has_few_words = letters_in_words < 0.6 * letters
    has_many_numbers = sum(map(str.isdigit, pieces)) >= (3 if len(run) >= 24 else 4)
    return len(run) >= 10 and len(pieces) >= 4 and (has_few_words or has_many_numbers)
