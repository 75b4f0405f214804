"""What to ask of Slurm, and the batch scripts that ask it."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchbase.backends.slurm.sizing import gpus_asked
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import expand
from benchbase.store.manifest import Part
from benchbase.store.request import Request
from benchbase.suite.model import Benchmark, SlurmSettings

_SWITCHES = ("exclusive", "contiguous", "oversubscribe", "overcommit", "requeue", "no-requeue")
_OPTION_OF = {"cpus": "cpus-per-task", "memory": "mem"}
# A run could not be followed if these were changed.
_OURS = {"--array", "--output", "--error", "--wrap", "--wait", "--clusters", "--test-only"}
_OURS |= {"-a", "-o", "-e", "-M", "-W"}


def merged_settings(*layers: SlurmSettings) -> dict[str, object]:
    """Merge the layers by sbatch's names. Later layers win, and their `options` add up."""
    merged: dict[str, object] = {}
    for layer in layers:
        for key, value in layer.model_dump(exclude_unset=True).items():
            name = key.lstrip("-").replace("_", "-")
            merged[_OPTION_OF.get(name, name)] = value
    return {**merged, "options": [option for layer in layers for option in layer.options]}


def _as_a_switch(key: str, value: object) -> bool | None:
    """Return None for a value that is meant for sbatch, some of whose options take yes or no."""
    word = str(value).lower()
    if word in ("true", "false"):
        return word == "true"
    if key in _SWITCHES and word in ("yes", "on", "no", "off"):
        return word in ("yes", "on")
    return None


def sbatch_options(settings: Mapping[str, object], machines: int = 1, tasks: int = 1) -> list[str]:
    """Return the settings as sbatch's options. `tasks` and the CPUs count for each node."""
    options = [f"--nodes={machines}", f"--ntasks-per-node={tasks}"]
    for key, value in settings.items():
        switch = _as_a_switch(key, value)
        if isinstance(value, list):
            options += [re.sub(r"^(--[\w-]+) +", r"\1=", str(option)) for option in value]
        elif value is None or switch is False or (key, value) == ("gpus", "0"):
            continue
        elif key == "cpus-per-task" and tasks > 1 and str(value).isdecimal():
            options.append(f"--cpus-per-task={max(1, int(str(value)) // tasks)}")
        elif key == "gpus":  # on each node; every Slurm understands --gres
            options.append(f"--gres=gpu:{value}")
        else:
            options.append(f"--{key}" if switch else f"--{key}={value}")
    for option in options:
        _check_option(option)
    return options


def _check_option(option: str) -> None:
    if not option.startswith("-") or not option.isprintable():
        raise BenchError(
            f"{option!r} is not an sbatch option. Write one such as --constraint=a100."
        )
    name = option.partition("=")[0]
    if name in _OURS:
        raise BenchError(f"benchbase sets sbatch's {name} itself. Leave it out.")


def plan_parts(
    benchmarks: Sequence[Benchmark], site: SlurmSettings, flags: SlurmSettings, request: Request
) -> list[Part]:
    """Split a run into parts. Benchmarks that need the same resources share an allocation."""
    all_settings = []
    most_ranks: Counter[str] = Counter()
    for benchmark in benchmarks:
        settings = _with_nodes(merged_settings(site, benchmark.slurm, flags), benchmark, request)
        all_settings.append(settings)
        if benchmark.mpi:
            ranks = benchmark.mpi.ranks_per_node or gpus_asked(sbatch_options(settings)) or 1
            most_ranks[repr(settings)] = max(most_ranks[repr(settings)], ranks * benchmark.plan.n)
    alike = defaultdict(list)
    for benchmark, settings in zip(benchmarks, all_settings, strict=True):
        # The steps of a scaling series get like nodes, and take turns in them.
        tasks = most_ranks[repr(settings)] if benchmark.mpi else 1
        apart = benchmark.label if benchmark.in_pairs and request.each_node else None
        wanted = tuple(sbatch_options(settings, benchmark.nodes, tasks))
        alike[wanted, apart].append(benchmark.label)
    parts = []
    for number, ((options, apart), names) in enumerate(alike.items()):
        if request.array and not apart:
            parts += [
                Part(f"a{number}", list(options), [name], task) for task, name in enumerate(names)
            ]
        else:
            parts.append(Part(f"a{number}", list(options), names))
    return parts


def _with_nodes(
    settings: dict[str, object], benchmark: Benchmark, request: Request
) -> dict[str, object]:
    """Return the settings with a node list: the first of --nodes, or else of a system file's."""
    if request.each_node:
        return settings
    if not request.nodes:
        listed = ",".join(node.on_slurm for node in benchmark.system.first_nodes(benchmark.nodes))
        return {"nodelist": listed or None} | settings
    if len(named := expand(request.nodes)) < benchmark.nodes:
        raise BenchError(f"{benchmark.name} needs {benchmark.nodes} nodes. Name more in --nodes.")
    rest = {key: value for key, value in settings.items() if key != "nodelist"}
    return rest | {"nodelist": ",".join(named[: benchmark.nodes])}


def job_options(name: str, folder: Path, log: str, options: Sequence[str]) -> list[str]:
    """Add a job's name, folder and log to the options. `log` may use sbatch's % patterns."""
    output = f"{str(folder).replace('%', '%%')}/{log}"
    # Without append, a requeued job would erase its earlier log.
    ours = [f"--job-name={name}", f"--chdir={folder}", f"--output={output}", "--open-mode=append"]
    return [*ours, *options]


def batch_script(options: Sequence[str], body: Sequence[str]) -> str:
    """Return a script with these options, and with `body`, which is quoted shell code."""
    directives = [f"#SBATCH {_directive(option)}" for option in options]
    return "\n".join(["#!/bin/bash", *directives, *body, ""])


def _directive(option: str) -> str:
    """Quote an option for an #SBATCH line, which sbatch reads much as a shell would."""
    if not option.isprintable():
        raise BenchError(f"{option!r} holds a control character, which a batch script cannot.")
    if shlex.quote(option) == option:
        return option
    return '"' + re.sub(r'(["\\])', r"\\\1", option) + '"'
