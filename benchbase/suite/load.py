"""Load a suite: layer it, give its scalars their types, interpolate, validate."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchbase.core import embedded
from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import digest
from benchbase.core.users import expanded
from benchbase.suite.additions import EntryAdditions, GitOrigin
from benchbase.suite.expectations import Expecting
from benchbase.suite.interpolation import interpolate
from benchbase.suite.layers import layered_entries
from benchbase.suite.mistakes import explain, misspelt_keys
from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.overrides import overridden_keys
from benchbase.suite.system import System
from benchbase.suite.tree import DELETE, Place, Plain, Tree, is_null

_FALSE = ("false", "no", "off", "0", "n", "f")
_MOST_MISTAKES = 20
# A system file names the root of these folders, under which each group has one for itself.
_BELOW_THE_ROOT = {"venv": "/{install_group}", "extra": "/{group}"}


def find_suite(name: str) -> Path:
    """Return the path of a suite file, or of the embedded suite of that name."""
    path = expanded(name)
    shipped = embedded.suites()
    if name in shipped and not path.is_file():
        return shipped[name]
    if not path.absolute().is_file():  # this raises if the working directory has gone
        nearby = [*shipped, *map(str, path.parent.glob("*.y*ml"))]
        raise BenchError(f"There is no suite file {path}.{suggest(name, nearby)}")
    return path.resolve()


def load_suite(
    path: Path,
    overrides: Sequence[str] = (),
    arch: str = "cpu",
    system: System | None = None,
    checkouts: Path | None = None,
) -> Suite:
    """Return the suite in a file, or raise BenchError with its mistakes.

    A `definition` in git is given its folder under `checkouts`, but is not fetched here.
    """
    stated = system.model_dump(mode="json", exclude_unset=True) if system else {}
    written = layered_entries(path, overrides)
    entries = {name: _typed_entry(name, entry) for name, entry in written.items()}
    names = [name for name in entries if not name.startswith("_")]
    if not names:
        raise BenchError(f"{path} is empty: it names no benchmark. `bench new NAME` makes one.")
    candidates = [name for name in names if _is_enabled(entries[name])]
    benchmarks = {}
    mistakes: list[str] = []
    for name, entry in interpolate(entries, candidates, {**stated, "arch": arch}, written).items():
        if not _is_enabled(entry) or len(mistakes) >= _MOST_MISTAKES:
            continue
        if misspelt := misspelt_keys(name, written):
            mistakes += misspelt
            continue
        settings = entry
        if system and stated:
            settings = _on_system(entry, system) | {"system": stated}
        try:
            benchmarks[name] = _benchmark(settings, written[name], arch, checkouts or path.parent)
        except ValidationError as error:
            mistakes += explain(error, name, written)
    if mistakes:
        raise BenchError("\n".join(dict.fromkeys(mistakes)))
    disabled = tuple(name for name in names if name not in benchmarks)
    overridden = {name: overridden_keys(written[name]) for name in benchmarks if overrides}
    return Suite(path, benchmarks, disabled, written, overridden)


def _benchmark(entry: dict[str, Any], written: Tree, arch: str, checkouts: Path) -> Benchmark:
    completed = _completed(entry, written, arch)
    origin = _git_origin(entry, written)
    if origin is None:
        return Benchmark.from_stored(completed)
    completed["definition"] = _checkout_of(origin, checkouts)
    return Benchmark.from_stored(completed).with_additions(EntryAdditions(git=origin))


def load_expectations(path: Path) -> dict[str, dict[str, Any]]:
    """Return each entry's `expect`, as a run would store it. The file need not be a whole suite."""
    written = layered_entries(path, ())
    expectations = {}
    mistakes = []
    for name, entry in written.items():
        if name.startswith("_"):
            continue
        try:
            checked = Expecting(expect=_typed_entry(name, entry).get("expect", {}))
        except ValidationError as error:
            mistakes += explain(error, name, written)
            continue
        if checked.expect:
            expectations[name] = checked.model_dump(mode="json", exclude_unset=True)["expect"]
    if mistakes:
        raise BenchError("\n".join(mistakes[:_MOST_MISTAKES]))
    if not expectations:
        raise BenchError(
            f"{path} expects nothing. Write 'NAME: {{expect: {{value: {{ref: 230}}}}}}'."
        )
    return expectations


def _on_system(entry: dict[str, Any], system: System) -> dict[str, Any]:
    """Return the entry with what a system file's options mean for it."""
    options = system.options
    dirs = {
        key: root + _BELOW_THE_ROOT.get(key, "")
        for key, root in system.roots().items()
        if key != "runs"
    }
    pip_lines = options.pip.args.replace(",-", "\n-").replace(",", " ").splitlines()
    changed = dict(entry)
    if not options.use_uv:
        changed.setdefault("installer", "pip")
    if dirs and isinstance(entry.get("dirs", {}), dict):
        changed["dirs"] = dirs | entry.get("dirs", {})
    if pip_lines and isinstance(entry.get("pip", {}), dict):
        changed["pip"] = {"args": pip_lines} | entry.get("pip", {})
    if options.executor.timeout:
        changed["max_duration"] = options.executor.timeout
    return changed


def _git_origin(entry: dict[str, Any], written: Tree) -> GitOrigin | None:
    """Return the repository that the entry's definition names, or None if it names a folder."""
    source = entry.get("definition")
    if not isinstance(source, dict) or not isinstance(source.get("git"), str):
        return None
    for key in source:
        if key not in ("git", "branch"):
            place = written.place_of("definition", key)
            raise place.error(f"Unknown key '{key}'.{suggest(key, ['git', 'branch'])}")
    url = source["git"]
    if ":" not in url:
        url = _absolute(url, written.place_of("definition", "git"))
    return GitOrigin(url=url, branch=source.get("branch") or "HEAD")


