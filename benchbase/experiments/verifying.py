"""`bench pin --verify`: measure proposed pins against the current ones."""

import math
from collections.abc import Sequence

from packaging.version import Version

from benchbase.backends.choice import backend_of
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.text import percent
from benchbase.core.verdicts import Verdict
from benchbase.engine.pin import PinnedText
from benchbase.engine.workspace import Workspace
from benchbase.envs.pins import parse_compiled
from benchbase.experiments.ab import ALPHA, Budget
from benchbase.experiments.bench import open_bench
from benchbase.experiments.bisect import Bisection
from benchbase.experiments.diagnosis import BisectRecord
from benchbase.experiments.recipes import Recipe, from_suite
from benchbase.experiments.staging import scratch_folder
from benchbase.planning.trials import plan_trial
from benchbase.stats.sequential import anytime_interval, verdict
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


def verified(
    workspace: Workspace,
    selected: Sequence[Benchmark],
    proposed: Sequence[PinnedText],
    request: Request,
    budget: Budget,
) -> list[tuple[str, bool]]:
    """For each benchmark of one group: what its proposed pins do, and whether that is harmless."""
    for text in proposed:
        if text.needs.pinned is None:
            raise BenchError(f"There is no {text.path} to measure against. Run `bench pin` first.")
    files = [text.needs.pinned.pins for text in proposed if text.needs.pinned]
    current = {name: pin.version for pins in files for name, pin in pins.items()}
    new = {pin.name: pin.version for text in proposed for pin in parse_compiled(text.text)}
    if new == current:
        return []
    folders, machine = {text.needs.folder for text in proposed}, workspace.hardware.machine
    affected = [b for b in workspace.suite.benchmarks.values() if b.definition in folders]
    measured = [benchmark for benchmark in affected if benchmark in selected]
    if backend_of(request).is_this_machine:
        measured = [b for b in measured if not plan_trial(b, machine, 0).skip_reason]
    if not measured:
        return [("None of its benchmarks can run on this machine, so nothing was measured.", False)]
    if others := [benchmark.name for benchmark in affected if benchmark not in measured]:
        workspace.progress.warn(f"These share the pins, but are not measured: {', '.join(others)}")
    path, search, outcomes = unused_run_path(workspace.base.runs, None), BisectRecord({}), []
    with scratch_folder(workspace) as scratch, open_bench(workspace, path, request) as bench:
        for benchmark in measured:
            good = from_suite(workspace, benchmark, current, scratch)
            bad = replace(good, packages=new)
            bisection = Bisection(bench, good, bad, budget, scratch, search)
            outcomes.append(_outcome(bisection, bad, budget.min_effect))
    return outcomes


def _outcome(bisection: Bisection, bad: Recipe, min_effect: float) -> tuple[str, bool]:
    def is_harmless(gains: list[float]) -> bool:
        return anytime_interval(gains, ALPHA)[0] >= math.log1p(-min_effect)

    def is_worse(gains: list[float]) -> bool:
        return verdict(gains, ALPHA, min_effect) is Verdict.WORSE

    name = bad.name
    paired = bisection.against_good(bad, lambda gains: is_harmless(gains) or is_worse(gains))
    change = percent(paired.ratio)
    if paired.failed in ("a", "both"):
        return f"{name} cannot be measured with its current pins: {paired.reason}.", False
    if not paired.failed and is_harmless(paired.gains):
        return f"{name}: no regression ({change}, {len(paired.a)} pairs)", True
    if not paired.failed and not is_worse(paired.gains):
        doubt = f"a slowdown of {min_effect:.0%} could not be ruled out ({change})"
        return f"{name}: {doubt}. Raise --max-pairs or --min-effect.", False
    found = bisection.diagnose()
    limits = [
        f"{c.package}{'<=' if Version(c.good) < Version(c.bad) else '>='}{c.good}"
        for c in found.culprits
        if c.good and c.bad
    ]
    advice = f" Hold it back with {' or '.join(limits)} in requirements.in." if limits else ""
    problem = "fails" if paired.failed else f"regresses ({change})"
    return f"{name} {problem}. {found.message}{advice}", False
