"""Requirements and constraints files, read once so that every tool is handed the same text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.records import Struct

_OPTION = re.compile(r"(--[\w-]+|-\w)[=\s]*(.*)")
_CONSTRAINT_FLAGS = ("-c", "--constraint")
_INCLUDING_FLAGS = ("-r", "--requirement", *_CONSTRAINT_FLAGS)
ARCHIVES = (".whl", ".tar.gz", ".zip")


class Requirements(Struct):
    """The lines of a requirements file and of those that it includes, sorted by their kind."""

    named: list[str] = []  # each line whole, with any --hash
    direct: list[str] = []  # addresses and absolute paths
    constraints: list[str] = []
    options: list[str] = []  # such as --extra-index-url
    portable: list[str] = []  # named and direct, alike on any machine
    files: list[Path] = []


def parsed(line: str) -> Requirement:
    """Return the requirement on a line, without options such as --hash."""
    return Requirement(line.partition(" --")[0])


def name_of(line: str) -> str:
    """Return the normalized name of the package that a line requires."""
    return canonicalize_name(parsed(line).name)


def read_requirements(path: Path) -> Requirements:
    requirements = Requirements()
    _read_into(requirements, path, as_constraints=False, depth=0)
    return requirements


def read_constraints(path: Path) -> Requirements:
    requirements = Requirements()
    _read_into(requirements, path, as_constraints=True, depth=0)
    return requirements


def _read_into(requirements: Requirements, path: Path, *, as_constraints: bool, depth: int) -> None:
    requirements.files.append(path)
    for number, line in _logical_lines(read_text(path)):
        place = f"{path}:{number}"
        flag, value = _flag_and_value(line)
        if flag in _INCLUDING_FLAGS:
            included = path.parent / value
            if depth >= limits.NESTING or len(requirements.files) > limits.INCLUDED_FILES:
                raise BenchError(
                    f"{place}: files include each other without end. Remove this line."
                )
            if not included.is_file():
                raise BenchError(f"{place}: there is no file {included}. Check the path.")
            holds_constraints = as_constraints or flag in _CONSTRAINT_FLAGS
            _read_into(requirements, included, as_constraints=holds_constraints, depth=depth + 1)
        elif flag in ("-f", "--find-links"):
            requirements.options.append(f"--find-links {_address(value, path.parent)}")
        elif flag and flag not in ("-e", "--editable"):
            requirements.options.append(line)
        else:
            add_requirement(
                requirements, value, path.parent, place, flag=flag, is_constraint=as_constraints
            )


def _flag_and_value(line: str) -> tuple[str, str]:
    """Split a line such as `-r other.txt`. The flag is empty if the line is no option."""
    if option := _OPTION.fullmatch(line):
        return option[1], option[2].strip("\"'")
    return "", line


def add_requirement(
    requirements: Requirements,
    line: str,
    folder: Path,
    place: str,
    *,
    flag: str = "",
    is_constraint: bool = False,
) -> None:
    """Add a line whose relative paths start from `folder`. An error names it by `place`."""
    if flag or _is_direct(line):
        requirements.direct.append(f"{flag} {_address(line, folder)}".strip())
        requirements.portable.append(re.sub(r"://[^/]*@", "://", line))
        return
    try:
        requirement = parsed(line)
    except InvalidRequirement as error:
        raise BenchError(
            f"{place}: '{line[:80]}' is not a requirement: {str(error).splitlines()[0]}. "
            "Write one a line, such as numpy>=2, and start comments with #."
        ) from None
    if is_constraint:
        requirements.constraints.append(line)
    else:
        requirements.named.append(line)
        requirements.portable.append(str(requirement).lower())


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, without comments and joined with its continuations."""
    pending: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        words = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].split()
        pending += words
        if words and words[-1].endswith("\\"):
            pending[-1] = pending[-1][:-1]
        elif pending:
            yield number, _with_variables_filled(" ".join(filter(None, pending)))
            pending = []


def _with_variables_filled(line: str) -> str:
    """Replace each ${NAME} that the environment has, as pip does."""
    return re.sub(r"\$\{(\w+)\}", lambda match: os.environ.get(match[1], match[0]), line)


def _is_direct(value: str) -> bool:
    """Say whether a requirement is given by a path or an address, and not by name."""
    head = value.partition(";")[0].strip()
    return "/" in head or head.startswith(".") or head.endswith(ARCHIVES)


def _address(value: str, folder: Path) -> str:
    """Return a direct requirement with a file:// address in place of any path."""
    if "://" in value:
        return value
    name, _, location = value.rpartition("@ ")
    extras_match = re.search(r"\[.*\]$", location)
    extras = extras_match[0] if extras_match else ""
    uri = (folder / os.path.expanduser(location.removesuffix(extras))).resolve().as_uri()
    return f"{name}@ {uri}{extras}" if name else uri + extras
