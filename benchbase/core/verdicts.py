"""How things came out, as values. Logic reads these; the sentences beside them are for people."""

from enum import Enum

from benchbase.core.records import Struct


class Word(str, Enum):
    """A value that is equal to the word that stands for it in JSON."""

    def __str__(self) -> str:
        return str(self.value)


class Status(Word):
    OK = "ok"
    FAILED = "failed"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    SKIPPED = "skipped"
    # Only a manifest has these two. A result is interrupted until its job has ended.
    PENDING = "pending"
    RUNNING = "running"

    @property
    def has_ended(self) -> bool:
        return self not in (Status.PENDING, Status.RUNNING)

    @property
    def is_failure(self) -> bool:
        """Whether the job failed by its own making, so that another attempt may help."""
        return self in (Status.FAILED, Status.TIMEOUT)


class Verdict(Word):
    BETTER = "better"
    WORSE = "worse"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"
    NOT_COMPARABLE = "not-comparable"


class Health(Word):
    """The health of a node or a GPU. The worst comes first."""

    BAD = "bad"
    SUSPECT = "suspect"
    UNTESTED = "untested"
    GOOD = "good"

    @property
    def rank(self) -> int:
        return list(Health).index(self)


class _Code(Word):
    @classmethod
    def _missing_(cls, value: object) -> "_Code":
        """A later release may store codes that this one lacks."""
        return cls("other")


class Reason(_Code):
    # Why a job is not ok.
    NOT_SET_UP = "not-set-up"
    NOT_FOR_THIS_MACHINE = "not-for-this-machine"
    CRASHED = "crashed"
    KILLED = "killed"
    TIME_LIMIT = "time-limit"
    CUT_OFF = "cut-off"
    SCHEDULER = "scheduler"
    NO_METRIC = "no-metric"
    BAD_METRIC = "bad-metric"
    FORBIDDEN_TEXT = "forbidden-text"
    SERVICE = "service"
    RANKS = "ranks"
    GPU_FAULT = "gpu-fault"
    DATA_LOST = "data-lost"
    # Why a verdict does not rest on a measured change.
    NEWLY_FAILS = "newly-fails"
    NO_RESULT = "no-result"
    OTHER_WORKLOAD = "other-workload"
    NO_RATIO = "no-ratio"
    ONE_JOB = "one-job"
    NOISE = "noise"
    NOT_REBUILT = "not-rebuilt"
    OTHER = "other"


class Cause(_Code):
    """What the end of a log gave away."""

    GPU_MEMORY = "gpu-memory"
    HOST_MEMORY = "host-memory"
    DISK_FULL = "disk-full"
    MODEL_HUB = "model-hub"
    IMAGE = "image"
    SLURM_REQUEST = "slurm-request"
    DRIVER = "driver"
    SOFTWARE = "software"
    PERMISSION = "permission"
    NETWORK = "network"
    OTHER = "other"  # such as one of a suite's known_errors


class JobVerdict(Struct):
    status: Status
    message: str | None = None
    reason_code: Reason | None = None
    cause: str | None = None
    cause_code: Cause | None = None
    remedy: str | None = None
    has_value: bool = True  # a cheap mode may be ok without one


def failed(reason: Reason, message: str) -> JobVerdict:
    return JobVerdict(Status.FAILED, message, reason)


def cut_off(message: str) -> JobVerdict:
    return JobVerdict(Status.INTERRUPTED, message, Reason.CUT_OFF)
