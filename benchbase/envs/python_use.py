"""Whether a benchmark needs Python at all, and what it takes from voir."""

import re
from collections.abc import Mapping
from pathlib import Path

from benchbase.core.files import read_head
from benchbase.suite.model import Benchmark
from benchbase.suite.words import command_lines

_PYTHON_FILE = re.compile(r"requirements(\..+)?\.(in|txt)|uv\.lock|pylock\.toml|.*\.(py|pyx|ipynb)")
_PYTHON_WORD = re.compile(r"\b(python[\d.]*|pip3?|voir)\b|venv\}|VIRTUAL_ENV|_DIR_VENV")
# A script may import these without listing them, since they come with voir.
_PACKAGE_OF_MODULE = {
    **{name: name for name in ("giving", "ptera", "ovld", "omegaconf", "psutil", "rich")},
    "voir": "voir",
    "yaml": "pyyaml",
}
_IMPORT = re.compile(r"\b(?:from|import) +((?:\w+, *)*\w+)")


def _scripts(benchmark: Benchmark, sources: Mapping[str, Path]) -> list[str]:
    """Return its command lines, and the shell scripts and makefiles that they may lead to."""
    return [*command_lines(benchmark), *map(read_head, filter(_is_a_script, sources.values()))]


def _is_a_script(file: Path) -> bool:
    if file.suffix in (".sh", ".mk") or file.name.lower() == "makefile":
        return True
    return not file.suffix and read_head(file, 2) == "#!"


def needs_python(benchmark: Benchmark, sources: Mapping[str, Path]) -> bool:
    if benchmark.torchrun or benchmark.python or benchmark.pip.args:
        return True
    if benchmark.num_machines > 1 and not benchmark.mpi:
        return True
    if benchmark.build:  # a C project has Python for its manual and tests, further down
        named = " ".join(command_lines(benchmark))
        sources = {name: path for name, path in sources.items() if "/" not in name or name in named}
    if any(map(_PYTHON_FILE.fullmatch, sources)):
        return True
    return any(map(_PYTHON_WORD.search, _scripts(benchmark, sources)))


def taken_from_voir(benchmark: Benchmark, sources: Mapping[str, Path]) -> frozenset[str]:
    """Return the packages that a `command` uses, among voir and those that it brings."""
    scripts = _scripts(benchmark, sources)
    modules = set()
    if any(re.search(r"\b(voir|benchprobe)\b", text) for text in scripts):
        modules.add("voir")
    python_texts = [read_head(path) for path in sources.values() if path.suffix == ".py"]
    for text in (*scripts, *python_texts):
        for imported in _IMPORT.findall(text):
            modules.update(name.strip() for name in imported.split(","))
    return frozenset(_PACKAGE_OF_MODULE[name] for name in modules & _PACKAGE_OF_MODULE.keys())
