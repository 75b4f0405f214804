"""A suite written out so that it works at any path: resolved entries, and the files that they name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import yaml

from benchbase.bundles.mentions import Mentions
from benchbase.bundles.sources import place_source
from benchbase.core.credential_files import without_logins
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text, replace_file
from benchbase.core.secrets import MASK, NOT_EXPORTED
from benchbase.engine.workspace import Workspace
from benchbase.envs import venv
from benchbase.store.manifest import IDENTITY
from benchbase.suite.additions import STORED_KEYS
from benchbase.suite.model import Benchmark
from benchbase.suite.words import render_argv

_FILES = "files"
_SYSTEM = [(name,) for name in ("bin", "sbin", "usr", "dev", "proc", "sys", "etc")]


class PortableSuite:
    def __init__(self, workspace: Workspace, benchmarks: Sequence[Benchmark]) -> None:
        self._workspace = workspace
        # Both are by their paths from the new suite file's folder.
        self._texts: dict[str, str] = {}
        self._files: dict[str, tuple[str, Path]] = {}  # each with its name in its own folder
        # Folders keep their places relative to each other, as a `-r ../common.in` needs.
        named = [path for benchmark in benchmarks for path in self._paths(benchmark)]
        self._root = Path(os.path.commonpath([path.parent for path in named] or [Path("/")]))
        entries = {benchmark.name: self._entry(benchmark) for benchmark in benchmarks}
        self._texts["suite.yaml"] = yaml.safe_dump(entries, sort_keys=False)

    def write(self, folder: Path) -> dict[Path, Path]:
        """Lay it out in a folder. Return the place of each file that could not go as it is."""
        for name, text in self._texts.items():
            replace_file(folder / name, text)
        withheld = {}
        for name, (own_name, source) in self._files.items():
            if name in self._texts:
                continue
            if not place_source(self._workspace, own_name, source, folder / name):
                withheld[source] = folder / name
        return withheld

    def place_of(self, path: Path) -> str | None:
        """Return where a path would be from the new suite file's folder, if it can be there."""
        return self._name(path) if path.is_relative_to(self._root) else None

    def _paths(self, benchmark: Benchmark) -> list[Path]:
        paths = [benchmark.definition, *benchmark.libraries, *self._requirement_files(benchmark)]
        return list(filter(None, [*paths, *_single_files(benchmark)]))

    def _requirement_files(self, benchmark: Benchmark) -> list[Path]:
        environment = self._workspace.environment(benchmark)
        if not environment:
            return []
        members = [
            member for member in environment.members if member.folder == benchmark.definition
        ]
        contents = [member.requirements for member in members]
        contents += [member.pinned.content for member in members if member.pinned]
        return [Path(os.path.normpath(file)) for content in contents for file in content.files]

    def _name(self, path: Path) -> str:
        return f"./{_FILES}/{path.relative_to(self._root)}"

    def _entry(self, benchmark: Benchmark) -> dict[str, Any]:
        """Return a benchmark's entry for the new suite, and note the files that go with it."""
        entry = _without(benchmark.as_stored(), "name", STORED_KEYS["git"])
        self._add_code(benchmark)
        if benchmark.definition:
            entry["definition"] = self._name(benchmark.definition)
        if benchmark.libraries:
            entry["libraries"] = list(map(self._name, benchmark.libraries))
        if "/" in (benchmark.python or ""):
            entry["python"] = venv.minor_version(self._workspace.dirs(benchmark).venv)
        for path in _single_files(benchmark):
            self._files[self._name(path)] = path.name, path
            for section, key in (("container", "image"), ("aoe", "config_file")):
                settings = entry.get(section)
                if settings and settings.get(key) == str(path):
                    settings[key] = self._name(path)
        (entry.get("aoe") or {}).pop("work_path", None)
        entry.pop("indexes", None)  # these may hold passwords, and the wheels take their place
        if pip := _without(entry.pop("pip", {}), "args", "constraints"):
            entry["pip"] = pip
        self._warn_of_what_stays(benchmark)
        return self._without_secrets(benchmark, entry)

    def _add_code(self, benchmark: Benchmark) -> None:
        code = self._workspace.code(benchmark)
        environment = self._workspace.environment(benchmark)
        if not code:
            return
        requirements = self._requirement_files(benchmark)
        for name, path in code.sources_and_data().items():
            self._files[self._name(path)] = name, path
            if re.fullmatch(r"requirements.*\.(in|txt)", path.name):
                requirements.append(path)
        for path in requirements:
            self._texts[self._name(path)] = self._for_installers(read_text(path))
        if not environment:
            return
        self._texts[f"constraints/{environment.variant}.txt"] = ""
        constraints = "".join(f"{line}\n" for line in environment.constraints.constraints)
        name = f"constraints/extra/{environment.name}.{environment.variant}.txt"
        self._texts[name] = self._for_installers(constraints)

    def _for_installers(self, text: str) -> str:
        plain = without_logins(text.encode()).decode()
        return str(self._workspace.secrets.without_words().hide(plain))

    def _without_secrets(self, benchmark: Benchmark, entry: dict[str, Any]) -> dict[str, Any]:
        """Return the entry as the bundle's suite has it."""
        name = benchmark.name
        hide = self._workspace.secrets.hide
        left_out = []
        for variable, value in list(entry.get("env", {}).items()):
            if hide({variable: value}) != {variable: value}:
                del entry["env"][variable]
                left_out.append(variable)
                self._workspace.progress.warn(
                    f"{name}.env.{variable} is a secret, so it is left out. Export it there."
                )
        for key, masked in hide(entry, IDENTITY).items():
            if masked != entry[key] and MASK in str(masked):
                raise BenchError(
                    f"{name}.{key} holds a secret, which a bundle may not. Move it to env."
                )
        written: dict[str, Any] = _literal(entry)
        # A job that reads a variable may do other work without it, so it must not start then.
        text = Mentions(self._workspace, benchmark, by_jobs=True).text if left_out else ""
        for variable in left_out:
            if re.search(rf"\b{re.escape(variable)}\b", text):
                written["env"][variable] = f"${{oc.env:'{variable}','{NOT_EXPORTED}'}}"
        return written

    def _warn_of_what_stays(self, benchmark: Benchmark) -> None:
        words = [*benchmark.command, *render_argv(benchmark.argv), *benchmark.env.values()]
        words += [benchmark.dataset, *benchmark.dirs.model_dump().values()]
        values = [word.rpartition("=")[2] for word in words if word]
        outside = [value for value in values if _is_a_path_of_the_user(value)]
        if benchmark.container and not os.path.isfile(benchmark.container.image):
            outside.append(f"the image {benchmark.container.image}")
        if outside:
            listed = ", ".join(dict.fromkeys(outside))
            self._workspace.progress.warn(
                f"{benchmark.name} also needs {listed}, which is not packed."
            )


def _without(settings: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


def _is_a_path_of_the_user(text: str) -> bool:
    """Tell whether a text is an absolute path that exists, outside the system's folders."""
    return (
        text.startswith("/") and os.path.exists(text) and PurePath(text).parts[1:2] not in _SYSTEM
    )


def _single_files(benchmark: Benchmark) -> list[Path]:
    """Return the files outside its folders that an entry names: an image, and AOE's settings."""
    named = [
        benchmark.container and benchmark.container.image,
        benchmark.aoe and benchmark.aoe.config_file,
    ]
    return [Path(path) for path in named if isinstance(path, str | Path) and os.path.isfile(path)]


def _literal(value: Any) -> Any:
    """Escape the interpolations in a value, so that what was resolved is not resolved again."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
