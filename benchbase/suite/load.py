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
from benchbase.suite.expectations import Expecting
from benchbase.suite.interpolation import interpolate
from benchbase.suite.layers import layered_entries
from benchbase.suite.mistakes import explain, misspelt_keys
from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.overrides import overridden_keys
from benchbase.suite.programs import is_benchmarks_own
from benchbase.suite.system import System
from benchbase.suite.tree import DELETE, Plain, Tree, is_null

_FALSE = ("false", "no", "off", "0", "n", "f")


def find_suite(name: str) -> Path:
    """A suite file, or an embedded suite by its name."""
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
    """A `definition` in git is given its folder under `checkouts`, but is not fetched here."""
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
        if not _is_enabled(entry) or len(mistakes) >= 20:
            continue
        if misspelt := misspelt_keys(name, written):
            mistakes += misspelt
            continue
        try:
            entry = _on_system(entry, system) | {"system": stated} if system and stated else entry
            completed = _completed(entry, written[name], arch)
            completed |= _from_git(entry, written[name], checkouts or path.parent)
            benchmarks[name] = Benchmark.model_validate(completed)
        except ValidationError as error:
            mistakes += explain(error, name, written)
    if mistakes:
        raise BenchError("\n".join(dict.fromkeys(mistakes)))
    disabled = tuple(name for name in names if name not in benchmarks)
    overridden = {name: overridden_keys(written[name]) for name in benchmarks if overrides}
    return Suite(path, benchmarks, disabled, written, overridden)


def load_expectations(path: Path) -> dict[str, dict[str, Any]]:
    """Each entry's `expect`, as a run would store it. The file need not be a whole suite."""
    written, found, mistakes = layered_entries(path, ()), {}, []
    for name in (name for name in written if not name.startswith("_")):
        try:
            entry = Expecting(expect=_typed_entry(name, written[name]).get("expect", {}))
            found[name] = entry.model_dump(mode="json", exclude_unset=True)["expect"]
        except ValidationError as error:
            mistakes += explain(error, name, written)
    if mistakes or not any(found.values()):
        hint = f"{path} expects nothing. Write 'NAME: {{expect: {{value: {{ref: 230}}}}}}'."
        raise BenchError("\n".join(mistakes[:20]) or hint)
    return {name: expected for name, expected in found.items() if expected}


def _on_system(entry: dict[str, Any], system: System) -> dict[str, Any]:
    """The entry with what a system file's options mean for it."""
    options, inside = system.options, {"venv": "/{install_group}", "extra": "/{group}"}
    dirs = {
        key: root + inside.get(key, "") for key, root in system.roots().items() if key != "runs"
    }
    defaults: dict[str, dict[str, Any]] = {
        "dirs": dirs,
        "pip": {"args": options.pip.args.replace(",-", "\n-").replace(",", " ").splitlines()},
    }
    changed = {
        key: {**values, **entry.get(key, {})}
        for key, values in defaults.items()
        if any(values.values()) and isinstance(entry.get(key, {}), dict)
    }
    timeout = {"max_duration": options.executor.timeout} if options.executor.timeout else {}
    return {**({} if options.use_uv else {"installer": "pip"}), **entry, **changed, **timeout}


def _from_git(entry: dict[str, Any], written: Tree, checkouts: Path) -> dict[str, Any]:
    source = entry.get("definition")
    if not isinstance(source, dict) or not isinstance(url := source.get("git"), str):
        return {}
    for key in source.keys() - {"git", "branch"}:
        place = written.place_of("definition", key)
        raise place.error(f"Unknown key '{key}'.{suggest(key, ['git', 'branch'])}")
    if ":" not in url:
        url = os.path.normpath(
            written.place_of("definition", "git").folder / os.path.expanduser(url)
        )
    origin = {"url": url, "branch": source.get("branch") or "HEAD"}
    name = re.sub(r"[^\w-]", "_", url.rstrip("/").rpartition("/")[2].removesuffix(".git"))
    return {"definition": checkouts / digest(origin) / name, "@git": origin}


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
        elif _is_free_form(key, written):
            # Typed only after interpolation, which may copy it into argv.
            entry[key] = _convert(value, Plain.word)
        else:  # pydantic makes numbers of the text where it wants them
            entry[key] = _convert(value, lambda text: None if is_null(text) else str(text))
    group = entry.get("group", name)
    return {"group": group, "install_group": group, **entry, "name": name}


def _is_free_form(key: str, written: Tree) -> bool:
    return key == "voir" or key not in Benchmark.model_fields or is_benchmarks_own(key, written)


def _with_numbers(resolved: Any, written: Any) -> Any:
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
    if isinstance(value, dict):
        return {key: _convert(item, scalar) for key, item in value.items() if item is not DELETE}
    if isinstance(value, list):
        return [_convert(item, scalar) for item in value if item is not DELETE]
    return scalar(value) if isinstance(value, Plain) else value


def _completed(entry: dict[str, Any], written: Tree, arch: str) -> dict[str, Any]:
    """With its numbers and variant, and with paths made absolute from the file that wrote each."""

    def absolute(key: str, path: Any) -> Any:
        if not isinstance(path, str):
            return path
        return os.path.normpath(written.places[key].folder / os.path.expanduser(path))

    completed = {
        key: _with_numbers(value, written[key]) if _is_free_form(key, written) else value
        for key, value in entry.items()
    }
    variant = entry.get("install_variant", arch)
    if isinstance(variant, str):
        completed["install_variant"] = re.sub(r"\{\{?arch\}\}?", arch, variant)
    if "definition" in entry:
        completed["definition"] = absolute("definition", entry["definition"])
    if "/" in str(entry.get("python", "")):
        completed["python"] = absolute("python", entry["python"])
    container = entry.get("container")
    if isinstance(container, dict) and isinstance(image := container.get("image"), str):
        path = os.path.normpath(
            written.place_of("container", "image").folder / os.path.expanduser(image)
        )
        looks_local = image.startswith((".", "/", "~")) or image.endswith((".sif", ".simg"))
        if "://" not in image and (looks_local or os.path.exists(path)):
            completed["container"] = {**container, "image": path}
    for key in ("work_path", "config_file"):
        if isinstance(aoe := completed.get("aoe"), dict) and isinstance(aoe.get(key), str):
            path = str(written.place_of("aoe", key).folder / os.path.expanduser(aoe[key]))
            completed["aoe"] = {**aoe, key: path}
    if isinstance(entry.get("libraries"), list):
        completed["libraries"] = [absolute("libraries", path) for path in entry["libraries"]]
    return completed


def check_folders(suite: Suite, benchmarks: Sequence[Benchmark]) -> None:
    """Refuse benchmarks whose code is not where the suite says."""
    for benchmark in benchmarks:
        folder = benchmark.definition
        if folder is None:
            continue
        for key, path in [("definition", folder), *(("libraries", p) for p in benchmark.libraries)]:
            if not path.is_dir():
                beside = (other.name for other in path.parent.glob("*") if other.is_dir())
                raise suite.place(benchmark.name, key).error(
                    f"{benchmark.name}.{key}: there is no folder {path}."
                    f"{suggest(path.name, beside)}"
                )
        if not benchmark.command and not any(
            (folder / name).is_file() for name in (benchmark.main, "benchfile.py")
        ):
            raise suite.place(benchmark.name, "definition").error(
                f"{folder} has no {benchmark.main}. Add it, or set 'main' or 'command'."
            )
