"""Which of a cluster's nodes --each-node means, and how a part asks for its own."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from benchbase.backends import each_node
from benchbase.backends.each_node import NodeGroup
from benchbase.backends.slurm import sizing
from benchbase.backends.slurm.sizing import value_of, without
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.hostlists import expand, fold
from benchbase.core.records import replace
from benchbase.core.text import shorten
from benchbase.execution import slurm
from benchbase.execution.slurm import NodeState
from benchbase.store.manifest import Part
from benchbase.store.request import Request
from benchbase.suite.model import Benchmark

_CHOOSE_NODES = ("--nodelist", "--nodefile", "--exclude", "--constraint")


def satisfies(constraint: str, features: Collection[str]) -> bool:
    """Tell whether a node with these features meets a --constraint.

    Slurm reads one from left to right, with brackets. Counts mean nothing for one node.
    """

    def value(tokens: Iterator[str]) -> bool:
        result = True
        is_or = False
        for token in tokens:
            if token in ")]":
                break
            if token in "&,|":
                is_or = token == "|"
            else:
                operand = value(tokens) if token in "([" else token in features
                result = (result or operand) if is_or else (result and operand)
        return result

    without_counts = re.sub(r"\*\d+", "", constraint)
    return value(iter(re.findall(r"[][()&|,]|[^][()&|,\s]+", without_counts)))


def _option(name: str, options: Sequence[str]) -> str | None:
    return value_of(name, options) or os.environ.get(f"SBATCH_{name[2:].upper()}")


def _listed(options: Sequence[str], *names: str) -> list[str] | None:
    """Return the nodes in the first of these options that is set. A slash makes it a file."""
    for name in names:
        if text := value_of(name, options):
            return expand(read_text(Path(text)) if "/" in text or name == "--nodefile" else text)
    return None


def chosen_nodes(options: Sequence[str], request: Request) -> list[NodeState]:
    """Return the partition's nodes that the lists, the constraint and the reservation allow."""
    partition = _option("--partition", options)
    reservation = _option("--reservation", options)
    lists = [each_node.named_nodes(request), _listed(options, "--nodelist", "--nodefile")]
    named = next(filter(None, lists), [])
    if reservation:
        lists.append(slurm.reserved_nodes(reservation))
    nodes = slurm.nodes(partition, everywhere=any(lists))
    if not nodes:
        raise BenchError("That partition has no node. `sinfo` lists those that --partition takes.")
    unknown = set(named) - {node.name for node in nodes}
    if unknown:  # one of a suite's partitions need not have them all
        unknown -= {node.name for node in slurm.nodes(None, everywhere=True)}
    if unknown:
        raise BenchError(f"Slurm has no node {shorten(fold(unknown), 200)}. See `sinfo -N`.")
    kept = {node.name for node in nodes}.intersection(*filter(None, lists))
    kept -= set(_listed(options, "--exclude") or ())
    constraint = _option("--constraint", options) or ""
    return [node for node in nodes if node.name in kept and satisfies(constraint, node.features)]


class EachNodePlan:
    """The plan of --each-node. `templates` are the parts that one node, or one pair, would have."""

    def __init__(
        self, templates: Sequence[Part], benchmarks: Sequence[Benchmark], request: Request
    ) -> None:
        each_node.refuse_spanning(benchmarks)
        self._benchmarks = {benchmark.label: benchmark for benchmark in benchmarks}
        self._templates = {label: part for part in templates for label in part.benchmarks}
        self._nodes: dict[tuple[str, ...], dict[str, NodeState]] = {}
        self.groups: list[NodeGroup] = []
        for template in templates:
            if (key := tuple(template.options)) not in self._nodes:
                chosen = chosen_nodes(template.options, request)
                self._nodes[key] = {node.name: node for node in chosen}
            is_reserved = bool(_option("--reservation", template.options))
            nodes = {
                name: None if node.is_usable(is_reserved) else f"node {name} is {node.state}"
                for name, node in self._nodes[key].items()
            }
            members = [self._benchmarks[label] for label in template.benchmarks]
            self.groups.append(NodeGroup(template.allocation, members, nodes))
        used = {name for group in self.groups for name in group.nodes}
        if not used:
            raise BenchError(
                "No node is in the partition, the lists and the reservation and has the "
                "constraint's features. See `sinfo -N -o '%N %P %f'`."
            )
        self.warnings = [
            f"No chosen node fits the Slurm settings of {', '.join(group.labels)}, so it is not run."
            for group in self.groups
            if not group.nodes
        ]
        if left_out := set(each_node.named_nodes(request)) - used:
            self.warnings.append(f"{fold(left_out)} is left out by the partition or the options.")

    def placed(self, parts: Sequence[Part]) -> list[Part]:
        """Return the parts with the options that ask for their nodes."""
        placed = list(map(self._placed, parts))
        nodes = [node for by_name in self._nodes.values() for node in by_name.values()]
        sizing.add_cpus(placed, nodes)
        return placed

    def _placed(self, part: Part) -> Part:
        template = self._templates[part.benchmarks[0]]
        known = self._nodes[tuple(template.options)]
        nodes = [known[name] for name in part.nodes if name in known]
        options = [*without(_CHOOSE_NODES, template.options), f"--nodelist={','.join(part.nodes)}"]
        if not _option("--partition", options) and not all(node.is_default for node in nodes):
            partitions = dict.fromkeys(node.partition for node in nodes)
            options.append(f"--partition={','.join(partitions)}")
        gpus = min((node.gpus for node in nodes), default=0)
        if gpus and not any(option.startswith(("--gres", "--gpus")) for option in options):
            options.append(f"--gres=gpu:{gpus}")
            launches = (self._benchmarks[label].mpi for label in part.benchmarks)
            if any(mpi and not mpi.ranks_per_node for mpi in launches):
                options = sizing.with_tasks(options, gpus)
        features = nodes[0].features if len(nodes) == 1 else ()
        return replace(part, options=options, task=template.task, features=features)
