"""The reader of fio.

The headline is IOPS for small blocks and bandwidth for large ones, reads before writes.
"""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers import fio_reports
from benchbase.metrics.readers.embedded_json import json_with, scan
from benchbase.metrics.readers.fio_reports import (
    DIRECTIONS,
    REPORT_LINE,
    SETTINGS_LINE,
    FioJob,
    Flow,
)
from benchbase.metrics.readers.named_tests import NamedTest, described, reading_of_tests
from benchbase.metrics.readers.parsing import (
    Invocation,
    cut_at,
    cut_short,
    fail_on,
    first,
    recognize,
    seconds_of,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "fio's usual output, or that of --output-format=json"
_JSON_KEY = "fio version"
_STATUS = r"^Run status group \d"
_IN_EVERY_FORM: list[str] = ["rw", "block_bytes", "jobs", "depth"]
_LARGE_BLOCK_BYTES = 64 * 1024


def split(text: str) -> list[str]:
    """Cut a log into launches. With --status-interval, one prints several reports, and the last counts."""
    if f'"{_JSON_KEY}"' in text:
        reports = [
            embedded for embedded in scan(text) if _JSON_KEY in text[embedded.start : embedded.end]
        ]
        ends = [
            earlier.end
            for earlier, later in pairwise(reports)
            if not _goes_on(earlier.document, later.document)
        ]
        return cut_at(text, ends)
    stages = (SETTINGS_LINE, REPORT_LINE, _STATUS)
    pieces: list[str] = []
    for piece in split_by_stages(text, *stages, repeating=stages):
        is_later_report = (
            pieces and not first(SETTINGS_LINE, piece) and _pid(piece) == _pid(pieces[-1])
        )
        if is_later_report:
            fatal = re.findall(r"fio: terminating.*\n", pieces[-1])
            opening = re.split(REPORT_LINE, pieces.pop(), maxsplit=1, flags=re.MULTILINE)[0]
            pieces.append("".join([opening, *fatal, piece]))
        else:
            pieces.append(piece)
    return pieces


def _pid(text: str) -> str | None:
    return first(r": pid=(\d+): ", text)


def _goes_on(earlier: dict[str, Any] | None, later: dict[str, Any] | None) -> bool:
    """Tell whether two reports in JSON are of one launch."""
    if earlier is None or later is None:
        return False
    jobs = [(report.get("jobs") or report["client_stats"])[0] for report in (earlier, later)]
    if "elapsed" not in jobs[0] or "timestamp" not in earlier:
        return False
    times_ms = [
        report.get("timestamp_ms", 1000 * report["timestamp"]) for report in (earlier, later)
    ]
    waited_ms = times_ms[1] - times_ms[0]
    ran_ms = jobs[1].get("job_runtime", 0) - jobs[0].get("job_runtime", 0)
    began_together = abs(waited_ms / 1000 - (jobs[1]["elapsed"] - jobs[0]["elapsed"])) <= 1
    if not began_together or max(waited_ms, ran_ms) <= 0:
        return False
    # `elapsed` is in whole seconds, so short launches in a loop also seem to begin together.
    has_begun = any(jobs[0].get(direction, {}).get("iops") for direction in DIRECTIONS)
    is_short = jobs[0]["elapsed"] <= 2 and has_begun
    return not is_short or bool(2 * ran_ms > waited_ms)


def read(text: str) -> Reading:
    fail_on(r"fio: terminating on signal \d+", text)  # it then reports as if it had finished
    if reports := json_with(text, _JSON_KEY):
        reading = _reading_of(fio_reports.jobs_in_json(reports[-1]))
        return replace(reading, date=reports[-1].get("timestamp"))
    recognize(f"{REPORT_LINE}|{SETTINGS_LINE}", text)
    fail_on(r"jobs=\d+\): (err= *[1-9].*?)(?:: pid|$)", text)
    fail_on(r"^fio: pid=\d+, err=[1-9].*|^verify: bad .*", text)
    jobs = fio_reports.jobs_in_text(text)
    last_group = max((job.group for job in jobs), default=0)
    status = text.partition(f"Run status group {last_group} ")[2]
    if not jobs or not re.search(r"\b(run|maxt)=", status):
        raise cut_short("its run status")
    date = seconds_of(first(r": pid=\d+: (.*)", text))
    return replace(_reading_of(jobs), date=date, sizes_are_partial=True)  # it shows few options


def check(text: str, launch: Invocation | None) -> None:
    """Refuse a text of jobs that ran in turn, since it does not show when each began."""
    if launch and f'"{_JSON_KEY}"' not in text and re.search(r"--wait_for[= ]", launch.command):
        raise fio_reports.jobs_in_turn("its text adds up jobs that ran in turn")


def _reading_of(jobs: list[FioJob]) -> Reading:
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.group):
        if job.flows:
            groups[job.group].append(job)
    have_own_names = len({members[0].name for members in groups.values()}) == len(groups)
    tests = []
    for group, members in groups.items():
        title = members[0].name if have_own_names else f"group{group}"
        names = "+".join(sorted({job.name for job in members}))
        sizes = _sizes(members)
        # The identity must be the same from the text, which lacks the rarer options.
        shown = {key: sizes[key] for key in _IN_EVERY_FORM if key in sizes}
        prefix = f"{title}_" if len(groups) > 1 else ""
        tests.append(NamedTest(prefix, f"{names} {described(shown)} ", _metrics(members), sizes))
    return reading_of_tests(tests)


