"""The names of variables, options and keys that hold secrets, and the values that are none."""

import re

# These come before "pass" in the name of a password. TWO_PASS and FUSION_PASS are settings.
_ACCOUNTS = (
    "DB|SQL|PG|POSTGRES|REDIS|MONGO|SSH|FTP|SMTP|MAIL|LDAP|PROXY|AUTH|USER|ADMIN|ROOT|DEFAULT"
)
# These come before "key" in the name of a secret. SORT_KEY and CACHE_KEY are settings.
KINDS_OF_KEY = (
    "api|access|secret|private|publish|license|account|subscription|auth|admin|master|deploy"
    "|encryption|signing|client|openai|anthropic|wandb|ngc|kaggle|comet"
)
_KINDS_OF_TOKEN = "access|auth|api|bearer|refresh|session|security|private|client|hf|hub|github"

_PASSWORD = re.compile(
    rf"((?i:pass(word|wd|phrase))|({_ACCOUNTS})_?PASS|(?i:({_ACCOUNTS})[_-]pass)"
    r"|_PWD|\bPwd|CLI_AUTH)$"
)
_OTHER_SECRET = re.compile(
    rf"(?i:(^|[._-])(token|secret|authorization|({KINDS_OF_KEY})[ _-]?key))$"
    rf"|[a-z]((?i:{KINDS_OF_KEY})Key|Token|Secret)$"
    r"|([A-Z]TOKEN|[A-Z]SECRET|APIKEY|_PAT)$"
)
_OF_A_LANGUAGE_MODEL = re.compile(
    r"(?i)(^|[._-])(pad|eos|bos|eot|unk|mask|stop|sep|cls|per|max|min)[._-]?token$"
)
_MAY_BE_A_WORD = re.compile(rf"(?!.*(?i:{_KINDS_OF_TOKEN})[._-]?[tTsS])(?!-).*([tT]oken|[sS]ecret)")

_MEASUREMENT = re.compile(
    r"[-+~]?(\d+[.,]\d.*|\d+([eE][-+]?\d+)?[A-Za-zµ/%_]{0,12}|(\d+(h|min|[mun]?s|m))+)|[\d\W]+"
)
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def names_a_password(name: str) -> bool:
    return bool(_PASSWORD.search(name))


def names_a_secret(name: str) -> bool:
    if names_a_password(name):
        return True
    return bool(_OTHER_SECRET.search(name)) and not _OF_A_LANGUAGE_MODEL.search(name)


def is_ambiguous(name: str) -> bool:
    """Tell whether a secret's name is also used for other things, as `first_token` is."""
    return bool(_MAY_BE_A_WORD.fullmatch(name))


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def is_measurement(value: str) -> bool:
    """Tell whether this is a number, perhaps with its units."""
    return bool(_MEASUREMENT.fullmatch(value))


def is_plain_word(value: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(value))
