"""Two variants of a selection, measured against each other in pairs."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, suggest
from benchbase.core.files import replace_file
from benchbase.core.records import Struct, replace
from benchbase.engine.opening import Asked, open_workspace, request_of
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.pins import read_pinned
from benchbase.experiments.ab import ALPHA, Contest, measure_pairs
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.bench import open_bench
from benchbase.experiments.rebuilding import changed_variables, open_stored, rebuilt
from benchbase.experiments.recipes import from_suite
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


def _variant(context: Context, words: Sequence[str]) -> _Variant:
    overrides, files, runs = [], [], []
    for word in (word for word in words if word not in ("current", ".", "")):
        if "=" in word or ": " in word:
            overrides.append(word)
        elif Path(word).is_file():
            files.append(Path(word).absolute())
        else:
            runs.append(open_run(find_run(context.base.runs, word)))
    if len(files + runs) > 1 or (runs and overrides):
        raise BenchError("A variant is one run, or any overrides with at most one pinned file.")
    title = context.secrets.hide(" ".join(words) or "current")
    return _Variant(title, overrides, next(iter(files), None), next(iter(runs), None))


def _side(
    home: Workspace, request: Request, one: _Variant, name: str, scratch: Path, same_data: bool
) -> Candidate:
    if one.run:
        return staged_recipe(home, rebuilt(home, one.run, name, scratch)[0], scratch, same_data)
    changed = replace(request, override=[*request.override, *one.overrides], only=[name])
    workspace, [benchmark] = open_workspace(home, changed)
    if not one.pins:
        plain = Candidate(home, home.suite.benchmarks[name])
        if one.overrides and benchmark == plain.benchmark:
            home.progress.warn(f"{one.title} does not change {name}.")
        return staged_overrides(plain, Candidate(workspace, benchmark), scratch, same_data)
    pinned = read_pinned(one.pins)
    if not pinned or not pinned.pins or len(pinned.pins) < len(set(pinned.content.named)):
        raise BenchError(f"{one.pins} is not a pinned file: each line must be NAME==VERSION.")
    recipe = from_suite(
        workspace, benchmark, {n: pin.version for n, pin in pinned.pins.items()}, scratch
    )
    recipe = replace(
        recipe, options=[*recipe.options, *pinned.content.options, *pinned.content.direct]
    )
    return staged_recipe(home, recipe, scratch, same_data)


def ab(
    context: Context, asked: Asked, sides: Sequence[Sequence[str]], budget: Budget, run: str | None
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
    with scratch_folder(context) as scratch:
        staged = {
            name: [_side(home, request, one, name, scratch, budget.same_data) for one in variants]
            for name in names
        }
        with open_bench(home, path, request) as bench:
            for name, pair in staged.items():
                if runs:  # a rebuilt run shares the other side's allocation
                    slurm = {"slurm": pair[1 if variants[0].run else 0].benchmark.slurm}
                    pair = [Candidate(w, b.model_copy(update=slurm)) for w, b in pair]
                pairs = measure_pairs(
                    bench, pair, "ab", budget, lambda p: p.is_settled(alpha, budget.min_effect)
                )
                contest.changes[name] = pairs.change(alpha, budget.min_effect)
                contest.pairs[name] = len(pairs.followed.a)
            replace_file(path / "ab.json", as_json(ab_document(contest)))
    return contest
