"""What a milabench benchfile.py asks for. It runs only in a child process, against a stand-in."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchbase.core import embedded
from benchbase.core.caches import once_a_command
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.core.text import last_lines
from benchbase.envs.git import outside_any_repository
from benchbase.planning import wrappers
from benchbase.planning.launch import Launch, stored_entry
from benchbase.suite.model import Benchmark

FILE = "benchfile.py"
_EVALUATE = [sys.executable, "-E", "-B", str(embedded.PACKAGE / "guest/standin/evaluate.py")]
_LONGEST_S = 60


class Planned(Struct, frozen=True):
    argv: list[str]
    cwd: Path
    env: dict[str, str | None]


def has_benchfile(benchmark: Benchmark) -> bool:
    return bool(benchmark.definition and (benchmark.definition / FILE).is_file())


def benchmate_of(definition: Path) -> Path | None:
    """Return the library of a milabench checkout that all its benchmarks import, and none lists."""
    candidates = (parent / "benchmate" for parent in definition.parents)
    return next((folder for folder in candidates if (folder / "pyproject.toml").is_file()), None)


@once_a_command
def _described(request: str) -> dict[str, Any]:
    path = json.loads(request)["path"]
    try:
        child = subprocess.run(
            _EVALUATE,
            env={**outside_any_repository(os.environ), "BENCHBASE_BENCHFILE": request},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_LONGEST_S,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(
            f"{path} took over {_LONGEST_S} s to plan. Move its work to a hook."
        ) from None
    if child.returncode or not child.stdout:
        reason = "".join(last_lines(child.stderr, 1, 1000)) or f"{path} ended its process."
        raise BenchError(f"{reason} Change it, or leave it out with --exclude.")
    description: dict[str, Any] = json.loads(child.stdout)
    return description


class Benchfile:
    def __init__(self, launch: Launch, entry: dict[str, Any] | None = None) -> None:
        """Ask the benchfile what it wants. `entry` is that of one job, with its devices."""
        assert launch.benchmark.definition
        self._launch = launch
        self._config = launch.milabench_entry(entry or stored_entry(launch.benchmark))
        request = self._request("describe", launch.benchmark.definition)
        self._description = _described(request)
        self.requirements: list[str] = self._description["requirements"]
        self.hooks: list[str] = self._description["hooks"]
        self.notes: list[str] = self._description["notes"]

    def _request(self, action: str, folder: Path, **more: Any) -> str:
        return json.dumps(
            {"action": action, "path": str(folder / FILE), "config": self._config, **more}
        )

    def _words(self, words: list[Any]) -> list[str]:
        return self._launch.resolved(map(_unescaped, map(str, words)))

    def arguments(self) -> list[str]:
        return self._words(self._description["argv"])

    def hook(self, action: str, inner: Planned | None = None) -> Planned:
        """Return the command that runs one of the benchfile's hooks.

        It runs in the installed copy, so that what it clones never lands in the user's checkout.
        """
        code = self._launch.dirs.code
        command = {"argv": inner and inner.argv, "cwd": inner and str(inner.cwd)}
        request = self._request(action, code, **command)
        return Planned(_EVALUATE, code, {**self._variables(), "BENCHBASE_BENCHFILE": request})

    def _variables(self) -> dict[str, str | None]:
        dirs = self._launch.dirs
        return {
            "XDG_CACHE_HOME": str(dirs.cache),
            "TORCH_HOME": str(dirs.cache),
            "HF_HOME": str(dirs.data),
            "OMP_NUM_THREADS": self._launch.placeholders()["cpu_per_gpu"],
        }

    def planned(self, phase: str, ranks: wrappers.Ranks | None = None) -> Planned | None:
        """Return the command of a phase, wrapped from the inside out, or None if it has none."""
        if (plan := self._description[phase]) is None:
            return None
        launch = self._launch
        ranks = ranks or wrappers.Ranks(per_node=1)
        # This program takes the records out of a script's standard output.
        separator = [launch.python, "-m", "benchprobe", "stdout"] if plan["stdout"] else []
        argv: list[str] = []
        is_script = False  # so it still needs an interpreter
        for layer in plan["layers"]:
            kind = layer["kind"]
            words = self._words(layer["words"])
            if kind == "words" and not words:
                continue
            if kind not in ("voir", "script"):
                argv = _runnable(argv, is_script, launch.python)
            is_script = kind == "script"
            if kind == "voir":
                argv = [*launch.voir(), *argv]
            elif kind in ("script", "words"):
                argv = [*words, *argv]
            elif layer.get("executable"):  # its arguments are not a program to wrap
                argv = [layer["executable"], *words, *wrappers.torchrun_options(ranks), "--", *argv]
            else:  # inside, so that each rank's records stay apart
                wrap = wrappers.torchrun if kind == "torchrun" else wrappers.accelerate
                argv = wrap([*separator, *argv], launch.python, ranks, words)
                separator = []
        argv = [*separator, *_runnable(argv, is_script, launch.python)]
        return Planned(argv, launch.dirs.code / plan["cwd"], {**self._variables(), **plan["env"]})


def _runnable(argv: list[str], is_script: bool, python: str) -> list[str]:
    return [python, *argv] if is_script and argv[0].endswith((".py", "-m")) else argv


def _unescaped(word: str) -> str:
    """Undo doubled braces as str.format does, if a word has no others: {{"a": 1}}."""
    rest = word.replace("{{", "").replace("}}", "")
    is_plain = "{" not in rest and "}" not in rest and not word.strip("{}").isidentifier()
    return word.format() if is_plain else word
