"""From a suite file to one tree per entry: includes, overrides, matrices, inheritance and "*"."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from benchbase.core import embedded, limits
from benchbase.core.errors import suggest
from benchbase.core.files import read_text
from benchbase.core.users import expanded
from benchbase.suite import hypertuner
from benchbase.suite.additions import STORED_KEYS
from benchbase.suite.overrides import parse_override
from benchbase.suite.tree import DELETE, Parser, Place, Tree, count_values, is_null, merge

# A bundle's suite is an entry's stored form, so a matrix marks its entries in that spelling too.
_SCALING_SERIES = STORED_KEYS["scaling_series"]


def layered_entries(path: Path, overrides: Sequence[str]) -> Tree:
    """Return every entry, templates included, with all its layers merged."""
    parser = Parser()
    suite = Tree().put("_defaults", Tree(), Place(str(path), None, path.parent))
    for layer in _read_files(path, parser, (), itertools.count(1)):
        suite = merge(suite, layer)
    written_names = list(suite)
    known_names = [*written_names, *_expand_matrices(suite), "*"]
    override_layers = []
    for text in overrides:
        override_layers.append(_checked(parse_override(text, known_names, parser)))
        known_names += override_layers[-1]  # it may make an entry that the next one changes
    # An override may change a matrix, or one of the entries that a matrix makes.
    for layer in override_layers:
        suite = merge(suite, _only(layer, layer.keys() & written_names))
    suite = _expand_matrices(suite)
    for layer in override_layers:
        suite = merge(suite, _only(layer, layer.keys() - written_names))
    entries = _inherit(suite.without("*"))
    for name, entry in entries.items():
        for_every_entry = suite.get("*", Tree())
        for layer in override_layers:  # the command line wins over "*"
            for_every_entry = _minus(for_every_entry, layer.get(name, Tree()))
        entries[name] = merge(entry, for_every_entry)
    return entries


def _read_files(
    path: Path, parser: Parser, including: tuple[Path, ...], counter: "itertools.count[int]"
) -> list[Tree]:
    """Return the layers of a file: first those of its includes, and then its entries."""
    origin = Place(str(path), 1, path.parent)
    document = parser.parse(read_text(path), origin)
    if document is None:
        return []
    if not isinstance(document, Tree):
        raise origin.error("A suite maps names to settings, as in 'name: {definition: ./folder}'.")
    if hypertuner.is_hypertuner_file(document):
        return [hypertuner.as_suite(document, origin)]
    layers = []
    for name in _includes(document):
        place = document.places["include"]
        if not isinstance(name, str):
            raise place.error("include takes a path or a list of paths.")
        included = (path.parent / expanded(name)).resolve()
        if not included.is_file():
            included = embedded.suites().get(name, included)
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


def _includes(document: Tree) -> list[Any]:
    named = document.get("include", [])
    if isinstance(named, list):
        return named
    return [] if is_null(named) else [named]


def _checked(layer: Tree) -> Tree:
    """Return the layer with a mapping for each entry, or raise if an entry cannot be one."""
    checked = layer.copy()
    for name, entry in layer.items():
        if is_null(entry):
            checked[name] = Tree()
        elif isinstance(entry, Tree):
            _refuse_additions(entry)
        elif entry is not DELETE:
            hint = " Did you mean 'include'?" if name.lower().startswith("inc") else ""
            raise layer.places[name].error(
                f"'{name}' is at the top level, so it names a benchmark and its settings belong "
                f"indented under it.{hint}"
            )
    return checked


def _refuse_additions(entry: Tree) -> None:
    """Raise if a suite that is not a bundle's writes a key that only benchbase may add."""
    for key in STORED_KEYS.values():
        if key in entry and not entry.places[key].source.endswith(embedded.BUNDLED_SUITE):
            raise entry.places[key].error(f"Only benchbase can set '{key}'. Remove or rename it.")
    if isinstance(entry.get("job"), Tree):  # a matrix makes entries of it
        _refuse_additions(entry["job"])


def _only(layer: Tree, names: Collection[str]) -> Tree:
    chosen = Tree()
    for name, entry in layer.items():
        if name in names:
            chosen.put(name, entry, layer.places[name])
    return chosen


def _minus(tree: Tree, other: Tree) -> Tree:
    """Return the tree without the keys that `other` sets, at any depth."""
    rest = tree.copy()
    for key in tree.keys() & other.keys():
        if isinstance(tree[key], Tree) and isinstance(other[key], Tree):
            rest[key] = _minus(tree[key], other[key])
        else:
            del rest[key]
    return rest


