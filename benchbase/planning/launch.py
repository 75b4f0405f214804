"""The command line and environment of a benchmark's processes."""

import json
import os
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchbase.core.errors import PhaseError
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, asdict, replace
from benchbase.core.secrets import NOT_EXPORTED
from benchbase.planning.calls import CALL, evaluated
from benchbase.planning.trials import Slot, Trial
from benchbase.suite.model import Benchmark
from benchbase.suite.words import Dirs, fill, render_argv


class Launch(Struct, frozen=True):
    """A benchmark on one machine and base."""

    benchmark: Benchmark
    dirs: Dirs
    machine: Machine
    guest: Path  # the folder that holds benchprobe
    caller_env: Mapping[str, str]
    own_environment: bool  # false under --use-current-env
    has_python: bool = True
    port: int | None = None  # of its service
    peer: str | None = None  # the address of its pair's other node
    python_path: tuple[str, ...] = ()  # that its modules ask for

    @property
    def python(self) -> str:
        return str(self.dirs.venv / "bin" / "python")

    def placeholders(self) -> dict[str, str]:
        """Return the value of each `{name}` that an entry may write in its words."""
        machine = self.machine
        system = self.benchmark.system
        arch = system.arch or machine.arch
        cpu = system.options.cpu
        gpus = len(machine.devices) if system.gpu.count is None else system.gpu.count
        cpus = max(1, (cpu.total_count or machine.cpu_count) - cpu.reserved_cores)
        cpus_per_gpu = max(1, cpus // max(1, gpus))
        workers = min(cpu.max, max(cpu.min, cpus_per_gpu))
        of_the_entry = {**asdict(self.dirs), "name": self.benchmark.name}
        values = {
            **(system.model_extra or {}),
            **of_the_entry,
            **{f"milabench_{key}": value for key, value in of_the_entry.items()},
            "benchmark_folder": self.dirs.code,
            "arch": arch,
            "device_name": "cuda" if arch == "rocm" else arch,
            "ccl": {"cuda": "nccl", "rocm": "rccl"}.get(arch, "gloo"),
            "cpu_count": cpus,
            "gpu_count": gpus,
            "cpu_per_gpu": cpus_per_gpu,
            "n_worker": workers if cpu.n_workers is None else cpu.n_workers,
        }
        if self.port:
            values["port"] = self.port
        if self.peer:
            values["peer"] = self.peer
        return {name: str(value) for name, value in values.items()}

    def resolved(self, words: Iterable[str]) -> list[str]:
        """Return the words with their placeholders filled and their calls evaluated."""
        values = self.placeholders()
        return [evaluated(fill(word, values), self.benchmark, self.machine) for word in words]

    def arguments(self) -> list[str]:
        return self.resolved(render_argv(self.benchmark.argv))

    def portable_arguments(self) -> list[str]:
        """Return the arguments that runs are compared by.

        They hold each size that was chosen, but none of this base's paths.
        """
        words = render_argv(self.benchmark.argv)
        return [self.resolved([word])[0] if CALL.fullmatch(word) else word for word in words]

    def voir(self) -> list[str]:
        settings = ["--settings", json.dumps(self.benchmark.voir)] if self.benchmark.voir else []
        return [self.python, "-m", "benchprobe", "voir", *settings]

    def milabench_entry(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Return the entry with the keys that milabench's benchmarks read back."""
        host = {"name": self.machine.host, "ip": "127.0.0.1", "hostname": self.machine.host}
        system = {"arch": self.machine.arch, "nodes": [{**host, "main": True}]}
        system |= entry.get("system", {})
        dirs = {key: str(path) for key, path in asdict(self.dirs).items()}
        return {"tag": [self.benchmark.name], **entry, "dirs": dirs, "system": system}

    def prepare_command(self) -> list[str]:
        return [self.python, "prepare.py", *self.arguments()]

    def require_secrets(self) -> None:
        """Raise if the entry comes from a bundle and lacks a secret that its jobs read."""
        for name, value in self.benchmark.env.items():
            if value == NOT_EXPORTED:
                raise PhaseError(
                    f"{self.benchmark.name} reads {name}, a secret that its bundle left out. "
                    "Export it, with an empty value if the benchmark does the same without it."
                )

    def run_command(self) -> list[str]:
        if not self.benchmark.command:
            return [*self.voir(), self.benchmark.main, *self.arguments()]
        return [*self.words_of(self.benchmark.command), *self.arguments()]

    def build_command(self) -> list[str]:
        build = self.benchmark.build
        if not isinstance(build, str):
            return self.words_of(build or ())
        quoted = {name: shlex.quote(value) for name, value in self.placeholders().items()}
        shell = ["sh"] if self.benchmark.container else ["bash", "-o", "pipefail"]
        return [*shell, "-ec", fill(build, quoted)]

    def words_of(self, command: Sequence[str]) -> list[str]:
        """Return a command with its placeholders filled.

        A first word that names a file of the definition, or one that was built, runs that file.
        """
        values = self.placeholders()
        words = [fill(word, values) for word in command]
        folders = [self.benchmark.definition, self.dirs.code if self.benchmark.build else None]
        if any(os.path.isfile(folder / command[0]) for folder in folders if folder):
            words[0] = os.path.join(".", words[0].removeprefix("./"))
            if words[0].endswith(".py"):
                words.insert(0, self.python)
        return words

    def build_environment(self, variables: Collection[str]) -> dict[str, str]:
        """Return the environment of a build, which gets only these of the entry's variables."""
        env = {name: value for name, value in self.benchmark.env.items() if name in variables}
        for_the_build = replace(self, benchmark=self.benchmark.model_copy(update={"env": env}))
        return for_the_build.environment({})

    def environment(self, extra: Mapping[str, str | None], processes: int = 1) -> dict[str, str]:
        """Return the variables of a process. The entry's win over `extra`, and None unsets one."""
        env: dict[str, str | None] = dict(self.caller_env)
        env.setdefault("OMP_NUM_THREADS", str(max(1, self.machine.cpu_count // processes)))
        env.update(PYTHONUNBUFFERED="1", RANK=None, WORLD_SIZE=None, DATA_FD=None)
        if self.has_python:
            env["PATH"] = f"{self.dirs.venv / 'bin'}:{env.get('PATH') or os.defpath}"
            env["VIRTUAL_ENV"] = str(self.dirs.venv)
            if self.own_environment:  # nothing may shadow what is pinned
                env.update(PYTHONPATH=":".join(self.python_path), PYTHONHOME=None)
        for key, path in asdict(self.dirs).items():
            env[f"BENCHBASE_DIR_{key.upper()}"] = env[f"MILABENCH_DIR_{key.upper()}"] = str(path)
        of_the_job = extra.get("BENCHBASE_ENTRY")
        entry = json.loads(of_the_job) if of_the_job else stored_entry(self.benchmark)
        env["MILABENCH_CONFIG"] = json.dumps(self.milabench_entry(entry))
        if token := env.get("MILABENCH_HF_TOKEN"):
            env.setdefault("HF_TOKEN", token)
        env.update(extra)
        if self.port:
            env["BENCHBASE_PORT"] = str(self.port)
        env.update(self._variables_of_the_entry(env))
        env["PYTHONPATH"] = ":".join(filter(None, [str(self.guest), env.get("PYTHONPATH")]))
        return {name: value for name, value in env.items() if value is not None}

    def _variables_of_the_entry(self, earlier: Mapping[str, str | None]) -> dict[str, str | None]:
        placeholders = self.placeholders()
        variables: dict[str, str | None] = {}
        for name, written in self.benchmark.env.items():
            if written is None or written == NOT_EXPORTED:
                variables[name] = None
                continue
            value = fill(written, placeholders)
            loaded = earlier.get(name)
            if value and loaded and self.benchmark.modules and name.endswith("PATH"):
                # `${oc.env:PATH}` is the shell's, and would undo the modules.
                folders = loaded.split(":")
                added = [folder for folder in value.split(":") if folder not in folders]
                value = ":".join([*added, *folders])
            variables[name] = value
        return variables


def stored_entry(benchmark: Benchmark) -> dict[str, Any]:
    """Return the entry as a run keeps it: what was set, and the defaults that readers need."""
    return {
        **benchmark.as_stored(),
        **benchmark.model_dump(mode="json", include={"enabled", "plan", "max_duration"}),
    }


def job_entry(trial: Trial, slot: Slot) -> dict[str, Any]:
    """Return the entry as one job sees it, with the keys that milabench's reader expects."""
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
