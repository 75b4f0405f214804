"""Keeping secrets out of the files that a job wrote, which its run keeps under work/."""

import os
from contextlib import suppress
from pathlib import Path

from benchbase.core import credential_files, ownership
from benchbase.core.text import listed
from benchbase.engine.workspace import Workspace
from benchbase.store import withheld


def remove_secrets(workspace: Workspace, run: Path, folder: Path) -> None:
    """Mask the texts in a job's folder, drop its links to secrets, and withhold other files."""
    secrets = workspace.secrets
    names = _file_names(folder)
    credential_files.learn_from_credentials(secrets, folder, names)
    binaries = []
    for name in names:
        path = folder / name
        with suppress(OSError):  # a container's root may own it
            if not path.is_file():
                continue
            if path.is_symlink():
                if credential_files.holds_a_secret(name, path, secrets):
                    ownership.remove(path)
            elif credential_files.can_be_masked(path):
                credential_files.mask_in_place(path, secrets)
            else:
                binaries.append(name)
    # These come last, since the texts may have shown more values to look for.
    _withhold_those_with_secrets(workspace, run, folder, binaries)


def _file_names(folder: Path) -> list[str]:
    names = []
    for parent, _, files in os.walk(folder):
        names += [os.path.relpath(os.path.join(parent, file), folder) for file in files]
    return sorted(names)


def _withhold_those_with_secrets(
    workspace: Workspace, run: Path, folder: Path, names: list[str]
) -> None:
    base = workspace.base.root
    moved = []
    for name in names:
        path = folder / name
        try:
            if credential_files.binary_holds_a_secret(path, workspace.secrets):
                withheld.withhold(base, run, path)
                moved.append(name)
        except (OSError, ownership.NotOurs) as error:
            workspace.progress.warn(f"{path} may hold a secret, and stays in the run: {error}")
    if moved:
        place = withheld.folder_of(base, run) / folder.relative_to(run)
        workspace.progress.note(
            f"{folder.name} wrote a secret that cannot be masked into {listed(moved, 5)}. "
            f"Such files are kept outside the run, in {place}."
        )
