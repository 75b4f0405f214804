"""No accident hides a halving from any gate, and no harmless one stops a gate."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from gates import worlds
from hypothesis import given
from hypothesis import strategies as st

from benchbase.analysis.compare import compare_with_first
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.outcomes import outcomes_of
from benchbase.analysis.fleet.references import accepted_figures, hold_to
from benchbase.analysis.fleet.verdicts import judge_fleet
from benchbase.analysis.gate import Checklist
from benchbase.analysis.snapshots import snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.engine.workspace import Candidate
from benchbase.experiments.ab import ALPHA, Budget, measure_pairs
from benchbase.experiments.nightly import series
from benchbase.experiments.nightly.gate import gate_of_night
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.experiments.nightly.settling import settle
from benchbase.store.ledger import Ledger
from benchbase.suite.expectations import Expectation
from benchbase.suite.model import Benchmark

DAY_S = 86400
positions = st.tuples(*[st.integers(0, 5)] * 3)
suites = st.lists(st.sampled_from(worlds.KINDS), min_size=1, max_size=3)


def place_in(world, position):
    """Return the benchmark, test and node that three numbers stand for."""

    def pick(names, number):
        return list(names)[number % len(names)]

    name = pick(world.benchmarks, position[0])
    return name, pick(world.benchmarks[name].times, position[1]), pick(world.nodes, position[2])


def compare_passes(before, after):
    [comparison] = compare_with_first([snapshot_of(before), snapshot_of(after)], [], 0.01)
    return comparison.gate.passed


def nodes_pass(before, after):
    """The figures of the accepted delivery are the baseline."""
    expectations = {
        name: {key: Expectation(**limits).model_dump() for key, limits in entry["expect"].items()}
        for name, entry in accepted_figures(before.nodes).entries.items()
    }
    fleet = fleet_of_runs([outcomes_of(after)])
    try:
        hold_to(fleet, expectations, "accepted.yaml")
    except BenchError:
        return False
    return judge_fleet(fleet).gate.passed


def nights_pass(before, after):
    """Return whether each of two nights after the change passes."""
    ledger, runs, passes = Ledger([], [], []), {}, []
    for number, summary in enumerate([before, before, after, after]):
        night = as_nights_see_it(snapshot_of(summary))
        night = replace(night, name=f"night{number}", started=1e9 + number * DAY_S)

        def run_again(suspects, night=night):
            again = {name: night.benchmarks[name] for name in suspects}
            return replace(night, name=f"{night.name}.recheck", benchmarks=again)

        settled = settle(ledger, night, runs, 0.01, run_again)
        findings = {name: finding for name, (finding, _) in settled.items()}
        unchecked = series.unchecked(ledger, night, findings)
        passes.append(gate_of_night(list(night.benchmarks), findings, unchecked).passed)
        runs[night.name] = night
    assert passes[:2] == [True, True]
    return passes[2:]


def ab_passes(before, after, name):
    results = {"a": before.benchmarks[name], "b": after.benchmarks[name]}
    bench = SimpleNamespace(
        backend=SimpleNamespace(pairs_in_a_batch=1),
        machine=before.stored.machine,
        run=lambda batch: [results[side.benchmark.variant] for side in batch.candidates],
    )
    entry = Benchmark(
        name=name, group=name, install_group="g", install_variant="cpu", command=["x"]
    )
    pairs = measure_pairs(
        bench,
        [Candidate(None, entry)] * 2,
        "ab",
        Budget(pairs=12, seconds=60, min_effect=0.01, same_data=True),
        lambda pairs: pairs.is_settled(ALPHA, 0.01),
    )
    checklist = Checklist()
    pairs.check(checklist, name, pairs.change(ALPHA, 0.01))
    return checklist.close(if_empty="nothing").passed


def runs_of(kinds, node_count, change):
    with tempfile.TemporaryDirectory() as folder:
        world = worlds.healthy(kinds, node_count)
        before = summarize(worlds.store(world, Path(folder, "before"), 1e9))
        change(world)
        return before, summarize(worlds.store(world, Path(folder, "after"), 1e9 + 600)), world


def accidents(kinds):
    return st.lists(st.tuples(st.sampled_from(kinds), positions), max_size=4)


def befall(world, chosen):
    for accident, position in chosen:
        accident(world, *place_in(world, position))


@given(
    suites, st.integers(2, 5), positions, st.booleans(), accidents(worlds.HARMLESS + worlds.HARMFUL)
)
def test_no_gate_passes_a_halving(kinds, node_count, where, is_everywhere, chosen):
    name, test, node = place_in(worlds.healthy(kinds, node_count), where)

    def change(world):
        for slow in world.nodes if is_everywhere else [node]:
            world.benchmarks[name].slow_on[slow] = test
        befall(world, chosen)

    before, after, world = runs_of(kinds, node_count, change)
    assert not compare_passes(before, after)
    assert nights_pass(before, after) == [False, False]
    # The other gates have no baseline that could tell them of a node, or of a suite, that changed.
    happened = {accident for accident, _ in chosen}
    if worlds.forget_a_node not in happened:
        assert not nodes_pass(before, after)
    edits = {worlds.forget_a_node, worlds.drop_benchmark, worlds.drop_test, worlds.rename_test}
    if not is_everywhere and not happened & edits:
        assert not after.gate.passed
    if is_everywhere and name in world.benchmarks and not happened & {worlds.forget_a_node}:
        assert not ab_passes(before, after, name)


@given(suites, st.integers(2, 5), accidents(worlds.HARMLESS))
def test_every_gate_passes_what_is_unchanged(kinds, node_count, chosen):
    before, after, _ = runs_of(kinds, node_count, lambda world: befall(world, chosen))
    assert after.gate.passed and after.nodes.gate.passed
    assert compare_passes(before, after) and nodes_pass(before, after)
    assert nights_pass(before, after) == [True, True]
    assert all(ab_passes(before, after, name) for name in before.benchmarks)
