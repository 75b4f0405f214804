"""The jobs in fio's two forms of report, as one kind of value."""

import re
from collections import Counter
from typing import Any, NamedTuple

from benchbase.metrics.numbers import in_text
from benchbase.metrics.readers.parsing import Failed, Unreadable, first
from benchbase.metrics.reading import Sizes

SETTINGS_LINE = r"^(.+?): \(g=(\d+)\): (rw=.*)"
REPORT_LINE = r"^(.+?): \(groupid=(\d+), jobs=(\d+)\)"
DIRECTIONS = ("read", "write", "trim", "mixed")
_SUM_OF_HOSTS = "All clients"
_NANOSECONDS = {"n": 1, "u": 1e3, "m": 1e6}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "m": 60, "h": 3600, "d": 86400}
# Options that only the JSON shows, with their defaults.
_RARER_OPTIONS = {"direct": "0", "rwmixread": "50", "rwmixwrite": "50"}

Blocks = tuple[int, int]  # the smallest and the largest, in bytes


class Flow(NamedTuple):
    """One job's reads, or its writes."""

    direction: str
    iops: float
    kib_per_s: float
    runtime_ms: float
    p99_ns: float | None
    blocks: Blocks | None


class FioJob(NamedTuple):
    group: int
    name: str
    processes: int
    flows: list[Flow]
    sizes: Sizes
    start_ms: float = 0


def _bytes(size: str) -> float:
    """Return a size in bytes. Where fio writes k or KB, it means 1,024."""
    match = re.match(r"([\d.]+) ?([kmgt]?)", size.lower())
    return float(match[1]) * 1024 ** " kmgt".index(match[2] or " ") if match else 0


def _blocks(by_direction: list[str], direction: str, pattern: str) -> Blocks:
    """Read one of a list such as `4k`, `4k-1m` or `4k/90:1m/10`. The last stands for the rest."""
    if pattern in ("write", "randwrite"):  # its reads only verify what it wrote
        direction = "write"
    position = min(DIRECTIONS.index(direction) % 3, len(by_direction) - 1)
    words = re.split(r"[-:]", by_direction[position] or "4k")
    sizes = [round(_bytes(word)) for word in words]
    return min(sizes), max(sizes)


def jobs_in_json(report: dict[str, Any]) -> list[FioJob]:
    entries = report.get("jobs") or report["client_stats"]
    entries = [entry for entry in entries if entry["jobname"] != _SUM_OF_HOSTS]
    # Without group_reporting, each copy of a job has an entry of its own.
    copies = Counter(
        (entry["groupid"], entry["jobname"], entry.get("hostname")) for entry in entries
    )
    jobs: list[FioJob] = []
    for entry in entries:
        group = entry["groupid"]
        name = entry["jobname"]
        if entry["error"]:
            raise Failed(f"its job {name} ended with error {entry['error']}")
        options = {**report.get("global options", {}), **entry.get("job options", {})}
        pattern = options.get("rw", options.get("readwrite", "read")).partition(":")[0]
        sizes: Sizes = {
            "rw": pattern.replace("readwrite", "rw"),
            "depth": options.get("iodepth", "1"),
        }
        for option, default in _RARER_OPTIONS.items():
            if options.get(option, default) != default:
                sizes[option] = options[option]
        is_listed = copies[group, name, entry.get("hostname")] > 1
        numjobs = str(options.get("numjobs", 1))
        processes = int(numjobs) if numjobs.isdecimal() and not is_listed else 1
        flows = _flows_in_json(entry, options, pattern)
        jobs.append(FioJob(group, name, processes, flows, sizes, _start_ms(name, options, jobs)))
    return jobs


