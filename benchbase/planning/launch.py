"""The command line and environment of a benchmark's processes."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchbase.core.machine import Machine
from benchbase.planning.trials import Slot, Trial
from benchbase.suite.model import Benchmark
from benchbase.suite.words import AUTO_BATCH_CALL, Dirs, fill, render_argv


@dataclass(frozen=True)
class Launch:
    """A benchmark on one machine and base."""

    benchmark: Benchmark
    dirs: Dirs
    machine: Machine
    guest: Path  # the folder that holds benchprobe
    caller_env: Mapping[str, str]
    own_environment: bool  # false under --use-current-env

    @property
    def python(self) -> str:
        return str(self.dirs.venv / "bin" / "python")

    def placeholders(self) -> dict[str, str]:
        machine, gpus = self.machine, len(self.machine.devices)
        cpus_per_gpu = max(1, machine.cpu_count // max(1, gpus))
        own = {**vars(self.dirs), "name": self.benchmark.name}
        values = {
            **own,
            **{f"milabench_{key}": value for key, value in own.items()},
            "benchmark_folder": self.dirs.code,
            "arch": machine.arch,
            "device_name": "cuda" if machine.arch == "rocm" else machine.arch,
            "ccl": {"cuda": "nccl", "rocm": "rccl"}.get(machine.arch, "gloo"),
            "cpu_count": machine.cpu_count,
            "gpu_count": gpus,
            "cpu_per_gpu": cpus_per_gpu,
            "n_worker": min(16, max(2, cpus_per_gpu)),
        }
        return {name: str(value) for name, value in values.items()}

    def arguments(self) -> list[str]:
        values = self.placeholders()
        words = (fill(word, values) for word in render_argv(self.benchmark.argv))
        return [re.sub(AUTO_BATCH_CALL, r"\1", word) for word in words]

    def prepare_command(self) -> list[str]:
        return [self.python, "prepare.py", *self.arguments()]

    def run_command(self, is_script: bool = False) -> list[str]:
        """`is_script`: the first word of `command` names a file of the definition."""
        benchmark = self.benchmark
        if not benchmark.command:
            settings = ["--settings", json.dumps(benchmark.voir)] if benchmark.voir else []
            voir = [self.python, "-m", "benchprobe", "voir", *settings]
            return [*voir, benchmark.main, *self.arguments()]
        values = self.placeholders()
        words = [fill(word, values) for word in benchmark.command]
        if is_script:
            words[0] = os.path.join(".", words[0])
            words[:0] = [self.python] if words[0].endswith(".py") else []
        return [*words, *self.arguments()]

    def environment(self, extra: Mapping[str, str | None], processes: int = 1) -> dict[str, str]:
        env: dict[str, str | None] = dict(self.caller_env)
        env.setdefault("OMP_NUM_THREADS", str(max(1, self.machine.cpu_count // processes)))
        env.update(PYTHONUNBUFFERED="1", RANK=None, WORLD_SIZE=None, DATA_FD=None)
        if self.benchmark.definition:
            env["PATH"] = f"{self.dirs.venv / 'bin'}:{env.get('PATH') or os.defpath}"
            env["VIRTUAL_ENV"] = str(self.dirs.venv)
            if self.own_environment:  # nothing may shadow what is pinned
                env.update(PYTHONPATH=None, PYTHONHOME=None)
        for key, path in vars(self.dirs).items():
            env[f"BENCHBASE_DIR_{key.upper()}"] = env[f"MILABENCH_DIR_{key.upper()}"] = str(path)
        env.update(extra)
        values = self.placeholders()
        for name, value in self.benchmark.env.items():
            env[name] = value and fill(value, values)
        env["PYTHONPATH"] = ":".join(filter(None, [str(self.guest), env.get("PYTHONPATH")]))
        return {name: value for name, value in env.items() if value is not None}


def stored_entry(benchmark: Benchmark) -> dict[str, Any]:
    """The entry as a run keeps it: what the suite set, and the defaults that readers need."""
    return {
        **benchmark.model_dump(mode="json", exclude_unset=True),
        **benchmark.model_dump(mode="json", include={"enabled", "plan", "max_duration"}),
    }


def job_entry(trial: Trial, slot: Slot) -> dict[str, Any]:
    """The entry as one job sees it, with the keys that milabench's reader expects."""
    entry = {
        **stored_entry(trial.benchmark),
        "name": trial.label,
        "tag": [trial.label, slot.id.rpartition(".")[2]],
        "job-number": slot.number,
        "repeat": trial.repeat,
        "devices": [device.index for device in slot.devices],
    }
    if (device := trial.device_of(slot)) is not None:
        entry["device"] = device
    return entry
