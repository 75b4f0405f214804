"""What a run was asked to do. It is stored, so that --resume needs no other option."""

from dataclasses import dataclass, field
from typing import Any

from benchbase.core.verdicts import Word


class Kind(Word):
    RUN = "run"
    NIGHT = "night"
    RECHECK = "recheck"  # a nightly's second look
    EXPERIMENT = "experiment"  # trials of variants, or a reproduction


@dataclass(frozen=True)
class Request:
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
    )

    config: str = ""
    select: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    override: list[str] = field(default_factory=list)
    system: str | None = None
    validations: list[str] = field(default_factory=list)
    variant: str | None = None
    arch: str | None = None  # of the compute nodes, where this machine is not like them
    use_current_env: bool = False
    device: list[str] = field(default_factory=list)
    mode: str | None = None
    tuned: bool = False
    repeat: int = 1
    precision: float | None = None
    max_repeats: int = 30
    budget_s: float = 3600
    only: list[str] = field(default_factory=list)  # exact names, within the selection
    on: str = "local"
    site: str | None = None
    slurm: dict[str, Any] = field(default_factory=dict)
    array: bool = False
    each_node: bool = False
    setup: str = "login"
    max_wait_s: float = 2 * 86400
    kind: Kind | None = None  # the reader works it out for a run that lacks it
    reproduces: str | None = None
    rechecks: str | None = None
