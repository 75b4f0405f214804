"""What a preparation's scripts take from outside their folder: variables, files and projects."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchbase.core.files import digest
from benchbase.core.secrets import Secrets
from benchbase.engine.preparation_recipe import imported_modules, named_arguments
from benchbase.envs import projects
from benchbase.envs.toolchain import is_of_the_session

_READS_A_VARIABLE = re.compile(r"""(?:environ\[|environ\.get\(|getenv\()["'](\w+)|\$\{?(\w+)""")
# These say where and how a script runs, which differs between shells and shapes no data.
_OF_THE_PLACE = re.compile(
    r"(?i)(BENCHBASE|MILABENCH|SLURM|XDG)_\w+|\w*(TMPDIR|_proxy|_DEVICES|_THREADS)"
    r"|(PYTHON|LD_LIBRARY_)?PATH|(CUDA_|HF_|TORCH_)?HOME|(LOCAL_|NODE_)?RANK"
)


def inherited_values(text: str, inherited: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    """Return the inherited variables that the scripts read. A token changes no data."""
    names = {of_python or of_shell for of_python, of_shell in _READS_A_VARIABLE.findall(text)}
    values = {
        name: inherited[name]
        for name in sorted(names & inherited.keys())
        if not is_of_the_session(name) and not _names_only_a_place(name, inherited[name])
    }
    hidden = secrets.hide(values)
    return {name: value for name, value in values.items() if hidden[name] == value}


def _names_only_a_place(name: str, value: str) -> bool:
    return bool(_OF_THE_PLACE.fullmatch(name)) and not os.path.isfile(value)


def raw_files(
    text: str, arguments: Sequence[str], values: Iterable[str | None], base: Path
) -> dict[str, str]:
    """Return a digest of each file, other than prepared data, that a setting of the scripts names."""
    words = [argument.rpartition("=")[2] for argument in named_arguments(arguments, text)]
    paths = [Path(word) for word in (*words, *values) if word and word.startswith("/")]
    return {
        digest(str(path)): projects.digest_of(path)  # a path may hold a secret
        for path in paths
        if os.path.isfile(path) and not path.is_relative_to(base / "data")
    }


def imported_projects(text: str, folders: Iterable[Path]) -> dict[str, str]:
    """Return a digest of each local project that the scripts import, by the module's name."""
    digests = {}
    for folder in folders:
        for module in sorted(imported_modules(text)):
            places = (folder / module, folder / "src" / module, folder / f"{module}.py")
            if any(place.exists() for place in places):
                digests[f"import {module}"] = projects.digest_of(folder)
    return digests


def are_unchanged(then: Mapping[str, str], now: Mapping[str, str], *, is_same_host: bool) -> bool:
    """Another host may lack a variable or a file, and can still use what was prepared from it."""
    if is_same_host:
        return then == now
    return all(then[name] == now[name] for name in then.keys() & now.keys())
