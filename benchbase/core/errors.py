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
    """Return a sentence that names the choices nearest to `word`, after a space, or else nothing."""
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
    """Return an error of the system as a message that says what to try."""
    if error.errno == errno.ENOENT and not _has_a_working_directory():
        return "The working directory has been deleted. Change to one that exists."
    reason = error.strerror or error
    problem = f"{reason}: {error.filename}." if error.filename else f"{reason}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full. {problem} What was measured is kept: free some space, then use "
            "`bench run --resume`."
        )
    return f"{problem} `bench doctor` checks the base directory and the machine."
