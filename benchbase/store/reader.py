"""The one reader of runs: finding them, and opening ours and milabench's alike."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError, suggest
from benchbase.core.machine import Machine
from benchbase.store.locks import is_held
from benchbase.store.manifest import LOCK, MANIFEST, DamagedManifest, load_manifest
from benchbase.store.milabench import data_files, open_without_manifest
from benchbase.store.parts import joined
from benchbase.store.runs import StoredBenchmark, StoredJob, StoredRun


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file() or any(path.glob("*.data"))


def list_runs(folder: Path) -> list[Path]:
    """The runs in a folder, oldest first."""
    if not folder.is_dir():
        return []
    # milabench logs those two phases beside its runs.
    found = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".")
        and (
            (path / MANIFEST).is_file()
            or (not re.match(r"(install|prepare)\b", path.name) and is_run(path))
        )
    ]
    return sorted(found, key=lambda path: (_started(path), path.name))


def runs_in(folder: Path) -> list[Path]:
    """For a folder that the user named: a run itself, a folder of runs, or a base."""
    if not folder.is_dir():
        raise BenchError(f"There is no folder {folder}. Name a folder that holds runs.")
    found = [folder] if is_run(folder) else list_runs(folder) or list_runs(folder / "runs")
    if not found:
        raise BenchError(f"{folder} holds no run: no folder in it has a {MANIFEST} or .data files.")
    return [path.resolve() for path in found]


def _started(path: Path) -> float:
    """Without reading a whole run: the time is near the top of the manifest."""
    if (path / MANIFEST).is_file():
        with (path / MANIFEST).open("rb") as file:
            if found := re.search(rb'"started": *(\d+(\.\d+)?)', file.read(2048)):
                return float(found[1])
    return open_without_manifest(path, data_files(path)[:3]).started or path.stat().st_mtime


def find_run(runs: Path, given: str) -> Path:
    """A run by its name under the base, or by its path. `word` will do for `word.DATE`."""
    for path in (runs / given, Path(given).expanduser()):
        if given and len(path.name.encode()) < 256 and path.is_dir():
            if is_run(path):
                return path.resolve()
            hint = f" It holds runs: pass one, or --runs {given}." if list_runs(path) else ""
            raise BenchError(f"{path} is not a run: it has no {MANIFEST} or .data files.{hint}")
    names = [path.name for path in list_runs(runs)]
    if len(short := [name for name in names if name.startswith(f"{given}.")]) == 1:
        return runs / short[0]
    raise BenchError(f"There is no run '{given}' in {runs}.{suggest(given, short or names)}")


def latest_run(runs: Path) -> Path:
    if found := list_runs(runs):
        return found[-1]
    raise BenchError(f"There is no run in {runs} yet. Make one with `bench run`, or check --base.")


def latest_ordinary_run(runs: Path) -> Path:
    """Passes over finished experiments, where there is another run."""
    opened = map(open_run, reversed(list_runs(runs)))
    ordinary = (run.path for run in opened if not (run.is_experiment and run.state == "complete"))
    return next(ordinary, None) or latest_run(runs)


def open_run(path: Path) -> StoredRun:
    if not (path / MANIFEST).exists():
        return open_without_manifest(path, data_files(path))
    try:
        return from_manifest(path, load_manifest(path / MANIFEST))
    except (DamagedManifest, KeyError, TypeError, AttributeError):
        warning = f"{path / MANIFEST} is damaged; read the .data files without it"
        run = open_without_manifest(path, data_files(path))
        return replace(run, state="interrupted", warnings=[warning, *run.warnings])


def from_manifest(path: Path, manifest: dict[str, Any]) -> StoredRun:
    manifest = joined(path, manifest)
    state = manifest["state"]
    if state == "running" and "slurm" not in manifest and not is_held(path / LOCK):
        state = "interrupted"
    machine = Machine.from_json(manifest["machine"])
    benchmarks = {}
    for name, stored in manifest["benchmarks"].items():
        environment = manifest["environments"].get(stored.get("environment"), {})
        benchmarks[name] = StoredBenchmark(
            entry=stored["entry"],
            arguments=stored["arguments"],
            code=stored.get("code", {}),
            python=environment.get("python"),
            packages=environment.get("packages", {}),
            image=environment.get("image"),
            dataset=stored.get("dataset"),
            notes=stored.get("notes", []),
            index_options=stored.get("index_options", []),
            sources=stored.get("sources", {}),
            builds=stored.get("builds", {}),
        )
    jobs = [
        StoredJob(
            id=name,
            benchmark=record["benchmark"],
            repeat=record["repeat"],
            data=path / f"{name}.data",
            device=record.get("device"),
            host=record.get("host", machine.host),
            record=record,
        )
        for name, record in manifest["jobs"].items()
    ]
    kinds = Counter(
        Machine.from_json(node).describe() for node in manifest.get("machines", {}).values()
    )
    warnings = []
    if len(kinds) > 1:
        warnings.append(
            "its nodes differ: " + "; ".join(f"{n} with {kind}" for kind, n in kinds.items())
        )
        machine = Machine(
            cpu=f"(mixed: {' | '.join(sorted(kinds))})", cpu_count=1, arch=machine.arch
        )
    return StoredRun(
        path.name,
        path,
        state,
        manifest["started"],
        machine,
        benchmarks,
        jobs,
        warnings,
        manifest["request"],
    )
