"""Whether a program was built with the MPI whose launcher starts it.

Under another MPI's launcher, each rank takes itself for the whole job, and succeeds.
"""

import mmap
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from benchbase.core.files import is_compiled, read_head
from benchbase.engine.workspace import Workspace
from benchbase.metrics.verdict import MpiFit
from benchbase.planning.mpi import Family, family_of_launcher
from benchbase.suite.model import Benchmark

# Open MPI comes first, since its release 1.10 has the name of MPICH's library.
_LIBRARIES = {
    Family.OPEN_MPI: re.compile(r"libmpi\.so\.[2-9]0\b|libopen-pal|libmpi_(mpifh|ibm)"),
    Family.MPICH: re.compile(r"libmpi\.so\.12\b|libmpich|libmpifort"),
}
_IN_A_STATIC_PROGRAM = {Family.OPEN_MPI: b"ompi_mpi_comm_world", Family.MPICH: b"MPIR_Init"}
_NOT_RANKS = re.compile(r"mpi(run|exec|cc|cxx|c\+\+|f90|fort)\b|[op]rte|ompi[-_]")
_WORD = re.compile(r"[\w./+-]+")
_MOST_WORDS = 2000
_SCRIPT_BYTES = 64 * 1024
_LDD_LIMIT_S = 20


def mpi_fit(
    workspace: Workspace, benchmark: Benchmark, cwd: Path, env: Mapping[str, str]
) -> MpiFit:
    """Judge the programs that the entry's command names, itself or through a shell script."""
    if not benchmark.mpi or not benchmark.command or benchmark.container:
        return MpiFit.UNKNOWN
    programs = _programs(workspace.launch(benchmark).run_command(), cwd, env)
    libraries = {program: _libraries(program, env) for program in programs}
    families = {program: _family(program, libraries[program]) for program in programs}
    built_with = set(families.values()) - {None}
    if benchmark.mpi.launcher == "srun" and "SLURM_JOB_ID" in env:
        # Open MPI stops by itself where it cannot use what srun offers.
        return MpiFit.SAME if built_with == {Family.OPEN_MPI} else MpiFit.UNKNOWN
    mpirun = workspace.tool("mpirun", env)
    launcher = family_of_launcher(mpirun.version) if mpirun else None
    if launcher is None or not built_with:
        return MpiFit.UNKNOWN
    if launcher in built_with:
        return MpiFit.SAME
    of_mpich = [program for program in programs if families[program] is Family.MPICH]
    if any(_speaks_pmix(program, libraries[program]) for program in of_mpich):
        return MpiFit.UNKNOWN
    return MpiFit.FOREIGN


def _programs(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> list[Path]:
    words = dict.fromkeys([*command, *_WORD.findall(" ".join(command))])
    for script in _files(list(words), cwd, env):
        head = read_head(script, _SCRIPT_BYTES)
        if script.suffix in (".sh", ".bash") or re.match(r"#!.*sh\b", head):
            words |= dict.fromkeys(_WORD.findall(re.sub(r"(?m)^\s*#.*", "", head)))
    files = _files(list(words)[:_MOST_WORDS], cwd, env)
    return [file for file in files if is_compiled(file) and not _NOT_RANKS.match(file.name)]


def _files(words: list[str], cwd: Path, env: Mapping[str, str]) -> list[Path]:
    """Return the readable files that the words name. `$HERE/solver` is sought in `cwd`."""
    files: dict[Path, None] = {}
    for word in words:
        places = [cwd / word, cwd / Path(word).name]
        if "/" not in word and (on_path := shutil.which(word, path=env.get("PATH"))):
            places.append(Path(on_path))
        for path in places:
            with suppress(OSError, ValueError):  # most words are no file
                if path.is_file():
                    read_head(path, 1)  # this raises if it cannot be read
                    files[path] = None
                    break
    return list(files)


def _libraries(program: Path, env: Mapping[str, str]) -> str:
    """Return what ldd says that the program will load."""
    try:
        listing = subprocess.run(
            ["ldd", str(program)], env=env, capture_output=True, timeout=_LDD_LIMIT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return listing.stdout.decode(errors="replace")


def _family(program: Path, libraries: str) -> Family | None:
    for family, pattern in _LIBRARIES.items():
        if pattern.search(libraries):
            return family
    for family, symbol in _IN_A_STATIC_PROGRAM.items():
        if _holds(program, symbol):
            return family
    return None


def _speaks_pmix(program: Path, libraries: str) -> bool:
    """Tell whether an MPICH was built with PMIx, and so can also join Open MPI's launcher."""
    files = [program, *map(Path, re.findall(r"libmpi\S* => (/\S+)", libraries))]
    return "libpmix" in libraries or any(_holds(file, b"PMIx_Init") for file in files)


def _holds(path: Path, content: bytes) -> bool:
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
    ):
        return mapped.find(content) >= 0
    return False
