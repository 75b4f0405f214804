"""Known errors: from the text of a log to a cause and a remedy."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Cause(NamedTuple):
    pattern: str
    cause: str  # \1 and so on stand for the pattern's groups
    remedy: str


OUT_OF_GPU_MEMORY = "the GPU is out of memory"
OUT_OF_HOST_MEMORY = "the host is out of memory"
DISK_FULL = "the disk is full"

# The first that matches wins, so the specific come before the general.
KNOWN = (
    Cause(
        r"(CUDA|HIP|XPU)( error:)? out of memory|torch\S*OutOfMemoryError|RESOURCE_EXHAUSTED"
        r"|CUDA_ERROR_OUT_OF_MEMORY|(cuda|hip)Error(MemoryAllocation|OutOfMemory)"
        r"|CU(BLAS|DNN)_STATUS_ALLOC_FAILED",
        OUT_OF_GPU_MEMORY,
        "Lower the batch size, or free the GPU: `bench doctor` lists the processes on it.",
    ),
    Cause(
        r"MemoryError|can(not|'t) allocate memory|std::bad_alloc|oom[-_]kill|Out of memory",
        OUT_OF_HOST_MEMORY,
        "Use a smaller size or fewer jobs at once; under Slurm, ask for more memory.",
    ),
    Cause(
        r"No space left on device|Disk quota exceeded",
        DISK_FULL,
        "Free some space or choose another --base, then use --resume.",
    ),
    Cause(
        r"GatedRepoError|gated (repo|model)|Access to model \S+ is restricted",
        "the model is gated",
        "Accept its terms on the model hub, and set HF_TOKEN to a token that may read it.",
    ),
    Cause(
        r"couldn't connect to \S*huggingface|LocalEntryNotFoundError|RepositoryNotFoundError"
        r"|OfflineModeIsEnabled|host='huggingface.co'|is not a valid model identifier",
        "the model hub is unreachable, or does not have the model",
        "Run `bench prepare` on a machine with network access, or name a local folder.",
    ),
    Cause(
        r"could not open image|while opening image|image format not recognized"
        r"|Unable to find image|pull access denied|unable to handle \S+ uri",
        "the container image cannot be opened",
        "Check container.image, and that every node can read it.",
    ),
    Cause(
        r"Invalid account|Invalid user for SlurmUser|must specify an account",
        "Slurm rejected the account",
        "Pass --account. `sacctmgr show associations user=$USER` lists yours.",
    ),
    Cause(
        r"Invalid qos|violates accounting/QOS policy",
        "Slurm rejected the QOS",
        "Pass another --qos, or ask for less. `sacctmgr show qos` lists the limits.",
    ),
    Cause(
        r"invalid partition|node configuration is not available|Invalid generic resource"
        r"|Memory specification can not|More processors requested|Node count specification invalid",
        "Slurm has no such partition or node",
        "Check --partition, --gpus, --cpus and --mem against `sinfo -o '%P %D %G %c %m %l'`.",
    ),
    Cause(
        r"driver version is insufficient|Driver/library version mismatch|no NVIDIA driver"
        r"|driver on your system is too old|no kernel image is available|hipErrorNoBinaryForGpu",
        "the GPU driver and the installed libraries have a version mismatch",
        "Upgrade the driver, or pin a build made for it. After an upgrade, reboot.",
    ),
    Cause(
        r"undefined symbol|version `\S+' not found|cannot open shared object file"
        r"|binary incompatibility|compiled using NumPy 1|operator \S+ does not exist",
        "a library is missing, or has a version mismatch with the code that loads it",
        "Pin releases that were built for each other, and check LD_LIBRARY_PATH.",
    ),
    Cause(
        r"No module named '?([\w.]+)",
        r"the module \1 is missing",
        "Add its package to the benchmark's requirements.in, and run `bench pin`.",
    ),
    Cause(
        r"Permission denied|PermissionError|Read-only file system",
        "permission was denied",
        "Check the owner and mode of the path in the log, or choose another --base.",
    ),
    Cause(
        r"failed to find interpreter .*?python_spec='([^']*)",
        r"Python \1 is not installed",
        "Install it, or set 'python' to the path of an interpreter.",
    ),
    Cause(
        r"Failed to fetch|Name or service not known|Temporary failure in name resolution"
        r"|Network is unreachable",
        "a server could not be reached",
        "Check the network and pip's settings. Compute nodes often have no network.",
    ),
    Cause(
        r"No solution found|ResolutionImpossible|No matching distribution|DistributionNotFound",
        "the requirements cannot be satisfied",
        "Check the names and versions in requirements.in and the constraints.",
    ),
)


def find_cause(log: str, extra: Iterable[Cause] = ()) -> Cause | None:
    """A suite's own causes are tried first."""
    for known in (*extra, *KNOWN):
        if found := re.search(known.pattern, log, re.IGNORECASE | re.MULTILINE):
            cause = known.cause
            for number, group in enumerate(found.groups(""), start=1):
                cause = cause.replace(f"\\{number}", group[:100])
            return known._replace(cause=cause)
    return None
