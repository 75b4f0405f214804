"""A benchmark's own code, which says how much work is done, apart from what it measures."""

import shutil
from pathlib import Path

from benchbase.core.files import digest, is_compiled
from benchbase.core.records import replace
from benchbase.envs import projects
from benchbase.envs.stamps import file_digest
from benchbase.experiments.recipes import PROSE, Recipe
from benchbase.suite.model import Benchmark


def edited_own_files(benchmark: Benchmark, old: Recipe, new: Recipe) -> list[str]:
    """Return the files of the benchmark itself that differ between two recipes."""
    if not old.code or not new.code or old.code == new.code:
        return []
    before, after = _digests(old.code), _digests(new.code)
    edited = sorted({name for name, _ in before.items() ^ after.items() if not PROSE.search(name)})
    if benchmark.build:  # it makes its programs itself, whatever a build by hand has left
        compiled = [name for name in after.keys() - before.keys() if is_compiled(new.code / name)]
        compiled += [name for name in before.keys() - after.keys() if is_compiled(old.code / name)]
        edited = [name for name in edited if name not in compiled]
    return [name for name in edited if _is_its_own(name, benchmark, old, new)]


def with_the_old_benchmark(
    old: Recipe, new: Recipe, own_files: list[str], scratch: Path
) -> Recipe | None:
    """Return `new` with the benchmark's own files and the settings of `old`, unless nothing else differs."""
    if not own_files:
        return None
    assert old.code and new.code
    sources = {name: new.code / name for name in _digests(new.code) if name not in own_files}
    sources |= {name: old.code / name for name in own_files if (old.code / name).is_file()}
    digests = {name: file_digest(path) for name, path in sources.items()}
    edited = (name for name, _ in digests.items() ^ _digests(old.code).items())
    if all(map(PROSE.search, edited)) and old.software_key == new.software_key:
        return None
    folder = scratch / "source" / digest(digests)
    for name, path in sources.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, folder / name)
    return replace(new, code=folder, settings=old.settings)


def _digests(folder: Path) -> dict[str, str | None]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(file.relative_to(folder)): file_digest(file) for file in files}


def _is_its_own(name: str, benchmark: Benchmark, old: Recipe, new: Recipe) -> bool:
    """Say whether a file is of the benchmark itself.

    Where the library lies apart, the whole folder is. Otherwise only its scripts and their folder are.
    """
    assert old.code and new.code
    path = Path(name)
    words = [word for part in benchmark.command for word in part.split()] or [benchmark.main]
    scripts = {Path(word.removeprefix("{code}/")) for word in (*words, "prepare.py", "voirfile.py")}
    if path.parts[0] in (library.name for library in benchmark.libraries):
        return False
    is_a_project = any((new.code / file).exists() for file in ("pyproject.toml", "setup.py"))
    if path in scripts or ((benchmark.libraries or new.projects) and not is_a_project):
        return True
    folders = {script.parent for script in scripts if (new.code / script).is_file()} - {Path()}
    return path.parent in folders and not projects.holds_packages(new.code / path.parent)
