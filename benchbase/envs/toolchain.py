"""What a build depends on besides its sources: compilers and variables."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchbase.core.files import read_head
from benchbase.envs.stamps import file_digest

_SCRIPT = re.compile(
    r"(?i:(gnu)?makefile.*|make\..*)|CMakeLists\.txt|configure|meson\.build|SConstruct|build\.\w+"
    r"|.*\.(mk|cmake|sh)|setup\.py"
)
_COMPILER = re.compile(
    r"(?<![\w.+-])(?:/[\w.+/-]+/)?(cc|c\+\+|gcc|g\+\+|gfortran|clang(\+\+)?|flang|ic[cx]|icpx|ifx|ifort"
    r"|nvcc|nvc(\+\+)?|nvfortran|hipcc|ftn|rustc|cargo|javac"
    r"|mpi(i?cc|icx|cxx|c\+\+|icpx|f77|f90|fort))(-\d+)?(?![\w+-])"
)
# These call cc and c++ without naming them.
_DRIVERS = re.compile(r"\b(g?make|cmake|ninja|meson|scons|configure|setup\.py)\b")
_NAMES_A_COMPILER = re.compile(r"(OMPI_|MPICH_|MPI)?(CC|CXX|FC|F77|F90)|NVCC|CUDACXX|HIPCC")
_FOR_BUILDS = re.compile(
    rf"{_NAMES_A_COMPILER.pattern}|\w*FLAGS|LDLIBS|LIBS|LD|CPATH|\w+_INCLUDE_PATH|LIBRARY_PATH"
    r"|PKG_CONFIG_PATH|CMAKE_\w+|(CUDA|ROCM|HIP|MPI|NCCL)_(HOME|PATH|ROOT|DIR)|CUDAARCHS"
)
_OF_THE_SESSION = re.compile(
    r"(BENCHBASE|MILABENCH|SLURM|SSH)_\w+|OMP_NUM_THREADS|HOME|PWD|USER|PATH|SHELL|TMPDIR|HOSTNAME|LANG|TERM|_"
)
# These differ between two terminals, nights or nodes, and no build has reason to read them.
_OF_THE_MOMENT = re.compile(
    r"(BENCHBASE|MILABENCH|SLURMD?|SBATCH|SRUN|SSH|XDG|DBUS|TMUX|TERM|VSCODE|PMIX?)(_\w+)?"
    r"|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|OMP_NUM_THREADS|ENVIRONMENT|HOSTNAME|TMPDIR|_"
    r"|(OLD)?PWD|SHLVL|USER|LOGNAME|MAIL|DISPLAY|WINDOWID?|STY|COLUMNS|LINES|LS_COLORS|PS1"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|KRB5CCNAME"
)
_LARGEST_HASHED_BYTES = 4 * 2**20
_VERSION_TIMEOUT_S = 60
Value = TypeVar("Value")


class Tool(NamedTuple):
    version: str
    file: str  # tells apart two programs that give one version


def build_scripts(command: str, sources: Mapping[str, Path]) -> str:
    """The text of everything that says how to build."""
    words = {os.path.normpath(word) for word in command.split()}
    files = (
        path for name, path in sources.items() if _SCRIPT.fullmatch(path.name) or name in words
    )
    texts = (read_head(path) for path in files if path.suffix not in (".c", ".cc", ".cpp", ".cu"))
    return "\n".join([command, *texts])


@cache  # scripts can be megabytes long, and every look-up of a build's folder comes here
def named_variables(scripts: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?:\$[({]?|ENV\{|ifn?def +|environ\W+(?:get\W+)?)(\w+)", scripts))


def build_variables(scripts: str, variables: Mapping[str, Value]) -> dict[str, Value]:
    """Those that compilers and build tools read, and those that the scripts name."""
    named = named_variables(scripts)
    return {
        name: value
        for name, value in sorted(variables.items())
        if _FOR_BUILDS.fullmatch(name) or (name in named and not _OF_THE_SESSION.fullmatch(name))
    }


def is_of_the_session(name: str) -> bool:
    """Say whether a variable tells only who runs a command, and where."""
    return bool(_OF_THE_SESSION.fullmatch(name) or _OF_THE_MOMENT.fullmatch(name))


def lasting_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return all that a build could read, since no trace shows which of them it did."""
    return {name: value for name, value in variables.items() if not _OF_THE_MOMENT.fullmatch(name)}


def entry_variables(scripts: str, env: Mapping[str, str | None]) -> dict[str, str | None]:
    """Those of an entry's own that its build gets."""
    paths = {name: env[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in env}
    return build_variables(scripts, env) | paths


def without_job_count(command: str) -> str:
    """`-j{cpu_count}` differs between nodes, and changes nothing that is built."""
    return re.sub(r"(-j|--jobs|--parallel)[\s=',]*\{\w+\}", r"\1", command)


@cache
def is_for_this_cpu(scripts: str) -> bool:
    return bool(re.search(r"[= ]native\b|-xHost", scripts))


def compilers(scripts: str, variables: Mapping[str, str]) -> dict[str, Tool]:
    """Those on PATH that the build may call."""
    chosen = (value for name, value in variables.items() if _NAMES_A_COMPILER.fullmatch(name))
    names = {word for value in chosen for word in value.split() if not word.startswith("-")}
    names |= {found[0] for found in _COMPILER.finditer(scripts)}
    if _DRIVERS.search(scripts):
        names |= {
            default for name, default in (("CC", "cc"), ("CXX", "c++")) if name not in variables
        }
    found = {name: find_tool(name, variables) for name in sorted(names)}
    return {os.path.basename(name): tool for name, tool in found.items() if tool}


def find_tool(name: str, variables: Mapping[str, str]) -> Tool | None:
    if not (found := shutil.which(name, path=variables.get("PATH"))):
        return None
    path, said = Path(found).resolve(), ""
    with suppress(OSError, subprocess.TimeoutExpired):
        said = subprocess.run(
            [found, "--version"],
            env={**variables, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_VERSION_TIMEOUT_S,
        ).stdout
    lines = [" ".join(line.split()) for line in said.splitlines()]
    version = next((line for line in lines if re.search(r"\d\.\d", line)), next(iter(lines), ""))
    size = path.stat().st_size
    is_hashed = size <= _LARGEST_HASHED_BYTES and os.access(path, os.R_OK)
    return Tool(version[:200] or "unknown", f"{path} {file_digest(path) if is_hashed else size}")
