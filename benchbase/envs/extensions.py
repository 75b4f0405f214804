"""The variables that decide what is built from a local project with compiled code."""

import re
import tarfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from benchbase.core.files import read_head
from benchbase.envs import projects, toolchain

_COMPILED = re.compile(
    r".*\.(c|cc|cpp|cxx|cu|hip|pyx|rs|f|F|f90|F90|go|zig|S)|CMakeLists\.txt|Cargo\.toml"
)
# These compile Python itself, or sources that lie outside the project.
_COMPILES = re.compile(r"ext_modules|ext-modules|cythonize|mypyc|cffi_modules|rust_extensions")
# Without one of these, a C file in the project is for something else, such as an entry's `build`.
_MAY_COMPILE = re.compile(
    r"(?i)extension|cmdclass|subprocess|os\.system|cmake|s(ci)?k(it)?[-_]?build|meson|maturin|rust"
    r"|cython|scons|backend-path|\.hooks\b|build[-_](ext|clib)|poetry\.build|\bbuild *= *[\"']"
)
# A bare \w*FLAGS would also take XLA_FLAGS and the like, which only a running program reads.
_READ_BY_BUILD_TOOLS = re.compile(
    r"(OMPI_|MPICH_|MPI)?(CC|CXX|FC|F77|F90)|CPP|NVCC|CUDACXX|CUDAHOSTCXX|HIPCC|RUSTC"
    r"|(C|CXX|CPP|LD|F|FC|F90|AS|AR|ARCH|CUDA|HIP|RUST|GO|CGO_\w+)FLAGS|(NVCC|HIPCC)_?\w*FLAGS\w*"
    r"|LD|LDSHARED|LDCXXSHARED|LDLIBS|LIBS|CPATH|\w+_INCLUDE_PATH|LIBRARY_PATH|PKG_CONFIG_PATH"
    r"|CMAKE_(?!BUILD_PARALLEL_LEVEL)\w+|SKBUILD_\w+|MESON_ARGS|MATURIN_\w+|RUSTUP_TOOLCHAIN"
    r"|CARGO_(PROFILE_\w+|\w*RUSTFLAGS|BUILD_TARGET)|(CUDA|ROCM|HIP|MPI|NCCL)_(HOME|PATH|ROOT|DIR)"
    r"|CUDAARCHS|TORCH_CUDA_ARCH_LIST|PYTORCH_ROCM_ARCH|(AMD)?GPU_TARGETS"
)
_ONLY_HOW_FAST = ("MAX_JOBS", "NVCC_THREADS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAKEFLAGS", "CI")
_BUILD_SCRIPTS = ("setup.py", "build.py", "hatch_build.py", "CMakeLists.txt", "Makefile")
_ASKED_FOR = re.compile(r"""(?:getenv|env::var)\W+(\w+)""")

Value = TypeVar("Value")


def is_compiled(project: Path) -> bool:
    """Say whether installing this folder or source archive may run a compiler."""
    if not project.is_dir():
        return any(_COMPILED.fullmatch(Path(name).name) for name in _names_in_archive(project))
    settings = projects.settings_of(project)
    if _COMPILES.search(settings):
        return True
    if not _MAY_COMPILE.search(settings) and not (project / "pdm_build.py").exists():
        return False
    return any(_COMPILED.fullmatch(Path(name).name) for name in projects.files_to_keep(project))


def _names_in_archive(archive: Path) -> list[str]:
    """Return nothing for a wheel, or for a file that the installer is going to refuse."""
    try:
        if archive.name.endswith(".tar.gz"):
            with tarfile.open(archive) as tar_file:
                return tar_file.getnames()
        if archive.name.endswith(".zip"):
            with zipfile.ZipFile(archive) as zip_file:
                return zip_file.namelist()
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        pass
    return []


def read_by_builds(compiled: Iterable[Path], variables: Mapping[str, Value]) -> dict[str, Value]:
    """Return the variables that build tools read, and those that these projects' scripts name."""
    compiled = list(compiled)
    if not compiled:
        return {}
    paths = (project / name for project in compiled for name in _BUILD_SCRIPTS)
    scripts = "\n".join(read_head(path) for path in paths if path.is_file())
    named = toolchain.named_variables(scripts) | set(_ASKED_FOR.findall(scripts))
    return {
        name: value
        for name, value in sorted(variables.items())
        if name not in _ONLY_HOW_FAST
        and (
            _READ_BY_BUILD_TOOLS.fullmatch(name)
            or (name in named and not toolchain.is_of_the_session(name))
        )
    }
