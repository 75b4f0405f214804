"""Two variants of a selection, measured against each other in pairs."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.gate import Checklist, Item
from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import replace_file
from benchbase.core.records import Struct, replace
from benchbase.core.selection import Names
from benchbase.core.verdicts import Verdict
from benchbase.engine.opening import Asked, open_workspace, request_of
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.pins import read_pinned
from benchbase.envs.unused_locks import unmeasured_changes
from benchbase.experiments.ab import ALPHA, Contest, measure_pairs, with_doubts
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.bench import open_bench
from benchbase.experiments.commits import Commits, ref_in, repository_with
from benchbase.experiments.rebuilding import changed_variables, open_stored, rebuilt
from benchbase.experiments.recipes import Gap, Recipe, from_suite, hiding
from benchbase.experiments.staging import scratch_folder, staged_overrides, staged_recipe
from benchbase.store.base import Context
from benchbase.store.reader import find_run, open_run
from benchbase.store.request import Request
from benchbase.store.runs import StoredRun
from benchbase.store.writer import unused_run_path
from benchbase.views.documents import as_json
from benchbase.views.experiments import ab_document


class _Variant(Struct, frozen=True):
    title: str
    overrides: list[str]
    pins: Path | None
    run: StoredRun | None
    ref: str | None


class _Side(Struct, frozen=True):
    candidate: Candidate
    gaps: list[Gap] = []
    recipe: Recipe | None = None
    commit: str | None = None
    warnings: list[str] = []
    is_older_than_the_benchmark: bool = False
    why_it_may_fail: list[str] = []


def _variant(context: Context, words: Sequence[str]) -> _Variant:
    overrides, files, runs, refs = [], [], [], []
    for word in (word for word in words if word not in ("current", ".", "")):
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
    pins, run, ref = next(iter(files), None), next(iter(runs), None), next(iter(refs), None)
    return _Variant(title, overrides, pins, run, ref)


def _sides(
    home: Workspace,
    request: Request,
    variants: Sequence[_Variant],
    name: str,
    scratch: Path,
    same_data: bool,
) -> list[_Side]:
    refs, sides, versions = [one.ref for one in variants if one.ref], [], dict[str, str]()
    for one in variants:
        if one.run:
            recipe, gaps = rebuilt(home, one.run, name, scratch)
            sides.append(_Side(staged_recipe(home, recipe, scratch, same_data), gaps, recipe))
            continue
        changed = replace(request, override=[*request.override, *one.overrides], only=[name])
        workspace, [benchmark] = open_workspace(home, changed)
        today, plain = Candidate(workspace, benchmark), Candidate(home, home.suite.benchmarks[name])
        if one.overrides and benchmark == plain.benchmark:
            home.progress.warn(f"{one.title} does not change {name}.")
        if one.pins:
            sides.append(
                _Side(staged_recipe(home, _with_pins(today, one.pins, scratch), scratch, same_data))
            )
        elif refs:  # the working tree is built as a commit is, so that only their contents differ
            repository, found = repository_with(today, refs)
            commit = found[refs.index(one.ref)] if one.ref else None
            commits = Commits(today, repository, scratch, versions=versions)
            recipe, gaps = commits.at(commit), commits.gaps() if commit else []
            versions = recipe.packages
            sides.append(
                _Side(
                    staged_recipe(home, recipe, scratch, same_data),
                    gaps,
                    recipe,
                    commit,
                    commits.warnings,
                    commit in commits.older_than_the_benchmark,
                    commits.why_it_may_fail(),
                )
            )
        else:
            sides.append(_Side(staged_overrides(plain, today, scratch, same_data)))
    if refs and len({side.recipe and side.recipe.key for side in sides}) == 1:
        home.progress.note(f"{name} has the same code and packages on both sides.")
    return sides


def _with_pins(today: Candidate, file: Path, scratch: Path) -> Recipe:
    pinned = read_pinned(file)
    if not pinned or not pinned.pins or len(pinned.pins) < len(set(pinned.content.named)):
        raise BenchError(f"{file} is not a pinned file: each line must be NAME==VERSION.")
    recipe = from_suite(*today, {name: pin.version for name, pin in pinned.pins.items()}, scratch)
    return replace(
        recipe, options=[*recipe.options, *pinned.content.options, *pinned.content.direct]
    )


def _in_side_a(variant: _Variant, request: Request) -> list[str]:
    """Return the benchmarks of a stored run that the command's selection asks for."""
    assert variant.run
    words = {
        name: [stored.entry.get("group", name), *stored.entry.get("tags", ())]
        for name, stored in variant.run.benchmarks.items()
        if not stored.is_variant
    }
    return sorted(Names(words, "benchmark").narrowed(request.select, request.exclude))


