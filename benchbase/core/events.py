"""One line of a .data file, as far as readers use it."""

from typing import Any

from benchbase.core.records import Struct


class Event(Struct, gc=False):  # a report reads millions
    event: str
    data: Any = None
    time: Any = None
    rank: Any = None
