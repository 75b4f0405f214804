"""The size of a benchmark's dataset, and a fingerprint that tells when it has changed."""

import hashlib
import os
from pathlib import Path

from benchbase.engine.workspace import Workspace
from benchbase.store.manifest import Dataset
from benchbase.suite.model import Benchmark
from benchbase.suite.words import fill

_SAMPLED_FILES = 200
_SAMPLED_BYTES = 64 * 1024


def dataset_path(workspace: Workspace, benchmark: Benchmark) -> Path | None:
    launch = workspace.launch(benchmark)
    if benchmark.dataset is None:
        return None
    return launch.dirs.code / fill(benchmark.dataset, launch.placeholders())


def measure_dataset(workspace: Workspace, benchmark: Benchmark) -> Dataset | None:
    """The fingerprint covers every name and size, and the start of the first files."""
    if (path := dataset_path(workspace, benchmark)) is None:
        return None
    if not path.exists():
        workspace.progress.warn(f"{benchmark.name}: the dataset {path} is not there after prepare.")
        return None
    files, size_bytes, fingerprint = 0, 0, hashlib.sha256()
    folders = [("", [], [str(path)])] if path.is_file() else os.walk(path)
    for folder, inner, names in folders:
        inner.sort()
        for file in (Path(folder, name) for name in sorted(names)):
            if file.is_file() and file.parent.name != ".prepared":
                files += 1
                size_bytes += file.stat().st_size
                fingerprint.update(b"%b %d" % (os.fsencode(file.name), size_bytes))
                if files <= _SAMPLED_FILES and os.access(file, os.R_OK):
                    with file.open("rb") as stream:
                        fingerprint.update(stream.read(_SAMPLED_BYTES))
    return Dataset(str(path), files, size_bytes, fingerprint.hexdigest()[:16])
