"""Two variants of a selection, measured against each other in pairs."""

from collections.abc import Sequence

from benchbase.analysis.gate import Checklist, Item
from benchbase.backends.choice import open_candidates
from benchbase.core.files import replace_file
from benchbase.core.records import replace
from benchbase.core.verdicts import Verdict
from benchbase.engine.opening import request_of
from benchbase.experiments.ab import ALPHA, Contest
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.bench import open_bench
from benchbase.experiments.judging import in_one_allocation, judged
from benchbase.experiments.rebuilding import open_stored
from benchbase.experiments.sides import asked_side, benchmarks_of_the_sides, in_side_a, staged_sides
from benchbase.experiments.staging import scratch_folder
from benchbase.store.base import Context
from benchbase.store.request import RunOptions
from benchbase.store.writer import unused_run_path
from benchbase.views.shapes.encoding import as_json
from benchbase.views.shapes.experiments import ab_shape


def ab(
    context: Context,
    options: RunOptions,
    sides: Sequence[Sequence[str]],
    budget: Budget,
    *,
    run: str | None,
    allow_missing: Sequence[str] = (),
) -> Contest:
    """Measure two sides against each other. Each is given as the words that make up its variant."""
    variants = [asked_side(context, words) for words in sides]
    runs = [variant.run for variant in variants if variant.run]
    if len(runs) == 2:
        home, names, request = open_stored(context, options, runs)
        in_a = in_side_a(variants[0], request)
    else:
        candidates, request = open_candidates(context, request_of(context, options))
        home = candidates[0].workspace
        selected = [candidate.benchmark.name for candidate in candidates]
        names, in_a = benchmarks_of_the_sides(context, request, variants, selected)
        home.base.create(context.progress)
    path = unused_run_path(home.base.runs, run)
    alpha = ALPHA / len(names)
    contest = Contest(path.name, variants[0].title, variants[1].title)
    checklist = Checklist(allow_missing)
    # A benchmark of side A that the other side lacks has gone, unless it was left out.
    for name in in_a:
        checklist.require(Item(name), f"is in {variants[0].title}, but not in the other side")
    for name in names:
        checklist.require(Item(name), "was not measured")
    with scratch_folder(context) as scratch:
        staged = {
            name: staged_sides(home, request, variants, name, scratch, same_data=budget.same_data)
            for name in names
        }
        a, b = staged[names[0]]
        histories = [side.commits for pair in staged.values() for side in pair if side.commits]
        warnings = dict.fromkeys(text for commits in histories for text in commits.warnings)
        contest = replace(
            contest, commits=(a.commit, b.commit), warnings=context.secrets.hide([*warnings])
        )
        with open_bench(home, path, request) as bench:
            for name, pair in staged.items():
                pairs, change, remarks = judged(bench, pair, budget, alpha, scratch)
                contest.changes[name] = change
                contest.pairs[name] = len(pairs.followed.a)
                if request.profile and change.verdict is Verdict.WORSE:
                    shift = bench.profile(in_one_allocation(pair), change, request.profile)
                    if shift:
                        contest.profiles[name] = shift
                pairs.check(checklist, name, change)
                if change.verdict is Verdict.NOT_COMPARABLE and not pairs.is_excused:
                    contest.unmeasured.append(name)
                    for commits in (side.commits for side in pair if side.commits):
                        remarks += commits.why_it_may_fail()
                for remark in dict.fromkeys(remarks):
                    context.progress.warn(remark)
                    contest.warnings.append(context.secrets.hide(remark))
            contest = replace(contest, gate=checklist.close(if_empty="nothing could be compared"))
            replace_file(path / "ab.json", as_json(ab_shape(contest)))
    return contest
