"""milabench's optional validations. Those for errors, rates and a NaN loss are always on."""

from benchbase.analysis.device_use import own_devices
from benchbase.analysis.results import JobResult
from benchbase.core.stored_entry import StoredEntry


def validate(entry: StoredEntry, good: list[JobResult], warnings: list[str]) -> list[str]:
    """Return what fails the benchmark, and add to `warnings` what only deserves a look."""
    asked = entry.validations
    some_gave_a_loss = any("loss" in job.tally.values for job in good)
    failures = []
    for job in good:
        name = job.stored.id
        loss = job.tally.values.get("loss")
        if "loss" in asked and not loss:
            warnings.append(f"{name} gave no loss")
        elif "loss" in asked and loss and loss.last > loss.first:
            warnings.append(f"{name}: its loss rose from {loss.first:.4g} to {loss.last:.4g}")
        if "planning" in asked and not loss and some_gave_a_loss:
            failures.append(f"{name} gave no loss, though the other jobs of its plan did")
        if "usage" in asked:
            failures += _usage(entry, job, warnings)
    return failures


def _threshold(entry: StoredEntry, name: str) -> float:
    threshold = entry.usage_threshold(name)
    return 0.5 if threshold is None else threshold


def _usage(entry: StoredEntry, job: JobResult, warnings: list[str]) -> list[str]:
    least_load = _threshold(entry, "gpu_load_threshold")
    least_memory = _threshold(entry, "gpu_mem_threshold")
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
        if not use.total_memory_mib:
            continue
        share = (use.peak_memory_mib or 0) / use.total_memory_mib
        if share < least_memory:
            warnings.append(f"{subject} only {share:.0%} of the memory in use")
    return failures
