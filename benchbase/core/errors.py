"""Errors that reach the user as a message, never as a traceback."""

import errno
import os
from collections.abc import Iterable


class BenchError(Exception):
    """The command line, the suite or an input file is wrong. Says what, where and what to try."""

    exit_code = 2


class PhaseError(BenchError):
    """The request was sound, but carrying it out failed."""

    exit_code = 1


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choices nearest to `word`, with a leading space; empty without any."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(word.casefold(), by_folded, n=3, cutoff=0.55):
        return " Did you mean " + " or ".join(f"'{by_folded[name]}'" for name in near) + "?"
    if not by_folded:
        return ""
    more = ", ..." if len(by_folded) > 12 else ""
    return f" Choose from: {', '.join(sorted(by_folded.values())[:12])}{more}."


def _has_a_working_directory() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return False
    return True


def explained(error: OSError) -> str:
    if error.errno == errno.ENOENT and not _has_a_working_directory():
        return "The working directory has been deleted. Change to one that exists."
    problem = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full. {problem} What was measured is kept: free some space, then use "
            "`bench run --resume`."
        )
    return f"{problem} `bench doctor` checks the base directory and the machine."
