"""The names of variables, options and keys that hold secrets."""

import functools
import re

from benchbase.core import secret_values as values

# These come before "pass" in the name of a password. TWO_PASS and FUSION_PASS are settings.
_ACCOUNTS = (
    "DB|SQL|PG|POSTGRES|REDIS|MONGO|SSH|FTP|SMTP|MAIL|LDAP|PROXY|AUTH|USER|ADMIN|ROOT|DEFAULT"
    "|CONFIG|NAS|BMC|IPMI"
)
# These come before "key" in the name of a secret. SORT_KEY and CACHE_KEY are settings.
KINDS_OF_KEY = (
    "api|access|secret|private|publish|license|account|subscription|auth|admin|master|deploy"
    "|encryption|signing|client|openai|anthropic|wandb|ngc|kaggle|comet"
)
KINDS_OF_TOKEN = "access|auth|api|bearer|refresh|session|security|private|client|hf|hub|github"

_PASSWORD = re.compile(
    rf"((?i:pass(word|wd|phrase))|({_ACCOUNTS})_?PASS|(?i:({_ACCOUNTS})[_-]pass)"
    r"|_PWD|\bPwd|[_-]pwd|CLI_AUTH|(^|[_:])_(?i:auth))$"
)
_OTHER_SECRET = re.compile(
    rf"(?i:(^|[._-])(token|secret|authorization|({KINDS_OF_KEY})[ _-]?key))$"
    rf"|[a-z]((?i:{KINDS_OF_KEY})Key|Token|Secret)$"
    r"|([A-Z]TOKEN|[A-Z]SECRET|APIKEY|_PAT)$"
)
_OF_A_LANGUAGE_MODEL = re.compile(
    r"(?i)(^|[._-])(pad|eos|bos|eot|unk|mask|stop|sep|cls|per|max|min)[._-]?token$"
)
_MAY_BE_A_WORD = re.compile(rf"(?!.*(?i:{KINDS_OF_TOKEN})[._-]?[tTsS])(?!-).*([tT]oken|[sS]ecret)")
_OF_A_TEXT = re.compile(
    rb"(?i)(?:/|(?:per|first|next|last|output|generated|predicted|sampled|unexpected)[ _-])token\Z"
)
# These tell one secret from another of its kind, as in DB_PASSWORD_PROD and API_KEY_2.
_QUALIFIERS = re.compile(
    r"(?i)([_.-](prod|production|dev|staging|test|ci|read|write|ro|rw|readonly|admin|root|old|new"
    r"|backup|primary|secondary|b64|base64|value)|[_.-]?\d{1,2})+$"
)

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CLEAR_WORD = re.compile(
    rf".*(secrets?|pass(word|wd|phrase)s?)|pwd?|({KINDS_OF_KEY})keys?|({KINDS_OF_TOKEN})tokens?"
    rf"|({_ACCOUNTS.lower()})pass"
)
_VAGUE_WORD = re.compile(r"token|keys?|auth|cred(ential)?s?|pat|psk|pass")
# After a telling word, these name a fact about a secret and not the secret.
_A_FACT = re.compile(
    r"(file|filename|path|dir|folder|url|uri|endpoint|host|server|name|id|uid|uuid|arn|ref|type"
    r"|dtype|kind|class|mode|method|format|encoding|algorithm|alg|hash|hasher|digest|sha|md"
    r"|checksum|fingerprint|commit|rev|revision|version|model|len|length|size|count|limit|budget"
    r"|time|timeout|ttl|at|date|expiry|prefix|pattern|regex|re|char|alphabet|header|field|env|var"
    r"|user|username|policy|provider|backend|tenant|cache|label|tag|error|pub|public|latency|rate"
    r"|throughput)s?"
)
# Before `key` or `token`, these name one that opens nothing.
_OPENS_NOTHING = re.compile(
    r"sort|cache|cached|public|pub|host|gpg|partition|shard|routing|row|object|foreign|hash|lookup"
    r"|index|group|idempotency|dedup|metric|config|kernel|graph|run|job|lock|rng|prng|site|websocket"
    r"|pad|eos|bos|eot|unk|mask|stop|sep|cls|per|max|min|num|first|next|last|page|continuation"
)


def names_a_password(name: str) -> bool:
    return bool(_PASSWORD.search(_QUALIFIERS.sub("", name)))


def names_a_secret(name: str) -> bool:
    if names_a_password(name):
        return True
    return bool(_OTHER_SECRET.search(name)) and not _OF_A_LANGUAGE_MODEL.search(name)


def is_ambiguous(name: str) -> bool:
    """Tell whether a secret's name is also used for other things, as `first_token` is."""
    return bool(_MAY_BE_A_WORD.fullmatch(name))


def is_of_a_text(ending: bytes) -> bool:
    """Tell whether some output ends with a language model's token, as `ms/token` does."""
    return bool(_OF_A_TEXT.search(ending))


def is_secret_setting(name: str, value: str) -> bool:
    """Tell whether a variable, an option or a key holds a secret, by its name and its value."""
    if values.is_switch(value):
        return False
    if names_a_password(name):
        is_the_working_folder = name.lower().endswith("pwd") and values.is_path(value)
        return not is_the_working_folder
    if not names_a_secret(name):
        return suggests_a_secret(name, value)
    is_a_count = values.is_number(value) and len(value) <= 5
    return not (is_a_count or (is_ambiguous(name) and values.is_measurement(value)))


def suggests_a_secret(name: str, value: str) -> bool:
    """Tell whether any word of a name is telling, and the value has the look that it asks for."""
    word = _telling_word(name)
    if word is None:
        return False
    may_be_a_login = word.startswith(("auth", "cred"))
    if may_be_a_login and (values.password_in_login(value) or values.is_an_encoded_login(value)):
        return True
    if clearly_suggests_a_secret(name):
        return values.looks_like_a_password(value)
    # STRIPE_KEY is a service's, whereas a program's own `key` is often a digest.
    is_of_a_service = name.isupper() and "_" in name.strip("_")
    return values.looks_random(value) and (is_of_a_service or not values.could_be_a_digest(value))


def clearly_suggests_a_secret(name: str) -> bool:
    """Tell whether a name has a word such as `password`, which `key` alone is not."""
    word = _telling_word(name) or ""
    ends_in_token = word == "token" and _QUALIFIERS.sub("", name).endswith("_TOKEN")
    return ends_in_token or bool(_CLEAR_WORD.fullmatch(word))


@functools.lru_cache(maxsize=1024)
def _telling_word(name: str) -> str | None:
    """Return the last telling word of a name, joined to the word that says which kind it is."""
    words: list[str] = [word.lower() for word in _WORDS.findall(name)]
    for position in reversed(range(len(words))):
        word = words[position]
        previous = words[position - 1] if position else ""
        if _A_FACT.fullmatch(word) or name in ("PWD", "OLDPWD"):
            return None
        if _CLEAR_WORD.fullmatch(word):
            return word
        if _OPENS_NOTHING.fullmatch(previous) and _VAGUE_WORD.fullmatch(word):
            return None
        if word.startswith(("key", "token", "pass")) and _CLEAR_WORD.fullmatch(previous + word):
            return previous + word
        if _VAGUE_WORD.fullmatch(word):
            return word
    return None
