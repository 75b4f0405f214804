"""Finding secrets in text by the forms in which programs write them.

RE2 searches for all the forms at once, in linear time and at the speed at which a job can print.
Each place that it finds is then judged in Python. So the patterns use only what both engines know,
and they rule out by themselves what logs are full of, such as numbers.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchbase.core import secret_names as names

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
    r"(?i:token|secret|pass(?:word|wd|phrase)?|pwd|_pat|cli_auth|"
    rf"(?:{names.KINDS_OF_KEY})[ _-]?key)"
)

_COLOUR = r"\x1b\[[0-9;]*m"
_GAP = rf"(?:[ \t]|{_COLOUR})*"
_QUOTE = r"""(?:\\*["']|&quot;|&#3[49];|&#x27;)"""  # also as JSON and HTML write it
_ASSIGNS = rf"{_QUOTE}?\]?{_GAP}(?:=>|:=|[=:]){_GAP}"
_NEXT_ITEM = rf"{_QUOTE}?(?:,\s*|\r?\n *- +)"  # of a list in JSON, Python or YAML
_ENDS_A_VALUE = r"""\x00-\x20\x7f"'`\\<>,;&|()\[\]{}"""
_IN_A_VALUE = rf"[^{_ENDS_A_VALUE}]"
# A value is more than a number with short units, and neither a mask nor a $variable.
_VALUE = rf"(?:\d[\d.]*)?[^{_ENDS_A_VALUE}\d.*$%:=]{_IN_A_VALUE}{{4,}}"
_QUOTED_REST = {
    quote: re.compile(rb"(?:[^\n\\%b]{0,200}[^\s\\%b])?(?=\\*%b(?!\w))" % (quote, quote, quote))
    for quote in (b'"', b"'")
}

_NAME_BEFORE = re.compile(rb"[\w.-]*\Z")
_ESCAPE_BEFORE = re.compile(rb"(?:\x1b\[[0-9;]*m|\\[nrt]|%[0-9A-F]{2})")
_OF_A_TEXT = re.compile(
    rb"(?i)(?:/|(?:per|first|next|last|output|generated|predicted|sampled|unexpected)[ _-])token\Z"
)
_SAID_OF_SECRETS = re.compile(
    r"(?i)(false|empty|unset|not[_-].*|undefined|missing|required|optional|invalid|incorrect"
    r"|expired|hidden|redacted|masked|enabled|disabled|default|string|failed|skipped|timeout"
    r"|interrupted|inconclusive|better|worse|your[_-].*|x+|\w+[_-]x{4,})"
)
_PATH = re.compile(r"~?/([a-z0-9._-]+/.*|[a-z._-]+)")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.]*")
_KEY_BODY = re.compile(rb"[\w+/=\s\\:,-]*")
_LINE_BREAKS = re.compile(rb"(?:\s|\\+[nr])*")
_LINE_BREAKS_REVERSED = re.compile(rb"(?:\s|[nr]\\+)*")
_LINE_OF_A_KEY = re.compile(rb"(?s).{0,120}?([A-Za-z0-9+/=]{40,})")
_LAST_LINE_OF_A_KEY = re.compile(rb"\s.{0,80}?([A-Za-z0-9+/=]{4,40})\r?\n.{0,80}" + KEY_ENDS)


class Secret(NamedTuple):
    """The place of a secret in some text."""

    start: int
    end: int
    is_unmistakable: bool = False  # its form is used for nothing else
    may_be_a_word: bool = False  # its name is also used for other things


class _Form(NamedTuple):
    pattern: str
    judge: Callable[[re.Match[bytes]], list[Secret]]


def find_secrets(content: bytes) -> Iterator[Secret]:
    """Yield the secrets in their order. No two of them overlap."""
    position = 0
    while place := _any_form().search(content, position):
        start, position = place.span()
        for form in _FORMS:
            if match := _compiled(form.pattern).match(content, start):
                secrets = form.judge(match)
                yield from secrets
                position = secrets[-1].end if secrets else match.end()
                break


def find_named(content: bytes, value: bytes) -> list[Secret]:
    """Return the places at which a known value follows the name of a secret."""
    if value not in content:
        return []
    matches = re.finditer(rb"%b\W{1,40}(%b)\b" % (_KEYWORD.encode(), re.escape(value)), content)
    return [Secret(*match.span(1)) for match in matches]


def may_begin_a_secret(unfinished_line: bytes) -> bool:
    """Tell whether more text could make a secret of something that the line has already."""
    return bool(_any_beginning().search(unfinished_line))


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _word_before(match: re.Match[bytes]) -> bytes:
    """Return the part of a word that the match continues, without any colour or escape."""
    before = match.string[max(0, match.start() - 60) : match.start()]
    word = _NAME_BEFORE.search(_ESCAPE_BEFORE.sub(b" ", before))
    return word[0] if word else b""


def _private_key(match: re.Match[bytes]) -> list[Secret]:
    content, start = match.string, match.end()
    end = content.find(KEY_ENDS, start, start + LONGEST_KEY_BYTES)
    if end >= 0 and _KEY_BODY.fullmatch(content, start, end):
        body = content[start:end]
        start += _length_at_start(_LINE_BREAKS, body)
        end -= _length_at_start(_LINE_BREAKS_REVERSED, body[::-1])
        return [Secret(start, end, is_unmistakable=True)] if start < end else []
    # It is cut short, or each of its lines has a prefix.
    lines, limit = [], end if end >= 0 else start + LONGEST_KEY_BYTES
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
    is_inside_a_word = _word_before(match)[-1:].isalpha()  # such as task-1234, or base64
    if is_inside_a_word or _SAID_OF_SECRETS.fullmatch(_text(match[0])):
        return []
    return [Secret(*match.span(), is_unmistakable=True)]


def _webhook(match: re.Match[bytes]) -> list[Secret]:
    return [Secret(*match.span(1), is_unmistakable=True)]


def _login(match: re.Match[bytes]) -> list[Secret]:
    user, _, password = match[1].partition(b":")
    is_a_port = re.match(rb"\d+[,;?|]", password)
    is_an_image = match.string.startswith(b"sha256:", match.end())
    if is_a_port or is_an_image or re.match(rb"\$[{(A-Z_]|\{|%[s(]|(\\?\*)+$", password or user):
        return []
    # A token may stand in the place of the user, with no password or with a dummy.
    has_no_password = password in (b"", b"x-oauth-basic")
    if len(user) >= (16 if has_no_password else 32) and b"." not in user:
        return [Secret(*match.span(1), is_unmistakable=True)]
    if not password:
        return []
    return [Secret(match.end(1) - len(password), match.end(1), is_unmistakable=True)]


def _credentials(match: re.Match[bytes]) -> list[Secret]:
    value = _text(match[1]).rstrip(".:")
    if names.is_plain_word(value) or names.is_measurement(value) or _is_code(match, 1):
        return []
    if _SAID_OF_SECRETS.fullmatch(value):
        return []
    return [Secret(*match.span(1))]


def _query(match: re.Match[bytes]) -> list[Secret]:
    return [] if names.is_measurement(_text(match[1])) else [Secret(*match.span(1))]


def _named(match: re.Match[bytes]) -> list[Secret]:
    content, name = match.string, _text(_word_before(match) + match[1])
    start, end = match.span(4)
    if not names.names_a_secret(name):
        return []
    if _OF_A_TEXT.search(content, max(0, match.start() - 12), match.end(1)):
        return []
    is_in_a_query = content.endswith((b"?", b"&"), 0, match.end(1) - len(name))
    is_a_pattern = name.endswith("_PAT")  # as often as a personal access token
    may_be_a_word = (names.is_ambiguous(name) or is_a_pattern) and not is_in_a_query
    rest = _QUOTED_REST.get((match[3] or b"")[-1:])
    if rest and not may_be_a_word and (quoted := rest.match(content, end)):
        end = quoted.end()
    else:
        end = start + len(match[4].rstrip(b".:"))
    value = _text(content[start:end])
    if _SAID_OF_SECRETS.fullmatch(value) or _PATH.fullmatch(value) or names.is_number(value):
        return []
    if not names.names_a_password(name) and names.is_measurement(value):
        return []
    if may_be_a_word and not _is_like_a_token(value):
        return []
    if not match[3] and (_is_code(match, 4) or _is_prose(match, name, value)):
        return []
    return [Secret(start, end, may_be_a_word=may_be_a_word)]


def _is_like_a_token(value: str) -> bool:
    is_of_its_letters = re.fullmatch(r"(?a)[\w.+/~-]{8,}=*", value)
    return bool(is_of_its_letters) and not names.is_plain_word(value)


def _is_code(match: re.Match[bytes], group: int) -> bool:
    """Tell whether a value only refers to a secret, as in a traceback's `api_key=args.key)`."""
    value, following = _text(match[group]), match.string[match.end(group) : match.end(group) + 1]
    if not _IDENTIFIER.fullmatch(value) or sum(map(str.isdigit, value)) > 1:
        return False
    if following in (b"(", b"[") or re.fullmatch(r"[a-z_]+(\.\w+)+", value):
        return True
    return following in (b",", b")") and bool(re.fullmatch(r"[a-z_]+_\w+|[A-Z_]+|token", value))


def _is_prose(match: re.Match[bytes], name: str, value: str) -> bool:
    """Tell whether a value is the next word of a sentence, or of a command's usage."""
    is_spaced = match[2].endswith(b" ")
    if name.startswith("-") and is_spaced:
        return names.is_plain_word(value) or bool(re.fullmatch(r"[A-Z_]+", value))
    goes_on = re.match(rb" +[A-Za-z]+\b(?![=:])", match.string[match.end() : match.end() + 40])
    return is_spaced and names.is_plain_word(value) and bool(goes_on)


def _option(match: re.Match[bytes]) -> list[Secret]:
    is_in_a_ruler = _word_before(match).endswith(b"-") or match[4].endswith(b"--")
    return [] if is_in_a_ruler or match[4].startswith(b"-") else _named(match)


_FORMS = [
    _Form(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----", _private_key),
    _Form("|".join(f"(?:{a}){b}" for a, b in _SERVICE_TOKENS.items()), _service_token),
    _Form(rf"(?:{_WEBHOOK})([\w/-]{{20,}})", _webhook),
    _Form(r"""://([^\x00-\x20/"<>\\@]*(?:@[^\x00-\x20/"'<>\\@,;]*)*)@""", _login),
    _Form(
        rf"(?i:authorization){_ASSIGNS}b?{_QUOTE}?(?:[A-Za-z]+ +)?({_VALUE})",
        _credentials,
    ),
    _Form(rf"(?i:authorization){_NEXT_ITEM}b?{_QUOTE}[A-Za-z]+ +({_VALUE})", _credentials),
    _Form(rf"Bearer +({_VALUE})", _credentials),
    _Form(rf"(?:Cookie|cookie){_ASSIGNS}{_QUOTE}?[\w.-]+=({_VALUE})", _credentials),
    _Form(rf"(?: -u|--user)[ =]{_QUOTE}?[\w.@-]+:({_VALUE})", _credentials),  # curl
    _Form(rf"login \S+\s+password ({_VALUE})", _credentials),  # .netrc
    _Form(rf"[?&](?i:key|auth|sig|(?:x-amz-|x-goog-)?signature)=({_VALUE})", _query),
    _Form(rf"({_KEYWORD})({_ASSIGNS})(b?{_QUOTE})?({_VALUE})", _named),
    _Form(rf"(--(?:[\w.]+[-_.]){{0,4}}{_KEYWORD})( +|{_NEXT_ITEM})({_QUOTE})?({_VALUE})", _option),
]


@functools.cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


@functools.cache
def _any_form() -> Any:
    return _for_searching([form.pattern for form in _FORMS])


@functools.cache
def _any_beginning() -> Any:
    others = r"(?i:authorization|bearer|cookie)|-----|[?&]| -u|--user|://[^\s/]*:[^\d\s/]"
    unfinished_login = r"://[^\s/]*[^\d\s/]$"
    return _for_searching([*_SERVICE_TOKENS, _WEBHOOK, rf"{_KEYWORD}\b", others, unfinished_login])


def _for_searching(patterns: list[str]) -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # logs are bytes, and not always UTF-8
    options.never_capture = True
    return re2.compile("|".join(patterns).encode(), options)
