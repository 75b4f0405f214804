"""What a benchmark needs of the folders that it shares with others.

It needs what its preparation made, and what it names. The second covers data that was put there by
hand, and data that its preparation found ready because another's had made it.
"""

import re
from collections import defaultdict
from pathlib import Path

from benchbase.bundles.mentions import Mentions, is_of_the_hub
from benchbase.engine.workspace import Workspace
from benchbase.store import prepared
from benchbase.suite.model import Benchmark

# The ways in which an entry or a script comes by the path of each folder.
_FOLDER_IN_USE = r"DIR_{upper}|\{{(milabench_)?{kind}\}}|dirs\W+{kind}\b"


def needed_data(workspace: Workspace, benchmark: Benchmark) -> set[Path]:
    """Return the files and whole folders of shared data that a benchmark needs."""
    dirs = workspace.dirs(benchmark)
    mentions = Mentions(workspace, benchmark)
    makers = prepared.makers(dirs)
    needed: set[Path] = set()
    record = prepared.record_path(dirs.data, benchmark.name)
    stamp = prepared.stamp_path(dirs.data, benchmark.name)
    is_unrecorded = stamp.exists() and not record.exists()  # an earlier release prepared it
    for kind, folder in prepared.shared_folders(dirs).items():
        choice = _Choice(workspace, benchmark, mentions, makers, folder)
        chosen = choice.made_or_named()
        in_use = _FOLDER_IN_USE.format(kind=kind, upper=kind.upper())
        is_in_use = re.search(in_use, mentions.text) or str(folder) in mentions.text
        if not chosen and (is_in_use or is_unrecorded):
            chosen = choice.not_of_strangers()  # it may read whatever is there
        elif not chosen and not _made_any(makers, benchmark):
            chosen = choice.of_relatives()
        needed |= chosen
    return needed | {path for path in (record, stamp) if path.exists()}


def _made_any(makers: dict[Path, set[str]], benchmark: Benchmark) -> bool:
    return any(benchmark.name in names for names in makers.values())


class _Choice:
    """A benchmark's choice among the items of one folder."""

    def __init__(
        self,
        workspace: Workspace,
        benchmark: Benchmark,
        mentions: Mentions,
        makers: dict[Path, set[str]],
        folder: Path,
    ) -> None:
        self._name = benchmark.name
        self._mentions = mentions
        self._folder = folder
        # Entries of one definition have one prepare.py, so each may reuse what another made.
        self._relatives = {
            other.name
            for other in workspace.suite.benchmarks.values()
            if other.definition == benchmark.definition
        }
        self._makers = {
            item: frozenset(name for path in (item, *item.parents) for name in makers.get(path, ()))
            for item in prepared.items_in(folder)
        }
        for path, names in makers.items():  # a folder may have grown too large to look into
            for parent in path.parents:
                if parent in self._makers:
                    self._makers[parent] |= names
        self._makers_below: dict[Path, set[frozenset[str]]] = defaultdict(set)
        for item, made_by in self._makers.items():
            for path in self._way_to(item):
                self._makers_below[path].add(made_by)

    def _way_to(self, item: Path) -> list[Path]:
        """Return the folders that lead down to the item, and the item."""
        depth = len(item.relative_to(self._folder).parts)
        return [item, *item.parents][:depth][::-1]

    def _is_of_strangers(self, item: Path) -> bool:
        """Tell whether only benchmarks of other definitions made an item."""
        return bool(self._makers[item]) and self._relatives.isdisjoint(self._makers[item])

    def made_or_named(self) -> set[Path]:
        """Return the items of each data set that the benchmark made or names."""
        verdicts: dict[Path, bool] = {}
        chosen = set()
        for item, made_by in self._makers.items():
            unit = self._unit_of(item)
            if unit not in verdicts:
                verdicts[unit] = self._name in made_by or self._is_named(unit, item)
            if verdicts[unit]:
                chosen.add(item)
        return chosen

    def _unit_of(self, item: Path) -> Path:
        """Return the data set that an item is part of: the largest folder with one origin."""
        way = self._way_to(item)
        of_the_hub = [path for path in way if is_of_the_hub(path.name)]
        if of_the_hub and self._name not in self._makers[item]:
            return of_the_hub[0]
        return next(path for path in way if len(self._makers_below[path]) == 1)

    def _is_named(self, unit: Path, item: Path) -> bool:
        if self._mentions.has(unit.name):
            return True
        if self._is_of_strangers(item):
            return False
        # What was added by hand to a data set belongs to it.
        is_added = not self._makers[item] and unit.parent != self._folder
        if is_added and not is_of_the_hub(unit.name) and self._is_only_ours(unit.parent):
            return True
        return self._mentions.could_spell(unit.name)

    def _is_only_ours(self, folder: Path) -> bool:
        return all(self._name in made_by for made_by in self._makers_below[folder] if made_by)

    def not_of_strangers(self) -> set[Path]:
        return {item for item in self._makers if not self._is_of_strangers(item)}

    def of_relatives(self) -> set[Path]:
        """Return the items that a benchmark of the same definition made."""
        return {item for item, made_by in self._makers.items() if made_by & self._relatives}
