"""The size of a benchmark's dataset, and a fingerprint that tells when it has changed."""

import hashlib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchbase.core.files import digest, read_head
from benchbase.engine.workspace import Workspace
from benchbase.envs.file_versions import content_version
from benchbase.store.manifest import Dataset
from benchbase.store.prepared import makers
from benchbase.suite.model import Benchmark
from benchbase.suite.words import fill

_SAMPLED_FILES = 200
_SAMPLED_BYTES = 64 * 1024
_WHOLLY_READ_BYTES = 32 * 2**20
_MOST_PREPARED_FILES = 2000
_LOGS = (".log", ".lock", ".pyc", ".metadata")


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


def prepared_fingerprint(workspace: Workspace, benchmark: Benchmark) -> str | None:
    """Return a fingerprint of what its preparation made, unless its `dataset` says what counts.

    Every run takes it, so only the first files are read whole, and the next ones by their start.
    """
    if benchmark.dataset or not benchmark.definition:
        return None
    dirs = workspace.dirs(benchmark)
    items = sorted(path for path, names in makers(dirs).items() if benchmark.name in names)
    # Logs and locks differ after each preparation, although the data does not.
    files = (file for item in items for file in _files_in(item) if file.suffix not in _LOGS)
    versions, room_bytes = [], _WHOLLY_READ_BYTES
    for number, file in enumerate(islice(files, _MOST_PREPARED_FILES)):
        size_bytes, content = file.stat().st_size, None
        if size_bytes <= room_bytes:
            room_bytes -= size_bytes
            content = content_version(file)
        elif number < _SAMPLED_FILES and os.access(file, os.R_OK):
            content = digest(read_head(file, _SAMPLED_BYTES))
        versions.append([file.name, size_bytes, content])
    return digest(versions) if versions else None


def _files_in(item: Path) -> Iterator[Path]:
    if item.is_file():
        yield item
    for folder, inner, names in os.walk(item):
        inner.sort()
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))
