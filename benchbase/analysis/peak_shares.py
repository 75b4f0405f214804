"""A result as a share of what its GPUs can nominally do."""

from collections import defaultdict
from contextlib import suppress
from statistics import fmean
from typing import Any

import msgspec

from benchbase.analysis.results import JobResult, OfPeak
from benchbase.core.errors import BenchError
from benchbase.core.machine import PEAK_UNITS, Device
from benchbase.core.records import Struct
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.text import first_and_count, number
from benchbase.metrics.units import converted
from benchbase.store.runs import StoredRun

_HIGHEST_SHARE = 1.15  # a GeForce card above its nominal clock passes 100% by a few percent
_FAR_BELOW = 0.7  # of what healthy devices have been measured at
# Where the table has no measurement. Small cards reach only 37% of their peak at their power limit.
_LEAST_SHARE = {"TFLOP/s": 0.3, "GB/s": 0.5}
_ALIKE = {"fp16": "bf16"}


class _Wanted(Struct, frozen=True):
    of: str
    metric: str | None = None
    warn_below: float | None = None


class _Share(Struct, frozen=True):
    share: float | None = None
    doubt: str | None = None
    unknown: str | None = None  # why its GPUs have no peak


def of_peak(run: StoredRun, entry: StoredEntry, good: list[JobResult]) -> OfPeak | None:
    """Return the jobs' share of their GPUs' peak, or None unless it is asked for and they had GPUs."""
    wanted = _wanted(entry.get("of_peak"))
    if not wanted or not good or not all(_devices(run, job) for job in good):
        return None
    try:
        shares = [_share(run, job, wanted) for job in good]
    except BenchError as error:  # in the site's table
        shares = [_Share(doubt=f"has no share of peak: {str(error).rstrip('.')}")] * len(good)
    by_job = {}
    doubts = defaultdict(list)
    for job, of_job in zip(good, shares, strict=True):
        if of_job.share is not None:
            by_job[job.stored.id] = of_job.share
        if of_job.doubt:
            doubts[of_job.doubt].append(_who(run, job))
    return OfPeak(
        wanted.of,
        share=fmean(by_job.values()) if len(by_job) == len(good) else None,
        by_job=by_job,
        doubted=sum(map(len, doubts.values())),
        warnings=[f"{first_and_count(who)} {doubt}" for doubt, who in doubts.items()],
        unknown=next(filter(None, (of_job.unknown for of_job in shares)), None),
        impossible=[
            f"{job} reached {share:.0%} of the {wanted.of} peak, which cannot be true"
            for job, share in by_job.items()
            if share > _HIGHEST_SHARE
        ],
    )


def _wanted(stored: Any) -> _Wanted | None:
    """Read an entry's `of_peak`. Return None if its suite uses the key for something else."""
    with suppress(msgspec.ValidationError):
        if (wanted := msgspec.convert(stored, _Wanted)).of in PEAK_UNITS:
            return wanted
    return None


def _devices(run: StoredRun, job: JobResult) -> list[Device]:
    given = job.tally.config.get("devices")
    devices = run.machine_of(job.stored).devices
    return (
        [device for device in devices if device.index in given] if isinstance(given, list) else []
    )


def _who(run: StoredRun, job: JobResult) -> str:
    node = job.stored.host if len(run.machines) > 1 else ""
    gpu = "" if job.stored.device is None else f"GPU {job.stored.device}"
    return f"{node} {gpu}".strip() or "it"


def _share(run: StoredRun, job: JobResult, wanted: _Wanted) -> _Share:
    from benchbase.analysis.peaks import peaks_of

    kind = wanted.of
    units = PEAK_UNITS[kind]
    name = wanted.metric or job.values.headline
    measure = job.values.metrics.get(name)
    if measure is None or (value := converted(measure.value, measure.units, units)) is None:
        return _Share(doubt=f"has no share of peak: it gave no '{name}' in {units}")
    devices = _devices(run, job)
    nominal = 0.0
    least = 0.0  # that healthy devices reach
    for device in devices:
        peaks = peaks_of(device)
        if peaks is None or kind not in peaks.nominal:
            part = f"a part of a GPU ({device.partition}) has no peak of its own"
            lacking = f"the table of peaks lacks it for '{device.name}'"
            return _Share(unknown=part if device.partition else lacking)
        nominal += peaks.nominal[kind]
        usual = peaks.achieved.get(kind) or peaks.achieved.get(_ALIKE.get(kind, kind), 0)
        least += _FAR_BELOW * usual or _LEAST_SHARE[units] * peaks.nominal[kind]
    # A job on several nodes has as many GPUs on each, and jobs that run together share theirs.
    plan = job.tally.config.get("plan", {})
    together = plan.get("n", 1) if plan.get("method") == "njobs" else 1
    share = value * together / max(1, len(job.nodes)) / nominal
    floor = least / nominal if wanted.warn_below is None else wanted.warn_below
    reached = f"reached {share:.0%} of the {kind} peak, with {number(value)} {units}"
    if share > 1:
        advice = "Unless it runs above its nominal clock, check how its work is counted and timed"
        return _Share(share, f"{reached}. {advice}, and the table of peaks")
    if share < floor:
        return _Share(
            share, f"{reached}: far below a healthy {devices[0].name}, which passes {floor:.0%}"
        )
    return _Share(share)
