"""What differs between two descriptions of a run."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from benchbase.core.hostlists import fold
from benchbase.core.stored_entry import SCALING_FAMILY
from benchbase.core.text import shorten
from benchbase.store.request import Request

_WIDTH = 300
_MOST_FILES = 3
_DIGESTS = ("builds", "projects", "programs", "build_inputs", "built", "prepared")
_NAMES_AND_SELECTION = ("name", "enabled", "group", "tags", "weight", "install_group")
_JUDGING = (
    "expect",
    "thresholds",
    "fail_on",
    "known_errors",
    "validations",
    "validation",
    "of_peak",
    "may_skip",
)
_SCHEDULING = ("requires", "requires_capabilities", "retries", "max_duration", "optional_indexes")
_TUNING_AND_NOTES = ("sweep", "aoe", "dataset_samples", "max_batch_size", SCALING_FAMILY)
_COMPARED_BY_THEIR_EFFECT = ("argv", "command", "modes", "definition", "libraries", "tuned")
_OF_A_MILABENCH_JOB = ("tag", "job-number", "repeat", "device", "devices")
_OF_A_MILABENCH_RUN = ("run_name", "config_base", "config_file", "hash")
# Any other key of an entry could bear on its result, since a benchmark can read them all.
_CANNOT_MATTER = (
    _NAMES_AND_SELECTION
    + _JUDGING
    + _SCHEDULING
    + _TUNING_AND_NOTES
    + _COMPARED_BY_THEIR_EFFECT
    + _OF_A_MILABENCH_JOB
    + _OF_A_MILABENCH_RUN
)
_SLURM_BOOKKEEPING = ("account", "time", "job-name", "comment", "mail-user", "mail-type", "begin")


def _without(mapping: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def settings_that_matter(entry: dict[str, Any]) -> dict[str, Any]:
    settings = _without(entry, _CANNOT_MATTER)
    if isinstance(slurm := settings.get("slurm"), dict):
        settings["slurm"] = _without(slurm, _SLURM_BOOKKEEPING)
    return settings


def options_that_matter(request: Request) -> dict[str, Any]:
    """Return the options of the command line that bear on speed and leave no mark on entries."""
    options = {key: getattr(request, key) for key in ("mode", "use_current_env", "device", "array")}
    options["slurm"] = _without(request.slurm, _SLURM_BOOKKEEPING)
    if request.on != "local":
        options["on"] = request.on
    return {key: value for key, value in options.items() if value}


def changed_circumstances(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return a line for each circumstance that differs. What one run did not record is no change."""
    if "imported" in old or "imported" in new:
        return _changed_around_an_import(old, new)
    unknown = ["nodes", "build_inputs"]
    lines = []
    if old["nodes"].keys() & new["nodes"].keys():
        # These are of the first node, which stands for the run and is among the nodes.
        unknown += ["host", "hardware", "system", "driver", "inherited"]
        lines += _changed_on_nodes(old["nodes"], new["nodes"])
    old, new = recorded_by_both(old, new)
    lines += changed_values(_without(old, unknown), _without(new, unknown))
    # One upgrade of a library changes hundreds of headers.
    files = [
        f"a file that the build read: {path}"
        for path, version in old["build_inputs"].items()
        if version != new["build_inputs"][path]
    ]
    if len(files) > _MOST_FILES:
        files[_MOST_FILES:] = [f"{len(files) - _MOST_FILES} more of the files that the build read"]
    return lines + files


def recorded_by_both(
    old: dict[str, Any], new: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return two sets of circumstances, without what only one of them could know."""
    unknown: list[str] = []
    if not (old["packages"] and new["packages"]):  # it never got as far as an environment
        unknown += ["packages", "python"]
    if old["inherited"] is None or new["inherited"] is None:
        unknown.append("inherited")
    shared = {key: old.get(key, {}).keys() & new.get(key, {}).keys() for key in _DIGESTS}
    # A project's sources show a change that its build does not, if it is editable.
    shared["projects"] -= {
        name for name in shared["builds"] if old["builds"][name] != new["builds"][name]
    }

    def reduced(side: dict[str, Any]) -> dict[str, Any]:
        digests = {
            key: {name: side[key][name] for name in sorted(names)} for key, names in shared.items()
        }
        return _without(side, unknown) | digests

    return reduced(old), reduced(new)


def _changed_on_nodes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Hold each node to itself. What changed on only some of them is said with their names."""
    shared = [node for node in old if node in new]
    affected = defaultdict(list)
    for node in shared:
        is_recorded = None not in (old[node]["inherited"], new[node]["inherited"])
        sides = (_without(side[node], () if is_recorded else ("inherited",)) for side in (old, new))
        for line in changed_values(*sides):
            affected[line].append(node)
    lines = [
        line if len(nodes) == len(shared) else f"{line}, on {shorten(fold(nodes), _WIDTH)}"
        for line, nodes in affected.items()
    ]
    return lines + changed_values(fold(old), fold(new), path="nodes")


def _changed_around_an_import(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    facts = (
        {
            "hardware": side["hardware"],
            "host": side["host"] or None,
            "code": {"commit": side["code"]["commit"]},
        }
        for side in (old, new)
    )
    lines = changed_values(*facts)
    if ("imported" in old) != ("imported" in new):
        lines.append(
            "one was imported, so it is not known whether its arguments and software were these"
        )
    return lines


def changed_sizes(old: dict[str, Any], new: dict[str, Any], are_partial: bool) -> list[str]:
    """Return a line for each size that differs. If they are partial, only shared ones can."""
    if are_partial:
        old, new = ({key: side[key] for key in old if key in new} for side in (old, new))
    return changed_values(old, new)


def changed_values(old: Any, new: Any, *, path: str = "") -> list[str]:
    """Return a line for each difference, such as `packages.numpy: 2.1.0 -> 2.2.0`."""
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        lines = []
        for key in {**old, **new}:
            lines += changed_values(old.get(key), new.get(key), path=f"{path}.{key}".lstrip("."))
        return lines
    if old == new:
        return []
    texts = [_shown(old), _shown(new)]
    alike = _length_of_common_start(*texts)
    if alike > _WIDTH // 2:  # or both would be cut before they differ
        texts = [f"...{text[alike - 40 :]}" for text in texts]
    return [f"{path}: {shorten(texts[0], _WIDTH)} -> {shorten(texts[1], _WIDTH)}"]


def _length_of_common_start(first: str, second: str) -> int:
    shortest = min(len(first), len(second))
    return next((index for index in range(shortest) if first[index] != second[index]), shortest)


def _shown(value: Any) -> str:
    if value is None or value == []:
        return "none"
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text or '""'
