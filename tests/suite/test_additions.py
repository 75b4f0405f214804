"""What benchbase adds to an entry stays apart from what a suite may write."""

import json

import pytest

from benchbase.core.embedded import BUNDLED_SUITE
from benchbase.core.errors import BenchError
from benchbase.suite.additions import STORED_KEYS, EntryAdditions
from benchbase.suite.load import load_suite
from benchbase.suite.model import Benchmark

SETTINGS = {
    "name": "a",
    "group": "a",
    "install_group": "a",
    "install_variant": "cpu",
    "command": ["true"],
}
# As version 0.1.0 stored them, and as guests read them.
STORED = {
    "@variant": "new",
    "@git": {"url": "/repositories/a", "branch": "HEAD"},
    "@scaling": "a-{nodes}",
    "@search": {
        "tune_ops_name": [],
        "tune_ops_type": ["Conv2d"],
        "tune_optimization_level": "O2",
        "feature": [],
        "scope": "operator",
        "budget_s": None,
    },
    "@profile": {"folder": "/traces"},
    "@data": [],
    "@shared": "/shared",
    "@listed": True,
    "@inherited": {"OMP_NUM_THREADS": "2", "LANG": None},
}


def test_the_stored_form_is_read_into_types_and_written_unchanged():
    benchmark = Benchmark.from_stored(SETTINGS | STORED)
    assert benchmark.model_extra == {}
    assert (benchmark.label, benchmark.additions.git.branch) == ("a@new", "HEAD")
    assert benchmark.as_stored() == SETTINGS | STORED
    assert set(STORED) == set(STORED_KEYS.values())


def test_a_copy_keeps_the_additions_and_leaves_the_original_alone():
    original = Benchmark.from_stored(SETTINGS | {"@listed": True})
    changed = original.with_additions(EntryAdditions(variant="b")).model_copy(update={"retries": 1})
    assert changed.as_stored() == SETTINGS | {"retries": 1, "@listed": True, "@variant": "b"}
    assert original.variant is None


def test_a_benchmark_s_keys_may_have_the_names_of_additions(project):
    keys = {"variant": "large", "git": "yes", "search": "beam", "additions": "x", "@type": "y"}
    path = project.write("suite.yaml", json.dumps({"a": {"command": ["true"], **keys}}))
    benchmark = load_suite(path).benchmarks["a"]
    assert benchmark.label == "a"
    assert benchmark.as_stored().items() >= keys.items()


@pytest.mark.parametrize("key", STORED)
def test_a_suite_cannot_write_an_addition(project, key):
    entry = {"command": ["true"], key: STORED[key]}
    matrix = {"matrix": {"n": [1]}, "job": {"name": "a{n}", **entry}}
    for suite in ({"a": entry}, {"a": matrix}):
        with pytest.raises(BenchError, match=f"suite.yaml:1: Only benchbase can set '{key}'"):
            load_suite(project.write("suite.yaml", json.dumps(suite)))
    with pytest.raises(BenchError, match=f"Only benchbase can set '{key}'"):
        load_suite(project.write("suite.yaml", "a: {command: [x]}"), [f"a.{key}=1"])


def test_a_bundle_s_suite_keeps_its_scaling_series(project):
    path = project.write(BUNDLED_SUITE, "a-2: {command: [x], '@scaling': 'a-{nodes}'}")
    assert load_suite(path).benchmarks["a-2"].additions.scaling_series == "a-{nodes}"
