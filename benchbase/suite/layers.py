"""From a suite file to one tree per entry: includes, overrides, matrices, inheritance and "*"."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.core import embedded, limits
from benchbase.core.errors import suggest
from benchbase.core.files import read_text
from benchbase.core.users import expanded
from benchbase.suite import hypertuner
from benchbase.suite.overrides import parse_override
from benchbase.suite.tree import DELETE, Parser, Place, Tree, count_values, is_null, merge


def layered_entries(path: Path, overrides: Sequence[str]) -> Tree:
    """Every entry, templates included, with all its layers merged."""
    parser = Parser()
    suite = Tree().put("_defaults", Tree(), Place(str(path), None, path.parent))
    for layer in _read_files(path, parser, (), itertools.count(1)):
        suite = merge(suite, layer)
    written = list(suite)
    known = [*written, *_expand_matrices(suite), "*"]
    layers = []
    for text in overrides:
        layers.append(_checked(parse_override(text, known, parser)))
        known += layers[-1]  # it may make an entry that the next one changes
    # An override may change a matrix, or one of the entries that a matrix makes.
    for layer in layers:
        suite = merge(suite, _only(layer, written, keep=True))
    suite = _expand_matrices(suite)
    for layer in layers:
        suite = merge(suite, _only(layer, written, keep=False))
    entries = _inherit(suite.without("*"))
    for name, entry in entries.items():
        everyone = suite.get("*", Tree())
        for layer in layers:  # the command line wins over "*"
            everyone = _minus(everyone, layer.get(name, Tree()))
        entries[name] = merge(entry, everyone)
    return entries


def _read_files(
    path: Path, parser: Parser, including: tuple[Path, ...], counter: "itertools.count[int]"
) -> list[Tree]:
    origin = Place(str(path), 1, path.parent)
    document = parser.parse(read_text(path), origin)
    if document is None:
        return []
    if not isinstance(document, Tree):
        raise origin.error("A suite maps names to settings, as in 'name: {definition: ./folder}'.")
    if hypertuner.is_hypertuner_file(document):
        return [hypertuner.as_suite(document, origin)]
    layers = []
    named = document.get("include", [])
    for name in named if isinstance(named, list) else [] if is_null(named) else [named]:
        place = document.places["include"]
        if not isinstance(name, str):
            raise place.error("include takes a path or a list of paths.")
        included = (path.parent / expanded(name)).resolve()
        included = included if included.is_file() else embedded.suites().get(name, included)
        chain = (*including, path)
        if included in chain:
            cycle = " -> ".join(file.name for file in (*chain, included))
            raise place.error(f"include forms a cycle: {cycle}. Remove one of them.")
        if len(chain) >= limits.NESTING or next(counter) > limits.INCLUDED_FILES:
            raise place.error(
                f"Includes are over the limit of {limits.INCLUDED_FILES:,} files or "
                f"{limits.NESTING} levels. Include each file once."
            )
        if not included.is_file():
            others = [*embedded.suites(), *(file.name for file in included.parent.glob("*.y*ml"))]
            raise place.error(f"Cannot include {included}: no such file.{suggest(name, others)}")
        layers += _read_files(included, parser, chain, counter)
    return [*layers, _checked(document.without("include"))]


def _checked(layer: Tree) -> Tree:
    checked = layer.copy()
    for name, entry in layer.items():
        if is_null(entry):
            checked[name] = Tree()
        elif not isinstance(entry, Tree) and entry is not DELETE:
            hint = " Did you mean 'include'?" if name.lower().startswith("inc") else ""
            raise layer.places[name].error(
                f"'{name}' is at the top level, so it names a benchmark and its settings belong "
                f"indented under it.{hint}"
            )
    return checked


def _only(layer: Tree, names: Sequence[str], keep: bool) -> Tree:
    chosen = Tree()
    for name, entry in layer.items():
        if (name in names) == keep:
            chosen.put(name, entry, layer.places[name])
    return chosen


def _minus(tree: Tree, other: Tree) -> Tree:
    rest = tree.copy()
    for key in tree.keys() & other.keys():
        if isinstance(tree[key], Tree) and isinstance(other[key], Tree):
            rest[key] = _minus(tree[key], other[key])
        else:
            del rest[key]
    return rest


def _expand_matrices(suite: Tree) -> Tree:
    expanded = Tree()
    values = 0
    for name, entry in suite.items():
        place = suite.places[name]
        if entry is DELETE:
            continue
        axes = _axes(entry) if "matrix" in entry else {}
        copies = math.prod(map(len, axes.values()))
        if len(expanded) + copies > limits.SUITE_ENTRIES + 1:
            raise place.error(
                f"With '{name}' the suite has {len(expanded) + copies - 1:,} entries, over the "
                f"limit of {limits.SUITE_ENTRIES:,}. Use fewer values, or split the suite."
            )
        if not axes:
            expanded.put(name, entry, place)
            continue
        job = entry.get("job")
        if not isinstance(job, Tree) or not isinstance(job.get("name"), str):
            raise place.error("A matrix needs 'job:' beside it, with a name such as 'run-{size}'.")
        values += copies * count_values(job)
        _check_size(values, place)
        for combination in itertools.product(*reversed(axes.values())):
            variables = dict(zip(reversed(axes), combination, strict=True))
            copy = _substitute(job, variables)
            if scaled := _scaled_axes(job, axes):
                others = {axis: value for axis, value in variables.items() if axis not in scaled}
                copy.put("@scaling", str(_substitute(job["name"], others)), place)
            if copy["name"] in expanded or (copy["name"] in suite and copy["name"] != name):
                raise job.places["name"].error(
                    f"Two entries are named '{copy['name']}'. Put every variable in the name."
                )
            expanded.put(str(copy["name"]), copy.without("name"), job.places["name"])
    return expanded


def _axes(entry: Tree) -> dict[str, list[str]]:
    matrix = entry["matrix"] if isinstance(entry["matrix"], Tree) else {}
    axes = {name: value if isinstance(value, list) else [value] for name, value in matrix.items()}
    if not axes or not all(a and all(isinstance(v, str) for v in a) for a in axes.values()):
        raise entry.places["matrix"].error("A matrix maps variables to lists, as in size: [1, 2].")
    return axes


def _scaled_axes(job: Tree, axes: dict[str, list[str]]) -> list[str]:
    """Those that set the number of nodes or ranks. Entries that differ in no other form a series."""
    mpi = job["mpi"] if isinstance(job.get("mpi"), Tree) else {}
    counts = str([mpi.get("nodes"), mpi.get("ranks_per_node"), job.get("num_machines")])
    return [axis for axis in axes if f"{{{axis}}}" in counts]


def _substitute(value: Any, variables: dict[str, str]) -> Any:
    if isinstance(value, Tree):
        tree = value.copy()
        tree.update({key: _substitute(item, variables) for key, item in value.items()})
        return tree
    if isinstance(value, list):
        return [_substitute(item, variables) for item in value]
    if not isinstance(value, str) or "{" not in value:
        return value
    if value[0] + value[-1] == "{}" and value[1:-1] in variables:
        return variables[value[1:-1]]
    return re.sub(r"(?<!\$)\{([\w-]+)\}", lambda found: variables.get(found[1], found[0]), value)


def _inherit(suite: Tree) -> Tree:
    done: dict[str, Tree] = {}
    values = 0
    for name in suite:
        chain = {name: None}
        while name not in done and "inherits" in suite[name]:
            parent, place = suite[name]["inherits"], suite[name].places["inherits"]
            if not isinstance(parent, str):
                raise place.error("inherits takes the name of one entry.")
            if parent not in suite:
                raise place.error(f"There is no entry '{parent}'.{suggest(parent, suite)}")
            if parent in chain:
                cycle = " -> ".join([*chain, parent])
                raise place.error(f"inherits forms a cycle: {cycle}. Remove one of them.")
            chain[name := parent] = None
        for child in reversed(chain):
            if child not in done:
                entry = suite[child]
                done[child] = _over_parent(done.get(entry.get("inherits"), Tree()), entry)
                values += count_values(done[child])
                _check_size(values, suite.places[child])
    entries = suite.copy()
    entries.update(done)
    return entries


def _over_parent(parent: Tree, child: Tree) -> Tree:
    merged = merge(parent.without("@scaling"), child.without("inherits"))
    both = [parent.get("tags"), merged.get("tags")]
    if all(isinstance(tags, list) and all(isinstance(t, str) for t in tags) for tags in both):
        merged["tags"] = sorted({*parent["tags"], *merged["tags"]})
    return merged


def _check_size(values: int, place: Place) -> None:
    if values > limits.INHERITED_VALUES:
        raise place.error(
            f"With inheritance and matrices the suite is over the limit of "
            f"{limits.INHERITED_VALUES:,} values. Split it."
        )
