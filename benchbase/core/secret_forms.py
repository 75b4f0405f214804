"""Finding secrets in text by the forms in which programs write them."""

import re
from collections.abc import Iterator

from benchbase.core import secret_commands as commands
from benchbase.core import secret_names as names
from benchbase.core import secret_neighbours as neighbours
from benchbase.core import secret_values as values
from benchbase.core.secret_search import (
    COLOUR,
    ENDS_A_VALUE,
    IN_A_VALUE,
    NEXT_ITEM,
    QUOTE,
    Form,
    FormSearch,
    Secret,
    as_text,
    closing_quote,
    for_searching,
    word_before,
)

KEY_BEGINS, KEY_ENDS = b"-----BEGIN ", b"-----END "
LONGEST_KEY_BYTES = 16 * 1024

# The prefix of each service's tokens, and what follows it.
_SERVICE_TOKENS = {
    r"hf_|api_org_": r"[A-Za-z0-9]{30,}",  # Hugging Face
    r"gh[pousr]_|npm_|gsk_|pplx-|xai-|r8_": r"[A-Za-z0-9]{30,}",  # GitHub, npm, hosts of models
    r"github_pat_|wandb_v1_|dop_v1_|dckr_pat_": r"[\w-]{22,}",
    r"gl(?:pat|rt|dt|cbt|ptt)-": r"[\w-]{20,}(?:\.[\w-]+)*",  # GitLab
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-|nvapi-": r"[\w-]{20,}",  # Anthropic, OpenAI, NVIDIA
    r"sk-|[sr]k_(?:live|test)_": r"[A-Za-z0-9]{20,}",  # OpenAI and its imitators, Stripe
    r"xox[abeprs]-|xapp-": r"\d[\w-]{10,}",  # Slack
    r"AKIA|ASIA": r"[A-Z0-9]{16}\b",  # AWS
    r"AIza|ya29\.|hvs\.|pypi-Ag": r"[\w-]{30,}",  # Google, Vault, PyPI
    r"dapi": r"[a-f0-9]{32,}",  # Databricks
    r"AGE-SECRET-KEY-": r"\w{50,}",
    r"eyJ": r"[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # a JSON Web Token
}
_WEBHOOK = r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord\.com/api/webhooks/"
_KEYWORD = (
    r"(?i:token|secret|pass(?:word|wd|phrase)?|pwd|_pat|_auth|"
    rf"(?:{names.KINDS_OF_KEY})[ _-]?key)"
)

_GAP = rf"(?:[ \t]|{COLOUR})*"
_ASSIGNS = rf"{QUOTE}?\]?{_GAP}(?:=>|:=|:-|[=:]){_GAP}"
# A value is more than a number with short units, and neither a mask nor a $variable.
_VALUE = rf"(?:\d[\d.]*)?[^{ENDS_A_VALUE}\d.*$%:=]{IN_A_VALUE}{{4,}}"

# The groups of the forms in which a name comes with its value.
_NAME_END = 1
_SEPARATOR = 2
_OPENING_QUOTE = 3
_NAMED_VALUE = 4

_IDENTIFIER = re.compile(r"[A-Za-z_][\w.]*")
_KEY_BODY = re.compile(rb"[\w+/=\s\\:,-]*")
_LINE_BREAKS = re.compile(rb"(?:\s|\\+[nr])*")
_LINE_BREAKS_REVERSED = re.compile(rb"(?:\s|[nr]\\+)*")
_LINE_OF_A_KEY = re.compile(rb"(?s).{0,120}?([A-Za-z0-9+/=]{40,})")
_LAST_LINE_OF_A_KEY = re.compile(rb"\s.{0,80}?([A-Za-z0-9+/=]{4,40})\r?\n.{0,80}" + KEY_ENDS)


def find_secrets(content: bytes) -> Iterator[Secret]:
    """Yield the secrets in their order. No two of them overlap."""
    return _SEARCH.secrets_in(content)


def find_named(content: bytes, value: bytes) -> list[Secret]:
    """Return the places at which a known value follows the name of a secret."""
    if value not in content:
        return []
    matches = re.finditer(rb"%b\W{1,40}(%b)\b" % (_KEYWORD.encode(), re.escape(value)), content)
    return [Secret(*match.span(1)) for match in matches]


def may_begin_a_secret(unfinished_line: bytes) -> bool:
    """Tell whether more text could make a secret of something that the line has already."""
    return bool(for_searching(_BEGINNINGS).search(unfinished_line))


