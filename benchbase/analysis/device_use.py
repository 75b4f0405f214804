"""What the GPUs did during a benchmark: memory, energy, idling and throttling."""

from collections import defaultdict

from benchbase.analysis.results import Estimate, JobResult
from benchbase.core.direction import adds_up
from benchbase.core.verdicts import Status
from benchbase.metrics.devices import DeviceUse

_IDLE_LOAD = 0.1
_THROTTLED_SHARE = 0.1
_NORMAL_THROTTLE = "power cap"  # dense matmul takes a healthy GPU there


def own_devices(job: JobResult) -> dict[str, DeviceUse]:
    """Return what the job's own GPUs did. milabench records every GPU in each job's file."""
    device = job.stored.device
    return {
        name: use
        for name, use in job.tally.devices.items()
        if device is None or name == str(device)
    }


def _by_device(jobs: list[JobResult]) -> list[DeviceUse]:
    """Return one record of each GPU in each trial: that of the job which saw the most energy."""
    seen: dict[object, list[DeviceUse]] = defaultdict(list)
    for job in jobs:
        for name, use in own_devices(job).items():
            seen[job.stored.trial, name].append(use)
    return [max(uses, key=lambda use: use.energy_j or 0) for uses in seen.values()]


def device_metrics(jobs: list[JobResult], estimate: Estimate | None) -> dict[str, Estimate]:
    good = [job for job in jobs if job.status is Status.OK]
    uses = [use for job in good for use in own_devices(job).values()]
    metrics = {}
    if memory := [use.peak_memory_mib for use in uses if use.peak_memory_mib is not None]:
        metrics["gpu_peak_memory"] = Estimate(max(memory), None, "MiB", "lower")
    if heat := [use.peak_temperature_c for use in uses if use.peak_temperature_c is not None]:
        metrics["gpu_peak_temperature"] = Estimate(max(heat), None, "C", "lower")
    if loads := [use.load_while_measuring for use in uses if use.load_while_measuring.count]:
        load = sum(moments.mean for moments in loads) / len(loads)
        metrics["gpu_load"] = Estimate(100 * load, None, "%", None)
    devices = _by_device(good)
    if devices and all(use.energy_j is not None for use in devices):
        energy = sum(use.energy_j or 0 for use in devices)
        metrics["gpu_energy"] = Estimate(energy, None, "J", "lower")
    powers = [use.power_while_measuring for use in devices]
    is_rate = (
        estimate and estimate.better and adds_up(estimate.better) and estimate.units.endswith("/s")
    )
    if estimate and is_rate and powers and all(power.total for power in powers):
        work = sum(job.value or 0 for job in good) / sum(power.mean for power in powers)
        metrics["work_per_joule"] = Estimate(work, None, f"{estimate.units[:-2]}/J", "higher")
    return metrics


def device_warnings(good: list[JobResult]) -> list[str]:
    warnings = {}
    for job in good:
        for name, use in own_devices(job).items():
            load = use.load_while_measuring
            if load.count >= 3 and (mean := load.mean) < _IDLE_LOAD:
                warnings[job.stored.host, name, "idle"] = (
                    f"GPU {name} was nearly idle during {job.stored.id} ({mean:.0%} load)"
                )
            for reason, count in use.throttled.items():
                share = count / use.throttle_samples
                if share >= _THROTTLED_SHARE and reason != _NORMAL_THROTTLE:
                    warnings[job.stored.host, name, reason] = (
                        f"GPU {name} was throttled ({reason}) for {share:.0%} of {job.stored.id}"
                    )
    return list(warnings.values())
