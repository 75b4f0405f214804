"""The one reader of runs: finding them, and opening ours and milabench's alike."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from benchbase.core.errors import BenchError, suggest
from benchbase.core.machine import Machine, Software
from benchbase.core.records import asdict, replace
from benchbase.core.users import current_user
from benchbase.store import upgrade
from benchbase.store.documents import Damaged
from benchbase.store.locks import is_held
from benchbase.store.manifest import LOCK, MANIFEST, BenchmarkRecord, Manifest, State, load_manifest
from benchbase.store.milabench import data_files, open_without_manifest
from benchbase.store.parts import joined
from benchbase.store.request import Kind
from benchbase.store.runs import StoredBenchmark, StoredJob, StoredRun, is_in_the_future

Warn = Callable[[str], None]


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file() or any(path.glob("*.data"))


def list_runs(folder: Path, warn: Warn = lambda _: None) -> list[Path]:
    """Return the runs in a folder, oldest first."""
    started = {}
    for path in folder.glob("[!.]*"):
        # milabench logs those two phases beside its runs.
        is_log = re.match(r"(install|prepare)\b", path.name)
        if not os.access(path, os.R_OK | os.X_OK) and os.path.isdir(path):
            warn(f"Left out {path.name}: {path} cannot be read. Check its owner and mode.")
            continue
        with suppress(FileNotFoundError):  # it has just been pruned
            if (path / MANIFEST).is_file() or (not is_log and is_run(path)):
                started[path] = _started(path)
    return sorted(started, key=lambda path: (started[path], path.name))


def open_runs(paths: Iterable[Path], warn: Warn) -> Iterator[StoredRun]:
    """Open each run. One that cannot be opened costs a warning, and never the rest."""
    for path in paths:
        try:
            run = open_run(path)
        except (BenchError, OSError) as error:
            if path.exists():
                warn(f"Left out {path.name}: {error}")
            continue
        if not path.exists():  # it was pruned after it was listed
            continue
        if run.damage:
            warn(run.damage)
        yield run


def unusable_among(paths: Iterable[Path]) -> list[str]:
    """Return the names of the runs that `open_runs` would leave out, or read without a manifest."""
    paths = list(paths)
    whole = {run.path for run in open_runs(paths, lambda _: None) if not run.damage}
    return [path.name for path in paths if path not in whole and path.exists()]


def runs_in(folder: Path, warn: Warn) -> list[Path]:
    """Return the runs in a folder that the user named: a run, a folder of runs, or a base."""
    if not folder.is_dir():
        raise BenchError(f"There is no folder {folder}. Name a folder that holds runs.")
    if is_run(folder):
        return [folder.resolve()]
    paths = list_runs(folder, warn) or list_runs(folder / "runs")
    if not paths:
        raise BenchError(f"{folder} holds no run: no folder in it has a {MANIFEST} or .data files.")
    return [path.resolve() for path in paths]


def _started(path: Path) -> float:
    """Return when a run began, which is near the top of its manifest, without reading the rest."""
    with suppress(OSError), (path / MANIFEST).open("rb") as file:
        if match := re.search(rb'"started": *(\d+(\.\d+)?)', file.read(2048)):
            return float(match[1])
    return open_without_manifest(path, data_files(path)[:3]).started or path.stat().st_mtime


def find_run(runs: Path, given: str) -> Path:
    """Find a run by its name under the base, or by its path. `word` will do for `word.DATE`."""
    for path in (runs / given, Path(os.path.expanduser(given))):
        if given and len(path.name.encode()) < 256 and path.is_dir():
            if is_run(path):
                return path.resolve()
            hint = f" It holds runs: pass one, or --runs {given}." if list_runs(path) else ""
            raise BenchError(f"{path} is not a run: it has no {MANIFEST} or .data files.{hint}")
    names = [path.name for path in list_runs(runs)]
    matching = [name for name in names if name.startswith(f"{given}.")]
    if len(matching) == 1:
        return runs / matching[0]
    raise BenchError(f"There is no run '{given}' in {runs}.{suggest(given, matching or names)}")


def latest_run(runs: Path, warn: Warn) -> Path:
    if paths := list_runs(runs, warn):
        return paths[-1]
    raise BenchError(f"There is no run in {runs} yet. Make one with `bench run`, or check --base.")


def or_its_night(run: StoredRun) -> StoredRun:
    """Return the night that a recheck or a bisection looked into, or else the run itself."""
    night = run.request.rechecks and run.path.parent / run.request.rechecks
    return open_run(night) if night and is_run(night) else run


def recheck_of(night: Path) -> Path | None:
    recheck = night.with_name(f"{night.name}.recheck")
    return recheck if is_run(recheck) else None


def latest_ordinary_run(runs: Path, warn: Warn) -> Path:
    """Return the latest run that is of interest to this user, or else the latest of all.

    Imports, finished experiments and other users' runs by hand are passed over.
    """
    for run in open_runs(reversed(list_runs(runs, warn)), warn):
        is_private = run.request.kind is Kind.RUN and run.user not in (None, current_user())
        is_over = run.is_experiment and run.state is State.COMPLETE
        if not (is_private or is_over or run.request.kind is Kind.IMPORT):
            refuse_if_in_the_future(run)
            return run.path
    return latest_run(runs, warn)


def refuse_if_in_the_future(run: StoredRun) -> None:
    """Refuse a run that was chosen by its date, if it would stay the latest whatever ran next."""
    if is_in_the_future(run.started):
        raise BenchError(
            f"{run.name} is dated in the future, so the order of the runs is not known. "
            "Name the runs that you mean, and check the clock of the machine that ran it."
        )


def open_run(path: Path) -> StoredRun:
    if not (path / MANIFEST).exists():
        return open_without_manifest(path, data_files(path))
    try:
        return from_manifest(path, load_manifest(path / MANIFEST))
    except Damaged as error:
        damage = f"{error} Only `bench report {path.name}` reads its .data files without it."
        run = open_without_manifest(path, data_files(path))
        return replace(run, state=State.INTERRUPTED, warnings=[damage], damage=damage)


def from_manifest(path: Path, manifest: Manifest) -> StoredRun:
    warnings: list[str] = []
    manifest = joined(path, manifest, warnings.append)
    state = manifest.state
    if state is State.RUNNING and not manifest.slurm and not is_held(path / LOCK):
        state = State.INTERRUPTED
    benchmarks = {
        name: _stored_benchmark(record, manifest) for name, record in manifest.benchmarks.items()
    }
    jobs = [
        StoredJob(**asdict(job), id=name, data=path / f"{name}.data")
        for name, job in manifest.jobs.items()
    ]
    machine = _machine_of_run(manifest, warnings.append)
    has_only_variants = all(benchmark.is_variant for benchmark in benchmarks.values())
    return StoredRun(
        name=path.name,
        path=path,
        state=state,
        started=manifest.started,
        machine=machine,
        benchmarks=benchmarks,
        jobs=jobs,
        warnings=warnings,
        request=upgrade.with_kind(manifest.request, path.name, has_only_variants=has_only_variants),
        parts=manifest.parts,
        user=manifest.user,
        machines=manifest.machines or {},
    )


def _machine_of_run(manifest: Manifest, warn: Warn) -> Machine:
    """Return the machine that stands for the run, which names every kind if its nodes differ."""
    kinds = Counter(node.describe() for node in (manifest.machines or {}).values())
    if len(kinds) <= 1:
        return manifest.machine
    warn("its nodes differ: " + "; ".join(f"{count} with {kind}" for kind, count in kinds.items()))
    mixed = f"(mixed: {' | '.join(sorted(kinds))})"
    return Machine(cpu=mixed, cpu_count=1, arch=manifest.machine.arch)


def _stored_benchmark(record: BenchmarkRecord, manifest: Manifest) -> StoredBenchmark:
    software = manifest.environments.get(record.environment or "", Software())
    return StoredBenchmark(**asdict(record), **asdict(software))
