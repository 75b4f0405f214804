"""The result of one of doctor's checks. A check only looks, and changes nothing."""

from typing import Literal

from benchbase.core.records import Struct


class Check(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "error"]
    detail: str
