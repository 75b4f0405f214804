"""Asking the indexes which sets of packages can be installed, and which releases there are."""

import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from benchbase.core.errors import PhaseError
from benchbase.core.files import read_tail
from benchbase.core.records import replace
from benchbase.engine.install import staged
from benchbase.engine.steps import Step, StepError
from benchbase.engine.workspace import Workspace
from benchbase.envs import tools
from benchbase.envs.project_copies import from_the_original
from benchbase.experiments.recipes import Gap, Missing, Recipe, requirement

_MOST_WITHDRAWN = 20


def _lines(packages: Mapping[str, str]) -> list[str]:
    return [requirement(name, package) for name, package in packages.items()]


def _resolve(
    step: Step,
    recipe: Recipe,
    wanted: Iterable[str],
    limits: Iterable[str] = (),
    preferred: Iterable[str] = (),
    flags: Iterable[str] = (),
    settled: Iterable[str] = (),
) -> dict[str, str]:
    """The `settled` pins are known to work together, whatever their packages ask of each other."""
    with tempfile.TemporaryDirectory() as work:
        output = staged(work, "resolved.txt", (line for line in preferred if " @ " not in line))
        files = [
            staged(work, "wanted.in", [*recipe.options, *wanted]),
            f"--constraint={staged(work, 'limits.txt', limits)}",
            f"--overrides={staged(work, 'settled.txt', settled)}",
            f"--excludes={staged(work, 'projects.txt', recipe.projects)}",
            f"--output-file={output}",
            *flags,
        ]
        step.with_index(lambda index: tools.resolve_for(recipe.python, files, index), recipe.index)
        text = from_the_original(Path(output).read_text(), Path(work))
    if editable := re.search(r"(?m)^-e (\S+)", text):
        raise PhaseError(
            f"A project takes {editable[1]} from [tool.uv.sources]. Make that project the definition."
        )
    found = re.findall(r"^([\w.-]+)(?:==|(?= @ ))( @ \S+|[^\s;]+)", text, re.MULTILINE)
    return {str(canonicalize_name(name)): package for name, package in found}


def resolved(
    workspace: Workspace,
    recipe: Recipe,
    wanted: Iterable[str],
    limits: Iterable[str],
    preferred: Iterable[str],
    flags: Iterable[str],
    settled: Iterable[str],
) -> dict[str, str]:
    """All that they bring. One that comes from an address has that in place of its version."""
    with Step(workspace, "resolve", recipe.name) as step:
        return _resolve(step, recipe, wanted, limits, preferred, flags, settled)


def installable(workspace: Workspace, recipe: Recipe) -> tuple[Recipe, list[Gap]]:
    """With another release in place of each that is gone, and words for what was replaced."""
    if not recipe.packages:
        return recipe, []
    exact = dict(recipe.packages)
    gone: set[str] = set()
    loose: set[str] = set()
    with Step(workspace, "resolve", recipe.name) as step:
        for _ in range(2 * _MOST_WITHDRAWN):
            try:
                settled = () if loose or gone else _lines(exact)  # a run had just these
                found = _resolve(step, recipe, [*_lines(exact), *loose], settled=settled)
                break
            except StepError as error:
                blamed = _blamed(error.output, {n: recipe.packages[n] for n in (*exact, *loose)})
                if blamed is None:
                    raise
                if blamed in loose or " @ " in exact[blamed]:
                    loose.discard(blamed)
                    gone.add(blamed)
                else:
                    loose.add(blamed)
                exact.pop(blamed, None)
        else:
            raise PhaseError(
                f"Most packages of {recipe.name} are on no index. Check pip's settings."
            )
    notes = [
        f"{name} {recipe.packages[name]}, which is no longer available: "
        + (f"{found[name]} stands in" if name in found else "it is left out")
        for name in sorted(loose | gone)
    ]
    return replace(recipe, packages={**found, **exact}, is_listed=True), [
        Gap(Missing.RELEASE, note) for note in notes
    ]


def _blamed(output: str, packages: Mapping[str, str]) -> str | None:
    text = " ".join(output.replace("│", " ").split())
    for name, package in packages.items():
        address, word = package.partition(" @ ")[2], re.escape(name)
        absent = rf"(no versions? of {word}(==| )|(?<![\w-]){word} was not found|{word}==\S+ has no wheels)"
        if re.search(absent, text) or (address and address in text):
            return name
    return None


def mixed(
    workspace: Workspace,
    good: Recipe,
    bad: Recipe,
    moved: Collection[str],
    fixed: Mapping[str, str] | None = None,
) -> dict[str, str] | None:
    """`good`'s packages, with `moved` and whatever has to move with them as in `bad`.

    `fixed` sets versions between the two, which their companions may then take too. None if there
    is no such set.
    """
    old, new, moved, fixed = good.packages, bad.packages, set(moved), fixed or {}
    with Step(workspace, "resolve", good.name) as step:
        while True:
            start = {name: (new if name in moved else old).get(name) for name in {**old, **new}}
            chosen = {name: package for name, package in {**start, **fixed}.items() if package}
            spans = {
                name: span
                for name in chosen.keys() - (fixed.keys() or moved)
                if (span := _span(name, old.get(name), new.get(name)))
            }
            exact = {name: package for name, package in chosen.items() if name not in spans}
            others = {
                name: package for name, package in {**old, **new}.items() if name not in chosen
            }
            try:
                wanted = [*_lines(exact), *spans.values()]
                found = _resolve(step, bad, wanted, _lines(others), _lines(chosen))
            except StepError:
                return None
            for name, version in found.items():  # a pin has no +cpu
                plain = version.partition("+")[0]
                found[name] = plain if plain in (old.get(name), new.get(name)) else version
            dragged = {name for name in spans if found.get(name) not in (old[name], new[name])}
            if fixed or not dragged:
                return {**found, **exact}
            moved |= dragged


def _span(name: str, old: str | None, new: str | None) -> str | None:
    with suppress(InvalidVersion):
        low, high = sorted([Version(old or ""), Version(new or "")])
        return f"{name}>={low.public},<={high.public}" if low != high else None
    return None


def releases_between(
    workspace: Workspace, recipe: Recipe, name: str, old: str, new: str
) -> list[str]:
    """In order from `old` to `new`, without either. Empty if the index cannot say."""
    options = [
        line for line in recipe.options if line.startswith("-") and not line.startswith("-e")
    ]
    with suppress(StepError, InvalidVersion), Step(workspace, "list", name) as step:
        first, last = Version(Version(old).public), Version(Version(new).public)
        step.with_index(
            lambda i: tools.list_releases(name, recipe.python, options, i), recipe.index
        )
        listed = re.findall(r"Available versions: (.*)", read_tail(step.log))[-1:]
        versions = {Version(Version(text).public) for line in listed for text in line.split(", ")}
        inside = (v for v in versions if min(first, last) < v < max(first, last))
        return list(map(str, sorted(inside, reverse=last < first)))
    return []
