"""Telling what benchbase made from the user's code, where the base lies among that code.

The user may have folders named as ours are, such as cache/ or tuning/, so a name proves nothing.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from benchbase.core import ownership
from benchbase.core.caches import once_a_command
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.envs import projects
from benchbase.envs.git import Git

# What benchbase writes, which is no code even if the user commits it.
_WRITTEN = re.compile(
    r"logs/.+\.\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d.*\.log|locks/[\w-]+\.(lock|build)|guest/[0-9a-f]{16}"
    r"|tuning/best\.json|cache/(summaries|images)|outbox/[0-9a-f]{16}\..*|[^/]+/\.prepared"
    r"|nightly/((ledger|night)\.json|(index|history)\.html|junit\.xml|metrics\.prom|pages"
    r"|nightly\.sbatch|.*\.log)|[^/]+/\.[0-9a-f]{12}\.tmp"
)
# Benchmarks and their libraries write what they like here.
_SCRATCH = ("cache", "extra")
_BY_GROUP = ("venv", "code")


class BaseAmongSources(Struct, frozen=True):
    """A base that is a definition's folder, or that lies in it and holds files that git tracks."""

    root: Path  # as a walk of the definition reaches it
    is_the_definition: bool
    groups: Collection[str]  # of the suite

    def has_made(self, entry: Path) -> bool:
        """Say whether a file or folder of the definition is benchbase's, or a job's."""
        if entry == self.root or not entry.is_relative_to(self.root):
            return False
        path = entry.relative_to(self.root)
        if _WRITTEN.fullmatch(str(path)):
            return True
        is_near_the_top = len(path.parts) <= 2 and entry.is_dir()
        if is_near_the_top and ((entry / ownership.MARK).exists() or ownership.is_our_run(entry)):
            return True
        if not self.is_the_definition:
            return path not in _tracked(self.root)
        is_in_scratch_space = path.parts[0] in _SCRATCH and len(path.parts) > 1
        if not is_in_scratch_space or path in _tracked(self.root):
            return False
        return not self._is_the_users(self.root.joinpath(*path.parts[:2]))

    def _is_the_users(self, child: Path) -> bool:
        """Say whether something directly in cache/ or extra/ is the user's, though not in git."""
        if child.parent.name == "extra":  # jobs are given only their group's folder in it
            of_another_suite = any((self.root / kind / child.name).is_dir() for kind in _BY_GROUP)
            return child.name not in self.groups and not of_another_suite
        files = child.glob("*") if child.is_dir() else [child]
        return projects.holds_packages(child.parent) or any(
            projects.is_code(file) or file.suffix == ".sh" for file in files if file.is_file()
        )


@once_a_command
def _tracked(folder: Path) -> frozenset[Path]:
    """Return the files in a folder that git tracks, and the folders that lead to them."""
    paths: set[Path] = set()
    if folder.is_dir() and any((above / ".git").exists() for above in (folder, *folder.parents)):
        with suppress(BenchError):
            for name in Git(folder).items("ls-files", "-z", "--recurse-submodules"):
                paths.update([Path(name), *Path(name).parents])
    return frozenset(paths)


def base_among_sources(
    base: Path, definition: Path, groups: Collection[str]
) -> BaseAmongSources | None:
    """Return None if the base holds none of the definition's files."""
    if not base.resolve().is_relative_to(definition.resolve()):
        return None
    inside = base.resolve().relative_to(definition.resolve())
    is_the_definition = not inside.parts
    if not is_the_definition and not _tracked(definition / inside):
        return None
    return BaseAmongSources(definition / inside, is_the_definition, groups)
