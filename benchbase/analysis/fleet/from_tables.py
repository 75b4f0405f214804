"""A fleet as another tool's tables show it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.circumstances import is_circumstance
from benchbase.analysis.fleet.evidence import (
    Charge,
    Column,
    Fleet,
    Ground,
    Incident,
    Sample,
    is_mishap,
)
from benchbase.analysis.fleet.gaps import gaps_in
from benchbase.analysis.fleet.statuses import Said, said_in
from benchbase.analysis.gate import Device
from benchbase.core.errors import BenchError
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import replace
from benchbase.core.selection import Names
from benchbase.core.tables import Table
from benchbase.core.text import shorten
from benchbase.core.verdicts import Health
from benchbase.metrics.numbers import in_text
from benchbase.metrics.units import Better, converted, direction_of, parse_unit

NODE = "node"
_NODE = (NODE, "host", "hostname", "nodename")
_DEVICE = ("gpu", "device", "gpuid", "gpuindex")
_HARDWARE = ("hardware", "type", "nodetype", "sku", "gpumodel", "gpuname", "gputype", "cpumodel")
_NAME, _VALUE, _UNITS = ("benchmark", "test", "metric"), ("value", "result"), ("units", "unit")
# Numbers that say where or when, and not how fast.
_BOOKKEEPING = re.compile(
    r"(column|unnamed)\d+|(repeat|run|trial|iteration|rack|row|slot|chassis|job|serial)?(id|index|number|no)?"
    r"|rep|date|timestamp|year"
)
# They tell a test's rows apart, which would otherwise pass for repeats.
_SETTINGS = (
    "size",
    "bytes",
    "msgsize",
    "messagesize",
    "blocksize",
    "batch",
    "batchsize",
    "threads",
)
# Numbers that name a part of a node.
_PARTS = (
    "port",
    "nic",
    "hca",
    "disk",
    "drive",
    "socket",
    "numa",
    "core",
    "channel",
    "lane",
    "rank",
)
_CLOCK = re.compile(r"(\d+-)?\d+:\d\d(:\d\d)?(\.\d+)?")
_NOT_AVAILABLE = re.compile(r"(?i)#?n/?a|nan|null|none|-+|")


class _Series(NamedTuple):
    name: str
    units: str
    cells: list[tuple[int, float]]  # each with its row


class _Sheet(NamedTuple):
    nodes: list[str]
    devices: list[Device]
    series: list[_Series]


def fleet_of_tables(
    tables: Sequence[Table], select: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Fleet:
    """Rows of one node and GPU are repeats."""
    fleet = Fleet([str(table.path) for table in tables], {}, [])
    sheets = [_read(table, fleet) for table in tables]
    every = [series.name for sheet in sheets for series in sheet.series]
    every += [incident.charge.benchmark or "" for incident in fleet.incidents]
    chosen = set(Names(dict.fromkeys(every, ()), "column").chosen(select, exclude))
    fleet.incidents = [each for each in fleet.incidents if each.charge.benchmark in chosen]
    values: dict[tuple[str, str, str], dict[tuple[str, Device], list[float]]] = {}
    first_units: dict[str, str] = {}
    for nodes, devices, series in sheets:
        for name, units, cells in (one for one in series if one.name in chosen):
            usual = first_units.setdefault(name, units)
            usual = usual if units and usual and converted(1, units, usual) else units
            for row, value in cells:
                value = value if usual == units else converted(value, units, usual) or 0
                alike = values.setdefault((name, usual, fleet.nodes[nodes[row]].hardware), {})
                alike.setdefault((nodes[row], devices[row]), []).append(value)
    for (name, units, hardware), found in values.items():
        samples = [Sample(*place, None, repeats) for place, repeats in found.items()]
        column = Column(name, "value", name, units, _better(name, units), hardware, samples)
        fleet.columns.append(replace(column, is_a_result=not is_circumstance(name, units)))
    fleet.passed = {passed for passed in fleet.passed if passed[0] in chosen}
    fleet.passed |= {(c.benchmark, s.node, None) for c in fleet.columns for s in c.samples}
    fleet.incidents += list(gaps_in(fleet, Health.SUSPECT, of_whole_benchmarks=True))
    results = (column for column in fleet.columns if column.is_a_result)
    if lower := dict.fromkeys(column.benchmark for column in results if column.better == "lower"):
        fleet.warnings.append(f"Lower is taken to be better in {', '.join(lower)}.")
    return fleet


def _plain(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


def _read(table: Table, fleet: Fleet) -> _Sheet:
    """Adds the table's nodes to the fleet."""
    titles = list(map(_plain, table.header))

    def having(words: Sequence[str]) -> list[int]:
        return [titles.index(word) for word in words if word in titles]

    node = next(iter(having(_NODE)), None)
    if node is None:
        raise BenchError(f"{table.path} has no column 'node'. Give that title to the hosts' names.")
    nodes = table.labels(node)
    if "" in nodes:
        line = table.lines[nodes.index("")]
        raise BenchError(f"{table.path}:{line}: this row names no node. Give every row its node.")
    gpu = having(_DEVICE)[:1]
    devices = list(map(_device, table.texts(gpu[0]) if gpu else [""] * len(nodes)))
    kinds = having(_HARDWARE) or [c for c in having(["model"]) if not table.is_numeric(c)]
    for name, *words in zip(nodes, *map(table.labels, kinds), strict=True):
        if any(words) or name not in fleet.nodes:
            fleet.nodes[name] = NodeType(name, ", ".join(filter(None, words)) or UNKNOWN_HARDWARE)
    used = {*having(_NODE), *gpu, *kinds}
    named = having(_NAME) + having(_SETTINGS)
    value = having(_VALUE) if named else []
    bookkeeping = {c for c, title in enumerate(titles) if _BOOKKEEPING.fullmatch(title or "-")}
    others = [c for c in range(len(titles)) if c not in {*used, *named, *bookkeeping}]
    table = _with_clocks_in_seconds(table, others)
    statuses = {column: said for column in others if (said := said_in(table, column))}
    keys = list(zip(nodes, devices, _row_names(table, named), strict=True))
    for column in others:
        is_a_label = titles[column] in _PARTS or not table.is_numeric(column)
        if (
            is_a_label
            and column not in {*statuses, *having(_UNITS)}
            and _parts_rows(table, column, keys)
        ):
            labels = table.labels(column)
            if len(set(labels)) <= len(set(zip(nodes, labels, strict=True))) / 2:
                named.append(column)  # nodes share its labels, so each is a test of its own
            else:
                parts = zip(devices, labels, strict=True)
                devices = [label if gpu is None else f"{gpu} {label}" for gpu, label in parts]
            used.add(column)
    others = [column for column in others if column not in used]
    sheet, names = _Sheet(nodes, devices, []), _row_names(table, named)
    table = _without_statuses(table, statuses, names, bool(value), sheet, fleet)
    used |= statuses.keys()
    if value:
        series = _a_row_each(table, named, value[0], having(_UNITS))
        used |= {*named, value[0], *having(_UNITS)}
    else:
        metrics = [column for column in others if table.is_numeric(column)]
        series = _a_column_each(table, metrics, named)
        empty = [
            column for column in others if column not in statuses and _is_unmeasured(table, column)
        ]
        for title in (table.header[column] for column in empty):
            charge = Charge(Health.UNTESTED, Ground.NO_RESULT, title, message="has no result")
            fleet.incidents += [Incident(name, charge) for name in dict.fromkeys(nodes)]
        used |= {*metrics, *named, *empty}
    if not series and not statuses:
        raise BenchError(f"{table.path} has no column of results. It needs one for each metric.")
    if ignored := [title for column, title in enumerate(table.header) if column not in used]:
        fleet.warnings.append(f"Not taken as results in {table.path.name}: {', '.join(ignored)}.")
    return _Sheet(nodes, devices, series)


