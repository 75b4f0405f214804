"""The folder that each job starts in: a clean copy of the installed code, lent for one attempt."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from benchbase.core import interrupts, job_marks, ownership
from benchbase.core.errors import PhaseError
from benchbase.core.folder_copy import FolderCopy
from benchbase.core.records import asdict
from benchbase.engine.workspace import Workspace
from benchbase.engine.written_files import remove_secrets
from benchbase.envs import linked_data
from benchbase.metrics.sources import result_files
from benchbase.store.locks import Lock
from benchbase.store.sharing import share
from benchbase.suite.model import Benchmark, DirSettings

_NAME = re.compile(r".+\.job\d+")
_MOST_KEPT = 16  # the installed folders whose copies wait for their next job


class JobFolders:
    """The copies of one run. They are used again, so an input is copied once for all repeats."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._idle: dict[Path, list[FolderCopy]] = {}  # by installed folder, the latest used last
        self._unshared: set[Path | None] = set()  # where jobs write to their large files
        self._data_sets: dict[Path, linked_data.Listing] = {}  # as the first job met each

    @contextmanager
    def lent(
        self,
        workspace: Workspace,
        benchmark: Benchmark,
        job_id: str,
        beside: Sequence[FolderCopy] = (),
    ) -> Iterator[FolderCopy | None]:
        """Yield a clean folder, and then move what was written there to `work/JOB` in the run.

        `beside` are the folders of the jobs that will run at the same time.
        """
        if _runs_in_place(workspace, benchmark):
            yield None
            return
        installed = workspace.dirs(benchmark).code
        kept = self._run / "work" / job_id
        for data_set in _data_sets(workspace, benchmark):
            if data_set not in self._data_sets:
                self._data_sets[data_set] = linked_data.listing(data_set, workspace.base.root)
        ownership.discard(kept)  # of an earlier attempt
        copy = self._clean_copy(workspace, benchmark, beside)
        try:
            yield copy
        finally:
            with interrupts.deferred():
                if _keep_what_was_written(workspace, copy, self._run, kept):
                    self._keep_for_later(installed, copy)
                else:
                    _discard(copy)

    def _clean_copy(
        self, workspace: Workspace, benchmark: Benchmark, beside: Sequence[FolderCopy]
    ) -> FolderCopy:
        installed = workspace.dirs(benchmark).code
        idle = self._idle.get(installed, [])
        copy = idle.pop() if idle else None
        try:
            if not (copy and copy.path.is_dir()):
                copy = _new_copy(workspace, benchmark, self._run)
            copy.refresh(self._lender_for(copy, beside))
        except BaseException as error:
            if copy:
                _discard(copy)
            if isinstance(error, PermissionError):
                raise PhaseError(
                    f"Cannot copy {installed} for a job: {error.filename}: {error.strerror}. "
                    "Mend its permissions."
                ) from None
            raise
        return copy

    def _lender_for(self, copy: FolderCopy, beside: Sequence[FolderCopy]) -> FolderCopy | None:
        """Return a copy whose large files this one may share."""
        if copy.original in self._unshared:
            return None
        return next((other for other in beside if other.original == copy.original), None)

    def _keep_for_later(self, installed: Path, copy: FolderCopy) -> None:
        self._idle[installed] = [*self._idle.pop(installed, []), copy]
        for oldest in list(self._idle)[:-_MOST_KEPT]:
            self._drop(oldest)

    def _drop(self, installed: Path) -> None:
        for copy in self._idle.pop(installed, []):
            _discard(copy)

    def stop_sharing(self, copies: Sequence[FolderCopy]) -> None:
        """From now on, each job of these copies' benchmarks has its large files to itself."""
        for original in {copy.original for copy in copies if copy.original}:
            self._unshared.add(original)
            self._drop(original)

    def changed_data_set(self, workspace: Workspace, benchmark: Benchmark) -> str | None:
        """Return why a job cannot be trusted, if a linked data set changed during the run."""
        for data_set in _data_sets(workspace, benchmark):
            now = linked_data.listing(data_set, workspace.base.root)
            name = linked_data.first_difference(self._data_sets.get(data_set, now), now)
            if name is not None:
                return (
                    f"did not have the same input as other jobs, since {data_set / name} changed "
                    "during the run. A linked data set is not copied, so write to the working "
                    "folder instead, or to $BENCHBASE_DIR_EXTRA what later jobs should find"
                )
        return None

    def close(self) -> None:
        with interrupts.deferred():
            for installed in list(self._idle):
                self._drop(installed)


