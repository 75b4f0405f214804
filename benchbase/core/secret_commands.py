"""Passwords on the command lines of programs that take them under no telling name."""

import re

from benchbase.core import secret_values as values
from benchbase.core.secret_search import (
    ENDS_A_VALUE,
    IN_A_VALUE,
    NEXT_ITEM,
    QUOTE,
    Form,
    Secret,
    as_text,
    closing_quote,
)

# A command may be a line of a shell or a list of words.
_SPACE = rf"(?:{QUOTE}? +(?:\\\n *)?|{NEXT_ITEM}){QUOTE}?"
_ARGUMENTS_IN_A_LINE = r"""(?:[^\n;|&\]]|[,\\]\n)*?[\s"',]"""
_ARGUMENTS_IN_YAML = r"""(?:\r?\n *- +\S+)*?\r?\n *- +["']?"""
_ARGUMENTS = rf"(?:{_ARGUMENTS_IN_A_LINE}|{_ARGUMENTS_IN_YAML})"
_ATTACHED = rf"{QUOTE}?"
_EITHER_WAY = rf"(?:{_SPACE}|=?{QUOTE}?)"
_FROM_INPUT = r"(?:--(?:password-stdin|with-token)|sudo -[a-z]*S)"
_USER = r"[\w.@$-]*:"

_WITH_A_LOGIN = "docker|podman|buildah|skopeo|nerdctl|oras|crane|registry|remote|az|acr|oc|cf"
# Each pattern of programs, with what leads up to the password among their arguments.
_OPTIONS = {
    rf"(?:{_WITH_A_LOGIN}){_SPACE}login|twine|mongo(?:sh|dump|restore|import|export)?": (
        rf"-p{_EITHER_WAY}"
    ),
    r"mysql[a-z]*|mariadb[a-z-]*|7z[az]?": rf"-p{_ATTACHED}",
    r"(?:redis|valkey)-(?:cli|benchmark)|memtier_benchmark": rf"(?:-a|--authenticate){_EITHER_WAY}",
    r"ipmitool|sqlcmd|mosquitto_[ps]ub|unzip": rf"-P{_EITHER_WAY}",
    r"ldap(?:search|add|modify|whoami)": rf"-w{_EITHER_WAY}",
    r"lftp": rf"-u{_EITHER_WAY}[\w.@-]+,",
    rf"mc{_SPACE}alias": rf"http\S+{_SPACE}[\w.@-]+{_SPACE}",
    r"curl": rf"(?:-[sSfLkv]*[uU]|--user|--proxy-user){_EITHER_WAY}{_USER}",
}
PROGRAMS = rf"\b(?:{'|'.join(_OPTIONS)}|sshpass|login|echo|(?i:identified))\b|--[\w-]*(?:auth|cred)"

_PLACEHOLDER = re.compile(r"[-$%*].*|[A-Z_]+|(?i:(my)?pass(word|wd)?)|\.\.\.")
_SHORTEST_KEY = 20
_SERVICES = "wandb|openai|azure|anthropic|comet|neptune|kaggle|ngc"


def _password(match: re.Match[bytes]) -> list[Secret]:
    content = match.string
    start, end = match.span(1)
    value = as_text(match[1])
    if _PLACEHOLDER.fullmatch(value) or values.is_number(value) or values.is_switch(value):
        return []
    if values.is_said_of_secrets(value):
        return []
    # A shell's trace quotes the whole word, with the option or the user in it.
    opening = re.search(rb"""["'](?:-\w|[\w.@-]*:)?\Z""", content[match.start() : start])
    if opening:
        end = closing_quote(content, match.start() + opening.start() + 1, end) or end
    return [Secret(start, end)]


def _key(match: re.Match[bytes]) -> list[Secret]:
    return [Secret(*match.span(1))] if values.looks_random(as_text(match[1])) else []


def _mixed_password(match: re.Match[bytes]) -> list[Secret]:
    return _password(match) if values.looks_like_a_password(as_text(match[1])) else []


def _login(match: re.Match[bytes]) -> list[Secret]:
    return _password(match) if values.password_in_login(f"user:{as_text(match[1])}") else []


FORMS = (
    *(
        Form(rf"\b(?:{programs})\b{_ARGUMENTS}{option}({IN_A_VALUE}+)", _password)
        for programs, option in _OPTIONS.items()
    ),
    Form(rf"\bsshpass{_SPACE}-p{_EITHER_WAY}({IN_A_VALUE}+)", _password),
    Form(rf"--(?:\w+-)*(?:auth|cred(?:ential)?s){_EITHER_WAY}{_USER}({IN_A_VALUE}+)", _login),
    Form(rf"\becho (?:-n )?{QUOTE}?({IN_A_VALUE}+){QUOTE}? ?\|[^\n|]*{_FROM_INPUT}", _password),
    Form(rf"(?i:identified by) {QUOTE}({IN_A_VALUE}+)", _password),  # SQL
    # Such as `auth=("me", "...")` and `server.login("me", "...")`.
    Form(rf"(?:[aA]uth ?=? ?|login)\({QUOTE}[\w.@-]+{QUOTE}, ?{QUOTE}({IN_A_VALUE}+)", _login),
    # Logins without a scheme: those of a proxy, of Go's MySQL driver and of Oracle.
    Form(
        rf"\w[:/]([^{ENDS_A_VALUE}:/@]{{6,}})@(?:tcp\(|[a-z][\w.-]*:\d{{2,5}}\b)", _mixed_password
    ),
    # A service's section in a file of settings, in which `key` alone is telling.
    Form(
        rf"(?i:{_SERVICES}){QUOTE}?:(?:\s*\{{|(?:\r?\n +\w+: .*){{0,6}}\r?\n) *"
        rf"{QUOTE}?key{QUOTE}?: *{QUOTE}?([\w.-]{{{_SHORTEST_KEY}}}[\w.-]*)",
        _key,
    ),
    # Such as `wandb login KEY`, and the same in Python.
    Form(
        rf"\blogin(?:(?:{_SPACE}--?[a-z]\S*(?: +http\S+)?)*{_SPACE}|\(\s*(?:\w*key ?= ?)?{QUOTE})"
        rf"([\w.-]{{{_SHORTEST_KEY}}}[\w.-]*)",
        _key,
    ),
    # The secret half of an AWS key has no prefix, but often follows the half that has one.
    Form(rf"(?:AKIA|ASIA)[A-Z0-9]{{16}}(?:{_SPACE}|[:\t])([A-Za-z0-9+/]{{40}}\w*)", _key),
)
