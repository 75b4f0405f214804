"""What `expect` and `of_peak` may say of a metric."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from benchbase.core.errors import BenchError
from benchbase.core.hostlists import matches
from benchbase.suite.fields import Bounds, Keyword, Settings, Share, Texts, Word


def _host_pattern(pattern: str) -> str:
    try:
        matches(pattern, "")
    except BenchError:
        raise ValueError("should be hosts such as n[01-04,07] or gpu-*") from None
    return pattern


class Limits(Bounds):
    ref: float | None = Field(None, description="What a healthy node gives.")
    tolerance: Share | None = Field(None, description="How much worse than ref it may be (5%).")
    units: str | None = Field(None, description="Of these numbers. The default is the metric's.")

    @property
    def has_a_limit(self) -> bool:
        return (self.min, self.max, self.ref) != (None, None, None)


class NodeLimits(Limits):
    hardware: Word | None = Field(None, description="Words of its description, such as H100.")
    partition: Word | None = None
    feature: Texts = Field((), description="Slurm's features, all of which it must have.")
    host: Annotated[Word, AfterValidator(_host_pattern)] | None = None

    @model_validator(mode="after")
    def _names_its_nodes(self) -> "NodeLimits":
        if not (self.hardware or self.partition or self.feature or self.host):
            raise ValueError("needs hardware, partition, feature or host")
        return self


class Expectation(Limits):
    by_node: tuple[NodeLimits, ...] = Field((), description="The first that fits a node wins.")

    @model_validator(mode="after")
    def _limits_something(self) -> "Expectation":
        each_node_has_a_limit = self.by_node and all(limits.has_a_limit for limits in self.by_node)
        if not self.has_a_limit and not each_node_has_a_limit:
            raise ValueError("needs min or max, or a ref")
        return self


class Expecting(Settings):
    """The part of an entry that a file of accepted figures has."""

    expect: dict[str, Expectation] = {}


class PeakSettings(Settings):
    of: Annotated[Literal["fp32", "tf32", "fp16", "bf16", "fp8", "memory"], Keyword]
    metric: str | None = Field(None, description="The default is the headline.")
    warn_below: Share | None = Field(None, description="The default suits a bare matmul or copy.")

    @model_validator(mode="before")
    @classmethod
    def _from_a_kind(cls, given: Any) -> Any:
        return {"of": given} if isinstance(given, str) else given