def as_installed(text: str, folder: str) -> str:
    """Put the installed folder's path for a job's, which must not get into a metric's name."""
    return text.replace(folder, folder.rpartition(".")[0]) if _NAME.fullmatch(folder) else text


def _data_sets(workspace: Workspace, benchmark: Benchmark) -> list[Path]:
    """Return its linked data sets, without links to the folders where jobs may keep things."""
    code, dirs = workspace.code(benchmark), workspace.dirs(benchmark)
    lasting = [folder.resolve() for folder in (dirs.data, dirs.extra, dirs.cache)]
    targets = code.link_targets() if code else []
    return [target for target in targets if not any(map(target.is_relative_to, lasting))]


def _has_no_code(benchmark: Benchmark) -> bool:
    return benchmark.definition is None and benchmark.dirs.code == DirSettings().code


def _runs_in_place(workspace: Workspace, benchmark: Benchmark) -> bool:
    """Tell whether it is a bare command in a folder of the user's, such as a disk to measure."""
    if benchmark.definition or _has_no_code(benchmark) or result_files(benchmark):
        return False
    return not ownership.lies_in_our_folder(workspace.dirs(benchmark).code)


def _new_copy(workspace: Workspace, benchmark: Benchmark, run: Path) -> FolderCopy:
    """Return an empty copy on the installed folder's file system, if possible at its depth."""
    dirs = workspace.dirs(benchmark)
    is_ours = ownership.lies_in_our_folder(dirs.code)
    if dirs.base in dirs.code.parents and (is_ours or _has_no_code(benchmark)):
        parent = dirs.code.parent
    elif is_ours:
        parent = dirs.code
    else:
        parent = dirs.base / "code"
    lasting = {*asdict(dirs).values(), parent, run}

    def is_linked(folder: Path) -> bool:
        if folder in lasting or (folder.parent == parent and _NAME.fullmatch(folder.name)):
            return True
        return (folder.name == ".git" and not is_ours) or os.path.exists(folder / "pyvenv.cfg")

    with Lock(workspace.base.locks / "job-folders.lock", workspace.progress) as lock:
        lock.take(None)
        path = _new_folder(parent, dirs.code.name)
    return FolderCopy(None if _has_no_code(benchmark) else dirs.code, path, is_linked)


def _new_folder(parent: Path, name: str) -> Path:
    """Take the first free number. The path is then the same in most runs, as caches want it."""
    parent.mkdir(parents=True, exist_ok=True)
    taken = set(filter(_NAME.fullmatch, os.listdir(parent)))
    for other in taken.copy():
        if job_marks.is_abandoned(parent / other):
            ownership.discard(parent / other)
            taken.remove(other)
    for number in itertools.count():
        folder = parent / f"{name}.job{number}"
        if folder.name not in taken:
            with suppress(FileExistsError):  # another node was quicker
                folder.mkdir()
                break
    job_marks.mark(folder)
    return folder


def _discard(copy: FolderCopy) -> None:
    with suppress(OSError):
        ownership.remove(copy.path, also_ours=[copy.path])  # a job may have removed the mark


def _keep_what_was_written(workspace: Workspace, copy: FolderCopy, run: Path, kept: Path) -> bool:
    """Move what the job wrote into `kept`, and tell whether the copy can serve another job."""
    if not copy.path.is_dir():
        return False
    try:
        job_marks.mark(copy.path)
        copy.move_out(kept)
    except OSError as error:
        workspace.progress.warn(f"Not all that {kept.name} wrote could be kept: {error}.")
        return False
    finally:
        remove_secrets(workspace, run, kept)
        share(workspace.base.root, kept)
    return True