def _expand_matrices(suite: Tree) -> Tree:
    entries = Tree()
    value_count = 0
    for name, entry in suite.items():
        place = suite.places[name]
        if entry is DELETE:
            continue
        axes = _axes(entry) if "matrix" in entry else {}
        copies = math.prod(map(len, axes.values()))
        if len(entries) + copies > limits.SUITE_ENTRIES + 1:
            raise place.error(
                f"With '{name}' the suite has {len(entries) + copies - 1:,} entries, over the "
                f"limit of {limits.SUITE_ENTRIES:,}. Use fewer values, or split the suite."
            )
        if not axes:
            entries.put(name, entry, place)
            continue
        job = entry.get("job")
        if not isinstance(job, Tree) or not isinstance(job.get("name"), str):
            raise place.error("A matrix needs 'job:' beside it, with a name such as 'run-{size}'.")
        value_count += copies * count_values(job)
        _check_size(value_count, place)
        for combination in itertools.product(*reversed(axes.values())):
            variables = dict(zip(reversed(axes), combination, strict=True))
            copy = _substitute(job, variables)
            if scaled := _scaled_axes(job, axes):
                others = {axis: value for axis, value in variables.items() if axis not in scaled}
                copy.put(_SCALING_SERIES, str(_substitute(job["name"], others)), place)
            if copy["name"] in entries or (copy["name"] in suite and copy["name"] != name):
                raise job.places["name"].error(
                    f"Two entries are named '{copy['name']}'. Put every variable in the name."
                )
            entries.put(str(copy["name"]), copy.without("name"), job.places["name"])
    return entries


def _axes(entry: Tree) -> dict[str, list[str]]:
    matrix = entry["matrix"] if isinstance(entry["matrix"], Tree) else {}
    axes = {name: value if isinstance(value, list) else [value] for name, value in matrix.items()}
    if not axes or not all(values and _is_a_list_of_texts(values) for values in axes.values()):
        raise entry.places["matrix"].error("A matrix maps variables to lists, as in size: [1, 2].")
    return axes


def _is_a_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _scaled_axes(job: Tree, axes: dict[str, list[str]]) -> list[str]:
    """Return the axes that set the number of nodes or ranks.

    Entries that differ in no other axis form a scaling series.
    """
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
    if value.startswith("{") and value.endswith("}") and value[1:-1] in variables:
        return variables[value[1:-1]]
    return re.sub(r"(?<!\$)\{([\w-]+)\}", lambda match: variables.get(match[1], match[0]), value)


def _inherit(suite: Tree) -> Tree:
    """Return the suite with each entry merged over its ancestors."""
    merged: dict[str, Tree] = {}
    value_count = 0
    for name in suite:
        for child in reversed(_ancestry(name, suite, merged)):
            if child in merged:
                continue
            entry = suite[child]
            merged[child] = _over_parent(merged.get(entry.get("inherits"), Tree()), entry)
            value_count += count_values(merged[child])
            _check_size(value_count, suite.places[child])
    entries = suite.copy()
    entries.update(merged)
    return entries


def _ancestry(name: str, suite: Tree, merged: Collection[str]) -> list[str]:
    """Return the entry's name and its ancestors', up to the first that is merged already."""
    chain = {name: None}  # a set that keeps its order
    while name not in merged and "inherits" in suite[name]:
        parent = suite[name]["inherits"]
        place = suite[name].places["inherits"]
        if not isinstance(parent, str):
            raise place.error("inherits takes the name of one entry.")
        if parent not in suite:
            raise place.error(f"There is no entry '{parent}'.{suggest(parent, suite)}")
        if parent in chain:
            cycle = " -> ".join([*chain, parent])
            raise place.error(f"inherits forms a cycle: {cycle}. Remove one of them.")
        chain[parent] = None
        name = parent
    return list(chain)


def _over_parent(parent: Tree, child: Tree) -> Tree:
    merged = merge(parent.without(_SCALING_SERIES), child.without("inherits"))
    if _is_a_list_of_texts(parent.get("tags")) and _is_a_list_of_texts(merged.get("tags")):
        merged["tags"] = sorted({*parent["tags"], *merged["tags"]})
    return merged


def _check_size(value_count: int, place: Place) -> None:
    if value_count > limits.INHERITED_VALUES:
        raise place.error(
            f"With inheritance and matrices the suite is over the limit of "
            f"{limits.INHERITED_VALUES:,} values. Split it."
        )
