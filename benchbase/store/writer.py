"""Writing a run directory. docs/run-format.md describes it."""

import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets
from benchbase.core.text import name_problem
from benchbase.core.users import expanded
from benchbase.core.verdicts import Status
from benchbase.store import documents
from benchbase.store.manifest import LOCK, MANIFEST, Manifest, State

_WORDS = "alder basalt cedar dune ember fjord garnet heron indigo juniper kelp larch maple nettle"
_WORDS += " onyx pine quartz reed slate thyme umber violet willow yarrow zinc"
_MOST_TIME_SAVING = 0.02  # as a share of a run's time, however large its manifest
# An old attempt's events are not named .data, so that no reader counts them.
_LOGS = {"data": "jsonl", "stderr": "stderr", "stdout": "stdout"}


def new_run_path(runs: Path, name: str | None) -> Path:
    now = time.strftime("%Y-%m-%d_%H:%M:%S")
    if name is None:
        # Three, since commands that start in one second choose before either has made its run.
        return runs / f"{'-'.join(random.Random().sample(_WORDS.split(), 3))}.{now}"
    if name.startswith(("/", "./", "~/")) and ".." not in Path(name).parts:
        path = expanded(name).absolute()
        runs, name = path.parent, path.name
    if problem := name_problem(name):
        raise BenchError(f"'{name[:200]}' cannot name a run: {problem}. Choose a plain name.")
    return runs / name.replace("{time}", now)


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise BenchError(
            f"The run {path} already exists. Choose another name, or finish it with "
            f"--resume {path.name}."
        )


def unused_run_path(runs: Path, name: str | None) -> Path:
    path = new_run_path(runs, name)
    refuse_existing(path)
    return path


class RunWriter:
    """The one writer of a manifest: the run's own, or that of a part."""

    def __init__(
        self, path: Path, manifest: Manifest, secrets: Secrets, manifest_path: Path | None = None
    ) -> None:
        self.path = path
        self.manifest = manifest
        self.secrets = secrets
        self.manifest_path = manifest_path or path / MANIFEST
        self._next_save = 0.0
        self._unsaved = False

    @classmethod
    def create(
        cls,
        path: Path,
        manifest: Manifest,
        secrets: Secrets,
        files: Mapping[str, bytes] | None = None,
    ) -> "RunWriter":
        """Make a run's directory. It appears with its manifest and these files, or not at all."""
        refuse_existing(path)
        draft = path.with_name(f".{os.urandom(6).hex()}.new")
        try:
            cls(draft, manifest, secrets).save()
            (draft / LOCK).touch()
            for name, content in (files or {}).items():
                (draft / name).write_bytes(content)
            ownership.move(draft, path)
        except (OSError, ownership.NotOurs):
            refuse_existing(path)
            raise
        finally:
            with suppress(OSError):  # a full disk may have refused its manifest
                ownership.remove(draft, also_ours=[draft])
        return cls(path, manifest, secrets)

    def save(self) -> None:
        began = time.monotonic()
        documents.save(self.manifest_path, self.manifest, self.secrets)
        self._next_save = began + (time.monotonic() - began) / _MOST_TIME_SAVING
        self._unsaved = False

    def changed(self) -> None:
        self._unsaved = True
        self.save_if_due()

    def save_if_due(self) -> None:
        """Save unless that was done just now. Meanwhile, each .data file has its job's status."""
        if self._unsaved and time.monotonic() >= self._next_save:
            self.save()

    def finish(self, state: State) -> None:
        self.manifest.state = state
        self.manifest.ended = time.time()
        self.save()

    def file(self, job_id: str, kind: str) -> Path:
        return self.path / f"{job_id}.{kind}"

    def begin_attempt(self, job_id: str) -> None:
        """Give the job three empty files. Those of an earlier attempt move to attempts/."""
        attempts = self.path / "attempts"
        earlier = 0
        while (attempts / f"{job_id}.try{earlier + 1}.stdout").exists():
            earlier += 1
        if self.file(job_id, "stdout").exists():
            earlier += 1
        for kind, suffix in _LOGS.items():
            if (current := self.file(job_id, kind)).exists():
                attempts.mkdir(exist_ok=True)
                ownership.move(current, attempts / f"{job_id}.try{earlier}.{suffix}")
            current.touch()
        record = self.manifest.jobs[job_id]
        record.status = Status.RUNNING
        record.message = None
        record.attempt = earlier + 1
