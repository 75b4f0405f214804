"""The two sides of `ab`, from the words that ask for them to their staged benchmarks."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.core.errors import BenchError, suggest
from benchbase.core.records import Struct, replace
from benchbase.core.selection import Names
from benchbase.engine.opening import open_workspace, read_suite
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.pins import read_pinned
from benchbase.experiments.commits import Commits, ref_in, repository_with
from benchbase.experiments.rebuilding import rebuilt
from benchbase.experiments.recipes import Recipe, from_suite
from benchbase.experiments.staging import staged_overrides, staged_recipe
from benchbase.experiments.unvaried import Side
from benchbase.experiments.variables import with_its_variables
from benchbase.store.base import Context
from benchbase.store.reader import find_run, open_run
from benchbase.store.request import Request
from benchbase.store.runs import StoredRun


class AskedSide(Struct, frozen=True):
    title: str
    overrides: list[str]
    pins: Path | None
    run: StoredRun | None
    ref: str | None


def asked_side(context: Context, words: Sequence[str]) -> AskedSide:
    """Sort the words of one side into overrides, a pinned file, a run and a commit."""
    overrides, files, runs, refs = [], [], [], []
    for word in words:
        if word in ("current", ".", ""):
            continue
        if ref := ref_in(word, context.base.runs):
            refs.append(ref)
        elif "=" in word or ": " in word:
            overrides.append(word)
        elif Path(word).is_file():
            files.append(Path(word).absolute())
        else:
            runs.append(open_run(find_run(context.base.runs, word)))
    if len([*files, *runs, *refs]) > 1 or (runs and overrides):
        raise BenchError(
            "A variant is one run, or any overrides with at most one pinned file or commit."
        )
    title = context.secrets.hide(" ".join(words) or "current")
    return AskedSide(
        title,
        overrides,
        pins=files[0] if files else None,
        run=runs[0] if runs else None,
        ref=refs[0] if refs else None,
    )


def staged_sides(
    home: Workspace,
    request: Request,
    variants: Sequence[AskedSide],
    name: str,
    scratch: Path,
    *,
    same_data: bool,
) -> list[Side]:
    """Stage one benchmark as each variant has it."""
    refs = [variant.ref for variant in variants if variant.ref]
    runs = [variant.run for variant in variants if variant.run]
    sides, versions = [], dict[str, str]()
    for variant in variants:
        if variant.run:
            recipe, gaps = rebuilt(home, variant.run, name, scratch)
            recipe = with_its_variables(home, recipe, variant.run, runs)
            staged = staged_recipe(home, recipe, scratch, same_data)
            sides.append(Side(staged, recipe, gaps, variant.run))
            continue
        changed = replace(request, override=[*request.override, *variant.overrides], only=[name])
        workspace, [benchmark] = open_workspace(home, changed)
        today = Candidate(workspace, benchmark)
        plain = Candidate(home, home.suite.benchmarks[name])
        if variant.overrides and benchmark == plain.benchmark:
            home.progress.warn(f"{variant.title} does not change {name}.")
        if variant.pins:
            recipe = _with_pins(today, variant.pins, scratch)
            sides.append(Side(staged_recipe(home, recipe, scratch, same_data)))
        elif refs:  # the working tree is built as a commit is, so that only their contents differ
            repository, shas = repository_with(today, refs)
            commit = shas[refs.index(variant.ref)] if variant.ref else None
            commits = Commits(today, repository, scratch, versions=versions)
            recipe = commits.at(commit)
            gaps = commits.gaps() if commit else []
            versions = recipe.packages
            staged = staged_recipe(home, recipe, scratch, same_data)
            sides.append(Side(staged, recipe, gaps, commits=commits, commit=commit))
        else:
            sides.append(Side(staged_overrides(plain, today, scratch, same_data)))
    if refs and len({side.recipe and side.recipe.key for side in sides}) == 1:
        home.progress.note(f"{name} has the same code and packages on both sides.")
    return sides


def _with_pins(today: Candidate, file: Path, scratch: Path) -> Recipe:
    """Return today's recipe with the packages of a pinned file."""
    pinned = read_pinned(file)
    if not pinned or not pinned.pins or len(pinned.pins) < len(set(pinned.content.named)):
        raise BenchError(f"{file} is not a pinned file: each line must be NAME==VERSION.")
    recipe = from_suite(*today, {name: pin.version for name, pin in pinned.pins.items()}, scratch)
    return replace(
        recipe, options=[*recipe.options, *pinned.content.options, *pinned.content.direct]
    )


def in_side_a(variant: AskedSide, request: Request) -> list[str]:
    """Return the benchmarks of a stored run that the command's selection asks for."""
    assert variant.run
    words = {
        name: stored.entry.selectors(name)
        for name, stored in variant.run.benchmarks.items()
        if not stored.is_variant
    }
    return sorted(Names(words, "benchmark").narrowed(request.select, request.exclude))


def _selection(context: Context, request: Request, variant: AskedSide) -> list[str]:
    """Return the benchmarks that a variant has, since its overrides may disable some."""
    changed = replace(request, override=[*request.override, *variant.overrides])
    return [benchmark.name for benchmark in read_suite(context, changed)[1]]


def benchmarks_of_the_sides(
    context: Context, request: Request, variants: Sequence[AskedSide], selected: list[str]
) -> tuple[list[str], list[str]]:
    """Return the selected benchmarks that both sides have, and those that side A has."""
    runs = [variant.run for variant in variants if variant.run]
    in_both = [name for name in selected if not runs or name in runs[0].benchmarks]
    if not in_both:
        hint = suggest("", runs[0].benchmarks)
        raise BenchError(f"{runs[0].name} has none of the selection.{hint}")
    in_a = in_side_a(variants[0], request) if variants[0].run else in_both
    for variant in variants:
        if variant.overrides:
            enabled = _selection(context, request, variant)
            in_both = [name for name in in_both if name in enabled]
            if variant is variants[0]:
                in_a = [name for name in in_a if name in enabled]
    if not in_both:
        raise BenchError("No selected benchmark is enabled on both sides. Check the overrides.")
    return in_both, in_a
