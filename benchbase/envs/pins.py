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
    name: str
    version: str
    line: str  # with its marker and hashes
    needed_by: tuple[str, ...] = ()


class PinnedFile(Struct, frozen=True):
    pins: dict[str, Pin]
    python: str | None
    inputs: str | None
    content: Requirements
    misfit: str | None = None  # why a lock is not for this machine, and the remedy

    @property
    def has_hashes(self) -> bool:
        return any("--hash" in pin.line for pin in self.pins.values())


def read_pinned(path: Path) -> PinnedFile | None:
    if not path.exists():
        return None
    text, content = read_text(path), read_requirements(path)
    python = re.search(r"^#.* (?:for|with) Python (\d+\.\d+)", text, re.MULTILINE)
    inputs = re.search(r"^# Inputs: (\w+)", text, re.MULTILINE)
    pins = {pin.name: pin for pin in map(_pin, content.named) if pin}
    return PinnedFile(pins, python and python[1], inputs and inputs[1], content)


def _pin(line: str) -> Pin | None:
    requirement = parsed(line)
    exact = [
        s.version for s in requirement.specifier if s.operator == "==" and "*" not in s.version
    ]
    return Pin(canonicalize_name(requirement.name), exact[0], line) if exact else None


def hashes_by_pin(lines: Iterable[str]) -> dict[str, str]:
    """Return the --hash options of the lines that have any, by a requirement such as a==1.0."""
    hashes = {}
    for line in lines:
        _, flag, rest = line.partition(" --hash")
        if flag and (pin := _pin(line.replace("===", "=="))):
            hashes[f"{pin.name}=={pin.version}"] = flag + rest
    return hashes


def parse_compiled(text: str) -> list[Pin]:
    """A resolver's output. An address or path has an empty line: requirements.in keeps those."""
    pins = []
    for block in re.split(r"\n(?=\S)", text.replace("\\\n", " ")):
        head, _, notes = block.partition("\n")
        line = " ".join(head.split())
        if not line or line.startswith("#"):
            continue
        via = [note.strip("# \t").removeprefix("via").strip() for note in notes.splitlines()]
        needed_by = tuple(
            Path(v).name if v.startswith("-r") else v for v in via if v and v[:2] != "-c"
        )
        if "/" in line.partition(";")[0]:
            pins.append(Pin(canonicalize_name(line.partition(" @")[0]), "", "", needed_by))
        elif pin := _pin(re.sub(r"(==[^\s;+]+)\+[^\s;]+", r"\1", line)):  # without +cpu
            pins.append(Pin(pin.name, pin.version, pin.line, needed_by))
    return pins


def share_of(pins: list[Pin], source: str) -> list[Pin]:
    """The part of a joint resolution that the input file `source` leads to."""
    known = {pin.name for pin in pins}
    reached = {source}
    # A local project is listed by path but cited by name, so what it needs cannot be traced.
    if any(not pin.line and source in pin.needed_by for pin in pins):
        reached |= {v for pin in pins for v in pin.needed_by if v not in known and v[-3:] != ".in"}
    while more := {pin.name for pin in pins if reached & set(pin.needed_by)} - reached:
        reached |= more
    return [pin for pin in pins if pin.name in reached and pin.line]


def render_pinned(pins: list[Pin], python: str, source: str, inputs: str) -> str:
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
