"""benchbase deletes and overwrites only what it made, also in a base that holds other things."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import store_run

from benchbase.core import ownership
from benchbase.core.files import replace_file
from benchbase.store import reader
from benchbase.store.scratch import scratch_in

RULE = {"speed": {"stdout": r"speed: (\d+)", "units": "items/s"}}


def plant(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    return [root / name for name in names]


def are_whole(files):
    return all(file.is_file() and file.read_text() == "mine" for file in files)


@pytest.fixture
def shell(project):
    project.current_env = False
    project.write("a/run.sh", "echo speed: 100")
    project.set("a", definition="./a", command=["sh", "run.sh"], metrics=RULE)
    return project


def test_nothing_is_removed_through_a_link_or_outside_our_folders(tmp_path):
    mine = plant(tmp_path, "mine/file", "mine/manifest.json")
    ownership.claim(ours := tmp_path / "ours")
    (ours / "link").symlink_to(tmp_path / "mine")
    (tmp_path / "way-in").symlink_to(ours)
    for name in ("mine", "mine/file", "ours/link/file", "ours/../mine", "ours/..", "way-in"):
        with pytest.raises(ownership.NotOurs):
            ownership.remove(tmp_path / name)
    with pytest.raises(ownership.NotOurs):
        ownership.claim(ours / "link")
    with pytest.raises(ownership.NotOurs):
        ownership.move(ours / "link", mine[0])
    with pytest.raises(ownership.NotOurs):
        replace_file(ours / "link" / "file", "new")
    ownership.remove(ours)
    assert are_whole(mine) and not ours.exists()


def test_a_users_link_to_a_file_of_ours_stays_a_link(tmp_path):
    replace_file(served := tmp_path / "served" / "metrics.prom", "# HELP benchbase_a 1")
    (link := tmp_path / "metrics.prom").symlink_to(served)
    replace_file(link, "# HELP benchbase_a 2")
    assert link.is_symlink() and served.read_text().endswith("2")


def test_a_killed_commands_scratch_is_removed_and_a_live_ones_is_not(tmp_path):
    mine = plant(tmp_path, ".benchbase-0123456789ab/.lock")
    code = f"""import os, pathlib, benchbase.store.scratch as scratch