def _checkout_of(origin: GitOrigin, checkouts: Path) -> Path:
    repository = origin.url.rstrip("/").rpartition("/")[2].removesuffix(".git")
    return checkouts / digest(origin.model_dump()) / re.sub(r"[^\w-]", "_", repository)


def _is_enabled(entry: dict[str, Any]) -> bool:
    return str(entry.get("enabled", True)).lower() not in _FALSE


def _typed_entry(name: str, written: Tree) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for key, value in written.items():
        if value is DELETE or (key in Benchmark.model_fields and is_null(value)):
            continue
        if key == "argv":
            entry[key] = _arguments(value)
        elif key == "sweep":
            entry[key] = _convert(value, Plain.word)
        elif key == "modes" and isinstance(value, Tree):
            entry[key] = {mode: _arguments(argv) or {} for mode, argv in value.items()}
        elif _is_free_form(key):
            # Typed only after interpolation, which may copy it into argv.
            entry[key] = _convert(value, Plain.word)
        else:  # pydantic makes numbers of the text where it wants them
            entry[key] = _convert(value, lambda text: None if is_null(text) else str(text))
    group = entry.get("group", name)
    return {"group": group, "install_group": group, **entry, "name": name}


def _is_free_form(key: str) -> bool:
    return key == "voir" or key not in Benchmark.model_fields


def _with_numbers(resolved: Any, written: Any) -> Any:
    """Return the interpolated value, with YAML's types for what was written without quotes."""
    if isinstance(resolved, dict) and isinstance(written, dict):
        return {key: _with_numbers(item, written.get(key)) for key, item in resolved.items()}
    if isinstance(resolved, list) and isinstance(written, list):
        return [_with_numbers(*pair) for pair in zip(resolved, written, strict=False)]
    is_bare = isinstance(written, Plain) or (isinstance(written, str) and written.startswith("${"))
    return Plain(resolved).typed() if is_bare and isinstance(resolved, str) else resolved


def _arguments(argv: Any) -> Any:
    if not isinstance(argv, Tree):
        return _convert(argv, Plain.word if is_null(argv) else str)
    return {
        key: value.word() if isinstance(value, Plain) else _convert(value, str)
        for key, value in argv.items()
        if value is not DELETE
    }


def _convert(value: Any, scalar: Callable[[Plain], Any]) -> Any:
    """Return plain lists and dictionaries, with `scalar` applied to each unquoted value."""
    if isinstance(value, dict):
        return {key: _convert(item, scalar) for key, item in value.items() if item is not DELETE}
    if isinstance(value, list):
        return [_convert(item, scalar) for item in value if item is not DELETE]
    return scalar(value) if isinstance(value, Plain) else value


def _completed(entry: dict[str, Any], written: Tree, arch: str) -> dict[str, Any]:
    """Return the entry with its numbers, its install variant and absolute paths."""
    completed = {
        key: _with_numbers(value, written[key]) if _is_free_form(key) else value
        for key, value in entry.items()
    }
    variant = entry.get("install_variant", arch)
    if isinstance(variant, str):
        completed["install_variant"] = re.sub(r"\{\{?arch\}\}?", arch, variant)
    if "definition" in entry:
        completed["definition"] = _absolute(entry["definition"], written.places["definition"])
    if "/" in str(entry.get("python", "")):
        completed["python"] = _absolute(entry["python"], written.places["python"])
    if isinstance(entry.get("libraries"), list):
        place = written.places["libraries"]
        completed["libraries"] = [_absolute(path, place) for path in entry["libraries"]]
    container = entry.get("container")
    if isinstance(container, dict) and isinstance(container.get("image"), str):
        image = _image(container["image"], written.place_of("container", "image"))
        completed["container"] = {**container, "image": image}
    for key in ("work_path", "config_file"):
        aoe = completed.get("aoe")
        if isinstance(aoe, dict) and isinstance(aoe.get(key), str):
            path = written.place_of("aoe", key).folder / os.path.expanduser(aoe[key])
            completed["aoe"] = {**aoe, key: str(path)}
    return completed


def _absolute(path: Any, written_at: Place) -> Any:
    """Return a path from the file that wrote it. What is no text is left for pydantic to refuse."""
    if not isinstance(path, str):
        return path
    return os.path.normpath(written_at.folder / os.path.expanduser(path))


def _image(image: str, written_at: Place) -> str:
    """Return the absolute path of an image that is a file or folder, and any other as it is."""
    path: str = _absolute(image, written_at)
    looks_local = image.startswith((".", "/", "~")) or image.endswith((".sif", ".simg"))
    if "://" not in image and (looks_local or os.path.exists(path)):
        return path
    return image


def check_folders(suite: Suite, benchmarks: Sequence[Benchmark]) -> None:
    """Refuse benchmarks whose code is not where the suite says."""
    for benchmark in benchmarks:
        folder = benchmark.definition
        if folder is None:
            continue
        libraries = [("libraries", library) for library in benchmark.libraries]
        for key, path in [("definition", folder), *libraries]:
            if not path.is_dir():
                beside = (other.name for other in path.parent.glob("*") if other.is_dir())
                raise suite.place(benchmark.name, key).error(
                    f"{benchmark.name}.{key}: there is no folder {path}."
                    f"{suggest(path.name, beside)}"
                )
        has_a_script = any((folder / name).is_file() for name in (benchmark.main, "benchfile.py"))
        if not benchmark.command and not has_a_script:
            raise suite.place(benchmark.name, "definition").error(
                f"{folder} has no {benchmark.main}. Add it, or set 'main' or 'command'."
            )
