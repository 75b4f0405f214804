"""The verdict of `ab` on one benchmark, with all that could keep it from being a pass."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.changes import Change
from benchbase.analysis.gate import Checklist, ObjectionKind
from benchbase.core.records import replace
from benchbase.core.verdicts import Verdict
from benchbase.engine.workspace import Candidate
from benchbase.experiments.ab import Budget, Pairs, measure_pairs, with_doubts
from benchbase.experiments.bench import Bench
from benchbase.experiments.commits import some_of
from benchbase.experiments.own_code import edited_own_files, with_the_old_benchmark
from benchbase.experiments.staging import staged_recipe
from benchbase.experiments.unvaried import Side, unvaried


def _measured(
    bench: Bench, sides: Sequence[Side], labels: Sequence[str], budget: Budget, alpha: float
) -> Pairs:
    return measure_pairs(
        bench,
        in_one_allocation(sides),
        labels,
        budget,
        lambda pairs: pairs.is_settled(alpha, budget.min_effect),
    )


def in_one_allocation(sides: Sequence[Side]) -> list[Candidate]:
    """Return both candidates. A side that is rebuilt from a run shares the other's allocation."""
    pair = [side.candidate for side in sides]
    if not any(side.run for side in sides):
        return pair
    slurm = {"slurm": pair[1 if sides[0].run else 0].benchmark.slurm}
    return [Candidate(workspace, entry.model_copy(update=slurm)) for workspace, entry in pair]


def judged(
    bench: Bench, sides: Sequence[Side], budget: Budget, alpha: float, scratch: Path
) -> tuple[Pairs, Change, list[str]]:
    """Measure one benchmark. Return its pairs, the verdict on them, and any warnings."""
    a, b = sides
    home = bench.workspace
    name = a.candidate.benchmark.name
    pairs = _measured(bench, sides, "ab", budget, alpha)
    is_older = bool(a.commits and a.commit in a.commits.older_than_the_benchmark)
    pairs.is_new = is_older and pairs.on_b_alone is not None
    change = pairs.change(alpha, budget.min_effect)
    if pairs.followed.failed:
        return pairs, change, []
    doubts = unvaried(bench, sides, pairs.latest)
    warnings = []

    entry = home.suite.benchmarks.get(name, b.candidate.benchmark)
    if a.recipe and b.recipe and (own_files := edited_own_files(entry, a.recipe, b.recipe)):
        files = f"the benchmark's own code ({some_of(own_files)})"
        warnings = [f"{name}: {files} differs between the sides."]
        # Less work in the benchmark could hide a loss in what it measures, or pass for a gain.
        held = with_the_old_benchmark(a.recipe, b.recipe, own_files, scratch)
        if held and not change.is_regression:
            b = replace(b, candidate=staged_recipe(home, held, scratch, budget.same_data))
            alike = _measured(bench, [a, b], ["a-again", "b-as-a"], budget, alpha)
            second = alike.change(alpha, budget.min_effect)
            if alike.followed.failed:
                doubts.append(f"{files} changed, and that of side A cannot measure side B")
            elif _passes(pairs, name, change) and (
                change.verdict is Verdict.BETTER or not _passes(alike, name, second)
            ):
                # The tests that only one side's own benchmark has are still new, or gone.
                alike.only_in_a |= pairs.only_in_a
                alike.only_in_b |= pairs.only_in_b
                pairs, change = alike, alike.change(alpha, budget.min_effect)
                warnings = [f"{name}: {files} differs, so both sides were given that of side A."]

    if doubts and change.verdict is Verdict.WORSE:
        warnings.append(f"{name}: not varied: {'; '.join(doubts)}.")
    return pairs, with_doubts(change, home.secrets.hide(doubts)), warnings


def _passes(pairs: Pairs, name: str, change: Change) -> bool:
    """A test that has gone is left aside, since the user may have said that it was meant."""
    checklist = Checklist()
    pairs.check(checklist, name, change)
    return all(
        reason.kind is ObjectionKind.MISSING for reason in checklist.close(if_empty="").reasons
    )
