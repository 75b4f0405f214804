"""A fleet as another tool's tables show it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.circumstances import is_circumstance
from benchbase.analysis.fleet.evidence import (
    Column,
    Fleet,
    Incident,
    NodeReason,
    ReasonKind,
    Sample,
    is_mishap,
)
from benchbase.analysis.fleet.gaps import gaps_in
from benchbase.analysis.fleet.statuses import Said, said_in
from benchbase.analysis.gate import DeviceId
from benchbase.core.direction import sign_of
from benchbase.core.errors import BenchError
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import replace
from benchbase.core.selection import Names
from benchbase.core.tables import CsvTable
from benchbase.core.text import shorten
from benchbase.core.verdicts import Health
from benchbase.metrics.numbers import in_text
from benchbase.metrics.units import Better, converted, direction_of, parse_unit

NODE = "node"
_NODE = (NODE, "host", "hostname", "nodename")
_DEVICE = ("gpu", "device", "gpuid", "gpuindex")
_HARDWARE = ("hardware", "type", "nodetype", "sku", "gpumodel", "gpuname", "gputype", "cpumodel")
_NAME = ("benchmark", "test", "metric")
_VALUE = ("value", "result")
_UNITS = ("units", "unit")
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
    devices: list[DeviceId]
    series: list[_Series]


def fleet_of_tables(
    tables: Sequence[CsvTable], select: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Fleet:
    """Gather the chosen results of the tables. Rows of one node and GPU are repeats."""
    fleet = Fleet(sources=[str(table.path) for table in tables], nodes={}, columns=[])
    sheets = [_read(table, fleet) for table in tables]
    names = [series.name for sheet in sheets for series in sheet.series]
    names += [incident.reason.benchmark or "" for incident in fleet.incidents]
    chosen = set(Names(dict.fromkeys(names, ()), "column").chosen(select, exclude))
    fleet.incidents = [
        incident for incident in fleet.incidents if incident.reason.benchmark in chosen
    ]
    fleet.columns = _columns(sheets, chosen, fleet)
    fleet.passed = {(name, node, peer) for name, node, peer in fleet.passed if name in chosen}
    for column in fleet.columns:
        fleet.passed.update((column.benchmark, sample.node, None) for sample in column.samples)
    fleet.incidents += list(gaps_in(fleet, Health.SUSPECT, of_whole_benchmarks=True))
    results = (column for column in fleet.columns if column.is_a_result)
    if lower := dict.fromkeys(column.benchmark for column in results if sign_of(column.better) < 0):
        fleet.warnings.append(f"Lower is taken to be better in {', '.join(lower)}.")
    return fleet


def _columns(sheets: Sequence[_Sheet], chosen: set[str], fleet: Fleet) -> list[Column]:
    """Join the series of each name, in the units of the first where the others convert to them."""
    by_column: dict[tuple[str, str, str], dict[tuple[str, DeviceId], list[float]]] = defaultdict(
        dict
    )
    first_units: dict[str, str] = {}
    for nodes, devices, all_series in sheets:
        for name, stated, cells in all_series:
            if name not in chosen:
                continue
            units = first_units.setdefault(name, stated)
            if not (stated and units and converted(1, stated, units)):
                units = stated
            for row, number in cells:
                value = number if units == stated else converted(number, stated, units)
                by_place = by_column[name, units, fleet.nodes[nodes[row]].hardware]
                by_place.setdefault((nodes[row], devices[row]), []).append(
                    0 if value is None else value
                )
    return [
        Column(
            benchmark=name,
            metric="value",
            own_name=name,
            units=units,
            better=_better(name, units),
            hardware=hardware,
            samples=[
                Sample(node, device, None, values) for (node, device), values in by_place.items()
            ],
            is_a_result=not is_circumstance(name, units),
        )
        for (name, units, hardware), by_place in by_column.items()
    ]


def _plain(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.casefold())


def _titled(table: CsvTable, words: Sequence[str]) -> list[int]:
    """Return the columns that have one of these titles, in the order of the words."""
    titles = list(map(_plain, table.header))
    return [titles.index(word) for word in words if word in titles]


def _read(table: CsvTable, fleet: Fleet) -> _Sheet:
    """Return a table's results, and give the fleet its nodes and what its cells say in words."""
    sheet, used = _places(table, fleet)
    naming = _titled(table, _NAME) + _titled(table, _SETTINGS)  # the columns that name a row's test
    value_columns = _titled(table, _VALUE) if naming else []
    units_columns = _titled(table, _UNITS)
    used.update(naming)
    others = [
        column
        for column, title in enumerate(table.header)
        if column not in used and not _BOOKKEEPING.fullmatch(_plain(title) or "-")
    ]
    table = _with_clocks_in_seconds(table, others)
    statuses = {column: said for column in others if (said := said_in(table, column))}
    unexplained = [column for column in others if column not in {*statuses, *units_columns}]
    for column in _labelling(table, unexplained, sheet, naming):
        labels = table.labels(column)
        if len(set(labels)) <= len(set(zip(sheet.nodes, labels, strict=True))) / 2:
            naming.append(column)  # nodes share its labels, so each is a test of its own
        else:
            parts = zip(sheet.devices, labels, strict=True)
            sheet.devices[:] = [label if gpu is None else f"{gpu} {label}" for gpu, label in parts]
        used.add(column)
        others.remove(column)
    names = _row_names(table, naming)
    table = _without_statuses(
        table, statuses, sheet, fleet, names=names, names_are_whole=bool(value_columns)
    )
    used.update(statuses)
    if value_columns:
        sheet.series.extend(_a_row_each(table, naming, value_columns[0], units_columns))
        used.update([value_columns[0], *units_columns])
    else:
        metrics = [column for column in others if table.is_numeric(column)]
        empty = [
            column for column in others if column not in statuses and _is_unmeasured(table, column)
        ]
        sheet.series.extend(_a_column_each(table, metrics, naming))
        for column in empty:
            title = table.header[column]
            reason = NodeReason(
                Health.UNTESTED, ReasonKind.NO_RESULT, title, message="has no result"
            )
            fleet.incidents += [Incident(node, reason) for node in dict.fromkeys(sheet.nodes)]
        used.update(metrics + empty)
    if not sheet.series and not statuses:
        raise BenchError(f"{table.path} has no column of results. It needs one for each metric.")
    if ignored := [title for column, title in enumerate(table.header) if column not in used]:
        fleet.warnings.append(f"Not taken as results in {table.path.name}: {', '.join(ignored)}.")
    return sheet


