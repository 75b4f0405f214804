"""The two ends of a bisection as recipes, and the commits that lie between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.experiments.commit_search import Span
from benchbase.experiments.commits import Commits, repository_with
from benchbase.experiments.rebuilding import rebuilt
from benchbase.experiments.recipes import PROSE, Gap, Recipe
from benchbase.experiments.staging import suite_of
from benchbase.experiments.variables import with_its_variables
from benchbase.planning.variables import RESTORED
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredBenchmark, StoredRun
from benchbase.suite.model import Benchmark


class End(NamedTuple):
    """With neither a run nor a ref, it is the working tree."""

    title: str
    run: StoredRun | None
    ref: str | None


class Ends(NamedTuple):
    good: Recipe
    bad: Recipe
    gaps: list[Gap]
    span: Span | None
    commits: tuple[str | None, str | None] = (None, None)  # of the ends that were named by one


def ends_of(home: Workspace, named: Sequence[End], name: str, scratch: Path) -> Ends:
    stored = {at: rebuilt(home, end.run, name, scratch) for at, end in enumerate(named) if end.run}
    gaps = [gap for _, own in stored.values() for gap in own]
    runs = [end.run for end in named if end.run]
    for (at, (recipe, lacking)), run in zip(list(stored.items()), runs, strict=True):
        stored[at] = with_its_variables(home, recipe, run, runs), lacking
    if len(stored) == 2:
        (good, _), (bad, _) = stored.values()
        old, new = (end.run.benchmarks[name] for end in named if end.run)
        good = replace(good, slurm=bad.slurm)  # so that both run in one allocation
        return Ends(good, bad, gaps, _span_of_runs(home, old, new, bad, scratch))
    today = Candidate(home, home.suite.benchmarks[name])
    refs = [_commit_in(end.run, name) if end.run else end.ref or "HEAD" for end in named]
    repository, shas = repository_with(today, refs)
    # A commit takes a run's settings, but inherits today's variables.
    like = next((_without_variables(recipe) for recipe, _ in stored.values()), None)
    commits = Commits(today, repository, scratch, like)
    span = Span(commits, *shas).checked()
    good, bad = (
        stored[at][0] if end.run else commits.at(shas[at] if end.ref else None)
        for at, end in enumerate(named)
    )
    first, last = (sha if end.ref else None for sha, end in zip(shas, named, strict=True))
    return Ends(good, bad, gaps + commits.gaps(), span, (first, last))


def _without_variables(recipe: Recipe) -> Recipe:
    return replace(recipe, settings={k: v for k, v in recipe.settings.items() if k != RESTORED})


def _commit_in(run: StoredRun, name: str) -> str:
    stored = run.benchmarks[name]
    if commit := next(
        (c.commit for c in (stored.code, *stored.projects.values()) if c and c.commit), None
    ):
        return commit
    raise BenchError(f"{run.name} records no commit of {name}. Name two runs, or two commits.")


def _span_of_runs(
    home: Workspace, old: StoredBenchmark, new: StoredBenchmark, bad: Recipe, scratch: Path
) -> Span | None:
    """None unless all the code that changed has one history, and that is at hand."""
    if not (refs := _commits_that_differ(old, new)):
        return None
    entry = {k: v for k, v in new.entry.items() if k not in ("sweep", "aoe", "@git")}
    entry["pip"] = {**entry.get("pip", {}), "constraints": new.constraints}
    try:
        benchmark = Benchmark.model_validate(entry | {"env": bad.settings.get("env", {})})
        today = Candidate(replace(home, suite=suite_of([benchmark], scratch)), benchmark)
        repository, shas = repository_with(today, refs)
        span = Span(Commits(today, repository, scratch, bad), *shas).checked()
        span.commits.at(span.bad)
    except (BenchError, OSError, ValidationError) as error:
        home.progress.warn(f"Their commits are not searched: {error}")
        return None
    return span


def _commits_that_differ(old: StoredBenchmark, new: StoredBenchmark) -> list[str]:
    before, after = old.code or CodeRecord(), new.code or CodeRecord()
    edited = [
        name for name, _ in before.files.items() ^ after.files.items() if not PROSE.search(name)
    ]
    projects = [(old.projects.get(name, CodeRecord()), own) for name, own in new.projects.items()]
    changed = [(a, b) for a, b in projects if a.hash != b.hash]
    changed += [(before, after)] if edited or not changed else []
    (first, last), *others = {(a.commit, b.commit) for a, b in changed}
    return [first, last] if first and last and first != last and not others else []
