"""Results by node and GPU, and each place against itself in another run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from benchbase.analysis.gate import DeviceId
from benchbase.analysis.metrics import Metric
from benchbase.analysis.peers import Fall, fallen_behind
from benchbase.core.direction import as_speeds, loss_in, value_ratio
from benchbase.core.records import Struct

Place = tuple[str, DeviceId]  # a node, and one of its GPUs or None


class SlowerAlone(Struct, frozen=True):
    node: str
    device: DeviceId  # None for the whole node
    ratio: float  # of its value, new over base
    others: float  # the usual ratio of the rest
    is_proven: bool = False
    gates: bool = False  # the loss is proven, or too large to pass undecided

    @property
    def name(self) -> str:
        return place_name(self.node, self.device)


def place_name(node: str, device: DeviceId) -> str:
    return node if device is None else f"{node} GPU {device}".strip()


def values_by_place(metric: Metric) -> dict[Place, list[float]]:
    """Return each place's repeats, or nothing if the metric was not measured in places."""
    by_place = defaultdict(list)
    for (node, device, _), value in zip(metric.origins, metric.values, strict=False):
        by_place[node, device].append(value)
    return by_place


def whole_nodes(chosen: Iterable[Place], every: Iterable[Place]) -> set[str]:
    """Return the nodes all of whose places were chosen, where there are other nodes too."""
    chosen, every = set(chosen), set(every)
    if len({node for node, _ in every}) < 2:
        return set()
    return {node for node, _ in chosen} - {node for node, _ in every - chosen}


def slower_alone(old: Metric, new: Metric, least_change: float, tests: int) -> list[SlowerAlone]:
    """Find the places that lost more than the others did between two runs. The worst is first."""
    before = values_by_place(old)
    multiples = {}
    for place, values in values_by_place(new).items():
        earlier = as_speeds(before.get(place, ()), new.better)
        if earlier and min(earlier) > 0:
            # Repeat against repeat, so that their scatter holds the noise of both runs.
            multiples[place] = [
                speed / earlier[repeat % len(earlier)]
                for repeat, speed in enumerate(as_speeds(values, new.better))
            ]
    falls = fallen_behind(multiples, tests=tests, least_loss=loss_in(least_change, new.better))
    return _by_node_if_whole(falls, multiples, new.better)


def _by_node_if_whole(
    falls: Sequence[Fall[Place]], places: Iterable[Place], better: str
) -> list[SlowerAlone]:
    nodes = whole_nodes((fall.place for fall in falls), places)
    grouped = defaultdict(list)
    for fall in falls:
        node, _ = fall.place
        grouped[(node, None) if node in nodes else fall.place].append(fall)

    def as_ratio(speed: float) -> float:
        return value_ratio(speed, better)

    return [
        SlowerAlone(
            node,
            device,
            ratio=as_ratio(statistics.median(fall.speed for fall in group)),
            others=as_ratio(group[0].others),
            is_proven=any(fall.is_proven for fall in group),
            gates=any(fall.stops_a_gate for fall in group),
        )
        for (node, device), group in grouped.items()
    ]
