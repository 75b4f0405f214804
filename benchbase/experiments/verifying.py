"""`bench pin --verify`: measure proposed pins against the current ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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
from benchbase.experiments.recipes import from_suite
from benchbase.experiments.shares import Search
from benchbase.experiments.staging import scratch_folder
from benchbase.planning.trials import plan_trial
from benchbase.stats.sequential import anytime_interval, verdict
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


class PinVerdict(NamedTuple):
    message: str
    is_harmless: bool


def verified(
    workspace: Workspace,
    selected: Sequence[Benchmark],
    proposed: Sequence[PinnedText],
    request: Request,
    budget: Budget,
) -> list[PinVerdict]:
    """Say for each benchmark of one group what its proposed pins do."""
    for text in proposed:
        if text.needs.pinned is None:
            raise BenchError(f"There is no {text.path} to measure against. Run `bench pin` first.")
    files = [text.needs.pinned.pins for text in proposed if text.needs.pinned]
    current = {name: pin.version for pins in files for name, pin in pins.items()}
    new = {pin.name: pin.version for text in proposed for pin in parse_compiled(text.text)}
    if new == current:
        return []
    folders = {text.needs.folder for text in proposed}
    affected = [
        benchmark
        for benchmark in workspace.suite.benchmarks.values()
        if benchmark.definition in folders
    ]
    measured = [benchmark for benchmark in affected if benchmark in selected]
    if backend_of(request).is_this_machine:
        machine = workspace.hardware.machine
        measured = [entry for entry in measured if not plan_trial(entry, machine, 0).skip_reason]
    if not measured:
        return [
            _harmful("None of its benchmarks can run on this machine, so nothing was measured.")
        ]
    if others := [benchmark.name for benchmark in affected if benchmark not in measured]:
        workspace.progress.warn(f"These share the pins, but are not measured: {', '.join(others)}")
    path, record = unused_run_path(workspace.base.runs, None), BisectRecord({})
    verdicts = []
    with scratch_folder(workspace) as scratch, open_bench(workspace, path, request) as bench:
        for benchmark in measured:
            good = from_suite(workspace, benchmark, current, scratch)
            search = Search(bench, budget, scratch, record)
            bisection = Bisection(search, good, replace(good, packages=new))
            verdicts.append(_verdict_on(bisection, budget.min_effect))
    return verdicts


def _harmful(message: str) -> PinVerdict:
    return PinVerdict(message, is_harmless=False)


def _verdict_on(bisection: Bisection, min_effect: float) -> PinVerdict:
    def is_harmless(gains: list[float]) -> bool:
        return anytime_interval(gains, ALPHA)[0] >= math.log1p(-min_effect)

    def is_worse(gains: list[float]) -> bool:
        return verdict(gains, ALPHA, min_effect) is Verdict.WORSE

    name = bisection.bad.name
    paired = bisection.against_good(
        bisection.bad, lambda gains: is_harmless(gains) or is_worse(gains)
    )
    change = percent(paired.ratio)
    if paired.failed in ("a", "both"):
        return _harmful(f"{name} cannot be measured with its current pins: {paired.reason}.")
    if not paired.failed and is_harmless(paired.gains):
        message = f"{name}: no regression ({change}, {len(paired.a)} pairs)"
        return PinVerdict(message, is_harmless=True)
    if not paired.failed and not is_worse(paired.gains):
        doubt = f"a slowdown of {min_effect:.0%} could not be ruled out ({change})"
        return _harmful(f"{name}: {doubt}. Raise --max-pairs or --min-effect.")
    diagnosis = bisection.diagnose()
    limits = []
    for culprit in diagnosis.culprits:
        if culprit.good and culprit.bad:
            operator = "<=" if Version(culprit.good) < Version(culprit.bad) else ">="
            limits.append(f"{culprit.package}{operator}{culprit.good}")
    advice = f" Hold it back with {' or '.join(limits)} in requirements.in." if limits else ""
    problem = "fails" if paired.failed else f"regresses ({change})"
    return _harmful(f"{name} {problem}. {diagnosis.message}{advice}")