def _with_clocks_in_seconds(table: Table, columns: Sequence[int]) -> Table:
    """Turn each column of durations, such as Slurm's `elapsed`, into numbers."""
    rows = [list(row) for row in table.rows]
    for column in columns:
        is_a_duration = direction_of(table.header[column], "") == "lower"
        for row in rows if is_a_duration else ():
            if _CLOCK.fullmatch(row[column]):
                row[column] = f"{round(1000 * in_text(row[column], 's', None).value)}e-3 s"
    return replace(table, rows=rows)


def _parts_rows(table: Table, column: int, keys: Sequence[object]) -> bool:
    """Tell whether the column tells apart rows that would otherwise pass for repeats."""
    labels = table.labels(column)
    return all(labels) and len(set(zip(keys, labels, strict=True))) >= 1.5 * len(set(keys))


def _is_unmeasured(table: Table, column: int) -> bool:
    """Tell whether the column is one of results, and has none."""
    title, units = table.header[column], table.stated_units(column)
    is_a_speed = direction_of(title, units) and not is_circumstance(title, units)
    return bool(is_a_speed) and all(map(_NOT_AVAILABLE.fullmatch, table.texts(column)))


def _without_statuses(
    table: Table,
    statuses: dict[int, Sequence[Said | None]],
    names: Sequence[str],
    names_are_whole: bool,
    sheet: _Sheet,
    fleet: Fleet,
) -> Table:
    """Give the fleet what cells say in words, and return the table with those cells emptied."""
    rows = [list(row) for row in table.rows]
    for column, said in statuses.items():
        title = table.header[column]
        for row, (meaning, text) in enumerate(zip(said, table.texts(column), strict=True)):
            name = names[row] if names_are_whole else f"{names[row]} {title}".strip()
            if meaning in (Said.FAILED, Said.NO_RESULT):
                has_failed = meaning is Said.FAILED
                charge = Charge(
                    Health.BAD if has_failed else Health.UNTESTED,
                    Ground.FAILED if has_failed else Ground.NO_RESULT,
                    name,
                    device=sheet.devices[row],
                    message=f"has '{shorten(text, 80)}' in the column '{title}'",
                )
                fleet.incidents.append(Incident(sheet.nodes[row], charge))
            elif text:
                fleet.passed.add((name, sheet.nodes[row], None))
            if meaning:
                rows[row][column] = ""
    return replace(table, rows=rows)


