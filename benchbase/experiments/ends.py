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
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredBenchmark, StoredRun
from benchbase.suite.additions import STORED_KEYS
from benchbase.suite.model import Benchmark


class End(NamedTuple):
    """One end as the user named it. With neither a run nor a ref, it is the working tree."""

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
    runs = [end.run for end in named if end.run]
    of_runs: dict[int, Recipe] = {}  # by the end's position
    gaps: list[Gap] = []
    for position, end in enumerate(named):
        if end.run:
            recipe, lacking = rebuilt(home, end.run, name, scratch)
            of_runs[position] = with_its_variables(home, recipe, end.run, runs)
            gaps += lacking
    if len(runs) == 2:
        good, bad = of_runs.values()
        old, new = (run.benchmarks[name] for run in runs)
        good = replace(good, slurm=bad.slurm)  # so that both run in one allocation
        return Ends(good, bad, gaps, _span_of_runs(home, old, new, bad, scratch))
    today = Candidate(home, home.suite.benchmarks[name])
    refs = [_commit_in(end.run, name) if end.run else end.ref or "HEAD" for end in named]
    repository, shas = repository_with(today, refs)
    # A commit takes a run's settings, but inherits today's variables.
    like = next((_without_variables(recipe) for recipe in of_runs.values()), None)
    commits = Commits(today, repository, scratch, like)
    span = Span(commits, *shas).checked()
    first, last = (sha if end.ref else None for sha, end in zip(shas, named, strict=True))
    good = of_runs.get(0) or commits.at(first)
    bad = of_runs.get(1) or commits.at(last)
    return Ends(good, bad, gaps + commits.gaps(), span, (first, last))


def _without_variables(recipe: Recipe) -> Recipe:
    settings = dict(recipe.settings)
    settings.pop(STORED_KEYS["restored_variables"], None)
    return replace(recipe, settings=settings)


def _commit_in(run: StoredRun, name: str) -> str:
    stored = run.benchmarks[name]
    for code in (stored.code, *stored.projects.values()):
        if code and code.commit:
            return code.commit
    raise BenchError(f"{run.name} records no commit of {name}. Name two runs, or two commits.")


def _span_of_runs(
    home: Workspace, old: StoredBenchmark, new: StoredBenchmark, bad: Recipe, scratch: Path
) -> Span | None:
    """Return their commits, if all the code that changed has one history and that is at hand."""
    if not (refs := _commits_that_differ(old, new)):
        return None
    entry = {k: v for k, v in new.entry.items() if k not in ("sweep", "aoe", "@git")}
    entry["pip"] = {**entry.get("pip", {}), "constraints": new.constraints}
    try:
        benchmark = Benchmark.from_stored(entry | {"env": bad.settings.get("env", {})})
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
    projects = [(old.projects.get(name, CodeRecord()), code) for name, code in new.projects.items()]
    changed = [(then, now) for then, now in projects if then.hash != now.hash]
    if edited or not changed:
        changed.append((before, after))
    (first, last), *others = {(then.commit, now.commit) for then, now in changed}
    return [first, last] if first and last and first != last and not others else []
