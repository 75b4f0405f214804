"""Ways in which a side that stands for the past still reaches into today's working tree."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from benchbase.core.files import is_compiled, read_head
from benchbase.engine.kept_projects import ITSELF
from benchbase.engine.programs import programs_of
from benchbase.engine.workspace import Candidate
from benchbase.envs import toolchain
from benchbase.envs.repository import repository_of
from benchbase.envs.stamps import file_digest
from benchbase.experiments.commits import Commits
from benchbase.experiments.recipes import PROSE
from benchbase.experiments.uncommitted import is_a_program, is_in_a_data_folder
from benchbase.planning.variables import inherited_variables
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredBenchmark
from benchbase.suite.words import build_line, fill, render_argv

_ABSOLUTE_PATH = re.compile(r"""(?:(?<![\w.}/)~-])|(?<=-[IL]))/[^\s:;,"'`=()<>|&$*{}\[\]\\]+""")
_FOLDERS_OF_A_BASE = ("experiments", "venv", "data", "code", "cache", "extra", "guest", "runs")
_MOST_FILES = 5000
_MOST_NAMED = 3


def reached_by_commits(
    candidate: Candidate, commits: Commits, commit: str, other: str | None, read: Sequence[str]
) -> list[str]:
    """`other` is the opposite side's commit, if it has one. `read` are the files of their builds."""
    repository = commits.repository
    programs = programs_of(candidate.workspace.launch(candidate.benchmark))
    paths = _paths_into(repository.root, candidate, programs, [*map(Path, read), *commits.linked])
    if not paths and not programs:
        return []
    changed = set(repository.changed_files(commit, other or repository.find("HEAD") or commit))
    changed |= set() if other else repository.uncommitted()
    files = [repository.root / name for name in sorted(changed) if not PROSE.search(name)]
    return _notes(paths, repository.root, files) + _installed_copies(programs, files)


def _installed_copies(programs: dict[str, Path], changed: Sequence[Path]) -> list[str]:
    """Name each changed program of which the side runs a copy that it found along PATH."""
    names = {file.name for file in changed if file.is_file() and os.access(file, os.X_OK)}
    return [
        f"{word} changed, and both sides run the copy in {path.parent}; use {{code}}"
        for word, path in programs.items()
        if word in names and path not in changed
    ]


def reached_by_runs(
    candidate: Candidate, run: StoredBenchmark, other: StoredBenchmark | None
) -> list[str]:
    """`other` is what the opposite side's run recorded, if it has one."""
    if not run.entry.get("definition"):
        return []
    definition = Path(run.entry["definition"]).resolve()
    repository = repository_of(definition)
    root = repository.root if repository else definition
    programs = programs_of(candidate.workspace.launch(candidate.benchmark))
    paths = _paths_into(root, candidate, programs, [])
    if not paths:
        return []
    then, now = run.code or CodeRecord(), other.code if other else None
    if now:
        edited = {name for name, _ in then.files.items() ^ now.files.items()}
        is_one_state = then.commit == now.commit and not (then.modified or now.modified)
    else:
        edited = {name for name in then.files if _differs(definition / name, then.files[name])}
        is_one_state = not repository or (
            then.commit == repository.find("HEAD") and not repository.uncommitted()
        )
    changed = [definition / name for name in edited]
    # What else changed in the repository is not known, so the folder stands for it.
    return _notes(paths, root, changed if is_one_state else [*changed, root])


def _differs(path: Path, known: str) -> bool:
    return path.is_file() and file_digest(path) != known


def _notes(paths: dict[Path, str], root: Path, changed: Collection[Path]) -> list[str]:
    """Code can load any other file, so it counts whatever changed. Data counts if it changed."""
    notes = []
    for path, how in paths.items() if changed else ():
        has_changed = any(file.is_relative_to(path) for file in changed)
        # The programs that are found along PATH are among the paths themselves.
        if has_changed or (how != "PATH" and _holds_code(path, root)):
            notes.append(f"{how} leads both sides to {path} in the working tree; use {{code}}")
    return notes[:_MOST_NAMED]


def _paths_into(
    root: Path, candidate: Candidate, programs: dict[str, Path], others: Sequence[Path]
) -> dict[Path, str]:
    """Return each existing place under `root` that the side can get to, and what leads there."""
    base = candidate.workspace.base.root.resolve()
    ours = [base / name for name in _FOLDERS_OF_A_BASE]
    paths: dict[Path, str] = {}
    mentions = _mentions(candidate, programs, root)
    for path, how in [*mentions, *((path, "its code") for path in others)]:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(root) or any(map(real.is_relative_to, ours)):
            continue
        if os.path.exists(real) and not _is_in_an_environment(real, root):
            paths.setdefault(real, how)
    return paths


def _mentions(
    candidate: Candidate, programs: dict[str, Path], root: Path
) -> Iterator[tuple[Path, str]]:
    workspace, benchmark = candidate
    launch, code = workspace.launch(benchmark), workspace.code(benchmark)
    yield from ((path, f"the program {word}") for word, path in programs.items())

    words = [*benchmark.command, *render_argv(benchmark.argv), build_line(benchmark)]
    words += benchmark.service.command if benchmark.service else ()
    texts = {"its entry": "\n".join(fill(word, launch.placeholders()) for word in words)}
    for name, path in code.sources().items() if code else ():
        if is_a_program(path) and not is_compiled(path) and not is_in_a_data_folder(name):
            texts[name] = read_head(path)

    variables = launch.environment({})
    used = inherited_variables(variables, variables, ())
    used |= toolchain.build_variables("\n".join(texts.values()), variables)
    texts |= used | {name: variables[name] for name in benchmark.env if name in variables}

    # An editable install is a line in a file of the environment.
    prefixes = {launch.dirs.venv, *(path.parent.parent for path in programs.values())}
    for prefix in prefixes:
        for pattern in ("*.pth", "__editable__*.py", "*.egg-link"):
            for file in prefix.glob(f"lib*/python*/*-packages/{pattern}"):
                if os.access(file, os.R_OK) and ITSELF not in file.name:
                    texts[f"the editable install {file.name}"] = read_head(file)

    for how, text in texts.items():
        paths = _ABSOLUTE_PATH.findall(text)
        # The pattern ends at a space, which the working tree's own path may hold.
        paths += re.findall(rf"(?<![\w./-]){re.escape(str(root))}(?![\w.-])[\w./-]*", text)
        yield from ((Path(path), how) for path in dict.fromkeys(paths) if len(path) < 256)


def _is_in_an_environment(path: Path, root: Path) -> bool:
    folders = (folder for folder in (path, *path.parents) if root in folder.parents)
    signs = ("pyvenv.cfg", "conda-meta")
    return any(os.path.exists(folder / sign) for folder in folders for sign in signs)


def _holds_code(path: Path, root: Path) -> bool:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    files = [path] if path.is_file() else islice(inside, _MOST_FILES)
    return any(
        is_a_program(file) and not is_in_a_data_folder(str(file.relative_to(root)))
        for file in files
    )
