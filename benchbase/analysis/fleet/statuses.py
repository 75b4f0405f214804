"""What a table's cells say in words: that a test passed, failed or did not run."""

import re
from collections.abc import Sequence
from enum import Enum

from benchbase.core.tables import CsvTable

_PASSED = re.compile(
    r"(?i)\W*(ok(ay)?|pass(ed)?|success(ful)?|succeeded|completed?|done|healthy|good|up|ready"
    r"|idle|alloc(ated)?|mix(ed)?|✓|✔|✅)\W*"
)
_FAILED = re.compile(
    r"(?i)(.*[\W_])?(fail(ed|ure|ing)?|(?<!no )err(or)?|crash(ed)?|abort(ed)?|killed|timed?[ _-]?out"
    r"|hang|hung|dnf|oom|out[ _]of[ _]memory|fault|segfault|bad|down|critical|unhealthy|unreachable"
    r"|not[ _-]?ok|nok|ko|✗|✘|❌)([\W_].*)?"
)
_NOT_RUN = re.compile(
    r"(?i)\W*(skip(ped)?|not[ _-]?(run|tested)|untested|pending|waived|cancell?ed)(\W.*)?"
)
_ASKS_IF_PASSED = re.compile(r"(?i)(is[ _-]?)?(pass(ed)?|ok|success|succeeded|healthy)\??")
_YES = ("true", "yes", "y", "1")
_NO = ("false", "no", "n", "0")


class Said(Enum):
    PASSED = "passed"
    FAILED = "failed"
    NO_RESULT = "no result"


def said_in(table: CsvTable, column: int) -> Sequence[Said | None]:
    """Return what each cell says, or nothing at all if the column holds no status.

    Among statuses, whatever is not known to be a pass is none.
    """
    texts = table.texts(column)
    asks_if_passed = bool(_ASKS_IF_PASSED.fullmatch(table.header[column]))
    meanings = {text: _meaning(text, asks_if_passed) for text in set(texts)}
    if not any(meanings.values()):
        return []
    has_numbers = not asks_if_passed and any(
        text[:1].isdigit() and not meanings[text] for text in meanings
    )
    if Said.PASSED in meanings.values() and not has_numbers:
        return [meanings[text] or Said.NO_RESULT for text in texts]
    return [meanings[text] for text in texts]


def _meaning(text: str, asks_if_passed: bool) -> Said | None:
    if _PASSED.fullmatch(text) or (asks_if_passed and text.lower() in _YES):
        return Said.PASSED
    if _FAILED.fullmatch(text) or (asks_if_passed and text.lower() in _NO):
        return Said.FAILED
    return Said.NO_RESULT if _NOT_RUN.fullmatch(text) else None