def _places(table: CsvTable, fleet: Fleet) -> tuple[_Sheet, set[int]]:
    """Return each row's node and GPU and the columns that told them, and add the nodes to the fleet."""
    node_columns = _titled(table, _NODE)
    if not node_columns:
        raise BenchError(f"{table.path} has no column 'node'. Give that title to the hosts' names.")
    nodes = table.labels(node_columns[0])
    if "" in nodes:
        line = table.lines[nodes.index("")]
        raise BenchError(f"{table.path}:{line}: this row names no node. Give every row its node.")
    used = set(node_columns)
    devices: list[DeviceId] = [None] * len(nodes)
    if gpu_columns := _titled(table, _DEVICE):
        devices = list(map(_device, table.texts(gpu_columns[0])))
        used.add(gpu_columns[0])
    hardware_columns = _titled(table, _HARDWARE) or [
        column for column in _titled(table, ["model"]) if not table.is_numeric(column)
    ]
    for name, *words in zip(nodes, *map(table.labels, hardware_columns), strict=True):
        if any(words) or name not in fleet.nodes:
            fleet.nodes[name] = NodeType(name, ", ".join(filter(None, words)) or UNKNOWN_HARDWARE)
    return _Sheet(nodes, devices, series=[]), used.union(hardware_columns)


def _labelling(
    table: CsvTable, columns: Sequence[int], sheet: _Sheet, naming: Sequence[int]
) -> list[int]:
    """Return those of the columns that hold labels which tell a place's rows apart."""
    keys = list(zip(sheet.nodes, sheet.devices, _row_names(table, naming), strict=True))
    return [
        column
        for column in columns
        if (_plain(table.header[column]) in _PARTS or not table.is_numeric(column))
        and _parts_rows(table, column, keys)
    ]