def _doubts(a: _Side, b: _Side) -> list[str]:
    is_same_code = bool(a.recipe and b.recipe and a.recipe.code == b.recipe.code)
    locks = unmeasured_changes(
        *(side.recipe.not_installed if side.recipe else None for side in (a, b))
    )
    return hiding([*a.gaps, *b.gaps], is_same_code) + locks


def ab(
    context: Context,
    asked: Asked,
    sides: Sequence[Sequence[str]],
    budget: Budget,
    run: str | None,
    allow_missing: Sequence[str] = (),
) -> Contest:
    """Each of the two sides is given as the words that make up its variant."""
    variants = [_variant(context, words) for words in sides]
    runs = [one.run for one in variants if one.run]
    if len(runs) == 2:
        home, names, request = open_stored(context, asked, runs)
        for name in names:
            for doubt in changed_variables(context, runs, name):
                context.progress.warn(f"{name}: {doubt}. Both sides get today's.")
    else:
        candidates, request = open_candidates(context, request_of(context, asked))
        home = candidates[0].workspace
        names = [b.name for _, b in candidates if not runs or b.name in runs[0].benchmarks]
        if not names:
            hint = suggest("", runs[0].benchmarks)
            raise BenchError(f"{runs[0].name} has none of the selection.{hint}")
        home.base.create(context.progress)
    path, alpha = unused_run_path(home.base.runs, run), ALPHA / len(names)
    contest = Contest(path.name, variants[0].title, variants[1].title)
    checklist = Checklist(allow_missing)
    for name in names:
        checklist.require(Item(name), "was not measured")
    # A benchmark of a stored side that the other side lacks has gone, unless it was left out.
    for name in _in_side_a(variants[0], request) if variants[0].run else ():
        checklist.require(Item(name), f"is in {variants[0].title}, but not in the other side")
    with scratch_folder(context) as scratch:
        staged = {
            name: _sides(home, request, variants, name, scratch, budget.same_data) for name in names
        }
        a, b = staged[names[0]]
        warnings = dict.fromkeys(
            w for pair in staged.values() for one in pair for w in one.warnings
        )
        contest = replace(
            contest, commits=(a.commit, b.commit), warnings=context.secrets.hide([*warnings])
        )
        with open_bench(home, path, request) as bench:
            for name, (a, b) in staged.items():
                pair = [a.candidate, b.candidate]
                if runs:  # a rebuilt run shares the other side's allocation
                    slurm = {"slurm": pair[1 if variants[0].run else 0].benchmark.slurm}
                    pair = [Candidate(w, b.model_copy(update=slurm)) for w, b in pair]
                pairs = measure_pairs(
                    bench, pair, "ab", budget, lambda p: p.is_settled(alpha, budget.min_effect)
                )
                pairs.is_new = a.is_older_than_the_benchmark and pairs.on_b_alone is not None
                change = pairs.change(alpha, budget.min_effect)
                contest.changes[name] = with_doubts(change, _doubts(a, b))
                if request.profile and (change := contest.changes[name]).verdict is Verdict.WORSE:
                    shift = bench.profile(pair, change, request.profile)
                    contest.profiles.update({name: shift} if shift else {})
                contest.pairs[name] = len(pairs.followed.a)
                pairs.check(checklist, name, contest.changes[name])
                is_unmeasured = contest.changes[name].verdict is Verdict.NOT_COMPARABLE
                if is_unmeasured and not pairs.is_excused:
                    contest.unmeasured.append(name)
                    for hint in dict.fromkeys([*a.why_it_may_fail, *b.why_it_may_fail]):
                        context.progress.warn(hint)
                        contest.warnings.append(context.secrets.hide(hint))
            contest = replace(contest, gate=checklist.close(if_empty="nothing could be compared"))
            replace_file(path / "ab.json", as_json(ab_document(contest)))
    return contest
