"""What a run was asked to do. It is stored, so that --resume needs no other option."""

from typing import Any

from benchbase.core.records import Struct
from benchbase.core.verdicts import Word


class Kind(Word):
    RUN = "run"
    NIGHT = "night"
    RECHECK = "recheck"  # the second run with which a night confirms an alarm
    EXPERIMENT = "experiment"  # trials of variants, or a reproduction
    IMPORT = "import"  # a file that a tool wrote


class Profiler(Word):
    PYTHON = "python"
    TORCH = "torch"  # PyTorch's operators, as well as Python's functions


class Request(Struct, frozen=True):
    """Every setting of a run, whether it was given or is a default."""

    NEVER_SECRET = (
        "config",
        "select",
        "exclude",
        "only",
        "system",
        "site",
        "variant",
        "mode",
        "reproduces",
        "rechecks",
        "imported",
        "nodes",
        "retests",
        "chosen_pairs",
    )

    config: str = ""
    select: list[str] = []
    exclude: list[str] = []
    override: list[str] = []
    system: str | None = None
    validations: list[str] = []
    variant: str | None = None
    arch: str | None = None  # of the compute nodes, where this machine is not like them
    cuda12: bool = False  # some of them cannot run CUDA 13
    use_current_env: bool = False
    device: list[str] = []
    mode: str | None = None
    tuned: bool = False
    profile: Profiler | None = None
    repeat: int = 1
    precision: float | None = None
    max_repeats: int = 30
    budget_s: float = 3600
    only: list[str] = []  # exact names, within the selection
    on: str = "local"
    site: str | None = None
    slurm: dict[str, Any] = {}
    array: bool = False
    each_node: bool = False
    nodes: str | None = None  # as Slurm writes lists
    retests: str | None = None  # the run whose results of those nodes it replaces
    chosen_pairs: dict[str, list[tuple[str, str]]] = {}  # of a retest, by benchmark
    setup: str = "login"
    max_wait_s: float = 2 * 86400
    kind: Kind | None = None  # the reader works it out for a run that lacks it
    reproduces: str | None = None
    rechecks: str | None = None  # the night that it looks into
    imported: str | None = None  # a digest of that file

    @property
    def is_a_second_look(self) -> bool:
        """Tell whether the run repeats only what went wrong, and so must stay out of a series."""
        return self.kind is Kind.RECHECK or bool(self.retests)


class RunOptions(Struct, frozen=True, kw_only=True):
    """The fields of a `Request` that a caller has given. None means that one was not given.

    The difference matters where a request exists already, as when a run is resumed or reproduced:
    only what is given replaces what was stored.
    """

    config: str | None = None
    select: list[str] | None = None
    exclude: list[str] | None = None
    override: list[str] | None = None
    system: str | None = None
    validations: list[str] | None = None
    variant: str | None = None
    use_current_env: bool | None = None
    device: list[str] | None = None
    mode: str | None = None
    tuned: bool | None = None
    profile: Profiler | None = None
    repeat: int | None = None
    precision: float | None = None
    max_repeats: int | None = None
    budget_s: float | None = None
    on: str | None = None
    site: str | None = None
    slurm: dict[str, Any] | None = None
    array: bool | None = None
    each_node: bool | None = None
    nodes: str | None = None
    setup: str | None = None
    max_wait_s: float | None = None
    # No flag sets these. They are for the commands that start runs of their own.
    only: list[str] | None = None
    reproduces: str | None = None
    rechecks: str | None = None