def _with_clocks_in_seconds(table: CsvTable, columns: Sequence[int]) -> CsvTable:
    """Turn each column of durations, such as Slurm's `elapsed`, into numbers."""
    rows = [list(row) for row in table.rows]
    for column in columns:
        may_be_a_duration = sign_of(direction_of(table.header[column], "")) < 0
        if not may_be_a_duration:
            continue
        for row in rows:
            if _CLOCK.fullmatch(row[column]):
                row[column] = f"{round(1000 * in_text(row[column], 's', None).value)}e-3 s"
    return replace(table, rows=rows)


def _parts_rows(table: CsvTable, column: int, keys: Sequence[object]) -> bool:
    """Tell whether the column tells apart rows that would otherwise pass for repeats."""
    labels = table.labels(column)
    return all(labels) and len(set(zip(keys, labels, strict=True))) >= 1.5 * len(set(keys))


def _is_unmeasured(table: CsvTable, column: int) -> bool:
    """Tell whether the column is one of results, and has none."""
    title, units = table.header[column], table.stated_units(column)
    is_a_speed = direction_of(title, units) and not is_circumstance(title, units)
    return bool(is_a_speed) and all(map(_NOT_AVAILABLE.fullmatch, table.texts(column)))


def _without_statuses(
    table: CsvTable,
    statuses: dict[int, Sequence[Said | None]],
    sheet: _Sheet,
    fleet: Fleet,
    *,
    names: Sequence[str],
    names_are_whole: bool,
) -> CsvTable:
    """Give the fleet what cells say in words, and return the table with those cells emptied."""
    rows = [list(row) for row in table.rows]
    for column, said in statuses.items():
        title = table.header[column]
        for row, (meaning, text) in enumerate(zip(said, table.texts(column), strict=True)):
            name = names[row] if names_are_whole else f"{names[row]} {title}".strip()
            if meaning in (Said.FAILED, Said.NO_RESULT):
                has_failed = meaning is Said.FAILED
                reason = NodeReason(
                    Health.BAD if has_failed else Health.UNTESTED,
                    ReasonKind.FAILED if has_failed else ReasonKind.NO_RESULT,
                    name,
                    device=sheet.devices[row],
                    message=f"has '{shorten(text, 80)}' in the column '{title}'",
                )
                fleet.incidents.append(Incident(sheet.nodes[row], reason))
            elif text:
                fleet.passed.add((name, sheet.nodes[row], None))
            if meaning:
                rows[row][column] = ""
    return replace(table, rows=rows)


def _device(text: str) -> DeviceId:
    if numbered := re.fullmatch(r"(?i)(?:gpu|cuda)?[ :_-]?(\d{1,4})(?:[.,]0+)?", text):
        return int(numbered[1])
    return None if _plain(text) in ("", "na", "nan") else text


def _row_names(table: CsvTable, columns: Sequence[int]) -> list[str]:
    rows = zip(*map(table.labels, columns), strict=True)
    return [" ".join(filter(None, words)) for words in rows] or [""] * len(table.rows)


def _a_column_each(table: CsvTable, metrics: Sequence[int], naming: Sequence[int]) -> list[_Series]:
    """Read a table that has a column for each metric."""
    prefixes = _row_names(table, naming)
    series = []
    for column in metrics:
        title = table.header[column]
        cells = defaultdict(list)
        for row, value in enumerate(table.numbers(column)):
            if value is not None:
                cells[prefixes[row]].append((row, value))
        units = table.stated_units(column)
        series += [
            _Series(f"{prefix} {title}".strip(), units, of_test)
            for prefix, of_test in cells.items()
        ]
    return series


def _a_row_each(
    table: CsvTable, naming: Sequence[int], value: int, units: Sequence[int]
) -> list[_Series]:
    """Read a table that has one column of values, and a row for each result."""
    cells = defaultdict(list)
    their_units = table.texts(units[0]) if units else [table.units(value)] * len(table.rows)
    rows = zip(_row_names(table, naming), their_units, table.numbers(value), strict=True)
    for row, (name, unit, number) in enumerate(rows):
        if number is not None:
            cells[name, unit].append((row, number))
    return [_Series(name, unit, of_test) for (name, unit), of_test in cells.items()]


def _better(name: str, units: str) -> Better:
    # What a title has in brackets may be no unit at all, as in `latency (p99)`.
    stated = units if parse_unit(units).nature else ""
    if better := direction_of(name, stated):
        return better
    return "lower" if is_mishap(name) or "jitter" in name.lower() else "higher"
