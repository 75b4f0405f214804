"""Source files as a bundle holds them: credentials left out, and other secrets masked."""

import re
import shutil
from pathlib import Path

from benchbase.core.credential_files import (
    archive_holds_a_secret,
    fit_to_share,
    holds_a_secret,
    is_credential,
)
from benchbase.core.files import digest
from benchbase.store.base import Context
from benchbase.store.bundle import FOLDER

_FOR_INSTALLERS = re.compile(r"requirements.*\.(in|txt)|pyproject\.toml|uv\.(toml|lock)|METADATA")


def is_for_installers(path: Path) -> bool:
    """Tell whether a file says where packages come from, which a bundle's wheels have settled."""
    return bool(_FOR_INSTALLERS.fullmatch(path.name))


def withheld_link(source: Path) -> str:
    """Return the link in a bundle that leads to where a file with a secret belongs."""
    return f"{FOLDER}/withheld/{digest(str(source))}"


def _warn_of_leaving_out(context: Context, origin: str) -> None:
    context.progress.warn(f"Left out {origin}, which may hold a secret.")


def shared_content(context: Context, name: str, content: bytes, origin: str) -> bytes | None:
    """Return what a bundle may hold of a file, with a warning unless that is all of it."""
    shared = fit_to_share(name, content, context.secrets)
    if shared is None:
        _warn_of_leaving_out(context, origin)
    elif shared != content and not is_for_installers(Path(name)):
        context.progress.warn(f"{origin} holds a secret, which is masked in the bundle.")
    return shared


def place_source(context: Context, name: str, source: Path, target: Path) -> bool:
    """Put a file into the tree that is packed, and tell whether it is there as it was."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # A large file is otherwise taken for data, but a bundle has the time to look into an archive.
    stays_behind = is_credential(name)
    if not stays_behind:
        with source.open("rb") as file:
            stays_behind = archive_holds_a_secret(name, file, context.secrets)
    if stays_behind:
        _warn_of_leaving_out(context, str(source))
        return False
    if not holds_a_secret(name, source, context.secrets):
        target.symlink_to(source)
        return True
    shared = shared_content(context, name, source.read_bytes(), str(source))
    if shared is not None:
        target.write_bytes(shared)
        shutil.copymode(source, target)
    return False
