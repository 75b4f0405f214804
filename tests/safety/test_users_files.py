"""A user's files are neither pruned, nor overwritten by a result, nor mistaken for the base's."""

import os
import shutil
import time

import pytest
from harness import commit_all, store_run

from benchbase.core import caches
from benchbase.envs.code import InstalledCode
from benchbase.store.run_files import added_files


def test_prune_keeps_copies_and_runs_with_a_users_files(project):
    for name in ("plain", "noted", "latest"):
        store_run(project, name, {"a": [100]})
    runs = project.base / "runs"
    shutil.copytree(runs / "plain", runs / "plain-keep")
    shutil.copytree(runs / "latest", runs / "latest-keep")
    project.write(runs / "noted" / "NOTES.md", "mine")
    project.write(runs / "plain" / "work" / "a.0" / "NOTES.md", "the job's")
    said = project.bench("prune", "--older-than", "1d").err
    assert sorted(os.listdir(runs)) == ["latest", "latest-keep", "noted", "plain-keep"]
    assert "NOTES.md" in said and "under that name" in said


def test_a_file_put_into_a_jobs_folder_after_the_run_is_the_users(project):
    run = store_run(project, "old", {"a": [100]})
    for name in ("model.ckpt", "analysis.ipynb"):
        project.write(run / "work" / "a.0" / name, "")
    later = (run / "manifest.json").stat().st_mtime + 60
    os.utime(run / "work" / "a.0" / "analysis.ipynb", (later, later))
    assert added_files(run) == ["work/a.0/analysis.ipynb"]


def test_an_old_file_moved_into_a_jobs_folder_is_the_users(project, monkeypatch):
    monkeypatch.setattr("benchbase.store.run_files._CLOCK_SKEW_S", 0)
    notes = project.write("notes.md", "mine")
    run = store_run(project, "old", {"a": [100]})
    (run / "work" / "a.0").mkdir(parents=True)
    time.sleep(0.05)  # the file system's clock ticks coarsely
    notes.rename(run / "work" / "a.0" / "notes.md")
    assert added_files(run) == ["work/a.0/notes.md"]


def test_which_files_of_a_run_are_the_users(project):
    ours = """manifest.json .lock a@B.n1+n2.r0.3.data a.service.0.log attempts/a.0.try1.jsonl
        code/ab12.zip slurm/a-1.log slurm/a.lock ssh/suite.saved .a.0.spool/1 work/a.0/x/y.txt
        profiles/a/n1/profile.json profiles/a/code/ab12.zip profiles/a/work/a.0/z
        batches/r.0/manifest.json batches/r.0/slurm/a.json"""
    theirs = ["code/main.py", "plots/a.png", "profiles/a/flame.svg", "report.json", "work/notes"]
    for name in (*ours.split(), *theirs):
        project.write(f"run/{name}", "")
    assert added_files(project.root / "run") == theirs


@pytest.mark.parametrize(
    "words",
    [
        "history --csv d.csv --output d.csv",
        "history --csv link.csv --output ./d.csv",
        "run --config s.yaml --output s.yaml",
        "run --config s.yaml --output included.yaml",
        "bundle --config s.yaml --output s.yaml",
        "report r --output {run}/manifest.json",
    ],
)
def test_an_output_that_is_an_input_is_refused_before_any_work(project, words):
    run = store_run(project, "r", {"a": [100]})
    (project.root / "link.csv").symlink_to(project.write("d.csv", "run,x\n1,5\n2,5\n"))
    project.write("s.yaml", "include: [included.yaml]")
    project.write("included.yaml", "b: {command: ['true']}")
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    assert "another --output" in project.bench(*words.format(run=run).split(), expect=2).err
    assert before == {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def test_an_earlier_result_is_still_replaced(project):
    output = store_run(project, "r", {"a": [100]}) / "report.json"
    output.write_text("old")
    project.bench("report", "r", "--output", str(output))
    assert output.read_text().startswith("{")


MADE = """extra/group/out.py cache/hub/model.bin cache/blob cache/summaries/a.json tuning/best.json
    locks/a.build logs/install.a.2026-01-02_03-04-05.log nightly/pages/a.html
    guest/0123456789abcdef/benchprobe/a.py"""


def sources(project, base, own, tracked=()):
    folder = project.root / "repository"
    for name in tracked:
        project.write(folder / name, "")
    if tracked:
        commit_all(folder)
    for name in (*own, *(f"{base}/{name}" for name in MADE.split())):
        project.write(folder / name, "")
    caches.forget()
    return set(
        InstalledCode(
            project.root / "copy", folder, (), folder / base, is_built=False, groups=["group"]
        ).sources()
    )


def test_a_base_that_is_the_definition_leaves_out_only_what_benchbase_made(project):
    own = ["extra/fast.py", "extra/tables/a.csv", "cache/lru.py", "cache/kernels/a.cu"]
    own += ["tuning/grid.yaml", "logs/parse.py", "locks/spin.c", "nightly/run.sh", "guest/a.py"]
    assert sources(project, ".", own) == set(own)


@pytest.mark.parametrize("base", [".", "perf"])
def test_what_git_tracks_in_a_base_is_the_users(project, base):
    tracked = [os.path.normpath(f"{base}/{name}") for name in ("cache/a.bin", "extra/group/mine")]
    assert sources(project, base, [], tracked) == set(tracked)
