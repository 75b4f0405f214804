"""`bench pin --verify`: measure proposed pins against the current ones."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from benchbase.cli.experiments import budget_of
from benchbase.core.errors import BenchError
from benchbase.core.text import percent
from benchbase.engine.pin import PinnedText
from benchbase.engine.workspace import Workspace
from benchbase.envs.pins import parse_compiled
from benchbase.experiments.ab import ALPHA
from benchbase.experiments.bench import Bench, open_bench
from benchbase.experiments.bisect import Bisection
from benchbase.experiments.recipes import from_suite
from benchbase.experiments.staging import scratch_folder
from benchbase.planning.trials import plan_trial
from benchbase.stats.sequential import anytime_interval, verdict
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


def objections(
    arguments: Namespace,
    workspace: Workspace,
    selected: Sequence[Benchmark],
    proposed: Sequence[PinnedText],
) -> list[str]:
    """Why one group's proposed pins must not be written."""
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
    measured = [b for b in affected if b in selected and not plan_trial(b, machine, 0).skip_reason]
    if not measured:
        return ["None of its benchmarks can run on this machine, so nothing was measured."]
    if others := [benchmark.name for benchmark in affected if benchmark not in measured]:
        arguments.progress.warn(f"These share the pins, but are not measured: {', '.join(others)}")
    path = unused_run_path(workspace.base.runs, None)
    with (
        scratch_folder(workspace.base) as scratch,
        open_bench(workspace, path, Request("")) as bench,
    ):
        found = (_objection(arguments, bench, b, current, new, scratch) for b in measured)
        return list(filter(None, found))


def _objection(
    arguments: Namespace,
    bench: Bench,
    benchmark: Benchmark,
    current: dict[str, str],
    new: dict[str, str],
    scratch: Path,
) -> str | None:
    budget, name = budget_of(arguments), benchmark.name

    def is_harmless(gains: list[float]) -> bool:
        return anytime_interval(gains, ALPHA)[0] >= math.log1p(-budget.min_effect)

    def is_worse(gains: list[float]) -> bool:
        return verdict(gains, ALPHA, budget.min_effect) == "worse"

    good = from_suite(bench.workspace, benchmark, current, scratch)
    bad = replace(good, packages=new)
    bisection = Bisection(bench, good, bad, budget, scratch, arguments.same_data)
    paired = bisection.against_good(bad, lambda gains: is_harmless(gains) or is_worse(gains))
    if paired.failed in ("a", "both"):
        return f"{name} cannot be measured with its current pins: {paired.reason}."
    if not paired.failed and is_harmless(paired.gains):
        print(f"{name}: no regression ({percent(paired.ratio)}, {len(paired.a)} pairs)")
        return None
    if not paired.failed and not is_worse(paired.gains):
        return (
            f"{name}: a slowdown of {budget.min_effect:.0%} could not be ruled out "
            f"({percent(paired.ratio)}). "
            "Raise --max-pairs or --min-effect."
        )
    found = bisection.diagnose()
    limits = [
        f"{c.package}{'<=' if Version(c.good) < Version(c.bad) else '>='}{c.good}"
        for c in found.culprits
        if c.good and c.bad
    ]
    advice = f" Hold it back with {' or '.join(limits)} in requirements.in." if limits else ""
    problem = "fails" if paired.failed else f"regresses ({percent(paired.ratio)})"
    return f"{name} {problem}. {found.message}{advice}"
