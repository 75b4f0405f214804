"""A run's manifest. docs/run-format.md describes it."""

import time
from pathlib import Path
from typing import Annotated, Any

import msgspec

from benchbase.core.machine import Machine, Software
from benchbase.core.records import Struct
from benchbase.core.stored_entry import VARIANT
from benchbase.core.users import current_user
from benchbase.core.verdicts import JobVerdict, Word
from benchbase.core.version import VERSION
from benchbase.store import documents, upgrade
from benchbase.store.request import Request

MANIFEST = documents.MANIFEST
LOCK = ".lock"
Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
# The keys of a suite entry that say what and where it is. They are never masked.
IDENTITY = {"name", "tag", "tags", "group", "install_group", "install_variant", VARIANT}
IDENTITY |= {"definition", "libraries", "main", "dirs", "plan"}
# Version 0.1.0 left each of these out of a stored plan where it had this value.
_IMPLIED_BY_A_PLAN = {"rounds": 3, "gpus": True, "numa": False}


class State(Word):
    QUEUED = "queued"  # a part that was submitted again
    RUNNING = "running"
    COMPLETE = "complete"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"  # it has no manifest


class CodeRecord(Struct):
    hash: str | None = None
    files: dict[str, str] = {}  # each one's digest
    commit: str | None = None
    modified: bool | None = None


class Dataset(Struct):
    path: str
    files: int
    bytes: int
    fingerprint: str | None = None


class Outside(Struct):
    """Digests of what is neither a benchmark's code nor its packages."""

    programs: dict[str, str] = {}  # by the word that names each
    build_inputs: dict[str, str] = {}  # by path
    built: dict[str, str] = {}  # the build's programs, by what they were built from

    def contradicts(self, other: "Outside") -> bool:
        """Say whether a program or an input of the build differs between the two.

        What was built does not count, since some compilers never make the same file twice.
        """
        mine, theirs = self.programs | self.build_inputs, other.programs | other.build_inputs
        return any(theirs.get(name, version) != version for name, version in mine.items())


class BenchmarkRecord(Struct):
    NEVER_SECRET = (
        *(f"entry.{key}" for key in IDENTITY),
        "pins",
        "dataset",
        "builds",
        "projects",
        "environment",
        "code",
        "hosts",
        "outside",
        "prepared",
    )

    entry: dict[str, Any]
    arguments: list[str]  # before placeholders are filled, so that paths do not count
    requirements: list[str] = []
    constraints: list[str] = []
    pins: dict[str, str] = {}
    dataset: Dataset | None = None
    index_options: list[str] = []
    sources: dict[str, str] = {}  # of packages not from an index
    builds: dict[str, str] = {}  # digests of those packages' files
    projects: dict[str, CodeRecord] = {}  # those of them that came from a path
    environment: str | None = None
    code: CodeRecord | None = None  # None until a job starts
    notes: list[str] = []
    hosts: dict[str, str] | None = None  # on Slurm: the hardware that each node gave it
    outside: Outside | None = None  # None until a job starts, or if it was not recorded
    prepared: str | None = None  # a fingerprint of what its preparation made

    def __post_init__(self) -> None:
        if isinstance(plan := self.entry.get("plan"), dict):
            self.entry = {**self.entry, "plan": _IMPLIED_BY_A_PLAN | plan}


class JobRecord(JobVerdict, kw_only=True):
    NEVER_SECRET = ("benchmark", "host", "peer")

    benchmark: str
    repeat: int
    device: int | str | None = None
    host: str = ""
    attempt: int | None = None
    cut_off_by: JobVerdict | None = None  # how its part ended
    peer: str | None = None  # the other node of its pair
    round: int | None = None  # of pairs

    @property
    def trial(self) -> tuple[str, str | None, int | None, int]:
        """A key that is equal for those of a benchmark's jobs that ran together."""
        return self.host, self.peer, self.round, self.repeat


