"""A run's code and local projects, put back as they were."""

import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.envs import linked_data, projects
from benchbase.envs.checkout import check_out
from benchbase.envs.repository import repository_of
from benchbase.envs.stamps import file_digest
from benchbase.experiments.stand_ins import copy_stand_in
from benchbase.store.code import restore_code
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredRun


def _as_committed(folder: Path, code: CodeRecord, scratch: Path) -> Path:
    """Return where the folder is as its commit has it. That path does not exist if git cannot tell."""
    tree = scratch / "kept" / digest(code.commit)
    with suppress(BenchError):
        if (repository := repository_of(folder)) and (commit := repository.find(code.commit or "")):
            if not tree.exists():
                check_out(repository.root, commit, tree)
            return tree / folder.resolve().relative_to(repository.root)
    return scratch / "nowhere"


def restored_code(run: StoredRun, name: str, scratch: Path) -> tuple[Path, list[str]]:
    """Put a benchmark's code back. Return its folder, and the files that are missing from it."""
    code, definition = run.benchmarks[name].code, Path(run.benchmarks[name].entry["definition"])
    assert code and code.hash
    folder = scratch / "source" / digest(code.files)
    restore_code(run.path, code.hash, folder)
    # A run that came from elsewhere must not make us write outside the folder.
    names = [file for file in code.files if ".." not in PurePath(file).parts and file[:1] != "/"]
    missing = [file for file in names if file_digest(folder / file) != code.files[file]]

    def take_from(place: Path) -> None:
        for file in [file for file in missing if file_digest(place / file) == code.files[file]]:
            copy_stand_in(place / file, folder / file)
            missing.remove(file)

    for file in list(missing):
        target = (definition / file).resolve()
        is_linked = target.exists() and not target.is_relative_to(definition.resolve())
        if is_linked and linked_data.data_digest(target, run.path) == code.files[file]:
            if not (folder / file).exists():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).symlink_to(target)
            missing.remove(file)
    take_from(definition)
    if missing and code.commit:
        take_from(_as_committed(definition, code, scratch))
    return folder, [file for file in missing if not file.startswith(".git")]


def restored_project(
    run: StoredRun, name: str, package: str, code: Path, scratch: Path
) -> Path | None:
    """Put a project back from the run, or find the same sources. `code` is the restored code."""
    stored = run.benchmarks[name]
    path, definition = (
        projects.local_path(stored.sources[package]),
        Path(stored.entry["definition"]),
    )
    assert path
    folder = scratch / "projects" / digest([str(run.path), name, package])
    kept = stored.projects.get(package)
    if kept and kept.hash:
        restore_code(run.path, kept.hash, folder)
        if projects.digest_of(folder) != kept.hash:
            is_unchanged = path.is_dir() and projects.digest_of(path) == kept.hash
            other = path if is_unchanged else _as_committed(path, kept, scratch)
            return other if other.is_dir() and projects.digest_of(other) == kept.hash else None
    elif path.is_relative_to(definition.resolve()):  # before runs kept projects, it was in the code
        if not (inside := code / path.relative_to(definition.resolve())).is_dir():
            return None
        shutil.copytree(inside, folder, dirs_exist_ok=True)
    else:
        return None
    if projects.asks_git(folder):  # without git, such a build looks where a source archive has it
        facts = f"Metadata-Version: 2.1\nName: {package}\nVersion: {stored.packages[package]}\n"
        (folder / "PKG-INFO").write_text(facts)
    return folder