def _sizes(jobs: list[FioJob]) -> Sizes:
    """Describe one group. Where its jobs differ in a size, that lists each value."""
    values = defaultdict(set)
    for job in jobs:
        for name, value in job.sizes.items():
            values[name].add(str(value))
        for low, high in (flow.blocks for flow in job.flows if flow.blocks):
            values["block_bytes"].add(str(low) if low == high else f"{low}-{high}")
    texts = {name: ",".join(sorted(distinct)) for name, distinct in values.items()}
    sizes: Sizes = {name: int(text) if text.isdecimal() else text for name, text in texts.items()}
    return sizes | {"jobs": sum(job.processes for job in jobs)}


def _metrics(jobs: list[FioJob]) -> dict[str, Quantity]:
    """Return a group's metrics. Its speed is all its work over the time in which any job was at it."""
    by_direction: dict[str, list[tuple[float, Flow]]] = defaultdict(list)
    for job in jobs:
        for flow in job.flows:
            by_direction[flow.direction].append((job.start_ms, flow))
    directions = sorted(by_direction, key=lambda direction: direction != "read")
    smallest = min((flow.blocks or (0, 0))[0] for _, flow in by_direction[directions[0]])
    metrics: dict[str, Quantity] = {}
    for direction in directions:
        flows = [flow for _, flow in by_direction[direction]]
        busy_ms = _busy_ms(
            [(start, flow.runtime_ms or 1) for start, flow in by_direction[direction]]
        )
        shares = [(flow, (flow.runtime_ms or 1) / busy_ms) for flow in flows]
        iops = Quantity(sum(flow.iops * share for flow, share in shares), "IOPS")
        bandwidth = Quantity(sum(flow.kib_per_s * share for flow, share in shares), "KiB/s")
        speeds = [(f"{direction}_iops", iops), (f"{direction}_bandwidth", bandwidth)]
        metrics.update(reversed(speeds) if smallest >= _LARGE_BLOCK_BYTES else speeds)
        if tails := [flow.p99_ns for flow in flows if flow.p99_ns]:
            metrics[f"{direction}_latency_p99"] = Quantity(max(tails), "ns")
    return metrics


def _busy_ms(spans: list[tuple[float, float]]) -> float:
    """Return how much time the spans cover. Each is a start and a length."""
    busy_ms = covered_to = 0.0
    for start, length in sorted(spans):
        busy_ms += max(0, start + length - max(start, covered_to))
        covered_to = max(covered_to, start + length)
    return busy_ms
