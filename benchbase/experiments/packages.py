"""Asking the indexes which sets of packages can be installed, and which releases there are."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from benchbase.core.errors import PhaseError
from benchbase.core.files import read_tail
from benchbase.core.records import Struct, replace
from benchbase.engine.install import staged
from benchbase.engine.steps import Step, StepError
from benchbase.engine.workspace import Workspace
from benchbase.envs import tools
from benchbase.envs.project_copies import from_the_original
from benchbase.experiments.recipes import Gap, Missing, Recipe, requirement

_MOST_WITHDRAWN = 20


def _lines(packages: Mapping[str, str]) -> list[str]:
    return [requirement(name, package) for name, package in packages.items()]


class Wishes(Struct, frozen=True, kw_only=True):
    """What a resolver is asked for. All but the flags are lines of requirements."""

    wanted: Sequence[str]
    limits: Sequence[str] = ()
    preferred: Sequence[str] = ()
    settled: Sequence[str] = ()  # known to work together, whatever they ask of each other
    flags: Sequence[str] = ()


def _resolve(step: Step, recipe: Recipe, wishes: Wishes) -> dict[str, str]:
    """Return every package that they bring, with its version or else its address."""
    with tempfile.TemporaryDirectory() as work:
        output = staged(
            work, "resolved.txt", (line for line in wishes.preferred if " @ " not in line)
        )
        files = [
            staged(work, "wanted.in", [*recipe.options, *wishes.wanted]),
            f"--constraint={staged(work, 'limits.txt', wishes.limits)}",
            f"--overrides={staged(work, 'settled.txt', wishes.settled)}",
            f"--excludes={staged(work, 'projects.txt', recipe.projects)}",
            f"--output-file={output}",
            *wishes.flags,
        ]
        step.with_index(lambda index: tools.resolve_for(recipe.python, files, index), recipe.index)
        text = from_the_original(Path(output).read_text(), Path(work))
    if editable := re.search(r"(?m)^-e (\S+)", text):
        raise PhaseError(
            f"A project takes {editable[1]} from [tool.uv.sources]. Make that project the definition."
        )
    pins = re.findall(r"^([\w.-]+)(?:==|(?= @ ))( @ \S+|[^\s;]+)", text, re.MULTILINE)
    return {str(canonicalize_name(name)): package for name, package in pins}


def resolved(workspace: Workspace, recipe: Recipe, wishes: Wishes) -> dict[str, str]:
    with Step(workspace, "resolve", recipe.name) as step:
        return _resolve(step, recipe, wishes)


def installable(workspace: Workspace, recipe: Recipe) -> tuple[Recipe, list[Gap]]:
    """Return the recipe with another release in place of each that is gone, and name those."""
    if not recipe.packages:
        return recipe, []
    exact = dict(recipe.packages)
    gone: set[str] = set()
    loose: set[str] = set()
    with Step(workspace, "resolve", recipe.name) as step:
        for _ in range(2 * _MOST_WITHDRAWN):
            try:
                settled = () if loose or gone else _lines(exact)  # a run had just these
                versions = _resolve(
                    step, recipe, Wishes(wanted=[*_lines(exact), *loose], settled=settled)
                )
                break
            except StepError as error:
                asked_for = {name: recipe.packages[name] for name in (*exact, *loose)}
                blamed = _blamed(error.output, asked_for)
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
    gaps = []
    for name in sorted(loose | gone):
        remedy = f"{versions[name]} stands in" if name in versions else "it is left out"
        text = f"{name} {recipe.packages[name]}, which is no longer available: {remedy}"
        gaps.append(Gap(Missing.RELEASE, text))
    return replace(recipe, packages={**versions, **exact}, is_listed=True), gaps


def _blamed(output: str, packages: Mapping[str, str]) -> str | None:
    """Return the package that the resolver says it cannot find, if it names one."""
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
    """Return `good`'s packages, with `moved` and whatever has to move with them as in `bad`.

    `fixed` sets versions between the two, which their companions may then take too. The result is
    None if there is no such set.
    """
    old, new = good.packages, bad.packages
    moved = set(moved)
    fixed = fixed or {}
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
                wishes = Wishes(wanted=wanted, limits=_lines(others), preferred=_lines(chosen))
                versions = _resolve(step, bad, wishes)
            except StepError:
                return None
            for name, version in versions.items():  # a pin has no +cpu
                plain = version.partition("+")[0]
                versions[name] = plain if plain in (old.get(name), new.get(name)) else version
            dragged = {name for name in spans if versions.get(name) not in (old[name], new[name])}
            if fixed or not dragged:
                return {**versions, **exact}
            moved |= dragged


def _span(name: str, old: str | None, new: str | None) -> str | None:
    with suppress(InvalidVersion):
        low, high = sorted([Version(old or ""), Version(new or "")])
        return f"{name}>={low.public},<={high.public}" if low != high else None
    return None


def releases_between(
    workspace: Workspace, recipe: Recipe, name: str, old: str, new: str
) -> list[str]:
    """Return those between the two, in order from `old`, or none if the index cannot say."""
    options = [
        line for line in recipe.options if line.startswith("-") and not line.startswith("-e")
    ]
    with suppress(StepError, InvalidVersion), Step(workspace, "list", name) as step:
        first, last = Version(Version(old).public), Version(Version(new).public)
        step.with_index(
            lambda index: tools.list_releases(name, recipe.python, options, index), recipe.index
        )
        listed = re.findall(r"Available versions: (.*)", read_tail(step.log))[-1:]
        versions = {Version(Version(text).public) for line in listed for text in line.split(", ")}
        inside = [release for release in versions if min(first, last) < release < max(first, last)]
        return list(map(str, sorted(inside, reverse=last < first)))
    return []