def _device(text: str) -> Device:
    found = re.fullmatch(r"(?i)(?:gpu|cuda)?[ :_-]?(\d{1,4})(?:[.,]0+)?", text)
    return int(found[1]) if found else None if _plain(text) in ("", "na", "nan") else text


def _row_names(table: Table, columns: Sequence[int]) -> list[str]:
    rows = zip(*map(table.labels, columns), strict=True)
    return [" ".join(filter(None, words)) for words in rows] or [""] * len(table.rows)


def _a_column_each(table: Table, metrics: Sequence[int], named: Sequence[int]) -> list[_Series]:
    prefixes, series = _row_names(table, named), []
    for column in metrics:
        title, cells = table.header[column], defaultdict(list)
        for row, value in enumerate(table.numbers(column)):
            if value is not None:
                cells[prefixes[row]].append((row, value))
        units = table.stated_units(column)
        series += [
            _Series(f"{prefix} {title}".strip(), units, own) for prefix, own in cells.items()
        ]
    return series


def _a_row_each(
    table: Table, named: Sequence[int], value: int, units: Sequence[int]
) -> list[_Series]:
    cells = defaultdict(list)
    their_units = table.texts(units[0]) if units else [table.units(value)] * len(table.rows)
    rows = zip(_row_names(table, named), their_units, table.numbers(value), strict=True)
    for row, (name, unit, number) in enumerate(rows):
        if number is not None:
            cells[name, unit].append((row, number))
    return [_Series(name, unit, own) for (name, unit), own in cells.items()]


def _better(name: str, units: str) -> Better:
    """What a title has in brackets may be no unit at all, as in `latency (p99)`."""
    stated = units if parse_unit(units).nature else ""
    return direction_of(name, stated) or (
        "lower" if is_mishap(name) or "jitter" in name.lower() else "higher"
    )
