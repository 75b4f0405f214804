"""What a commit's checkout takes from the working tree: a newer benchmark, and its data.

Nothing that was made from today's sources may stand in for the commit's own, so of the files that
git ignores only data is taken.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from benchbase.core.files import is_compiled, read_head
from benchbase.core.records import Struct
from benchbase.engine.workspace import Candidate
from benchbase.envs import projects
from benchbase.envs.repository import Repository
from benchbase.experiments.stand_ins import copy_stand_in

_LOCK = re.compile(r"(uv|poetry|pdm|Pipfile|requirements)\.lock|pylock\..*toml")
_DATA_FOLDER = re.compile(r"(?i)(.*[-_])?(data|datasets?|inputs?|corpus|weights|checkpoints)")
_DATA_FILE = re.compile(
    r"(?i).*\.(bin|dat|raw|csv|tsv|txt|jsonl?|xml|parquet|arrow|feather|np[yz]|h5|hdf5|nc|mat|pkl"
    r"|db|sqlite3?|tfrecords?|pth?|ckpt|safetensors|gguf|onnx|jpe?g|png|wav|flac|mp[34]"
    r"|tar|t?gz|zip|xz|bz2|zst)"
)
_PROGRAM_FILE = re.compile(
    r".*\.(pyc|sh|pl|rb|lua|jl|R|[cm]?js|wasm|jar|class|ptx|cubin|fatbin|whl)"
)
_BUILD_FOLDER = re.compile(r"\..*|_?(cmake-)?build([-_.].*)?|dist|target|out|obj|node_modules")


class Additions(Struct):
    """The names of the benchmark's files that a commit lacked."""

    copied: list[str] = []  # its scripts, and files that git neither tracks nor ignores
    withheld: list[str] = []  # they may have been built from today's sources


def add_uncommitted(
    today: Candidate,
    repository: Repository,
    tree: Path,
    moved: Callable[[Path], Path],
    kept_code: Path | None,
) -> Additions:
    """Complete the checkout `tree`. `moved` gives the place there of a path of the working tree.

    `kept_code` is a stored run's code, whose files come before today's.
    """
    workspace, benchmark = today
    code, definition = workspace.code(benchmark), benchmark.definition
    assert code and definition
    scripts = {benchmark.main, "prepare.py", "voirfile.py", *benchmark.command}
    script_folders = {Path(script).parent for script in scripts}
    is_new = not moved(definition).is_dir()
    untracked, ignored = repository.untracked(), repository.ignored()
    additions = Additions()
    for name, source in code.sources_and_data().items():
        if link := _linked_folder(source, name, untracked, ignored):
            _link(moved(link.parent) / link.name, moved(link), tree)
        place = source.parent.resolve() / source.name
        copy = moved(source.parent) / source.name
        if not _is_free(copy, tree):
            continue
        # A new file in the library could hide one of the commit's.
        is_library = Path(name).parent not in script_folders and any(
            projects.holds_packages(definition / above) for above in Path(name).parents
        )
        is_a_helper = place in untracked and not is_library and not _LOCK.fullmatch(name)
        is_a_script = name in scripts or f"./{name}" in scripts
        is_ignored = _is_among(place, ignored)
        kept = kept_code / name if kept_code else source
        original = kept if kept.is_file() else source
        if not is_new and (is_ignored or place in untracked) and is_compiled(source):
            additions.withheld.append(name)
        elif is_new or is_a_helper or is_a_script:
            copy_stand_in(original, copy)
            additions.copied.append(name)
        elif is_ignored and not is_library and _is_data(name, source, bool(benchmark.build)):
            _link(copy, original, tree)
        elif is_ignored:
            additions.withheld.append(name)
    return additions


def _linked_folder(
    source: Path, name: str, untracked: set[Path], ignored: set[Path]
) -> Path | None:
    """Return the link on the way to a file, such as `data`, if it is one that git does not track."""
    for folder in reversed(source.parents[: len(Path(name).parts) - 1]):
        if folder.is_symlink():
            link = folder.parent.resolve() / folder.name
            is_built = _BUILD_FOLDER.fullmatch(link.name)
            if not is_built and (link in untracked or _is_among(link, ignored)):
                return link
    return None


def _is_among(path: Path, ignored: set[Path]) -> bool:
    return path in ignored or not ignored.isdisjoint(path.parents)


def _is_free(place: Path, tree: Path) -> bool:
    """A link in the commit may lead out of its checkout, where nothing must be written."""
    return not os.path.lexists(place) and place.parent.resolve().is_relative_to(tree.resolve())


def _link(place: Path, target: Path, tree: Path) -> None:
    if _is_free(place, tree):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(target.resolve())


def is_a_program(path: Path) -> bool:
    """Say whether a file is source code, a script or something compiled."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    is_named_so = projects.is_code(path) or _PROGRAM_FILE.fullmatch(path.name)
    return bool(is_named_so) or is_compiled(path) or read_head(path, 2) == "#!"


def is_in_a_data_folder(name: str) -> bool:
    return any(map(_DATA_FOLDER.fullmatch, Path(name).parent.parts))


def _is_data(name: str, source: Path, has_a_build: bool) -> bool:
    folders = Path(name).parent.parts
    if source.name.startswith(".") or any(map(_BUILD_FOLDER.fullmatch, folders)):
        return False
    if projects.is_code(source) or _PROGRAM_FILE.fullmatch(name):
        return False
    if is_in_a_data_folder(name):
        return True
    # A build may make a table or a model, and make would take today's for up to date.
    return not has_a_build and _DATA_FILE.fullmatch(name) is not None