def _private_key(match: re.Match[bytes]) -> list[Secret]:
    content = match.string
    start = match.end()
    end = content.find(KEY_ENDS, start, start + LONGEST_KEY_BYTES)
    if end >= 0 and _KEY_BODY.fullmatch(content, start, end):
        body = content[start:end]
        start += _length_at_start(_LINE_BREAKS, body)
        end -= _length_at_start(_LINE_BREAKS_REVERSED, body[::-1])
        return [Secret(start, end, is_unmistakable=True)] if start < end else []
    # It is cut short, or each of its lines has a prefix.
    limit = end if end >= 0 else start + LONGEST_KEY_BYTES
    lines = []
    while line := _LINE_OF_A_KEY.match(content, start, limit):
        lines.append(line)
        start = line.end()
    if lines and (line := _LAST_LINE_OF_A_KEY.match(content, start)):
        lines.append(line)
    return [Secret(*line.span(1), is_unmistakable=True) for line in lines]


def _length_at_start(pattern: re.Pattern[bytes], content: bytes) -> int:
    match = pattern.match(content)
    return match.end() if match else 0


def _service_token(match: re.Match[bytes]) -> list[Secret]:
    is_inside_a_word = word_before(match)[-1:].isalpha()  # such as task-1234, or base64
    if is_inside_a_word or values.is_said_of_secrets(as_text(match[0])):
        return []
    return [Secret(*match.span(), is_unmistakable=True)]


def _webhook(match: re.Match[bytes]) -> list[Secret]:
    return [Secret(*match.span(1), is_unmistakable=True)]


def _login(match: re.Match[bytes]) -> list[Secret]:
    user, _, password = match[1].partition(b":")
    is_a_port = re.match(rb"\d+[,;?|]", password)
    is_an_image = match.string.startswith(b"sha256:", match.end())
    is_a_placeholder = re.match(rb"\$[{(A-Z_]|\{|%[s(]|(\\?\*)+$", password or user)
    if is_a_port or is_an_image or is_a_placeholder:
        return []
    # A token may stand in the place of the user, with no password or with a dummy.
    has_no_password = password in (b"", b"x-oauth-basic")
    shortest_token = 16 if has_no_password else 32
    if len(user) >= shortest_token and b"." not in user:
        return [Secret(*match.span(1), is_unmistakable=True)]
    if not password:
        return []
    return [Secret(match.end(1) - len(password), match.end(1), is_unmistakable=True)]


def _credentials(match: re.Match[bytes]) -> list[Secret]:
    value = as_text(match[1]).rstrip(".:")
    if values.is_plain_word(value) or values.is_measurement(value) or _is_code(match, 1):
        return []
    if values.is_said_of_secrets(value):
        return []
    return [Secret(*match.span(1))]


def _query(match: re.Match[bytes]) -> list[Secret]:
    return [] if values.is_measurement(as_text(match[1])) else [Secret(*match.span(1))]


def _named(match: re.Match[bytes]) -> list[Secret]:
    """Judge a value that is assigned to what may be the name of a secret."""
    content = match.string
    name = as_text(word_before(match) + match[_NAME_END])
    start, end = match.span(_NAMED_VALUE)
    if not names.names_a_secret(name):
        return []
    if names.is_of_a_text(content[max(0, match.start() - 12) : match.end(_NAME_END)]):
        return []
    is_in_a_query = content.endswith((b"?", b"&"), 0, match.end(_NAME_END) - len(name))
    is_a_pattern = name.endswith("_PAT")  # as often as a personal access token
    may_be_a_word = (names.is_ambiguous(name) or is_a_pattern) and not is_in_a_query
    quoted_end = None if may_be_a_word else closing_quote(content, start, end)
    end = quoted_end or start + len(match[_NAMED_VALUE].rstrip(b".:"))
    value = as_text(content[start:end])
    if values.is_said_of_secrets(value) or values.is_path(value) or values.is_number(value):
        return []
    if values.is_switch(value):
        return []
    if not names.names_a_password(name) and values.is_measurement(value):
        return []
    if may_be_a_word and not _is_like_a_token(value):
        return []
    if not match[_OPENING_QUOTE] and (
        _is_code(match, _NAMED_VALUE) or _is_prose(match, name, value)
    ):
        return []
    return [Secret(start, end, may_be_a_word=may_be_a_word)]