def _flows_in_json(entry: dict[str, Any], options: dict[str, str], pattern: str) -> list[Flow]:
    keys = ("bssplit", "bsrange", "blocksize_range", "bs", "blocksize")
    blocks = next((options[key] for key in keys if key in options), "").split(",")
    flows = []
    for direction in DIRECTIONS:
        if (measured := entry.get(direction)) and measured["iops"]:
            tails = (
                measured.get(key, {}).get("percentile", {}).get("99.000000", 0) * scale
                for key, scale in (("lat_ns", 1), ("clat_ns", 1), ("clat", 1e3))
            )
            flow = Flow(
                direction,
                iops=measured["iops"],
                kib_per_s=measured["bw"],
                runtime_ms=measured["runtime"],
                p99_ns=next(filter(None, tails), None),
                blocks=_blocks(blocks, direction, pattern),
            )
            flows.append(flow)
    return flows


def _start_ms(name: str, options: dict[str, str], earlier: list[FioJob]) -> float:
    """Return when a job began, which is late if it waited for another or was delayed."""
    delay = re.match(r"(\d+) ?(us|ms|m|h|d)?", options.get("startdelay", "").lower())
    start_ms = 1000 * int(delay[1]) * _SECONDS.get(delay[2], 1) if delay else 0
    if awaited := options.get("wait_for"):
        ends = [
            job.start_ms + flow.runtime_ms
            for job in earlier
            if job.name == awaited
            for flow in job.flows
        ]
        if not any(job.name == awaited for job in earlier):
            raise jobs_in_turn(f"group_reporting has added up jobs of {name} that ran in turn")
        start_ms = max([start_ms, *ends])
    return start_ms


def jobs_in_turn(problem: str) -> Unreadable:
    return Unreadable(f"{problem}. Part them with stonewall")


def jobs_in_text(text: str) -> list[FioJob]:
    settings = {
        (name, int(group)): line for name, group, line in re.findall(SETTINGS_LINE, text, re.M)
    }
    _, *parts = re.split(REPORT_LINE, text, flags=re.MULTILINE)
    reported = zip(parts[::4], map(int, parts[1::4]), strict=True)
    if any(job not in settings and job[0] != _SUM_OF_HOSTS for job in reported):
        settings = {}  # those of some jobs would pass for those of all
    jobs = []
    for position in range(0, len(parts), 4):
        name, group, processes, report = parts[position : position + 4]
        if name == _SUM_OF_HOSTS:
            continue
        line = settings.get((name, int(group)), "")
        shown = {"rw": first(r"\brw=(\w+)", line), "depth": first(r"\biodepth=(\d+)", line)}
        sizes: Sizes = {key: value for key, value in shown.items() if value}
        blocks = re.findall(r"[\d.]+\w*-[\d.]+\w*", first(r"\bbs=(.*?), ioengine", line) or "")
        _, *sections = re.split(r"(?m)^ +(read|write|trim|mixed) ?: (?=IOPS=|io=)", report)
        flows = [
            _flow_in_text(direction, section, blocks, shown["rw"] or "")
            for direction, section in zip(sections[::2], sections[1::2], strict=True)
        ]
        flows = [flow for flow in flows if flow.kib_per_s]
        jobs.append(FioJob(int(group), name, int(processes), flows, sizes))
    return jobs


def _flow_in_text(direction: str, section: str, blocks: list[str], pattern: str) -> Flow:
    line = section.partition("\n")[0]
    speed = first(r"[\d.]+[KMGT]iB/s", line) or first(r"(?i)bw= *([\d.]+ ?\w*)", line)
    return Flow(
        direction,
        iops=in_text(first(r"(?i)iops= *([\d.]+[kM]?)", line) or "", "", ".").value,
        kib_per_s=_bytes(speed or "") / 1024 / (8 if "bit/s" in line else 1),
        runtime_ms=float(first(r"(\d+)msec", line) or ""),
        p99_ns=_p99_in_text(section),
        blocks=_blocks(blocks, direction, pattern) if blocks else None,
    )


def _p99_in_text(section: str) -> float | None:
    """Return the 99th percentile of the whole latency or else of completion, as the JSON has it."""
    _, *parts = re.split(r"\b([sc]?lat) percentiles \((\w)sec\)", section)
    tails = {}
    for kind, unit, table in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if tail := first(r"\b99\.00th=\[ *(\d+)\]", table):
            tails[kind] = float(tail) * _NANOSECONDS[unit]
    return tails.get("lat") or tails.get("clat")
