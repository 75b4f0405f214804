"""The plan as a manifest holds it."""

from collections.abc import Sequence
from typing import Any

from benchbase.engine.workspace import Workspace
from benchbase.planning.launch import stored_entry
from benchbase.planning.trials import Trial
from benchbase.suite.model import Benchmark


def stored_arguments(workspace: Workspace, benchmark: Benchmark) -> list[str]:
    return [*benchmark.command, *workspace.launch(benchmark).portable_arguments()]


def describe_benchmark(workspace: Workspace, benchmark: Benchmark) -> dict[str, Any]:
    environment = workspace.environment(benchmark)
    needs = environment.needs[benchmark.definition] if environment else None
    pins = needs.pinned.pins.values() if needs and needs.pinned else ()
    return {
        "entry": stored_entry(benchmark),
        "arguments": stored_arguments(workspace, benchmark),
        "requirements": sorted(needs.requirements.portable) if needs else [],
        "constraints": environment.constraints.constraints if environment else [],
        "pins": {pin.name: pin.version for pin in pins},
    }


def add_to_manifest(
    manifest: dict[str, Any], workspace: Workspace, trials: Sequence[Trial]
) -> None:
    for trial in trials:
        if trial.label not in manifest["benchmarks"]:
            manifest["benchmarks"][trial.label] = describe_benchmark(workspace, trial.benchmark)
        for slot in trial.slots:
            manifest["jobs"][slot.id] = {
                "benchmark": trial.label,
                "repeat": trial.repeat,
                "device": trial.device_of(slot),
                "host": workspace.hardware.machine.host,
                "status": "pending",
            }
