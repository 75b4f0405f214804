"""What a suite entry may say. The JSON Schema for editors is generated from these classes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from benchbase.core import limits
from benchbase.core.errors import suggest
from benchbase.core.records import Struct
from benchbase.suite.additions import EntryAdditions, split_stored
from benchbase.suite.aoe import Aoe
from benchbase.suite.expectations import Expectation, PeakSettings
from benchbase.suite.fields import (
    Argv,
    Folder,
    JobFiles,
    Keyword,
    Name,
    Pattern,
    Patterns,
    Settings,
    Share,
    Texts,
    Word,
    Words,
    variable_name,
)
from benchbase.suite.programs import (
    Build,
    Modules,
    Mpi,
    ReaderSettings,
    Service,
    check_build,
)
from benchbase.suite.sweep import Sweep
from benchbase.suite.system import System
from benchbase.suite.tree import Place, Tree

_DEFAULT_ROUNDS = 3


class Plan(Settings):
    method: Annotated[Literal["njobs", "per_gpu", "pairs"], Keyword] = "njobs"
    rounds: Annotated[Annotated[int, Field(ge=1)] | Literal["all"], Keyword] = Field(
        default=_DEFAULT_ROUNDS, description="For pairs: how many partners each node gets."
    )
    n: int = Field(
        default=1, ge=1, le=limits.TRIAL_JOBS, description="Jobs that run at once, for njobs."
    )
    gpus: bool = Field(default=True, description="false gives its jobs no GPU.")
    numa: bool = Field(default=False, description="Bind each job or rank to its GPU's NUMA node.")

    @model_validator(mode="after")
    def _counts_rounds_only_for_pairs(self) -> "Plan":
        """Drop the rounds that another method inherited, so that runs do not differ by them."""
        if self.method != "pairs" and self.rounds != _DEFAULT_ROUNDS:
            return self.model_copy(update={"rounds": _DEFAULT_ROUNDS})
        return self

    @model_validator(mode="after")
    def _has_the_gpus_that_it_counts_on(self) -> "Plan":
        if not self.gpus and (self.numa or self.method == "per_gpu"):
            raise ValueError("has gpus: false, which goes with neither per_gpu nor numa")
        return self


class DirSettings(Settings):
    venv: Folder = "venv/{install_group}"
    code: Folder = "code/{name}"
    data: Folder = "data"
    extra: Folder = "extra/{group}"
    cache: Folder = "cache"


class KnownError(Settings):
    match: Pattern = Field(description="A regular expression, searched for at the end of the logs.")
    cause: str
    remedy: str = ""


_REDUCTIONS = ("first", "last", "mean", "harmonic", "median", "min", "max", "sum")


def _reduction(word: str) -> str:
    is_a_percentile = re.fullmatch(r"p\d+(\.\d+)?", word) and float(word[1:]) <= 100
    if word in _REDUCTIONS or is_a_percentile:
        return word
    raise ValueError(
        f"should be {', '.join(_REDUCTIONS)} or a percentile such as p99.9, not '{word[:60]}'"
    )


def _check_query(query: str) -> None:
    import jmespath

    try:
        jmespath.compile(query)
    except ValueError:
        raise ValueError(
            "has a key that is no JMESPath query. Write one such as jobs[?name=='read'].iops; "
            "put a number in backticks, and a name with spaces or signs in double quotes"
        ) from None


class MetricRule(Settings):
    stdout: Pattern | None = Field(None, description="A regular expression with one group.")
    stderr: Pattern | None = None
    file: JobFiles | None = Field(
        None, description="A glob for JSON or CSV files that the job writes."
    )
    key: str | None = Field(
        None, description="A key at any depth, a dotted path, a column or a JMESPath query."
    )
    given: str | None = Field(None, description="A key that the script passes to give().")
    reduce: Annotated[str, Keyword, AfterValidator(_reduction)] | None = Field(
        None, description=f"{', '.join(_REDUCTIONS)}, or a percentile such as p99."
    )
    units: str = Field("", description="A number in other units is converted to these.")
    better: Annotated[Literal["higher", "lower"], Keyword] | None = Field(
        None, description="The default is lower for a time, memory or errors, and else higher."
    )
    decimal: Literal[".", ","] | None = Field(None, description="Settles what 1,234 means.")
    modes: Texts = Field((), description="The modes that must give it.")

    @property
    def percent(self) -> float | None:
        """The percentile that `reduce` names, or None if it names none."""
        if self.reduce == "median":
            return 50
        if not self.reduce or self.reduce in _REDUCTIONS:
            return None
        return float(self.reduce.removeprefix("p"))

    @model_validator(mode="after")
    def _has_one_source(self) -> "MetricRule":
        sources = [source for source in (self.stdout, self.stderr, self.file, self.given) if source]
        if len(sources) > 1 or not (sources or self.key):
            raise ValueError("needs exactly one of stdout, stderr, file and given, or only a key")
        if self.key and "[?" in self.key:
            _check_query(self.key)
        if re.compile(self.stdout or self.stderr or "").groups > 1:
            raise ValueError("has several groups. Capture the number; write the others as (?:...)")
        return self


class Container(Settings):
    image: Annotated[Word, Field(pattern="^[^-]")] = Field(
        description="A file or folder, from this file; or a name for Docker."
    )
    bind: Texts = Field((), description="HOST or HOST:INSIDE. The base is always mounted.")
    runtime: Annotated[Literal["apptainer", "singularity", "docker", "podman"], Keyword] | None = (
        None
    )


class SlurmSettings(Settings):
    """Any other key is the sbatch option of that name; `true` gives a bare flag."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Word | None] = Field(init=False)

    account: Word | None = None
    partition: Word | None = None
    qos: Word | None = None
    time: Word | None = None
    mem: Word | None = None
    cpus: Word | None = Field(default=None, description="On each node.")
    gpus: Word | None = Field(default=None, description="On each node: 4, or a100:4.")
    options: Texts = Field(default=(), description="Passed to sbatch as they are.")


