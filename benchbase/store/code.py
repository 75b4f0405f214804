"""The copy of a benchmark's code that a run keeps, so that it can be rebuilt anywhere."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePath

from benchbase.core import limits, ownership
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets

_KEYS = (".pem", ".key", ".p12")


def is_a_key(path: Path) -> bool:
    """By its name, which is one that credentials are usually kept under."""
    return path.suffix in _KEYS or path.name in (
        ".env",
        ".netrc",
        ".pypirc",
        "token",
        "stored_tokens",
    )


def _archive(run: Path, key: str) -> Path:
    return run / "code" / f"{PurePath(key).name}.zip"


def keep_code(run: Path, key: str, folder: Path, names: Iterable[str], secrets: Secrets) -> None:
    """Leaves out hidden files, keys, whatever holds a known secret, and the largest past the limit."""
    if (path := _archive(run, key)).exists():
        return
    path.parent.mkdir(exist_ok=True)
    room = limits.KEPT_CODE_BYTES
    shown = (n for n in names if "/." not in f"/{n}" and not n.endswith(_KEYS))
    with (
        ownership.drafted(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for size, name in sorted(((folder / name).stat().st_size, name) for name in shown):
            if (room := room - size) < 0:
                break
            if not secrets.occur_in((folder / name).read_bytes()):
                archive.write(folder / name, name)


def check_code(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.KEPT_CODE_BYTES:
                raise zipfile.BadZipFile("it is larger than any that benchbase writes")
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"{member} fails its checksum")
    except (zipfile.BadZipFile, zlib.error) as error:
        raise BenchError(f"{path} is damaged ({error}). Copy the run again.") from None


def restore_code(run: Path, key: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := _archive(run, key)).exists():
        return
    check_code(path)
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            runs = member.external_attr >> 16 & 0o100
            os.chmod(archive.extract(member, folder), 0o755 if runs or member.is_dir() else 0o644)
