"""Known errors: from the text of a log to a cause and a remedy."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.core.records import replace
from benchbase.core.verdicts import Cause, JobVerdict
from benchbase.metrics.last_error import last_error, without_harmless_lines


class Known(NamedTuple):
    """An error that is known by its text in a log."""

    pattern: str
    cause: str  # \1 and so on stand for the pattern's groups
    remedy: str
    code: Cause = Cause.OTHER


# The first that matches wins, so the specific come before the general.
KNOWN = (
    Known(
        r"(CUDA|HIP|XPU)( error:)? out of memory|torch\S*OutOfMemoryError|RESOURCE_EXHAUSTED"
        r"|CUDA_ERROR_OUT_OF_MEMORY|(cuda|hip)Error(MemoryAllocation|OutOfMemory)"
        r"|CU(BLAS|DNN)_STATUS_ALLOC_FAILED",
        "the GPU is out of memory",
        "Lower the batch size, or free the GPU: `bench doctor` lists the processes on it.",
        Cause.GPU_MEMORY,
    ),
    Known(
        r"MemoryError|can(not|'t) allocate memory|std::bad_alloc|oom[-_]kill|Out of memory",
        "the host is out of memory",
        "Use a smaller size or fewer jobs at once; under Slurm, ask for more memory.",
        Cause.HOST_MEMORY,
    ),
    Known(
        r"No space left on device|Disk quota exceeded",
        "the disk is full",
        "Free some space or choose another --base, then use --resume.",
        Cause.DISK_FULL,
    ),
    Known(
        r"GatedRepoError|gated (repo|model)|Access to model \S+ is restricted",
        "the model is gated",
        "Accept its terms on the model hub, and set HF_TOKEN to a token that may read it.",
        Cause.MODEL_HUB,
    ),
    Known(
        r"couldn't connect to \S*huggingface|LocalEntryNotFoundError|RepositoryNotFoundError"
        r"|OfflineModeIsEnabled|host='huggingface.co'|is not a valid model identifier",
        "the model hub is unreachable, or does not have the model",
        "Run `bench prepare` on a machine with network access, or name a local folder.",
        Cause.MODEL_HUB,
    ),
    Known(
        r"could not open image|while opening image|image format not recognized"
        r"|Unable to find image|pull access denied|unable to handle \S+ uri",
        "the container image cannot be opened",
        "Check container.image, and that every node can read it.",
        Cause.IMAGE,
    ),
    Known(
        r"Invalid account|Invalid user for SlurmUser|must specify an account",
        "Slurm rejected the account",
        "Pass --account. `sacctmgr show associations user=$USER` lists yours.",
        Cause.SLURM_REQUEST,
    ),
    Known(
        r"Invalid qos|violates accounting/QOS policy",
        "Slurm rejected the QOS",
        "Pass another --qos, or ask for less. `sacctmgr show qos` lists the limits.",
        Cause.SLURM_REQUEST,
    ),
    Known(
        r"invalid partition|node configuration is not available|Invalid generic resource"
        r"|Memory specification can not|More processors requested|Node count specification invalid",
        "Slurm has no such partition or node",
        "Check --partition, --gpus, --cpus and --mem against `sinfo -o '%P %D %G %c %m %l'`.",
        Cause.SLURM_REQUEST,
    ),
    Known(
        r"driver version is insufficient|Driver/library version mismatch|no NVIDIA driver"
        r"|driver on your system is too old|no kernel image is available|hipErrorNoBinaryForGpu",
        "the GPU driver and the installed libraries have a version mismatch",
        "Run `bench doctor` on that machine: V100s and drivers before 580 need --variant cuda12. "
        "After an upgrade of the driver, reboot.",
        Cause.DRIVER,
    ),
    Known(
        r"undefined symbol|version `\S+' not found|cannot open shared object file"
        r"|binary incompatibility|compiled using NumPy 1|operator \S+ does not exist",
        "a library is missing, or has a version mismatch with the code that loads it",
        "Pin releases that were built for each other, and check LD_LIBRARY_PATH.",
        Cause.SOFTWARE,
    ),
    Known(
        r"No module named '?([\w.]+)",
        r"the module \1 is missing",
        "Add its package to the benchmark's requirements.in, and run `bench pin`. If it is your "
        "own project, add its path, such as `.`, and not its name.",
        Cause.SOFTWARE,
    ),
    Known(
        r"Cannot start mpirun",
        "there is no mpirun",
        "Add its module under `modules`, or set mpi.launcher to srun in the site file.",
        Cause.SOFTWARE,
    ),
    Known(
        r"OMPI was not built with SLURM's PMI|srun gave these ranks no PMI"
        r"|[Ii]nvalid MPI (plugin|type)|mpi/pmix\S*: .*(init|load)",
        "srun cannot start this MPI's ranks",
        "Set mpi.launcher to mpirun, or give mpi.flags a type that `srun --mpi=list` shows.",
        Cause.SOFTWARE,
    ),
    Known(
        r"Permission denied|PermissionError|Read-only file system",
        "permission was denied",
        "Check the owner and mode of the path in the log, or choose another --base.",
        Cause.PERMISSION,
    ),
    Known(
        r"failed to find interpreter .*?python_spec='([^']*)",
        r"Python \1 is not installed",
        "Install it, or set 'python' to the path of an interpreter.",
        Cause.SOFTWARE,
    ),
    Known(
        r"Failed to fetch|Name or service not known|Temporary failure in name resolution"
        r"|Network is unreachable",
        "a server could not be reached",
        "Check the network and pip's settings. Compute nodes often have no network.",
        Cause.NETWORK,
    ),
    Known(
        r"No solution found|ResolutionImpossible|No matching distribution|DistributionNotFound",
        "the requirements cannot be satisfied",
        "Check the names and versions in requirements.in and the constraints.",
        Cause.SOFTWARE,
    ),
)


def find_cause(log: str, known_errors: Sequence[Known] = ()) -> Known | None:
    """Return the known error that a log shows.

    A suite's `known_errors` come first, but the code that the usual patterns give still holds.
    """
    usual = _first_match(log, KNOWN)
    if of_suite := _first_match(log, known_errors):
        return of_suite._replace(code=(usual or of_suite).code)
    return usual


def _first_match(log: str, errors: Sequence[Known]) -> Known | None:
    for known in errors:
        if match := re.search(known.pattern, log, re.IGNORECASE | re.MULTILINE):
            cause = known.cause
            for number, group in enumerate(match.groups(""), start=1):
                cause = cause.replace(f"\\{number}", group[:100])
            return known._replace(cause=cause)
    return None


def cause_of_ending(
    logs: Sequence[str], known_errors: Sequence[Known] = (), exception: str | None = None
) -> Known | None:
    """Return the cause of the error that ended a program. Standard error comes first in `logs`."""
    if exception and (known := find_cause(exception, known_errors)):
        return known
    for log in logs:
        ending = last_error(log)
        # What is not that exception's traceback, the program printed before it and survived.
        if exception and not ending.is_traceback:
            continue
        if known := find_cause(ending.text, known_errors):
            return known
        if ending.is_certain:
            break
    # A suite knows that its own lines are errors, even where the program dies of them later.
    for log in logs:
        if known := _first_match(without_harmless_lines(log), known_errors):
            return known
    return None


def with_cause(
    verdict: JobVerdict,
    logs: Sequence[str],
    known_errors: Sequence[Known] = (),
    exception: str | None = None,
) -> JobVerdict:
    if known := cause_of_ending(logs, known_errors, exception):
        return replace(verdict, cause=known.cause, cause_code=known.code, remedy=known.remedy)
    return verdict