class PipSettings(Settings):
    args: Texts = Field(default=(), description="Option lines, as in a requirements file.")
    constraints: Texts = ()
    extras: Texts = Field(default=(), description="Of the project in its pyproject.toml.")
    groups: Texts = Field(default=(), description="That project's dependency groups.")
    project: bool | None = Field(
        default=None, description="Install it as a project. The default: if it has no requirements."
    )


class Requires(Settings):
    gpus: int = Field(default=0, ge=0)
    arch: Texts = Field(default=(), description="Any of cpu, cuda and rocm.")


class Benchmark(Settings):
    """One suite entry. Keys that are not listed here reach the benchmark in BENCHBASE_ENTRY."""

    model_config = ConfigDict(extra="allow")

    name: Name
    enabled: bool = True
    definition: Path | None = Field(None, description="The code's folder, from this file.")
    main: str = Field("main.py", description="The script that voir runs.")
    libraries: tuple[Path, ...] = Field((), description="Folders to copy in beside the code.")
    command: Words = Field((), description="Any program, in place of `voir main.py`.")
    argv: Argv = Field({}, description="The program's arguments.")
    env: dict[Annotated[Word, AfterValidator(variable_name)], Word | None] = {}
    voir: dict[str, Any] = Field({}, description="voir's configuration.")
    plan: Plan = Field(default_factory=Plan)
    torchrun: bool = Field(default=False, description="One rank for each GPU, or two on CPUs.")
    num_machines: int = Field(1, ge=1, description="Nodes of one torchrun.")
    mpi: Mpi | None = Field(None, description="Start it through mpirun or srun.")
    build: Build | None = Field(None, description="Words to run, or a text for sh.")
    modules: Modules = Field((), description="Loaded for build, prepare and run.")
    service: Service | None = Field(None, description="A server that its jobs talk to.")
    reader: Annotated[ReaderSettings, WithJsonSchema({"type": ["string", "object"]})] | None = (
        Field(None, description="The tool whose output gives its metrics.")
    )
    container: Container | None = None
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    requires: Requires = Field(default_factory=Requires, description="Else it is skipped.")
    may_skip: bool = Field(
        default=False, description="A machine that cannot run it may skip it, and pass."
    )
    requires_capabilities: Texts = Field((), description="Conditions over gpu, nodes and arch.")
    validations: tuple[Literal["loss", "usage", "planning"], ...] = Field(
        (), description="milabench's optional checks."
    )
    system: SkipJsonSchema[System] = Field(default_factory=System)
    max_duration: float = Field(3600, gt=0, le=1e8, description="Seconds that a job may take.")
    retries: int = Field(0, ge=0, le=100, description="Further attempts after a failure.")
    known_errors: tuple[KnownError, ...] = ()
    modes: dict[str, Argv] = Field({}, description="Arguments that `--mode NAME` adds.")
    metrics: dict[str, MetricRule] = Field({}, description="The first is the headline value.")
    expect: dict[str, Expectation] = Field({}, description="Limits that fail the run.")
    of_peak: Annotated[PeakSettings, WithJsonSchema({"type": ["string", "object"]})] | None = Field(
        None, description="The GPUs' peak that its result is a share of, such as bf16 or memory."
    )
    fail_on: Patterns = Field((), description="Text in its logs that fails a job.")
    thresholds: dict[str, Share] = Field({}, description="Each metric's least change that counts.")
    sweep: Sweep | None = None
    aoe: Aoe | None = Field(None, description="For tuning inside the model.")
    dataset: str | None = Field(None, description="A path to measure after prepare.")
    dataset_samples: int | None = Field(None, ge=1, description="The default is one a file.")
    max_batch_size: int | None = Field(None, ge=1)
    group: Name
    tags: Texts = ()
    weight: float = Field(1.0, ge=0, description="Its weight in the score.")
    install_group: Name = Field(description="Entries of one install group share an environment.")
    install_variant: Annotated[str, Field(pattern=r"^[\w.+{}-]*$")] = Field(
        description="Picks requirements.VARIANT.txt. The default is {{arch}}."
    )
    python: Word | None = Field(None, description="A version such as 3.12, or an interpreter.")
    installer: Annotated[Literal["uv", "pip"], Keyword] = "uv"
    indexes: dict[str, str | None] = Field({}, description="An extra package index by variant.")
    optional_indexes: Words = Field(
        (), description="The variants whose index may be done without, if it is down."
    )
    pip: PipSettings = Field(default_factory=PipSettings)
    dirs: DirSettings = Field(default_factory=DirSettings)

    # It is no field, since a suite may pass a key of any name to its benchmark.
    _additions: EntryAdditions = PrivateAttr(default_factory=EntryAdditions)

    @classmethod
    def from_stored(cls, entry: Mapping[str, Any]) -> "Benchmark":
        """Return the entry that `as_stored` wrote. Raise ValidationError if it is not valid."""
        settings, additions = split_stored(entry)
        benchmark = cls.model_validate(settings)
        benchmark._additions = additions
        return benchmark

    def as_stored(self) -> dict[str, Any]:
        """Return what the suite set and what benchbase added, as JSON."""
        return self.model_dump(mode="json", exclude_unset=True) | self._additions.as_stored()

    @property
    def additions(self) -> EntryAdditions:
        return self._additions

    def with_additions(self, additions: EntryAdditions) -> "Benchmark":
        """Return a copy that has these additions, and keeps its others."""
        changed = self.model_copy()
        changed._additions = self._additions.updated(additions)
        return changed

    @property
    def variant(self) -> str | None:
        return self._additions.variant

    def as_variant(self, name: str) -> "Benchmark":
        """Return a copy for an experiment, whose results stay out of the benchmark's history."""
        return self.with_additions(EntryAdditions(variant=name))

    @property
    def label(self) -> str:
        """The name that its results are filed under."""
        return f"{self.name}@{self.variant}" if self.variant else self.name

    @property
    def nodes(self) -> int:
        """The number of nodes that one of its jobs runs on."""
        for_mpi = self.mpi.nodes if self.mpi else 1
        for_the_plan = 2 if self.in_pairs else 1
        return max(self.num_machines, for_mpi, for_the_plan)

    @property
    def in_pairs(self) -> bool:
        return self.plan.method == "pairs"

    @model_validator(mode="after")
    def _has_something_to_run(self) -> "Benchmark":
        if self.definition is None and not self.command:
            raise ValueError("has no definition. Add 'definition: ./folder', or a 'command'")
        if self.build and self.definition is None:
            raise ValueError("has nothing to build. Add 'definition: ./folder'")
        if self.build:
            check_build(self.build, self.command)
        return self

    @model_validator(mode="after")
    def _can_be_launched(self) -> "Benchmark":
        if self.mpi and self.torchrun:
            raise ValueError("has two launchers. Keep one of mpi and torchrun")
        if self.in_pairs and (self.nodes, self.plan.n) != (2, 1):
            raise ValueError("runs one job on each pair of nodes. Leave out its other counts")
        if self.nodes > 1 and (self.plan.method == "per_gpu" or self.plan.n > 1):
            raise ValueError("runs one job across its machines. Set plan: {method: njobs, n: 1}")
        venv = (self.model_extra or {}).get("venv")
        if isinstance(venv, dict) and venv.get("type", "venv") not in ("venv", "virtualenv"):
            raise ValueError("has a venv.type that is not supported. Use --use-current-env")
        return self

    @model_validator(mode="after")
    def _has_the_modes_that_its_metrics_list(self) -> "Benchmark":
        for name, rule in self.metrics.items():
            for mode in rule.modes:
                if mode in self.modes:
                    continue
                hint = suggest(mode, self.modes).rstrip(".")
                raise ValueError(f"has no mode '{mode}', which its metric '{name}' lists.{hint}")
        return self


class Suite(Struct, frozen=True):
    path: Path
    benchmarks: dict[str, Benchmark]  # the enabled entries
    disabled: tuple[str, ...]
    written: Tree
    overridden: dict[str, list[str]] = {}  # by entry

    def place(self, name: str, *keys: str) -> Place:
        return self.written.place_of(name, *keys)
