"""What a run was asked to do. It is stored, so that --resume needs no other option."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    config: str
    select: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    override: list[str] = field(default_factory=list)
    variant: str | None = None
    use_current_env: bool = False
    device: list[str] = field(default_factory=list)
    mode: str | None = None
    repeat: int = 1
    precision: float | None = None
    max_repeats: int = 30
    budget_s: float = 3600
