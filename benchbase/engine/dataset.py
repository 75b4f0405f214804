"""The size of a benchmark's dataset, and a fingerprint that tells when it has changed."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from benchbase.core.files import digest
from benchbase.engine.workspace import Workspace
from benchbase.store.manifest import Dataset
from benchbase.store.prepared import content_of, read_record, record_path, version_of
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
    """Return its size, and a fingerprint of every name and size and of the first files' starts."""
    path = dataset_path(workspace, benchmark)
    if path is None:
        return None
    if not path.exists():
        workspace.progress.warn(f"{benchmark.name}: the dataset {path} is not there after prepare.")
        return None
    file_count = 0
    size_bytes = 0
    fingerprint = hashlib.sha256()
    for file in _files_in_order(path):
        if not file.is_file() or file.parent.name == ".prepared":
            continue
        file_count += 1
        size_bytes += file.stat().st_size
        fingerprint.update(b"%b %d" % (os.fsencode(file.name), size_bytes))
        if file_count <= _SAMPLED_FILES and os.access(file, os.R_OK):
            with file.open("rb") as stream:
                fingerprint.update(stream.read(_SAMPLED_BYTES))
    return Dataset(str(path), file_count, size_bytes, fingerprint.hexdigest()[:16])


def _files_in_order(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders.sort()
        for name in sorted(names):
            yield Path(folder, name)


def prepared_fingerprint(workspace: Workspace, benchmark: Benchmark) -> str | None:
    """Return a fingerprint of what its preparation made, unless its `dataset` says what counts."""
    if benchmark.dataset or not benchmark.definition:
        return None
    dirs = workspace.dirs(benchmark)
    files = []
    for name, recorded in read_record(record_path(dirs.data, benchmark.name)).contents.items():
        path = dirs.base / name
        content = recorded if version_of(path) == recorded.version else content_of(path)
        if content.version:  # an experiment prepares in other folders, so only the name counts
            files.append((path.name, content.digest))
    return digest(sorted(files)) if files else None
