"""From an entry's settings to the words and folders that its program gets."""

import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from benchbase.core.records import Struct
from benchbase.suite.fields import Argv
from benchbase.suite.model import Benchmark

AUTO_BATCH_CALL = r"(?<![\w-])auto_batch\( *(\d+) *\)"
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{(\w+)\}")


class Dirs(Struct, frozen=True):
    base: Path
    runs: Path
    venv: Path
    code: Path
    data: Path
    extra: Path
    cache: Path


def render_argv(argv: Argv) -> list[str]:
    """Return an entry's arguments as words, with the positional ones first."""
    if isinstance(argv, list):
        return list(argv)
    positionals: list[str] = []
    options: list[str] = []
    for key, value in argv.items():
        if value is None or value is False:
            continue
        if value is True and key.startswith("-"):
            options.append(key)
        elif value is True:
            positionals.append(key)
        elif key == "--":
            options += value if isinstance(value, list) else [value]
        else:
            options += [key, ",".join(value) if isinstance(value, list) else value]
    return positionals + options


def with_arguments(benchmark: Benchmark, extra: Argv) -> Benchmark:
    """Add arguments. An option that is there already is replaced."""
    argv: Argv
    if isinstance(benchmark.argv, dict) and isinstance(extra, dict):
        argv = {**benchmark.argv, **extra}
    else:
        argv = render_argv(benchmark.argv)
        if isinstance(extra, dict):
            for option, value in extra.items():
                argv = _without_option(argv, option, takes_value=not isinstance(value, bool))
        argv += render_argv(extra)
    return benchmark.model_copy(update={"argv": argv})


def _without_option(words: list[str], option: str, takes_value: bool) -> list[str]:
    kept = []
    for previous, word in pairwise(["", *words]):
        is_the_option = word.partition("=")[0] == option
        is_its_value = takes_value and previous == option and not word.startswith("--")
        if not is_the_option and not is_its_value:
            kept.append(word)
    return kept


def fill(word: str, values: Mapping[str, str]) -> str:
    """Replace `{name}` where the name is known; `{{name}}` gives `{name}`. All else is kept."""

    def replacement(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return "{" + escaped + "}" if escaped in values else match[0]
        return values.get(name, match[0])

    return _PLACEHOLDER.sub(replacement, word)


def dirs_of(benchmark: Benchmark, base: Path, current_env: Path | None = None) -> Dirs:
    """Return the benchmark's folders under a base."""
    names = {
        "base": str(base),
        "name": benchmark.name,
        "group": benchmark.group,
        "install_group": benchmark.install_group,
        "install_variant": benchmark.install_variant,
        "arch": benchmark.install_variant,
    }
    folders = {
        key: base / os.path.expanduser(fill(path.replace("{{", "{").replace("}}", "}"), names))
        for key, path in benchmark.dirs
    }
    if current_env:
        folders["venv"] = current_env
    return Dirs(base=base, runs=base / "runs", **folders)


def command_lines(benchmark: Benchmark) -> list[str]:
    """Return the command lines of its program, its build and its service, to search in."""
    service = benchmark.service.command if benchmark.service else ()
    return [
        " ".join([*benchmark.command, *render_argv(benchmark.argv)]),
        build_line(benchmark),
        " ".join(service),
    ]


def build_line(benchmark: Benchmark) -> str:
    return benchmark.build if isinstance(benchmark.build, str) else " ".join(benchmark.build or ())
