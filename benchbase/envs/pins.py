"""Pinned files: requirements.VARIANT.txt."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from benchbase.core.files import read_text
from benchbase.core.records import Struct
from benchbase.envs.requirements import Requirements, parsed, read_requirements

LAUNCHER = "voir>=0.2.24,<0.3"


class Pin(Struct, frozen=True):
    """The exact version of one package."""

    name: str
    version: str
    line: str  # with its marker and hashes
    needed_by: tuple[str, ...] = ()


class PinnedFile(Struct, frozen=True):
    """The pins of a pinned file or of a lock."""

    pins: dict[str, Pin]
    python: str | None  # the minor version that they were made for
    inputs: str | None  # a digest of the requirements, if `bench pin` wrote the file
    content: Requirements
    misfit: str | None = None  # why a lock is not for this machine, and the remedy

    @property
    def has_hashes(self) -> bool:
        return any("--hash" in pin.line for pin in self.pins.values())


def read_pinned(path: Path) -> PinnedFile | None:
    if not path.exists():
        return None
    text = read_text(path)
    content = read_requirements(path)
    python = re.search(r"^#.* (?:for|with) Python (\d+\.\d+)", text, re.MULTILINE)
    inputs = re.search(r"^# Inputs: (\w+)", text, re.MULTILINE)
    return PinnedFile(
        pins={pin.name: pin for pin in map(_pin, content.named) if pin},
        python=python[1] if python else None,
        inputs=inputs[1] if inputs else None,
        content=content,
    )


def _pin(line: str) -> Pin | None:
    """Return None unless the line gives an exact version."""
    requirement = parsed(line)
    for specifier in requirement.specifier:
        if specifier.operator == "==" and "*" not in specifier.version:
            return Pin(canonicalize_name(requirement.name), specifier.version, line)
    return None


def hashes_by_pin(lines: Iterable[str]) -> dict[str, str]:
    """Return the --hash options of the lines that have any, by a requirement such as a==1.0."""
    hashes = {}
    for line in lines:
        _, flag, rest = line.partition(" --hash")
        if flag and (pin := _pin(line.replace("===", "=="))):
            hashes[f"{pin.name}=={pin.version}"] = flag + rest
    return hashes


def parse_compiled(text: str) -> list[Pin]:
    """Read a resolver's output.

    The pin of an address or a path has an empty line, since requirements.in keeps those.
    """
    pins = []
    for block in re.split(r"\n(?=\S)", text.replace("\\\n", " ")):
        head, _, notes = block.partition("\n")
        line = " ".join(head.split())
        if not line or line.startswith("#"):
            continue
        needed_by = _needed_by(notes)
        without_local_version = re.sub(r"(==[^\s;+]+)\+[^\s;]+", r"\1", line)  # such as +cpu
        if "/" in line.partition(";")[0]:
            name = canonicalize_name(line.partition(" @")[0])
            pins.append(Pin(name, version="", line="", needed_by=needed_by))
        elif pin := _pin(without_local_version):
            pins.append(Pin(pin.name, pin.version, pin.line, needed_by))
    return pins


def _needed_by(notes: str) -> tuple[str, ...]:
    """Return the packages and the requirements files that a pin's `# via` comments name."""
    names = []
    for note in notes.splitlines():
        cited = note.strip("# \t").removeprefix("via").strip()
        if cited.startswith("-r"):
            names.append(Path(cited).name)
        elif cited and not cited.startswith("-c"):
            names.append(cited)
    return tuple(names)


def share_of(pins: list[Pin], source: str) -> list[Pin]:
    """Return the part of a joint resolution that the input file `source` leads to."""
    reached = {source}
    # A local project is listed by path but cited by name, so what it needs cannot be traced.
    if any(not pin.line and source in pin.needed_by for pin in pins):
        cited = {name for pin in pins for name in pin.needed_by if not name.endswith(".in")}
        reached |= cited - {pin.name for pin in pins}
    while True:
        needed = {pin.name for pin in pins if not reached.isdisjoint(pin.needed_by)}
        if needed <= reached:
            return [pin for pin in pins if pin.name in reached and pin.line]
        reached |= needed


def render_pinned(pins: list[Pin], python: str, source: str, inputs: str) -> str:
    """Return the text of a pinned file."""
    lines = [
        f"# Pinned by `bench pin` for Python {python}. To change it, edit {source}.",
        f"# Inputs: {inputs}",
    ]
    names = {pin.name for pin in pins}
    for pin in pins:
        lines.append(pin.line.replace(" --hash", " \\\n    --hash"))
        if needed_by := [name for name in pin.needed_by if name in names]:
            lines.append(f"    # via {', '.join(needed_by)}")
    return "\n".join(lines) + "\n"
