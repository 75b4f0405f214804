import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.core.errors import BenchError
from benchbase.core.machine import Device, Machine
from benchbase.planning.selection import select
from benchbase.planning.trials import plan_trials
from benchbase.suite.load import load_suite
from benchbase.suite.model import Benchmark

plans = st.fixed_dictionaries(
    {"method": st.sampled_from(["njobs", "per_gpu"]), "n": st.integers(1, 5)}
)


@given(
    st.dictionaries(st.sampled_from(["a", "a.1", "a.1.0", "b"]), plans),
    st.integers(0, 8),
    st.integers(1, 4),
)
def test_every_job_has_its_own_name_and_per_gpu_jobs_their_own_device(entries, gpus, repeats):
    machine = Machine(devices=tuple(Device(i, f"GPU-{i}", "G", 1, str(i)) for i in range(gpus)))
    common = {"command": ["true"], "group": "g", "install_group": "g", "install_variant": "cpu"}
    benchmarks = [Benchmark(name=name, plan=plan, **common) for name, plan in entries.items()]
    trials = plan_trials(benchmarks, machine, repeats)
    ids = [slot.id for trial in trials for slot in trial.slots]
    assert len(set(ids)) == len(ids)
    assert [trial.label for trial in trials] == list(entries) * repeats
    for trial in trials:
        if trial.benchmark.plan.method == "per_gpu":
            assert [d for slot in trial.slots for d in slot.devices] == list(machine.devices)
            assert len(trial.slots) == max(1, gpus)
        else:
            assert len(trial.slots) == trial.benchmark.plan.n


def test_selection(project):
    suite = load_suite(
        project.write(
            "suite.yaml",
            """
            resnet18: {definition: x, group: vision}
            resnet50: {definition: x, group: vision, tags: [big]}
            bert: {definition: y, tags: [big]}
            off: {enabled: false}
            """,
        )
    )

    def names(wanted, unwanted=()):
        return [benchmark.name for benchmark in select(suite, wanted, unwanted)]

    assert (
        names(["vision"])
        == names(["res*"])
        == names([], ["bert", "off"])
        == ["resnet18", "resnet50"]
    )
    assert names(["big"], ["vision"]) == ["bert"]
    with pytest.raises(BenchError, match="Did you mean 'bert'"):
        names(["vision", "brt"])
    with pytest.raises(BenchError, match="off is disabled"):
        names(["off"])