with scratch.scratch_in(pathlib.Path({str(tmp_path)!r})): os._exit(0)"""
    with scratch_in(tmp_path) as live:
        subprocess.run([sys.executable, "-c", code], check=True)
        assert len(os.listdir(tmp_path)) == 3
        with scratch_in(tmp_path) as later:
            assert set(tmp_path.iterdir()) == {live, later, mine[0].parent}
    assert are_whole(mine) and len(os.listdir(tmp_path)) == 1


def test_every_command_works_beside_the_users_files_in_each_folder_of_a_base(shell):
    folders = "experiments venv data cache code work runs nightly nightly/pages tuning git logs"
    folders += " locks extra guest bundle outbox .unpacking cache/summaries"
    names = [f"{folder}/{name}" for folder in folders.split() for name in ("own", "sub/own.html")]
    names += ["experiments/0123456789ab/.lock", "experiments/0123456789ab/results.csv"]
    mine = plant(shell.base, *names, "nightly/nightly.sbatch", "runs/x/manifest.json")
    shell.bench("run")
    shell.bench("ab", "a.env.X=1", "--max-pairs", "4")
    shell.bench("nightly")
    shell.bench("install", "--force")
    shell.bench("prune", "--older-than", "0s")
    assert "Nothing is on Slurm" in shell.bench("cancel").out
    assert are_whole(mine)


@pytest.mark.parametrize(
    ("name", "command", "status"),
    [
        ("code/a/run.sh", "run", 1),
        ("nightly/junit.xml", "nightly", 1),
        ("nightly/night.json", "nightly", 1),
        ("nightly/metrics.prom", "nightly", 1),
        ("nightly/history.html", "nightly", 1),
        ("nightly/pages/runs.html", "dashboard", 1),
        ("nightly/pages/stamps.json", "dashboard", 2),
    ],
)
def test_a_users_file_in_our_way_stops_the_command_and_is_named(shell, name, command, status):
    store_run(shell, "earlier", {"a": [100]})
    mine = plant(shell.base, name)
    refused = shell.bench(command, expect=status)
    assert f"{name.removesuffix('/run.sh')} is not benchbase's" in refused.err and are_whole(mine)


@pytest.mark.parametrize("is_a_link", [False, True])
def test_a_users_environment_is_not_replaced(project, is_a_link):
    project.current_env = False
    project.add("a", "", command=["python", "main.py"])
    mine = plant(project.base, f"venv/{'other' if is_a_link else 'a'}/pyvenv.cfg")
    if is_a_link:
        (project.base / "venv" / "a").symlink_to("other")
    assert "benchbase did not make" in project.bench("install", expect=1).err
    assert are_whole(mine) and os.listdir(mine[0].parent) == ["pyvenv.cfg"]


def test_a_definition_that_once_ran_in_its_own_folder_stays_the_users(shell):
    mine = plant(shell.base, "code/a/notes")
    shutil.copy(shell.root / "a" / "run.sh", shell.base / "code" / "a")
    shell.bench("run", "--override", f"a.definition={shell.base}/code/a")
    assert "is not benchbase's" in shell.bench("run", expect=1).err and are_whole(mine)


def test_a_definition_that_is_the_base_does_not_take_in_the_bases_files(shell):
    shell.env["BENCHBASE_BASE"] = str(shell.root / "a")
    shell.set("b", **shell.entries["a"])
    shell.write("a/experiments/own.sh", "")
    shell.bench("nightly")
    shell.bench("run", "--run", "r")
    manifest = json.loads((shell.root / "a/runs/r/manifest.json").read_text())
    assert sorted(manifest["benchmarks"]["b"]["code"]["files"]) == ["experiments/own.sh", "run.sh"]


def test_folders_that_a_release_left_without_a_mark_are_recognized(shell):
    shell.bench("run")
    (shell.base / "code" / "a" / ownership.MARK).unlink()
    plant(shell.base, "experiments/0123456789ab/.lock", "experiments/0123456789ab/venv/x")
    shell.write("a/run.sh", "echo speed: 200")
    assert shell.results()["a"]["value"] == 200
    shell.bench("ab", "a.env.X=1", "--max-pairs", "4")
    assert not os.listdir(shell.base / "experiments")


def test_prune_leaves_other_tools_runs_and_finishes_one_that_it_began(project):
    for name in ("theirs", "half", "old", "latest"):
        store_run(project, name, {"a": [100]})
    runs = project.base / "runs"
    (runs / "theirs" / "manifest.json").unlink()
    (runs / "theirs" / "a.0.data").write_text(json.dumps({"event": "start", "data": {"time": 5}}))
    (runs / "half").rename(runs / ".0123456789ab.pruned")
    mine = plant(project.root, "elsewhere/file")
    (runs / "old" / "work" / "a.0").mkdir(parents=True)
    (runs / "old" / "work" / "a.0" / "link").symlink_to(mine[0].parent)
    assert "did not make" in project.bench("prune", "--older-than", "1d").err
    assert sorted(os.listdir(runs)) == ["latest", "theirs"] and are_whole(mine)


def test_a_run_that_is_pruned_while_it_is_being_read_is_passed_over(project, monkeypatch):
    first, second, last = (store_run(project, name, {"a": [100]}) for name in "abc")
    started, warnings = reader._started, []

    def pruned_first(path):
        if path == first:
            shutil.rmtree(first)
        return started(path)

    monkeypatch.setattr(reader, "_started", pruned_first)
    listed = reader.list_runs(last.parent, warnings.append)
    assert listed == [second, last]
    shutil.rmtree(second)
    assert [run.path for run in reader.open_runs(listed, warnings.append)] == [last]
    assert not warnings


def test_the_dashboard_deletes_no_page_that_the_user_put_in_the_place_of_ours(project):
    old, _ = (store_run(project, name, {"a": [100]}) for name in ("old", "new"))
    project.bench("dashboard", "--output", "site")
    [page] = (project.root / "site" / "pages").glob("run-old*")
    page.write_text("mine")
    shutil.rmtree(old)
    project.bench("dashboard", "--output", "site")
    assert are_whole([page]) and not list(page.parent.glob("logs-old*"))
