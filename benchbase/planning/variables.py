"""The variables that a job inherits and that are known to affect speed."""

import re
from collections.abc import Collection, Mapping

from benchbase.core.secrets import MASK
from benchbase.suite.model import Benchmark

_FAMILIES = (
    "NCCL RCCL GLOO UCX UCC FI PSM2 PSM3 NVSHMEM SHARP HCOLL MLX5 CCL HOROVOD",  # networks
    "OMPI_MCA PMIX_MCA I_MPI MPICH MPIR_CVAR MV2",
    "OMP GOMP KMP MKL OPENBLAS GOTO BLIS VECLIB TBB DNNL ONEDNN ATEN NUMEXPR NUMBA NPY",  # CPUs
    "CUDA CUBLAS CUBLASLT CUDNN CUFILE NVIDIA NVTE HIP HIPBLASLT HSA ROCR ROCM ROCBLAS MIOPEN",
    "GPU AMD ZE SYCL PT_HPU",
    "TORCH TORCHINDUCTOR TORCHDYNAMO PYTORCH TRITON XLA JAX TF VLLM SGLANG ACCELERATE TOKENIZERS",
    "LD GLIBC MALLOC TCMALLOC MIMALLOC HUGETLB ASAN LC",  # the loader, allocators and locale
)
_SINGLE = (
    "PATH TMPDIR LANG LOADEDMODULES PYTHON_GIL PYTHON_JIT GOMAXPROCS GOGC GOMEMLIMIT GODEBUG "
    "JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS _JAVA_OPTIONS NODE_OPTIONS SLURM_CPU_BIND_TYPE "
    "PYTHON(PATH|HOME|OPTIMIZE|MALLOC|HASHSEED|DEVMODE|TRACEMALLOC|DONTWRITEBYTECODE|ASYNCIODEBUG)"
)
_AFFECTS_SPEED = re.compile(
    rf"(?!TF_(VAR|TOKEN|CLI)_|LC_TERMINAL)({'|'.join(' '.join(_FAMILIES).split())})_.*"
    rf"|.*_THREADS|{'|'.join(_SINGLE.split())}"
)
# Wider than the rule for secrets in logs, since masking too much costs nothing here.
_MAY_BE_SECRET = re.compile(r"(KEYS?|TOKEN|SECRETS?|PASS|PASSW(OR)?D|PWD|AUTH|CREDENTIALS?)(_|$)")


# They describe this machine's own files and software, and would mislead an image.
_OF_THE_HOST = re.compile(
    r"(LD|LC|NVIDIA)_.*|PYTHON(PATH|HOME)|PATH|TMPDIR|LANG|LOADEDMODULES"
    r"|.*_(HOME|PATH|ROOT|DIR|VERSION)"
)
_REACHES_OUT = re.compile(r"(?i:(https?|ftp|all|no)_proxy)|HF_(TOKEN|ENDPOINT|\w+_OFFLINE)")


def for_a_container(caller: Mapping[str, str]) -> list[str]:
    """Return the caller's variables that Docker is told to pass on, since it passes none by itself."""
    return [
        name
        for name in sorted(caller)
        if _REACHES_OUT.fullmatch(name)
        or (_AFFECTS_SPEED.fullmatch(name) and not _OF_THE_HOST.fullmatch(name))
    ]


def for_another_host(caller: Mapping[str, str]) -> list[str]:
    """Return the caller's variables that ssh is told to pass on. The choice of devices stays here."""
    return [
        name
        for name in for_a_container(caller)
        if name.isidentifier() and not re.search("VISIBLE_DEVICES|ORDINAL", name)
    ]


def as_restored(caller: Mapping[str, str], benchmark: Benchmark) -> dict[str, str]:
    """Return the variables that the benchmark is to inherit."""
    variables = {**caller, **benchmark.additions.restored_variables}
    return {name: value for name, value in variables.items() if value is not None}


def to_store(name: str, value: str) -> str:
    return MASK if _MAY_BE_SECRET.search(name) else value


def inherited_variables(
    caller: Mapping[str, str], job: Mapping[str, str], set_by_entry: Collection[str]
) -> dict[str, str]:
    """Return the caller's value of each variable that affects speed and reaches the job.

    The job's value may have a folder of ours in front of it.
    """
    return {
        name: to_store(name, value)
        for name, value in sorted(caller.items())
        if _AFFECTS_SPEED.fullmatch(name)
        and name not in set_by_entry
        and (job.get(name) == value or job.get(name, "").endswith(f":{value}"))
    }
