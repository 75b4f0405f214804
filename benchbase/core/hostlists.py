"""Lists of hosts as Slurm writes them, such as n[01-04,07]."""

import functools
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from benchbase.core import limits
from benchbase.core.errors import BenchError

# A name goes into file names and onto ssh's command line, where a dash would begin an option.
_HOST = re.compile(r"\w[\w.:@%-]{0,99}", re.ASCII)
_ANY = "_any_"  # stands in for *, which no name may hold
_ITEM = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")


def _node_set(names: Iterable[str]) -> Any:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    return NodeSet.fromlist(list(names), resolver=RESOLVER_NOGROUP)


def _size(item: str) -> int:
    """Return how many hosts an item names, without expanding it."""
    size = 1
    for in_brackets in re.findall(r"\[(.*?)\]", item):
        ranges = re.findall(r"(\d+)(?:-(\d+))?", in_brackets)
        size *= sum(abs(int(last or first) - int(first)) + 1 for first, last in ranges)
    return size


def is_host(name: str) -> bool:
    return bool(_HOST.fullmatch(name))


def expand(text: str) -> list[str]:
    """Return the hosts of a list in the order of its items, which commas or white space separate."""
    from ClusterShell.NodeSet import NodeSetException

    items = [re.sub(r"\s", "", item) for item in _ITEM.findall(text)]
    mistake = BenchError(f"'{text[:80]}' is not a list of hosts. Write one such as n[01-04,07]")
    shapes = (re.sub(r"\[[\d,-]+\]", "0", item) for item in items)
    if not items or not all(map(is_host, shapes)) or re.search(r"\d{19}", text):
        raise mistake
    if sum(map(_size, items)) > limits.NODES:
        raise BenchError(f"'{text[:80]}' is over the limit of {limits.NODES:,} hosts")
    names: list[str] = []
    try:
        for item in items:
            names += _node_set([item]) if "[" in item else [item]
    except NodeSetException:
        raise mistake from None
    return list(dict.fromkeys(names))


def fold(names: Iterable[str]) -> str:
    """Return hosts as a short list. Names that no host could have are listed as they are."""
    names = list(names)
    hosts = _node_set(name for name in names if is_host(name))
    others = [name for name in names if not is_host(name)]
    return ",".join(filter(None, [str(hosts), *others]))


def natural_order(name: str) -> list[str]:
    """Return a key for sorting that puts n2 before n10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


@functools.lru_cache(maxsize=256)
def _patterns(text: str) -> tuple[frozenset[str], list[str]]:
    names = [name.replace(_ANY, "*") for name in expand(text.replace("*", _ANY))]
    return frozenset(names), [name for name in names if "*" in name]


def matches(pattern: str, host: str) -> bool:
    """Say whether a host is in a list in which * stands for any text. Its domain may be left out."""
    names, globs = _patterns(pattern)
    forms = (host, host.partition(".")[0])
    return any(form in names or any(fnmatchcase(form, glob) for glob in globs) for form in forms)
