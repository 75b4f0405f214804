"""The copy of a benchmark's code that a run keeps, so that it can be rebuilt anywhere."""

import os
import stat
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePath

from benchbase.core import limits, ownership
from benchbase.core.credential_files import fit_to_share, is_credential
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets


def _archive(run: Path, key: str) -> Path:
    return run / "code" / f"{PurePath(key).name}.zip"


def keep_code(run: Path, key: str, folder: Path, names: Iterable[str], secrets: Secrets) -> None:
    """Mask secrets, and leave out hidden files, credentials and the largest past the limit."""
    if (path := _archive(run, key)).exists():
        return
    path.parent.mkdir(exist_ok=True)
    room = limits.KEPT_CODE_BYTES
    shown = (name for name in names if "/." not in f"/{name}" and not is_credential(name))
    with ownership.drafted(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for size, name in sorted(((folder / name).stat().st_size, name) for name in shown):
            room -= size
            if room < 0:
                break
            content = fit_to_share(name, (folder / name).read_bytes(), secrets)
            # A password that is a plain word cannot be masked without harm to the code.
            if content is not None and not secrets.values_occur_in(content):
                member = zipfile.ZipInfo.from_file(folder / name, name, strict_timestamps=False)
                archive.writestr(member, content, zipfile.ZIP_DEFLATED)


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
            stored_mode = member.external_attr >> 16
            is_executable = stored_mode & stat.S_IXUSR or member.is_dir()
            os.chmod(archive.extract(member, folder), 0o755 if is_executable else 0o644)
