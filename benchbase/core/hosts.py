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
    """This one first. Empty unless this process was started by `--on ssh`."""
    return msgspec.json.decode(os.environ.get(VARIABLE, "[]"), type=list[Host])
