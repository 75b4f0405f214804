"""The OSU micro-benchmarks: peak bandwidth, or the latency of the smallest message."""

import re
from itertools import pairwise

from benchbase.metrics.readers.parsing import (
    Invocation,
    Unreadable,
    command_lines,
    cut_at,
    cut_short,
    fail_on,
    first,
    only_one,
    recognize,
)
from benchbase.metrics.reading import Curve, Quantity, Reading, Sizes

WANTS = "the table that osu_bw, osu_latency or a collective test prints"
_TITLE = r"^# ?OSU (.{1,100}?)(?: +v?\d[\d.]*)? *$"
_HEADER = r"^# ?Size(?: \(B\))? +\S.*(?:\(|/s).*|^[# ] *(?:Avg Latency|Overall) ?\(us\).*"
_COLUMN = re.compile(
    r"(?:(?:Avg|Min|Max|P\d+|Tail|Pure|Coll\.|Transmit|MPI_\w+) )*[^\s(]+(?: ?\([^)]*\))?"
)
_VALID = r"Pass|passed|skipped"
_NUMBER = r"(?:\d+\.\d+|-?nan|inf)"
_CELL = rf"(?:[\d.]+|-?nan|inf|{_VALID})"
_ROW = rf"^ *(?:\d+[ \t]+)?{_NUMBER}(?:[ \t]+{_CELL})*[ \t]*$"
# Tests between two ranks go up to 4 MiB unless they are told otherwise, and the others to 1 MiB.
_GOES_TO_4_MIB = re.compile(
    r"(MPI|NCCL|[RX]CCL)(_Put|_Get|_Accumulate)?(-\w+)? (Multi\S* |Bi-directional )?(Bandwidth|Latency)",
    re.IGNORECASE,
)
_HAS_ONE_SIZE = re.compile("Compare_and_swap|Fetch_and_op")


def split(text: str) -> list[str]:
    """Cut after the last row of each launch, so that an echoed command stays with its table."""
    marks = rf"(?P<title>{_TITLE})|^# Datatype: (?P<kind>\w+)|(?P<header>{_HEADER})|(?P<row>{_ROW})"
    ends = []
    end = 0
    kind = ""
    kinds: set[str] = set()  # one launch may have a table for each data type
    for mark in re.finditer(marks, text, re.MULTILINE):
        if kinds and (mark["title"] or (mark["header"] and kind in kinds)):
            ends.append(end)
            kinds = set()
        if mark["header"]:
            kinds.add(kind)
        kind = mark["kind"] or kind
        if mark["header"] or mark["row"]:
            end = mark.end() + 1
    return cut_at(text, ends)


def read(text: str) -> Reading:
    recognize(rf"{_TITLE}|^# Size +(Bandwidth|(Avg )?Latency) ?\(", text)
    fail_on(r"^\d+ +\d+\.\d.* (?:Fail|failed)\b.*|DATA VALIDATION ERROR.*", text)
    tables = _tables(text)
    kinds = re.findall(r"(?m)^# Datatype: (\w+)", text)
    metrics = {}
    curves = {}
    for position, columns in enumerate(tables):
        prefix = f"{kinds[position].lower()}_" if len(tables) > 1 else ""
        titles = [title for title in columns if title != "Size"]
        for title in titles:
            name, units = _name_and_units(title)
            values = columns[title]
            if not units:
                continue
            value = max(values) if units.endswith("/s") else values[0]
            is_main = title == titles[0]
            metrics[prefix + name] = Quantity(value, units, gates=is_main)
            if len(values) > 1 and (is_main or name == "bandwidth"):
                points = list(zip(columns["Size"], values, strict=True))
                curves[prefix + name] = Curve("message size", "B", units, points)
    return Reading(metrics, curves, _sizes(text, tables))


def check(text: str, launch: Invocation | None) -> None:
    """Refuse a table that does not reach its largest message, since OSU prints no closing line."""
    if _HAS_ONE_SIZE.search(first(_TITLE, text) or ""):
        return
    largest = _largest_message(text, launch)
    for columns in _tables(text):
        if "Size" in columns and 2 * (last := columns["Size"][-1]) <= largest:
            raise Unreadable(
                f"it is cut short, and ends at {last:,.0f} of {largest:,} bytes. If -m asked for "
                "that, give -m in the entry's command, or print the command above the table"
            )


def _largest_message(text: str, launch: Invocation | None) -> int:
    commands = command_lines("osu_", text, launch)
    asked = re.findall(r"\s(?:-m|--message-size)[ =]*['\"]?(?:\d*:)?(\d+)(?![\d:])", commands)
    usual = 2**22 if _GOES_TO_4_MIB.match(first(_TITLE, text) or "") else 2**20
    # A collective test stops early when it would need more than its limit on memory.
    logs = text + (launch.stderr if launch else "")
    limits = re.findall(r"Continuing with max message size of (\d+)", logs)
    return min(map(int, [asked[-1] if asked else usual, *limits]))


def _sizes(text: str, tables: list[dict[str, list[float]]]) -> Sizes:
    messages = [size for columns in tables for size in columns.get("Size", [0])]
    sizes: Sizes = {"largest_bytes": int(max(messages)), "smallest_bytes": int(min(messages))}
    others = {
        "test": first(_TITLE, text),
        "pairs": first(r"^# \[ pairs: (\d+)", text),
        "buffers": "".join(re.findall(r"(?:Send|Receive) Buffer on \w+ \((\w+)\)", text)),
    }
    return sizes | {name: value for name, value in others.items() if value}


def _tables(text: str) -> list[dict[str, list[float]]]:
    _, *parts = re.split(f"({_HEADER})", text, flags=re.MULTILINE)
    if not parts:
        raise cut_short("its table")
    return [
        _columns(_COLUMN.findall(header[1:].replace("Size (B)", "Size")), body)
        for header, body in zip(parts[::2], parts[1::2], strict=True)
    ]


def _columns(titles: list[str], body: str) -> dict[str, list[float]]:
    lines = re.findall(_ROW, body, re.MULTILINE)
    with_a_size = [line for line in lines if line.split()[0].isdecimal()]
    lines = with_a_size if titles[0] == "Size" else lines[:1]  # a barrier has one row
    rows = [re.sub(_VALID, "1.00", line).split() for line in lines]
    begun = re.findall(r"(?m)^\d+[ \t]{2,}\d+\.\d.*", body)  # a message may have landed in one
    # Every row has as many decimals as the others, and at least two, unless its end is missing.
    decimals = {len(row[-1].partition(".")[2]) for row in rows}
    is_cut = len(decimals) != 1 or (min(decimals) < 2 and body.endswith(lines[-1]))
    if is_cut or set(begun) - set(lines) or any(len(row) != len(titles) for row in rows):
        raise cut_short("a row, or a part of one")
    columns = {title: [float(row[index]) for row in rows] for index, title in enumerate(titles)}
    only_one(1 + sum(later < size for size, later in pairwise(columns.get("Size", ()))))
    return columns


def _name_and_units(title: str) -> tuple[str, str]:
    if title == "MB/s":
        return "bandwidth", title
    if title == "Messages/s":
        return "message_rate", "messages/s"
    words, _, units = title.rstrip(")").partition("(")
    name = "_".join(re.findall(r"\w+", words.lower())).removeprefix("avg_")
    return name.replace("bi_bandwidth", "bandwidth"), units