class Part(Struct):
    """What one Slurm job, task of an array or ssh session runs; and how far it has come."""

    NEVER_SECRET = ("benchmarks", "allocation", "node", "state", "peer", "features")

    allocation: str
    options: list[str]
    benchmarks: list[str]
    task: int | None = None
    node: str | None = None
    job_id: str | None = None
    state: str = ""  # this and the reason are Slurm's own words
    reason: str = ""
    missing_since: float | None = None
    verdict: JobVerdict | None = None  # for the jobs that it left unfinished
    peer: str | None = None
    round: int | None = None
    features: tuple[str, ...] = ()  # of its node

    @property
    def nodes(self) -> list[str]:
        """The nodes that it tests, with --each-node."""
        return list(filter(None, [self.node, self.peer]))

    @property
    def place(self) -> str | None:
        """What tells its jobs' names from those of other parts."""
        return f"{self.node}+{self.peer}.r{self.round}" if self.peer else self.node

    def prefix(self, label: str) -> str:
        """Return how the ids of that benchmark's jobs in this part begin."""
        return f"{label}.{self.place}" if self.place else label

    @property
    def name(self) -> str:
        return self.allocation if self.task is None else f"{self.allocation}-{self.task}"

    @property
    def is_open(self) -> bool:
        return self.verdict is None and self.state != "COMPLETED"


class Parts(Struct):
    parts: dict[str, Part]


class Manifest(Struct, kw_only=True):
    NEVER_SECRET = ("run", "user", "machine", "machines")

    run: str
    benchbase: str = VERSION
    state: State
    started: Time  # near the top, where listing runs finds it
    user: str | None = None
    request: Request
    machine: Machine
    benchmarks: dict[str, BenchmarkRecord]
    environments: dict[str, Software]
    jobs: dict[str, JobRecord]
    slurm: Parts | None = None
    ssh: Parts | None = None
    machines: dict[str, Machine] | None = None
    ended: float | None = None

    @property
    def parts(self) -> dict[str, Part]:
        return remote.parts if (remote := self.slurm or self.ssh) else {}


class _Limits(Struct):
    min: float | None = None
    max: float | None = None
    ref: float | None = None
    tolerance: float | None = None
    units: str | None = None
    hardware: str | None = None
    host: str | None = None
    feature: list[str] = []
    by_node: "list[_Limits]" = []


class _Entry(Struct):
    """The keys of a stored entry that readers rely on. Any other is the benchmark's own."""

    name: str = ""
    group: str = ""
    tags: list[str] = []
    definition: str | None = None
    install_variant: str = ""
    env: dict[str, str | None] = {}
    dirs: dict[str, str] = {}
    metrics: dict[str, dict[str, str | list[str] | None]] = {}
    expect: dict[str, _Limits] = {}
    validations: list[str] = []
    dataset_samples: int | None = None
    max_batch_size: int | None = None


def new_manifest(name: str, request: Request, machine: Machine) -> Manifest:
    return Manifest(
        run=name,
        state=State.RUNNING,
        started=time.time(),
        user=current_user(),
        request=request,
        machine=machine,
        benchmarks={},
        environments={},
        jobs={},
    )


def load_manifest(path: Path) -> Manifest:
    remedy = "Restore it from a copy, or remove the run."
    manifest = documents.load(path, Manifest, remedy)
    for job_id, job in manifest.jobs.items():
        job.benchmark = upgrade.benchmark_of_job(job_id, job.benchmark, manifest.benchmarks)
    try:
        _check(manifest)
    except (ValueError, msgspec.ValidationError) as error:
        raise documents.Damaged(f"{path} is damaged ({error}). {remedy}") from None
    return manifest


def _check(manifest: Manifest) -> None:
    """Raise an error if an entry is malformed, or if a job or a part has an unknown benchmark."""
    msgspec.convert([record.entry for record in manifest.benchmarks.values()], list[_Entry])
    named = {job.benchmark for job in manifest.jobs.values()}
    for part in manifest.parts.values():
        named.update(part.benchmarks)
    if unknown := named - manifest.benchmarks.keys():
        raise ValueError(f"it has no benchmark '{unknown.pop()}'")
