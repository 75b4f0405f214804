"""One bad file costs a warning, and never the rest of the base."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from harness import BENCH, ROOT, store_run
from hypothesis import given, settings
from hypothesis import strategies as st

from benchbase.analysis.snapshots import snapshot_of
from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.secrets import Secrets
from benchbase.views.report import report_document
from benchbase.views.shapes.encoding import as_json
from benchbase.views.shapes.report import report_of


@pytest.fixture
def spoiled(project):
    project.set("a", command=["true"])
    for name in ("typed", "cut", "later", "one", "two"):
        store_run(project, name, {"a": [100, 101]})
    changes = {
        "typed": ('"cpu_count": 2', '"cpu_count": "two"'),
        "cut": ("}}}", ""),
        "later": ('"format": 1', '"format": 2'),
    }
    for name, (old, new) in changes.items():
        manifest = project.file("manifest.json", name)
        manifest.write_text(manifest.read_text().replace(old, new))
    return project


@pytest.mark.parametrize(
    "command",
    ["history", "status", "compare one two", "prune --older-than 1d", "nightly --repeat 1"],
)
def test_each_unusable_run_is_one_warning(spoiled, command):
    lines = spoiled.bench(*command.split()).err.splitlines()
    for name in ("typed", "cut", "later"):
        assert sum(f"/{name}/manifest.json" in line for line in lines) == 1
        assert spoiled.file("", name).exists()


def test_the_latest_runs_are_those_that_can_be_opened(spoiled):
    spoiled.write(store_run(spoiled, "newest", {"a": [1]}) / "manifest.json", "{")
    compared = spoiled.json("compare")
    assert (compared["base"], compared["new"]) == ("one", "two")
    assert [run["run"] for run in spoiled.json("status")["runs"]] == ["two"]


def test_doctor_names_every_damaged_file_with_a_remedy(spoiled):
    files = [
        "nightly/ledger.json",
        "tuning/best.json",
        "runs/one/bisect.json",
        "runs/one/tuning.json",
    ]
    for file in files:
        spoiled.write(f"base/{file}", '{"format": 1, "entries": 3}')
    spoiled.write("base/runs/one/code/0.zip", "junk")
    spoiled.write("base/runs/two/a.0.data", "junk\n")
    details = [check["detail"] for check in spoiled.json("doctor", expect=1)["checks"]]
    for file in [
        *files,
        "0.zip",
        "two/a.0.data",
        "typed/manifest",
        "cut/manifest",
        "later/manifest",
    ]:
        [detail, *_] = (detail for detail in details if file in detail)
        assert any(verb in detail for verb in ("Restore", "Delete", "Upgrade", "Start", "Copy")), (
            detail
        )


def test_a_folder_that_cannot_be_read_is_left_out(project):
    for name in ("one", "two"):
        store_run(project, name, {"a": [100, 101]})
    project.file("", "private").mkdir(mode=0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    done = subprocess.run([*as_a_user, *BENCH, "compare"], env=project.env, capture_output=True)
    assert (done.returncode, done.stderr.count(b"Left out private")) == (0, 1)


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else ()
    return [path, *(place for key, item in items for place in places(item, (*path, key)))]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    runs = shutil.copytree(
        ROOT / "tests/formats/base-1/runs", tmp_path_factory.mktemp("b") / "runs"
    )
    return {run: (run / "manifest.json").read_text() for run in sorted(runs.iterdir())}


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, "x", "", -1, 0, 1.5, 1e300, True, [], [1], {}, {"a": 1}]))
def test_any_wrong_value_in_a_manifest_is_read_or_named(stored, data, junk):
    run = data.draw(st.sampled_from(list(stored)))
    parent = manifest = json.loads(stored[run])
    *keys, last = data.draw(st.sampled_from(places(manifest)[1:]))
    for key in keys:
        parent = parent[key]
    parent[last] = junk
    (run / "manifest.json").write_text(json.dumps(manifest))
    with suppress(BenchError):
        summary = summarize(run)
        assert snapshot_of(summary).name == run.name and report_document(summary).heading
        assert json.loads(as_json(report_of(summary)))["run"] == run.name


def test_a_password_that_is_also_a_name_spoils_nothing(project):
    env = {"POSTGRES_PASSWORD": "postgres", "PGPASSWORD": "sesame-42"}
    script = """echo $PGPASSWORD $POSTGRES_PASSWORD
        printf '{"postgres_tps": 5, "%s": 1, "as": "postgres"}\\n' $PGPASSWORD >&$DATA_FD"""
    project.set("postgres", command=["bash", "-c", script], env=env)
    result = project.results("--override", "postgres.env.X=1")["postgres"]
    assert (result["status"], result["metrics"]["postgres_tps"]["value"]) == ("ok", 5)
    [given] = (e["data"] for e in project.events("postgres.0") if e["event"] == "data")
    assert given == {"postgres_tps": 5, "****": 1, "as": "****"}
    project.bench("run", "--resume", "r")
    assert list(project.json("history")["series"]) == ["postgres"]
    assert project.file("postgres.0.stdout").read_text() == "**** ****\n"
    entry = json.loads(project.file("manifest.json").read_text())["benchmarks"]["postgres"]["entry"]
    assert entry["env"] == {**dict.fromkeys(env, "****"), "X": "1"}
    assert not any(b"sesame" in f.read_bytes() for f in project.base.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    "name", ["PGPASSWORD", "MYSQL_PWD", "SSHPASS", "REDISCLI_AUTH", "GITHUB_PAT", "DB_PASS"]
)
def test_names_that_hold_passwords(name):
    secrets = Secrets()
    secrets.learn({name: "sesame-42", "PWD": "/home/lab", "FUSION_PASS": "fused-42"})
    assert secrets.hide("sesame-42 /home/lab fused-42") == "**** /home/lab fused-42"
