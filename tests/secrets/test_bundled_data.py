"""Which of the base's data a benchmark needs, and so which a bundle holds."""

import json

import pytest

from benchbase.api.context import open_context
from benchbase.bundles.prepared_files import prepared_files
from benchbase.core.secrets import Secrets
from benchbase.engine.opening import read_suite
from benchbase.store.prepared import noting_what_it_makes, record_path
from benchbase.store.request import Request

READS_IT_ALL = "os.listdir(os.environ['BENCHBASE_DIR_DATA'])"


class Progress(list):
    note = warn = list.append


def packed(project, made, code, is_relative=False, is_recorded=True):
    """`made` has the files of `a`, of `other`, and under None those that were put there by hand."""
    project.add("a", code)
    project.add("other")
    project.set("other", definition="./a" if is_relative else "./other")
    context = open_context(str(project.base), None, Progress(), Secrets())
    workspace, _ = read_suite(context, Request(str(project.config)))
    benchmarks = workspace.suite.benchmarks
    for name, files in made.items():
        dirs = workspace.dirs(benchmarks[name or "other"])
        with noting_what_it_makes(dirs, name or "by hand"):
            for file in files:
                project.write(f"base/{file}", "records")
        project.write(f"base/data/.prepared/{name}.json", "{}")
        if not (name and is_recorded):
            record_path(dirs.data, name or "by hand").unlink()
    paths, _ = prepared_files(workspace, [benchmarks["a"]], set())
    names = {str(path.relative_to(project.base)) for path in paths if path.is_file()}
    assert not any("other.json" in name for name in names)
    return {name for name in names if ".prepared" not in name}


HUB = "cache/hub/models--org--"


@pytest.mark.parametrize(
    ("made", "code", "expected"),
    [
        (
            {
                "other": ["data/sets/x", "cache/y"],
                "a": ["data/sets/1"],
                None: ["data/patients.csv"],
            },
            READS_IT_ALL + " + '/sets/'",
            {"data/sets/1"},
        ),
        (
            {"other": ["data/images/train/1", "data/images/meta", "data/x/train/1"], "a": []},
            "open(data + '/images/train')",
            {"data/images/train/1", "data/images/meta"},
        ),
        (
            {"other": [f"{HUB}small/weights", f"{HUB}small-private/weights"], "a": []},
            "load('org/small')",
            {f"{HUB}small/weights"},
        ),
        ({None: ["data/text-128.bin", "data/x"]}, "f'text-{128}.bin'", {"data/text-128.bin"}),
        ({None: ["data/1"], "other": ["data/2"]}, READS_IT_ALL, {"data/1"}),
        ({None: ["data/1"], "other": ["data/2"]}, "pass", set()),
    ],
    ids=["made", "reused", "of the hub", "spelt out", "all by hand", "none"],
)
def test_a_benchmark_needs_what_it_made_or_names(project, made, code, expected):
    assert packed(project, made, code) == expected


def test_it_needs_what_its_own_script_made_for_another_entry(project):
    made = {"other": ["data/4f2a"], "a": []}
    assert packed(project, made, "pass", is_relative=True) == {"data/4f2a"}


@pytest.mark.parametrize(("code", "expected"), [("'1.txt'", 1), ("pass", 2)])
def test_data_that_an_earlier_release_prepared_is_not_lost(project, code, expected):
    made = {"a": ["data/1.txt"], "other": ["data/2.txt"]}
    assert (
        sorted(packed(project, made, code, is_recorded=False))
        == ["data/1.txt", "data/2.txt"][:expected]
    )


def test_a_large_folder_is_recorded_as_one_thing_and_packed_whole(project):
    shards = {f"data/shards/{number}" for number in range(600)}
    assert packed(project, {"a": shards, "other": ["data/x"]}, "pass") == shards
    record = json.loads(record_path(project.base / "data", "a").read_text())
    assert record["made"] == ["data/shards"]
