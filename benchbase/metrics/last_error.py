"""The part of a log that tells why its program ended. Earlier lines were survived."""

import re
from typing import NamedTuple

from benchbase.core.text import printable

# An exception that only says that another process has failed, whose own error stands above it.
_RELAYED = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessExitedException|DistBackendError|BrokenPipeError"
    r"|Connection (reset|closed) by peer|DataLoader worker .* (killed|exited)"
)
# What Python prints above a traceback that does not end the program.
_SURVIVED = ("Exception ignored", "Exception in thread", "--- Logging error")
_NEW_ERROR = re.compile(r"(?i)(\S+: )?\S*(error|fatal)\S*:")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(: |:?$)")
_RANK_PREFIX = re.compile(r"(?m)^(\[rank\d+\]: | *\d+: |\[\d+,\d+\]<std(out|err)>:)")
_TRACEBACK = "Traceback (most recent call last):"
_CAUSED = "The above exception was the direct cause"
_HARMLESS = re.compile(
    r"(?i)^\W*(\S+\s+){0,3}\W*(\w*warn(ing)?|notice|note|info|debug)\b|(?-i:^W\d{4} )"
    r"|going on|continuing|carrying on|proceeding|fall(ing|s)? ?back|\bignor(ing|ed)\b|\bskipp(ing|ed)\b"
    r"|\boptional\b|retrying|\busing \S+( \S+){0,3} instead"
)
# What launchers, shells and make add after a program has died, and a program's own last word.
_ECHO = re.compile(
    r"(?i)^(srun|make(\[\d+\])?|ninja|collect2|mpirun|mpiexec|prterun|slurmstepd)\b|^\[\S+:\d+\] "
    r"|exit(ed|ing)?( with)?( non-zero)?( exit)? ?(code|status)|\baborted\b|\bterminated\b|\bkilled\b"
    r"|core dumped|MPI_Abort|^\W*((fatal )?error\W+)?(\w+ ){0,2}failed\W*$|^\W*$"
    r"|^frame #\d|^Exception raised from|^(real|user|sys)\s+\d"
)
_ERROR = re.compile(
    r"(?i)(error|exception)\b(?!s)|\b(fatal|panic(ked)?|assert(ion)?|invalid|cannot|can't|could not"
    r"|unable|failed|segmentation fault|not found|no such|unrecognized|unknown)\b"
)
# Open MPI and Hydra put their own messages between two such lines.
_BANNER = re.compile(r"(?ms)^(-{70,}|={80,})\n(.{0,2000}?)^\1$")
_OF_A_LAUNCHER = re.compile(r"Primary job|mpirun|mpiexec|prterun|MPI_ABORT|BAD TERMINATION")
_MOST_PLAIN_LINES = 5  # after more than these, the program had gone on with its work
_MOST_EXCEPTION_LINES = 12
_WIDTH = 2000


class LastError(NamedTuple):
    text: str
    is_certain: bool  # it holds an error, so no other log need be asked
    is_traceback: bool = False


def last_error(log: str) -> LastError:
    """Read a log backwards, as far as the last error that is more than an echo."""
    kept: list[str] = []
    plain_lines = 0
    for message in reversed(_messages(log)):
        if message.startswith(_TRACEBACK):
            kept.insert(0, message)
            if not _RELAYED.search(message):
                return LastError("\n".join(kept), is_certain=True, is_traceback=True)
            plain_lines = 0
            continue
        first_line = message.partition("\n")[0]
        if _HARMLESS.search(first_line):
            continue
        kept.insert(0, message)
        if _ECHO.search(first_line):
            continue
        if _ERROR.search(message):
            return LastError("\n".join(kept), is_certain=True)
        plain_lines += 1
        if plain_lines > _MOST_PLAIN_LINES:
            break
    return LastError("\n".join(kept), is_certain=False)


def without_harmless_lines(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if not _HARMLESS.search(line[:_WIDTH]))


def _messages(log: str) -> list[str]:
    """Group a log's lines. An indented line goes on from the one above it.

    Of a traceback, only the exception is kept, with those that directly caused it.
    """
    text = _RANK_PREFIX.sub("", printable(log.replace("\r\n", "\n").replace("\r", "\n")))
    text = _BANNER.sub(lambda box: "" if _OF_A_LAUNCHER.search(box[2]) else box[0], text)
    messages: list[str] = []
    is_in_frames = is_chained = False
    for line in (line[:_WIDTH] for line in text.splitlines() if line.strip()):
        if line.startswith(_TRACEBACK):
            goes_on = messages and (is_chained or messages[-1].startswith(_SURVIVED))
            if not goes_on:
                messages.append(_TRACEBACK)
            is_in_frames = True
            is_chained = False
        elif line.startswith(_CAUSED):
            is_chained = True
        elif is_in_frames:
            if _EXCEPTION.match(line):
                messages[-1] += f"\n{line}"
                is_in_frames = False
        elif messages and _belongs_to(messages[-1], line):
            messages[-1] += f"\n{line}"
        else:
            messages.append(line)
    return [message for message in messages if not message.startswith(_SURVIVED)]


def _belongs_to(message: str, line: str) -> bool:
    if line[0].isspace():
        return True
    if not message.startswith(_TRACEBACK) or line.startswith(_SURVIVED):
        return False
    # An exception's text may have several lines, and torchrun's has a whole table of its ranks.
    is_short = message.count("\n") < _MOST_EXCEPTION_LINES
    return "ChildFailedError" in message or (is_short and not _NEW_ERROR.match(line))