def _is_like_a_token(value: str) -> bool:
    is_of_its_letters = re.fullmatch(r"(?a)[\w.+/~-]{8,}=*", value)
    is_a_name = values.is_plain_word(value) or re.fullmatch(r"[A-Za-z]+(Token|Marker)", value)
    return bool(is_of_its_letters) and not is_a_name


def _is_code(match: re.Match[bytes], group: int) -> bool:
    """Tell whether a value only refers to a secret, as in a traceback's `api_key=args.key)`."""
    value = as_text(match[group])
    following = match.string[match.end(group) : match.end(group) + 1]
    if not _IDENTIFIER.fullmatch(value) or sum(map(str.isdigit, value)) > 1:
        return False
    if following in (b"(", b"[") or re.fullmatch(r"[a-z_]+(\.\w+)+", value):
        return True
    return following in (b",", b")") and bool(re.fullmatch(r"[a-z_]+_\w+|[A-Z_]+|token", value))


def _is_prose(match: re.Match[bytes], name: str, value: str) -> bool:
    """Tell whether a value is the next word of a sentence, or of a command's usage."""
    is_spaced = match[_SEPARATOR].endswith(b" ")
    if name.startswith("-") and is_spaced:
        return values.is_plain_word(value) or bool(re.fullmatch(r"[A-Z_]+", value))
    goes_on = re.match(rb" +[A-Za-z]+\b(?![=:])", match.string[match.end() : match.end() + 40])
    return is_spaced and values.is_plain_word(value) and bool(goes_on)


def _option(match: re.Match[bytes]) -> list[Secret]:
    is_in_a_ruler = word_before(match).endswith(b"-") or match[_NAMED_VALUE].endswith(b"--")
    is_the_next_argument = match[_NAMED_VALUE].startswith(b"-") or re.match(
        rb"[a-z]+=(?:[a-z]*|True)$", match[_NAMED_VALUE]
    )
    return [] if is_in_a_ruler or is_the_next_argument else _named(match)


_FORMS = (
    Form(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----", _private_key),
    Form(
        "|".join(f"(?:{prefix}){rest}" for prefix, rest in _SERVICE_TOKENS.items()), _service_token
    ),
    Form(rf"(?:{_WEBHOOK})([\w/-]{{20,}})", _webhook),
    Form(r"""://([^\x00-\x20/"<>\\@]*(?:@[^\x00-\x20/"'<>\\@,;]*)*)@""", _login),
    Form(
        rf"(?i:authorization){_ASSIGNS}b?{QUOTE}?(?:[A-Za-z]+ +)?({_VALUE})",
        _credentials,
    ),
    Form(rf"(?i:authorization){NEXT_ITEM}b?{QUOTE}[A-Za-z]+ +({_VALUE})", _credentials),
    Form(rf"Bearer +({_VALUE})", _credentials),
    Form(rf"(?:Cookie|cookie){_ASSIGNS}{QUOTE}?[\w.-]+=({_VALUE})", _credentials),
    Form(rf"(?: -u|--user)[ =]{QUOTE}?[\w.@-]+:({_VALUE})", _credentials),  # curl
    Form(rf"login \S+\s+password ({_VALUE})", _credentials),  # .netrc
    Form(rf"[?&](?i:key|auth|sig|(?:x-amz-|x-goog-)?signature)=({_VALUE})", _query),
    Form(rf"({_KEYWORD})({_ASSIGNS})(b?{QUOTE})?({_VALUE})", _named),
    Form(rf"(--(?:[\w.]+[-_.]){{0,4}}{_KEYWORD})( +|{NEXT_ITEM})({QUOTE})?({_VALUE})", _option),
)
_SEARCH = FormSearch(_FORMS, commands.FORMS, neighbours.FORMS)
_BEGINNINGS = (
    *_SERVICE_TOKENS,
    _WEBHOOK,
    rf"{_KEYWORD}\b",
    rf"{neighbours.TELLING_WORD}(?:[^a-z]|$)",
    commands.PROGRAMS,
    r"(?i:authorization|bearer|cookie)|-----|[?&]| -u|--user|://[^\s/]*:[^\d\s/]",
    r"://[^\s/]*[^\d\s/]$",  # an unfinished login
    rf"[A-Za-z_]\d*[:/][^{ENDS_A_VALUE}:/]+(?:@|$)",  # and one without a scheme
)
