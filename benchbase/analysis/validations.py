"""milabench's optional validations. Those for errors, rates and a NaN loss are always on."""

from typing import Any

from benchbase.analysis.device_use import own_devices
from benchbase.analysis.results import JobResult


def validate(entry: dict[str, Any], good: list[JobResult], warnings: list[str]) -> list[str]:
    """What fails the benchmark. What only deserves a look is added to `warnings`."""
    asked, failures = entry.get("validations") or (), []
    for job in good:
        name, loss = job.stored.id, job.tally.values.get("loss")
        if "loss" in asked and not loss:
            warnings.append(f"{name} gave no loss")
        elif "loss" in asked and loss and loss.last > loss.first:
            warnings.append(f"{name}: its loss rose from {loss.first:.4g} to {loss.last:.4g}")
        if "planning" in asked and not loss and any("loss" in j.tally.values for j in good):
            failures.append(f"{name} gave no loss, though the other jobs of its plan did")
        if "usage" in asked:
            failures += _usage(entry, job, warnings)
    return failures


def _threshold(entry: Any, name: str) -> float:
    for key in ("validation", "usage", name):
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry if isinstance(entry, int | float) else 0.5


def _usage(entry: dict[str, Any], job: JobResult, warnings: list[str]) -> list[str]:
    least_load, least_memory = (_threshold(entry, f"gpu_{n}_threshold") for n in ("load", "mem"))
    uses = {device: use for device, use in own_devices(job).items() if use.load.count}
    if not uses:
        return [f"{job.stored.id} has no recorded GPU load, so its usage cannot be checked"]
    failures = []
    for device, use in uses.items():
        measuring = use.load_while_measuring
        load = measuring.mean if measuring.count else use.load.mean(0)
        subject = f"{job.stored.id} has, on GPU {device},"
        if load < least_load:
            failures.append(f"{subject} a load of {load:.0%}; expected at least {least_load:.0%}")
        if (
            use.total_memory_mib
            and (share := (use.peak_memory_mib or 0) / use.total_memory_mib) < least_memory
        ):
            warnings.append(f"{subject} only {share:.0%} of the memory in use")
    return failures
