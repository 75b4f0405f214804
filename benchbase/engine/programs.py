"""The programs that an entry runs from outside its code and its environment, by their content."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from benchbase.core.files import is_compiled, read_head
from benchbase.envs.file_versions import content_version
from benchbase.planning.launch import Launch
from benchbase.suite.words import fill, render_argv

_INTERPRETER = re.compile(
    r"(ba|da|z|k|t?c)?sh|(python|pypy|perl|ruby|lua)[\d.]*|node|julia|Rscript"
)
_SCRIPT_SUFFIXES = (".py", ".sh", ".pl", ".rb", ".lua", ".js", ".jl", ".R", ".jar")
_SHELL = re.compile(r"#!.*\b(ba|da|z|k)?sh\b")
_WORD = re.compile(r"""[^\s;&|()<>`"'=]+""")
_COMMENT = re.compile(r"(?m)(^|\s)#(?!!).*")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_OUTPUT_FLAGS = ("-o", "--output")
_LARGEST_SCRIPT_BYTES = 64 * 1024
_DEEPEST_SCRIPT = 2


def programs_of(launch: Launch) -> dict[str, Path]:
    """Return each program by the word that names it, which stays the same if it moves.

    Any word may name one, since `numactl`, `env` and `sh -c` run what follows them. The words of
    shell scripts count too, because a site's command is often a wrapper.
    """
    benchmark = launch.benchmark
    words = [*benchmark.command, *render_argv(benchmark.argv)] if benchmark.command else []
    if benchmark.service:
        words += benchmark.service.command
    if not words or benchmark.container:  # an image has a digest of its own
        return {}
    recorded_otherwise = [launch.dirs.code] if benchmark.definition else []
    if launch.has_python:
        recorded_otherwise.append(launch.dirs.venv)
    variables = launch.environment({})
    placeholders = launch.placeholders()
    programs: dict[str, Path] = {}

    def search(words: Sequence[str], depth: int) -> None:
        # An interpreter's options may stand between it and its script.
        operands = [word for word in words if word in _OUTPUT_FLAGS or not word.startswith("-")]
        for previous, word in pairwise(["", *operands]):
            if word in programs or previous in _OUTPUT_FLAGS:
                continue
            filled = _VARIABLE.sub(lambda name: variables.get(name[1], name[0]), word)
            path = _program(fill(filled, placeholders), previous, launch, variables.get("PATH"))
            if not path:
                continue
            if not any(map(Path(os.path.normpath(path)).is_relative_to, recorded_otherwise)):
                programs[word] = path
            if depth < _DEEPEST_SCRIPT:
                search(_words_in_script(path, previous), depth + 1)

    search(list(_with_their_parts(words)), depth=0)
    return programs


def program_versions(launch: Launch) -> dict[str, str]:
    versions = {word: content_version(path) for word, path in programs_of(launch).items()}
    return {word: version for word, version in versions.items() if version}


def _with_their_parts(words: Sequence[str]) -> Iterator[str]:
    """Yield each word and its parts, since it may be a path with a space or a line for a shell."""
    for word in words:
        yield word
        if (parts := _WORD.findall(word)) != [word]:
            yield from parts


def _program(word: str, previous: str, launch: Launch, search_path: str | None) -> Path | None:
    path = launch.dirs.code / os.path.expanduser(word)
    if not os.path.isfile(path):
        on_path = "/" not in word and shutil.which(word, path=search_path)
        return Path(on_path) if on_path else None
    if path.suffix in _SCRIPT_SUFFIXES or _INTERPRETER.fullmatch(os.path.basename(previous)):
        return path
    if not os.access(path, os.R_OK):
        return path if os.access(path, os.X_OK) else None
    # Any other file may be where the job writes its results.
    return path if is_compiled(path) or read_head(path, 2) == "#!" else None


def _words_in_script(path: Path, previous: str) -> list[str]:
    """Return the words of a shell script, or those that name another script's interpreter."""
    if not os.access(path, os.R_OK) or path.stat().st_size > _LARGEST_SCRIPT_BYTES:
        return []
    text = read_head(path)
    if not (_SHELL.match(text) or path.suffix == ".sh" or _SHELL.match(f"#!{previous}")):
        if not text.startswith("#!"):
            return []
        text = text.partition("\n")[0]
    if "\0" in text:
        return []
    return _WORD.findall(_COMMENT.sub("", text).removeprefix("#!"))
