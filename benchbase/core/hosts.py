"""Machines that are reached over ssh."""

import os

import msgspec

from benchbase.core.records import Struct

VARIABLE = "BENCHBASE_SSH_HOSTS"


class Host(Struct, frozen=True):
    name: str  # in results
    destination: str  # for ssh
    options: tuple[str, ...] = ()
    address: str = ""  # at which other hosts reach it


def hosts_of_this_part() -> list[Host]:
    """Return the hosts that `--on ssh` started this process for, this one first, or else none."""
    return msgspec.json.decode(os.environ.get(VARIABLE, "[]"), type=list[Host])
