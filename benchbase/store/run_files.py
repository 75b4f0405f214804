"""Which files in a run's folder benchbase made, and which a user has added."""

import os
import re
from pathlib import Path

from benchbase.core import ownership
from benchbase.store.documents import Damaged
from benchbase.store.manifest import MANIFEST, load_manifest

_OF_THE_RUN = re.compile(
    r"(manifest|tuning|ab|bisect|findings|profile|profile\.speedscope|aoe_result\..*)\.json"
    r"|torch\.trace\.json\.gz|.+\.\d+\.(data|stdout|stderr)|.+\.service\.(.+\.)?\d+\.log"
    r"|attempts/.+\.try\d+\.(stdout|stderr|jsonl)|code/\w+\.zip"
    r"|(slurm|ssh)/(suite\.saved|[^/]+\.(json|log))"
)
# Our locks and drafts, what a killed command left, and what file systems and file managers leave.
_PASSING = re.compile(
    r"\.(lock|.*\.spool|[0-9a-f]{12,16}(\.tmp)?|nfs[0-9a-f]+|DS_Store|made-by-benchbase)|.*\.lock"
)
_WRITTEN_LAST = (MANIFEST, "*.data", "slurm/*.json", "ssh/*.json")
_CLOCK_SKEW_S = 5
# The runs of a profile and of an experiment's batches lie in these.
_NESTED = re.compile(r"^(profiles|batches)/(.+?/)??(?=(attempts|code|slurm|ssh|work)/|[^/]+$)")


def is_a_copy(run: Path) -> bool:
    """Say whether a run of ours was copied or renamed, since its manifest has another name."""
    try:
        return ownership.is_our_run(run) and load_manifest(run / MANIFEST).run != run.name
    except (Damaged, OSError):
        return False


def is_a_runs_own(file: Path) -> bool:
    """Say whether benchbase stored this file as part of a run."""
    return any(
        _OF_THE_RUN.fullmatch(str(file.relative_to(folder))) and ownership.is_our_run(folder)
        for folder in file.parents[:2]
    )


def added_files(run: Path) -> list[str]:
    """Return the paths in a run of the files that neither benchbase nor its jobs wrote."""
    added = []
    for parent, folders, files in os.walk(run):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        folders[:] = [name for name in folders if not _is_written_freely(Path(parent, name), run)]
        for name in (*files, *links):
            path = str(Path(parent, name).relative_to(run))
            if not (_PASSING.fullmatch(name) or _OF_THE_RUN.fullmatch(_NESTED.sub("", path))):
                added.append(path)
    return sorted(added + _added_to_job_folders(run))


def _added_to_job_folders(run: Path) -> list[str]:
    """Return the files in the jobs' own folders that were put there after the run had ended."""
    records = [file.lstat() for pattern in _WRITTEN_LAST for file in run.glob(pattern)]
    written = max((status.st_mtime for status in records), default=0) + _CLOCK_SKEW_S
    # A file that is moved here, or copied with its dates, keeps its old time of modification.
    touched = max((status.st_ctime for status in records), default=0) + _CLOCK_SKEW_S
    files = {file: file.lstat() for file in run.glob("work/*/**/*") if not file.is_dir()}
    return [
        str(file.relative_to(run))
        for file, status in files.items()
        if status.st_mtime > written or status.st_ctime > touched
    ]


def _is_written_freely(folder: Path, run: Path) -> bool:
    """Say whether it is a job's own folder, or a temporary one of ours."""
    is_of_a_job = folder.parent.name == "work" and folder.parent != run
    return (
        is_of_a_job or bool(_PASSING.fullmatch(folder.name)) or (folder / ownership.MARK).exists()
    )
