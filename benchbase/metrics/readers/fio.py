"""fio. The headline is IOPS for small blocks and bandwidth for large ones, reads before writes."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

from benchbase.metrics.numbers import in_text
from benchbase.metrics.readers.parsing import (
    Failed,
    cut_short,
    fail_on,
    first,
    json_documents,
    json_with,
    only_one,
    recognize,
    seconds_of,
)
from benchbase.metrics.reading import Quantity, Reading

WANTS = "fio's usual output, or that of --output-format=json"
_DIRECTIONS = ("read", "write", "trim")
_LARGE_BLOCK_BYTES = 64 * 1024
_NANOSECONDS = {"n": 1, "u": 1e3, "m": 1e6}


class _Flow(NamedTuple):
    """One job's reads, or its writes."""

    group: int
    job: str
    direction: str
    iops: float
    kib_per_s: float
    runtime_ms: float
    p99_ns: float | None


def read(text: str) -> Reading:
    fail_on(r"fio: terminating on signal \d+", text)  # it then reports as if it had finished
    if documents := json_with("fio version", text):
        *earlier, report = documents  # --status-interval prints one run several times
        only_one(1 + sum(abs(_began(one) - _began(report)) > 1 for one in earlier))
        jobs = report.get("jobs") or report["client_stats"]
        options = {**report.get("global options", {}), **jobs[0].get("job options", {})}
        flows = [f for job in jobs if job["jobname"] != "All clients" for f in _in_json(job)]
        pattern = options.get("rw", options.get("readwrite"))
        blocks = (options.get("bsrange") or options.get("bs", "")).split(",")
        date = report.get("timestamp")
    else:
        list(json_documents(text))
        recognize(r"\(groupid=\d+, jobs=\d+\)|: \(g=\d+\): rw=", text)
        fail_on(r"\berr= *[1-9].*?(?=: pid|$)|^verify: .*", text)
        only_one(text.count("Run status group 0 "))
        if not re.search(r"Run status group.*\n.*run=|Run status group.*\n.*maxt=", text):
            raise cut_short("its run status")
        flows = _in_text(text)
        pattern = first(r"\brw=(\w+)", text)
        blocks = re.findall(r"([\d.]+\w*)-", first(r"\bbs=(.*?), ioengine", text) or "")
        date = seconds_of(first(r": pid=\d+: (.*)", text))
    of_reads, of_writes, *_ = (blocks or [""]) * 2  # one size may stand for both
    only_writes = re.match(r"(rand)?write", pattern or "")
    block_bytes = _bytes((of_writes if only_writes else of_reads) or "4k")
    sizes: dict[str, str | int] = {"rw": pattern or "read", "block_bytes": int(block_bytes)}
    metrics = _metrics(flows, block_bytes >= _LARGE_BLOCK_BYTES)
    has_several_groups = len({flow.group for flow in flows}) > 1
    return Reading(metrics, sizes=sizes, date=date, headline_is_arbitrary=has_several_groups)


def _began(report: dict[str, Any]) -> float:
    return float(report["timestamp"] - (report.get("jobs") or report["client_stats"])[0]["elapsed"])


def _bytes(size: str) -> float:
    """Where fio writes k or KB, it means 1,024."""
    found = re.match(r"([\d.]+)([kmgt]?)", size.lower())
    return float(found[1]) * 1024 ** " kmgt".index(found[2] or " ") if found else 0


def _in_json(job: dict[str, Any]) -> list[_Flow]:
    if job["error"]:
        raise Failed(f"its job {job['jobname']} ended with error {job['error']}")
    flows = []
    for direction in (*_DIRECTIONS, "mixed"):
        if (own := job.get(direction)) and own["iops"]:
            tails = (
                own.get(key, {}).get("percentile", {}).get("99.000000", 0) * scale
                for key, scale in (("lat_ns", 1), ("clat_ns", 1), ("clat", 1e3))
            )
            speed = own["iops"], own["bw"], own["runtime"], next(filter(None, tails), None)
            flows.append(_Flow(job["groupid"], job["jobname"], direction, *speed))
    return flows


def _in_text(text: str) -> list[_Flow]:
    flows = []
    _, *jobs = re.split(r"(?m)^(.+?): \(groupid=(\d+), jobs=\d+\)", text)
    for job, group, report in zip(jobs[::3], jobs[1::3], jobs[2::3], strict=True):
        _, *parts = re.split(r"(?m)^ +(read|write|trim|mixed) ?: (?=IOPS=|io=)", report)
        for direction, part in zip(parts[::2], parts[1::2], strict=True):
            line = part.partition("\n")[0]
            iops = in_text(first(r"(?i)iops= *([\d.]+[kM]?)", line) or "", "", ".").value
            speed = first(r"[\d.]+[KMGT]iB/s", line) or first(r"(?i)bw= *([\d.]+ ?\w*)", line)
            runtime = float(first(r"(\d+)msec", line) or "")
            tail = re.search(r"(?s)lat percentiles \((\w)sec\)[^(]*?99\.00th=\[ *(\d+)\]", part)
            p99 = float(tail[2]) * _NANOSECONDS[tail[1]] if tail else None
            kib = _bytes(speed or "") / 1024 / (8 if "bit/s" in line else 1)
            flows += (
                []
                if job == "All clients" or not kib
                else [_Flow(int(group), job, direction, iops, kib, runtime, p99)]
            )
    return flows


def _metrics(flows: list[_Flow], blocks_are_large: bool) -> dict[str, Quantity]:
    """The jobs of a group ran together, so they add up: all their work over the longest time."""
    together = defaultdict(list)
    for flow in flows:
        together[flow.group, flow.direction].append(flow)
    titles = {flow.group: flow.job for flow in reversed(flows)}
    metrics: dict[str, Quantity] = {}
    for group, direction in sorted(together, key=lambda key: (key[0], key[1] != "read")):
        own = together[group, direction]
        title = titles[group] if len(set(titles.values())) == len(titles) else f"group{group}"
        name = f"{title}_{direction}" if len(titles) > 1 else direction
        shares = [
            (flow, (flow.runtime_ms or 1) / (max(f.runtime_ms for f in own) or 1)) for flow in own
        ]
        speeds = [
            (f"{name}_iops", Quantity(sum(f.iops * share for f, share in shares), "IOPS")),
            (
                f"{name}_bandwidth",
                Quantity(sum(f.kib_per_s * share for f, share in shares), "KiB/s"),
            ),
        ]
        metrics.update(reversed(speeds) if blocks_are_large else speeds)
        if tails := [flow.p99_ns for flow in own if flow.p99_ns]:
            metrics[f"{name}_latency_p99"] = Quantity(max(tails), "ns")
    return metrics
