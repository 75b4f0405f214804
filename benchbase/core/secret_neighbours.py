"""Secrets that stand shortly after a telling name, whatever the syntax between the two.

Source code, tables and configuration files join a name to its value in too many ways to list. So
any punctuation may come between them, and the look of the value has to make up for that.
"""

import re

from benchbase.core import secret_names as names
from benchbase.core import secret_values as values
from benchbase.core.secret_search import (
    COLOUR,
    ENDS_A_VALUE,
    IN_A_VALUE,
    NEXT_ITEM,
    QUOTE,
    Form,
    Secret,
    as_text,
    closing_quote,
    compiled,
    word_before,
)

# In capitals, a vague word is that of a variable, which no log has in every line.
_CLEAR_WORD = (
    rf"TOKEN|KEYS?|AUTH|CRED(?:ENTIAL)?S?|_PAT(?:\b|_\w+)|PSK|(?i:secrets?|pass(?:word|wd|phrase)s?|[_-]pass|pwd|_pw"
    rf"|(?:{names.KINDS_OF_KEY})[ _-]?keys?|(?:{names.KINDS_OF_TOKEN})[ _-]?tokens?)"
)
_VAGUE_WORD = r"(?i:token|keys?|auth|cred(?:ential)?s?|_pat|psk|pass|pw)"
TELLING_WORD = rf"(?:{_CLEAR_WORD}|{_VAGUE_WORD})"
_REST_OF_THE_NAME = r"(?:[A-Z0-9][A-Za-z0-9]*)?(?:(?:[_.-]|__)[A-Za-z0-9]+)*"

# The bytes above ASCII draw the lines of tables.
_PUNCTUATION = r"""[\s.:=|>,(\[\]"'`&?\\\x80-\xff-]"""
# Types, and the words with which code and people lead up to a value.
_LINKING_WORD = (
    r"(?i:str|string|bytes|optional|none|secretstr|final|static|field|default|value|is|or|to)"
)
_XML = r"</\w+>\s*<(?:value|string)>|</t[dh]>\s*<td>|<!\[CDATA\[|<<<"
_OTHER_ARGUMENTS = r"""(?:,\s*(?:\w+=)?(?:"[^"\n]*"|'[^'\n]*'|\w+))+,\s*default="""
_BETWEEN = (
    rf"""(?:{COLOUR}|&quot;|&#3[49];|\\+[nt]|{_XML}|{_OTHER_ARGUMENTS}|[br]["']|\) or\b"""
    rf"|{_PUNCTUATION}|{_LINKING_WORD}\b)+"
)
# These spare Python the words, numbers and digests that follow `token` and `key` in every line of some logs.
_SIGN_OF_CHANCE = r"[a-z]\d+[A-Z]|[A-Z]\d+[a-z]|\d[a-z]+[A-Z]|\d[A-Z]+[a-z]|[a-z][A-Z][a-z]?[A-Z]"
_SIGN_OF_A_PASSWORD = rf"{_SIGN_OF_CHANCE}|[A-Za-z][\d!@#]|\d[A-Za-z]{{3}}"
_BEFORE_THE_SIGN = rf"(?:[^{ENDS_A_VALUE}.:=*$\x80-\xff-][^{ENDS_A_VALUE}=]*?)??"
_LONGEST_GAP_BYTES = 300

_NEXT_VALUE = rf"{QUOTE}?(?:, ?| ){QUOTE}?({IN_A_VALUE}+)"
_ENDS_THE_STATEMENT = re.compile(rb"""(?s)\.\s.*|.*-|.*[:=].*,.*|["']?[\])].*,.*|.*\|\s+\|.*""")
_SEPARATES = re.compile(rb"""[\s:=|>,"'(\x80-\xff]|\.\.""")
_LINE_BREAK = re.compile(rb"\r?\n|\r|\\+n")
_GOES_ON_BELOW = re.compile(rb"([:=(\[>\\]|: *[>|]-?|[\"'],)\s*\Z")


def _joins(name: str, gap: bytes) -> bool:
    """Tell whether what stands between a name and a value makes the value that of the name."""
    if len(gap) > _LONGEST_GAP_BYTES or not _SEPARATES.search(gap):
        return False
    if re.search(rb"(?i)default|value", gap):
        return True
    if name.startswith("-") and compiled(rf"{NEXT_ITEM}{QUOTE}?").fullmatch(gap):
        return True
    first_line, *later_lines = _LINE_BREAK.split(gap)
    if later_lines and not (_GOES_ON_BELOW.search(first_line) and later_lines[-1][:1].isspace()):
        return False
    return not _ENDS_THE_STATEMENT.fullmatch(gap)


def _are_both_names(name: str, gap: bytes, value: str) -> bool:
    """Tell whether the supposed value is another name, as in a list of classes or fields."""
    is_in_a_list_of_classes = b"," in gap and re.search(r"[a-z\d][A-Z]", name)
    is_a_class = re.fullmatch(r"\w+(Key|Token|Secret|Password)s?(::\w+)?", value)
    is_a_field = re.search(rb"[,(]", gap) and re.fullmatch(
        r"[a-z_]*(password|secret|token)\d", value
    )
    return bool(is_in_a_list_of_classes or is_a_class or is_a_field)


def _neighbour(match: re.Match[bytes]) -> list[Secret]:
    content = match.string
    name = as_text(word_before(match) + match["name"])
    start = match.start("value")
    end = start + len(match["value"].rstrip(b".:"))
    is_a_call_or_a_key = re.match(rb"""[(\[]|\\*["']:""", content[end : end + 4])
    gap = content[match.end("name") : start]
    is_a_closing_tag = content.endswith(b"</", 0, match.end("name") - len(name)) and b"<" not in gap
    if is_a_call_or_a_key or is_a_closing_tag or not _joins(name, gap):
        return []
    if names.is_of_a_text(content[max(0, match.start() - 12) : match.end("name")]):
        return []
    value = as_text(content[start:end])
    if not names.suggests_a_secret(name, value) or _are_both_names(name, gap, value):
        return []
    is_assigned = b"=" in gap or (name.islower() and b":" in gap)
    if name.lower() == "pass" and not is_assigned:
        return []  # it is the verdict of a test
    if password := values.password_in_login(value):
        start = end - len(password.encode())
    is_vague = not names.clearly_suggests_a_secret(name)
    secrets = [Secret(start, closing_quote(content, start, end) or end, may_be_a_word=is_vague)]
    # A list of keys goes on for as long as its items look alike.
    while item := compiled(_NEXT_VALUE).match(content, secrets[-1].end):
        if len(item[1]) != len(value) or not values.looks_random(as_text(item[1])):
            break
        secrets.append(Secret(*item.span(1), may_be_a_word=is_vague))
    return secrets


def _form(word: str, sign: str) -> Form:
    value = rf"{_BEFORE_THE_SIGN}(?:{sign}){IN_A_VALUE}*"
    return Form(rf"(?P<name>(?:{word}){_REST_OF_THE_NAME}){_BETWEEN}(?P<value>{value})", _neighbour)


FORMS = (_form(_CLEAR_WORD, _SIGN_OF_A_PASSWORD), _form(_VAGUE_WORD, _SIGN_OF_CHANCE))
