"""Tune inside the model: one job searches, and the whole benchmark then has to confirm the gain."""

from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.errors import BenchError, PhaseError, suggest
from benchbase.core.records import Struct
from benchbase.core.verdicts import Status
from benchbase.engine.tuned import applied_layers, apply_layers, foundation, stored_for, with_layer
from benchbase.experiments.bench import Bench
from benchbase.store.tuned import LAYERS
from benchbase.suite.additions import EntryAdditions, InsideSearch
from benchbase.suite.aoe import SearchOptions
from benchbase.suite.model import Benchmark, Plan
from benchbase.tuning.confirm import DEFAULT, STORED, confirm
from benchbase.tuning.judging import outcome_of
from benchbase.tuning.remembering import Effort, on_bench, remember
from benchbase.tuning.trials import TrialOutcome

_TUNED = "tuned"
_LONGEST_SEARCH_S = 12 * 3600


class InsideTuning(Struct, frozen=True):
    NEVER_SECRET = ("benchmark", "scope", "run", "result_file")

    benchmark: str
    scope: str
    before: float  # the benchmark's value
    after: float
    units: str
    stored: bool
    verdict: str
    builds_on: list[str]
    values: dict[str, list[float]]
    search: dict[str, Any]  # as benchtune reported it
    run: str = ""
    result_file: str = ""


def tune_inside(
    bench: Bench, benchmark: Benchmark, scope: str, options: SearchOptions, effort: Effort
) -> InsideTuning:
    """Search one scope inside the model, and store the plan if the benchmark confirms it."""
    units = ""

    def judge(result: BenchmarkResult) -> TrialOutcome:
        nonlocal units
        outcome = outcome_of(result, {}, {}, float("inf"))
        units = outcome.units or units
        return outcome

    # First of all: it must work untuned, and under Slurm this tells which hardware it gets.
    alone = benchmark.plan.method == "per_gpu" or not benchmark.torchrun
    first = judge(bench.measure_in_turn([benchmark.as_variant("untuned")], "check", alone)[0])
    if first.value is None:
        raise PhaseError(f"{benchmark.name} cannot be tuned: untuned, it {first.reason}.")
    workspace = on_bench(bench)
    base = apply_layers(workspace, benchmark, LAYERS[: LAYERS.index(scope)])
    report = _search(bench, base, scope, options, effort, alone=alone)
    before = after = first.value
    stored = False
    values = {}
    verdict = "no gain: the search found nothing that is clearly faster"
    if report["settings"]:
        settings = {**report["settings"], "foundation": foundation(base)}
        contenders = {DEFAULT: base, _TUNED: with_layer(base, scope, settings, bench.path.name)}
        rival = stored_for(workspace, benchmark, scope)[0]
        if rival and rival.settings.get("foundation") == settings["foundation"]:
            contenders[STORED] = with_layer(base, scope, rival.settings, rival.run)
        check = confirm(bench, contenders, judge, effort, one_device=alone)
        before = check.mean(DEFAULT) or before
        after = check.mean(_TUNED) or before
        values = check.values
        # With the default failing there is nothing to show that the plan is faster.
        if check.is_better and DEFAULT in values:
            stored = remember(
                bench,
                benchmark,
                scope,
                settings,
                check.gain or 1,
                replaces=lambda old: old == rival,
            )
        verdict = check.verdict if DEFAULT in values else "there is nothing to compare with"
        verdict += "".join(f" ({name} {why})" for name, why in check.dropped.items())
        if not stored:
            verdict = f"no gain: {verdict}"
    elif base is not benchmark:
        outcome = judge(bench.measure_in_turn([base.as_variant(DEFAULT)], "measure", alone)[0])
        before = after = outcome.value or before
    return InsideTuning(
        benchmark=benchmark.name,
        scope=scope,
        before=before,
        after=after,
        units=units,
        stored=stored,
        verdict=verdict,
        builds_on=list(applied_layers(base)),
        values=values,
        search=report,
    )


def _search(
    bench: Bench,
    base: Benchmark,
    scope: str,
    options: SearchOptions,
    effort: Effort,
    *,
    alone: bool,
) -> dict[str, Any]:
    """Run the job that searches, and return what benchtune reports."""
    search = InsideSearch(**options.model_dump(), scope=scope, budget_s=effort.budget_s)
    changes = {"max_duration": _LONGEST_SEARCH_S, "retries": 0}
    plan = Plan(gpus=base.plan.gpus, numa=base.plan.numa)
    searching = base.with_additions(EntryAdditions(search=search)).model_copy(
        update={**changes, "metrics": {}, "reader": None, "expect": {}, "plan": plan}
    )
    [result] = bench.measure_in_turn([searching.as_variant("search")], "search", alone)
    job = result.jobs[0]
    report = job.tally.tuning
    if report is None:
        if job.status is not Status.OK:
            raise PhaseError(f"The search {job.verdict.message}. Log: {job.log}")
        raise BenchError(
            f"{base.name} never hands over its model. After building it, add: "
            "import benchtune; model = benchtune.tuned(model, batch)"
        )
    if "unfit" in report:
        raise BenchError(f"The gradients of {base.name} cannot be split: {report['unfit']}.")
    if "unknown" in report:
        key, word = report["unknown"]
        raise BenchError(
            f"{key}: '{word}' matches no operator of {base.name}.{suggest(word, report['known'])}"
        )
    return report
