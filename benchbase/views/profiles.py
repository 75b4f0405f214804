"""Profiles as flame graphs, and what grew between two of them as tables."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchbase.analysis.profiles import UNNAMED_WORK, Growth, Shift, own_shares
from benchbase.core.text import number, shorten
from benchbase.store.profiles import Frame, Profile, Stacks
from benchbase.views.document import Block, OnPage, Section, Table
from benchbase.views.pictures import Flame, FlameBox

_NARROWEST = 0.004
_DEEPEST = 60
_MOST_LISTED = 10
_TIME_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

_Stack = tuple[list[int], float]  # its frames from the outermost on, and its seconds


def _place(function: Frame | Growth) -> str:
    return shorten(f"{function.file}:{function.line}" if function.line else function.file, 100)


def flame_graph(stacks: Stacks) -> list[FlameBox]:
    whole_s = sum(seconds for _, seconds in stacks.stacks)

    def boxes_under(depth: int, left: float, below: Sequence[_Stack]) -> Iterator[FlameBox]:
        by_frame = defaultdict(list)
        for frames, seconds in below:
            if len(frames) > depth:
                by_frame[frames[depth]].append((frames, seconds))
        widths = {
            position: sum(seconds for _, seconds in called) / whole_s
            for position, called in by_frame.items()
        }
        for position in sorted(widths, key=widths.__getitem__, reverse=True):
            if widths[position] >= _NARROWEST and depth < _DEEPEST:
                frame = stacks.frames[position]
                hue = zlib.crc32(frame.file.partition("/")[0].encode()) % 360  # by package
                yield FlameBox(depth, left, widths[position], frame.name, _place(frame), hue)
                yield from boxes_under(depth + 1, left, by_frame[position])
            left += widths[position]

    return list(boxes_under(0, 0, stacks.stacks)) if whole_s else []


def profile_blocks(profile: Profile) -> list[Block]:
    blocks: list[Block] = []
    if functions := profile.functions:
        blocks.append(OnPage(lambda: [Flame(flame_graph(functions))]))
        blocks.append(_busiest(functions, "function"))
    if profile.operators:
        blocks.append(_busiest(profile.operators, "operator"))
    return blocks


def _busiest(stacks: Stacks, kind: str) -> Table:
    shares = own_shares(stacks)[:_MOST_LISTED]
    rows = [[shorten(frame.name, 100), f"{share:.1%}", _place(frame)] for frame, share in shares]
    return Table([kind, "own time", ""], rows, f"The {kind}s that take most of the time")


def shifts_section(shifts: Mapping[str, Shift]) -> Section:
    """Say for each benchmark which functions and operators took longer than before."""
    blocks: list[Block] = []
    for name, shift in shifts.items():
        if shift.functions is not None:
            blocks += _grown(name, "function", shift.functions, shift.unit)
        if shift.operators is not None:
            blocks += _grown(name, "operator", shift.operators, shift.unit)
    return Section("Where the time went", blocks)


def _grown(name: str, kind: str, grown: Sequence[Growth], unit: str | None) -> list[Block]:
    if not grown:
        return [f"{name}: no {kind}'s time grew by more than the profiles' noise."]
    longest_s = max(growth.new_s or 0 for growth in grown)
    symbol = next((key for key, scale in _TIME_UNITS.items() if longest_s * scale >= 1), "ns")
    rows = []
    for growth in grown:
        row = {kind: shorten(growth.name, 100), "adds": f"{growth.growth:+.0%}"}
        if unit:
            row[f"before, {symbol}"] = number(_TIME_UNITS[symbol] * (growth.base_s or 0))
            row[f"after, {symbol}"] = number(_TIME_UNITS[symbol] * (growth.new_s or 0))
        if kind == "function":
            row["where"] = _place(growth)
            row["called from"] = shorten(growth.called_from or "-", 120)
        rows.append(row)
    title = f"{name}: the {kind}s whose own time grew most, for the same work"
    note = "What one adds is a share of all the time before."
    if unit and unit != UNNAMED_WORK:
        note = f"The times are for one of the benchmark's {unit}. {note}"
    return [Table(list(rows[0]), [list(row.values()) for row in rows], title), note]
