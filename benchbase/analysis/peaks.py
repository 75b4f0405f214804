"""The table of GPUs' nominal peaks: the shipped one, and what a site adds to it."""

import os
from pathlib import Path

from benchbase.core import embedded
from benchbase.core.caches import once_a_command
from benchbase.core.errors import BenchError, suggest
from benchbase.core.machine import PEAK_UNITS, Device
from benchbase.core.records import Struct
from benchbase.core.tables import CsvTable, folded, read_table
from benchbase.core.users import expanded, user_folder
from benchbase.metrics.units import converted

_NAME = "reported_name"
_NOMINAL = {kind: "memory_gb_s" if kind == "memory" else kind for kind in PEAK_UNITS}
_ACHIEVED = {kind: f"achieved_{kind}" for kind in PEAK_UNITS}


class Peaks(Struct, frozen=True):
    """A GPU's figures by kind of peak, each in its PEAK_UNITS."""

    nominal: dict[str, float]
    achieved: dict[str, float]  # by a healthy device


def peaks_of(device: Device) -> Peaks | None:
    """Look a GPU up by its whole name. A part of a GPU has no peaks, whatever its name."""
    if device.partition or device.uuid.startswith("MIG-"):
        return None
    return known_peaks().get(folded(device.name))


def site_table() -> Path:
    if named := os.environ.get("BENCHBASE_PEAKS"):
        return expanded(named)
    # Without a home there is none, and a message can still say where it would be.
    return (user_folder("config") or Path("~/.config/benchbase")) / "peaks.csv"


@once_a_command
def known_peaks() -> dict[str, Peaks]:
    """Return the peaks by name. A site's figure wins over a shipped one, and the rest stands."""
    known = read_peaks(embedded.ROOT / "config" / "peaks.csv")
    if os.environ.get("BENCHBASE_PEAKS") or site_table().exists():
        for name, of_site in read_peaks(site_table()).items():
            shipped = known.get(name, Peaks({}, {}))
            still_true = {
                kind: value
                for kind, value in shipped.achieved.items()
                if of_site.nominal.get(kind) in (None, shipped.nominal.get(kind))
            }
            known[name] = Peaks(shipped.nominal | of_site.nominal, still_true | of_site.achieved)
    return known


def read_peaks(path: Path) -> dict[str, Peaks]:
    table = read_table(path, a_title=_NAME)
    names = table.texts(table.find(_NAME))
    nominal, achieved = (_figures(table, titles) for titles in (_NOMINAL, _ACHIEVED))
    if not any(nominal + achieved):
        hint = suggest(table.header[-1], _NOMINAL.values())
        raise BenchError(f"{path} has no column of peaks, such as bf16 or memory_gb_s.{hint}")
    by_name: dict[str, Peaks] = {}
    for line, cell, peaks in zip(table.lines, names, map(Peaks, nominal, achieved), strict=True):
        if not cell:
            raise BenchError(f"{path}:{line}: add the GPU's {_NAME}, as `bench doctor` shows it.")
        for name in cell.split("|"):
            if by_name.setdefault(folded(name), peaks) != peaks:
                raise BenchError(f"{path}:{line}: {name} is listed twice. Keep one row.")
    return by_name


def _figures(table: CsvTable, titles: dict[str, str]) -> list[dict[str, float]]:
    """Return each row's figures by kind. A title may have units, as in `bf16 (TFLOP/s)`."""
    rows: list[dict[str, float]] = [{} for _ in table.rows]
    kinds = {folded(title): kind for kind, title in titles.items()}
    for column, title in enumerate(table.header):
        bare, _, stated = title.replace("[", "(").partition("(")
        if not (kind := kinds.get(folded(bare))):
            continue
        in_units_row = table.units_row[column] if column < len(table.units_row) else ""
        units = table.units(column) or stated.strip(")] ") or in_units_row
        scale = converted(1, units or PEAK_UNITS[kind], PEAK_UNITS[kind])
        for row, line, value in zip(rows, table.lines, table.numbers(column), strict=True):
            if scale is None or (value or 0) < 0:
                raise BenchError(
                    f"{table.path}:{line}: give {title} as a number of {PEAK_UNITS[kind]}."
                )
            if value:  # zero is how some write that a GPU lacks it
                row[kind] = value * scale
    return rows
