"""The base directory."""

import os
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.progress import Progress
from benchbase.core.records import Struct
from benchbase.core.secrets import Secrets
from benchbase.core.users import expanded, user_folder
from benchbase.store import sharing

_FOLDERS = "runs logs locks data venv code extra cache guest git nightly tuning experiments bundle"
_FOLDERS += " outbox"


class Base(Struct, frozen=True):
    root: Path
    runs: Path

    @classmethod
    def at(cls, given: str | None, runs: str | None = None) -> "Base":
        folder = expanded(given) if given else user_folder("data")
        if folder is None:
            raise BenchError(
                "There is no home directory to keep the base in. Name a folder with --base or "
                "BENCHBASE_BASE, or set HOME."
            )
        root = Path(os.path.abspath(folder))
        if ":" in str(root):
            raise BenchError(
                f"The base {root} holds ':', which PATH cannot. Choose another --base."
            )
        return cls(root, Path(os.path.abspath(runs or root / "runs")))

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def nightly(self) -> Path:
        return self.root / "nightly"

    @property
    def nightly_lock(self) -> Path:
        return self.locks / "nightly.lock"

    @property
    def bundle_lock(self) -> Path:
        """The lock that users of the base's code and data share, and `install --from` takes alone."""
        return self.locks / "bundle.lock"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def option(self) -> list[str]:
        """The words that name this base in another shell, which may lack this one's variables."""
        return [] if self.root == user_folder("data") else ["--base", str(self.root)]

    def create(self, progress: Progress) -> None:
        is_new = not self.root.exists()
        try:
            for folder in (self.runs, self.logs, self.locks, self.root / "data"):
                folder.mkdir(parents=True, exist_ok=True)
            if sharing.is_shared(self.root):
                self._open_to_group()
        except OSError as error:
            raise BenchError(
                f"Cannot make the base directory {self.root}: {error.strerror}. "
                "Choose another with --base."
            ) from None
        if is_new:
            progress.note(f"Made the base directory {self.root}")

    def _open_to_group(self) -> None:
        """Give the root and each folder in it an ACL, since the root may be an administrator's."""
        sharing.open_to_group(self.root)
        for folder in (self.root / name for name in _FOLDERS.split()):
            folder.mkdir(exist_ok=True)
            sharing.open_to_group(folder)


class Context(Struct):
    """Where a command works and whom it tells. It is made once, and passed down."""

    base: Base
    progress: Progress
    secrets: Secrets
