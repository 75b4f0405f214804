"""What is known of a fleet's nodes, wherever it came from, and what can be held against one."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence

from benchbase.analysis.conditions import GpuCondition
from benchbase.analysis.expectations import Miss, NodeType
from benchbase.analysis.gate import DeviceId, Objection
from benchbase.core.direction import sign_of
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Health, Word
from benchbase.metrics.units import Better, is_cost

_EXIT_CODE = re.compile(r"(?i)(return|exit)[ _-]?(code|status)|^rc$")


class ReasonKind(Word):
    SLOW = "slow"
    MISSED = "missed-expectation"
    FAILED = "failed"
    LINK = "link"
    HARDWARE = "hardware"
    NO_RESULT = "no-result"
    LACKS_A_METRIC = "lacks-a-metric"
    UNLIKE_PEERS = "unlike-peers"
    NO_LIMIT = "no-limit"


class NodeReason(Struct, frozen=True):
    """One reason why a node is not good."""

    verdict: Health  # that it would give by itself
    kind: ReasonKind
    benchmark: str | None = None
    metric: str | None = None
    device: DeviceId = None
    peer: str | None = None
    value: float | None = None
    reference: float | None = None
    units: str = ""
    shortfall: float | None = None  # in speed, as a share of the reference
    message: str | None = None
    is_mild: bool = False  # a doubt that need not keep a fleet from being accepted


class Sample(Struct, frozen=True, gc=False):
    """The repeats of one node, GPU or pair of nodes."""

    node: str
    device: DeviceId
    peer: str | None
    values: list[float]

    @property
    def name(self) -> str:
        if self.peer:
            return f"{self.node} with {self.peer}"
        return self.node if self.device is None else f"{self.node} GPU {self.device}"

    @property
    def level(self) -> float:
        return statistics.median(self.values)


def subject_of(benchmark: str | None, metric: str | None) -> str:
    return " ".join(filter(None, [benchmark, None if metric == "value" else metric]))


def is_mishap(name: str) -> bool:
    return is_cost(name) or bool(_EXIT_CODE.search(name))


class Column(Struct, frozen=True):
    """One metric of one workload on one kind of hardware."""

    benchmark: str
    metric: str  # `value` for the headline
    own_name: str  # of the metric
    units: str
    better: Better
    hardware: str
    samples: list[Sample]
    is_a_result: bool = True  # and not a circumstance, such as a temperature
    is_of_a_curve: bool = False
    units_may_vary: bool = False
    identity: str = ""  # the full name of its test, where `own_name` is short for it
    gpu: str = ""  # the model that each sample is of, if it is of one GPU

    @property
    def name(self) -> str:
        return subject_of(self.benchmark, self.metric)

    @property
    def full_name(self) -> str:
        return self.identity or self.own_name

    @property
    def counts_mishaps(self) -> bool:
        return sign_of(self.better) < 0 and is_mishap(self.own_name)

    @property
    def is_an_exit_code(self) -> bool:
        return bool(_EXIT_CODE.search(self.own_name))

    @property
    def is_of_pairs(self) -> bool:
        return self.samples[0].peer is not None


class Incident(Struct, frozen=True):
    """Jobs of one node, GPU or pair that failed, missed a limit or never ran."""

    node: str
    reason: NodeReason


class Fleet(Struct):
    sources: list[str]
    nodes: dict[str, NodeType]
    columns: list[Column]
    incidents: list[Incident] = []
    machines: dict[str, Machine] = {}
    passed: set[tuple[str, str, str | None]] = set()  # benchmark, node and peer of each good job
    pair_jobs: dict[tuple[str, str, str], int] = {}  # how many of each ran
    warnings: list[str] = []
    gpus: dict[tuple[str, int], GpuCondition] = {}  # by node and device, as last seen
    limited: set[str] = set()  # the nodes that were held to a limit
    left_out: set[str] = set()  # benchmarks, by the user's selection
    objections: list[Objection] = []  # that concern no node's verdict

    @property
    def tests_of_a_node(self) -> int:
        """Return how many results the most tested node has."""
        tests = Counter(sample.node for column in self.columns for sample in column.samples)
        return max(tests.values(), default=1)


def in_repeats(reason: NodeReason, count: int, repeats: int) -> NodeReason:
    """Say in how many repeats it happened. In fewer than half, it only makes a node suspect."""
    if count == repeats:
        return reason
    verdict = reason.verdict if 2 * count >= repeats else Health.SUSPECT
    return replace(
        reason, verdict=verdict, message=f"{reason.message} (in {count} of {repeats} repeats)"
    )


def missed(
    misses: Sequence[Miss],
    *,
    repeats: int,
    benchmark: str,
    node: str,
    device: DeviceId,
    peer: str | None,
) -> Incident:
    """Return one incident for the repeats that missed a limit, with the figures of the median one."""
    miss = sorted(misses, key=lambda miss: miss.value)[len(misses) // 2]
    reference = miss.limit if miss.reference is None else miss.reference
    low, high = sorted([miss.value, reference])
    reason = NodeReason(
        Health.BAD,
        ReasonKind.MISSED,
        benchmark=benchmark,
        metric=miss.metric,
        device=device,
        peer=peer,
        value=miss.value,
        reference=reference,
        units=miss.units,
        shortfall=round(1 - low / high, 6) if 0 <= low < high else None,
        message=miss.message,
    )
    return Incident(node, in_repeats(reason, len(misses), repeats))
