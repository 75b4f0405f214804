"""`ab` and `bisect` pass only if all that differed between the sides was really varied."""

import json
import os

import pytest
from harness import commit_all, needs

SPEED = {"speed": {"stdout": r"speed (\d+)", "units": "items/s"}}
GATE = ("--max-pairs", 6, "--fail-on-regression")


def ab(project, *words, expect):
    document = project.json("ab", *words, *GATE, expect=expect)
    return document["benchmarks"]["a"] | {"warnings": document["warnings"]}


@pytest.fixture
def shell(project):
    project.current_env = False
    project.write("a/run.sh", "echo speed $((100 / ${OMP_NUM_THREADS:-1}))")
    project.set("a", definition="./a", command=["sh", "run.sh"], metrics=SPEED)
    return project


@pytest.fixture
def repo(project):
    """The last commit halves the speed of a library, which the benchmark takes from `$LIB`."""
    project.current_env = False
    project.write("repo/perf/run.sh", ". ${LIB:-lib}/rate.sh; echo speed $((rate * 1))")
    project.write("repo/data/input.csv", "1")
    for rate in (100, 50):
        project.write("repo/lib/rate.sh", f"rate={rate}")
        commit_all(project.root / "repo")
    project.set("a", definition="./repo/perf", command=["sh", "run.sh"], metrics=SPEED)
    return project


def test_an_inherited_variable_is_varied(shell):
    for run, threads in (("old", "1"), ("new", "2")):
        shell.env["OMP_NUM_THREADS"] = threads
        shell.bench("run", "--run", run)
    assert ab(shell, "old", "current", expect=1)["ratio"] == pytest.approx(0.5)
    healthy = ab(shell, "new", "current", expect=0)
    assert (healthy["verdict"], healthy["warnings"]) == ("same", [])
    message = shell.json("bisect", "old", "new", "--max-pairs", 6)["message"]
    assert "inherited.OMP_NUM_THREADS: 1 -> 2" in message and "Not covered" not in message


def test_whatever_else_two_runs_record_as_differing_is_named(shell):
    for run in ("old", "new"):
        shell.bench("run", "--run", run)
    path = shell.file("manifest.json", "old")
    manifest = json.loads(path.read_text())
    manifest["machine"]["host"] = "its-twin"
    path.write_text(json.dumps(manifest))
    assert shell.json("bisect", "old", "new")["cause"] == "none"
    manifest["machine"]["driver"] = "535"
    [software] = manifest["environments"].values()
    software["tools"] = {"cc": "cc 12"}
    path.write_text(json.dumps(manifest))
    message = shell.json("bisect", "old", "new", expect=1)["message"]
    assert "the driver changed (535 -> none)" in message and "the tool cc" in message
    assert (
        "the driver"
        in shell.bench("ab", "old", "current", *GATE, "--format", "markdown", expect=1).out
    )


def test_prepared_data_that_changed_is_named(project):
    prepare = """
        from os import environ
        from shutil import copy
        copy(environ["TEST_PROJECT"] + "/upstream", environ["BENCHBASE_DIR_DATA"])
    """
    files = {"prepare.py": prepare, "run.sh": "echo speed $(cat $BENCHBASE_DIR_DATA/upstream)"}
    project.add("a", files=files, command=["sh", "run.sh"], metrics=SPEED)
    for run, rate in (("old", "100"), ("again", "100"), ("new", "50")):
        project.write("upstream", rate)
        project.bench("prepare", "--force")
        project.bench("run", "--run", run)
    assert project.json("compare", "old", "again")["differences"] == []
    assert project.json("compare", "old", "new")["differences"][0].startswith("prepared.data")


@pytest.mark.parametrize("way", ["entry", "inherited", "script", "link", "outside"])
def test_code_that_no_commit_supplies_is_named(repo, way):
    library = repo.root / "repo/lib"
    if way == "entry":
        repo.set("a", env={"LIB": str(library)})
    elif way == "inherited":
        repo.env["LIB"] = str(library)
    elif way == "outside":
        library = repo.write("other/lib/rate.sh", "rate=1").parent
        repo.set("a", libraries=[str(library)])
    else:
        if way == "link":
            (repo.root / "repo/perf/lib").symlink_to(library)
        else:
            repo.write("repo/perf/run.sh", f". {library}/rate.sh; echo speed $rate")
        commit_all(repo.root / "repo")
        repo.write("repo/lib/rate.sh", "rate=25")
    old = "git:HEAD" if way in ("link", "script") else "git:HEAD~"
    result = ab(repo, old, "current", expect=1)
    assert result["reason_code"] == "not-rebuilt" and str(library) in result["reason"]


def test_unchanged_data_and_an_environment_in_the_working_tree_are_no_doubt(repo):
    repo.write("repo/.venv/pyvenv.cfg", "")
    repo.write("repo/.venv/bin/tool.sh", "")
    repo.env["PATH"] = f"{repo.root}/repo/.venv/bin:{repo.env['PATH']}"
    repo.write("repo/lib/rate.sh", "rate=50 # tidied")
    repo.set("a", libraries=["./repo/lib"], argv=[f"{repo.root}/repo/data"])
    healthy = ab(repo, "git:HEAD", "current", expect=0)
    assert (healthy["verdict"], healthy["warnings"]) == ("same", [])


def test_a_changed_benchmark_cannot_hide_a_slower_library(repo):
    repo.set("a", libraries=["./repo/lib"])
    repo.write("repo/perf/run.sh", ". lib/rate.sh; echo speed $((rate * 2))")
    result = ab(repo, "git:HEAD~", "current", expect=1)
    assert result["ratio"] == pytest.approx(0.5) and "run.sh" in result["warnings"][0]
    assert "run.sh" in repo.json("bisect", "git:HEAD~", "current", expect=1)["message"]


def test_a_setting_that_changed_with_the_commit_is_named(shell):
    shell.write(".gitignore", "base")
    commit_all(shell.root)
    shell.set("a", tags=["new"], argv=["--more"])
    assert ab(shell, "git:HEAD", "current", expect=0)["verdict"] == "same"
    shell.set("a", env={"OMP_NUM_THREADS": "2"})
    assert "the entry's env changed" in ab(shell, "git:HEAD", "current", expect=1)["reason"]


def test_a_benchmark_that_one_side_disables_is_missing(shell):
    shell.set("b", inherits="a")
    [reason] = shell.json("ab", "b.enabled=false", *GATE, expect=1)["gate"]["reasons"]
    assert (reason["kind"], reason["benchmark"]) == ("missing", "b")
    assert ab(shell, "b.enabled=false", "--allow-missing", "b", expect=0)["verdict"] == "same"


@pytest.mark.parametrize("ignored", ["rate.sh", ""])
def test_a_file_that_make_generated_by_hand_is_generated_again(project, ignored):
    needs("make")
    project.current_env = False
    project.write("a/Makefile", "rate.sh: rate.txt\n\techo rate=$$(cat rate.txt) > rate.sh\n")
    project.write("a/run.sh", ". ./rate.sh; echo speed $rate")
    project.write("a/.gitignore", ignored)
    project.write("a/rate.txt", "100")
    commit_all(project.root / "a")
    # With the ignored file it is stale in the working tree, and without it, at the commit.
    generated = project.write("a/rate.sh", "rate=100" if ignored else "rate=50")
    source = project.write("a/rate.txt", "50")
    os.utime(generated if ignored else source, (1e9, 1e9))
    project.set("a", definition="./a", build=["make"], command=["sh", "run.sh"], metrics=SPEED)
    assert ab(project, "git:HEAD", "current", expect=1)["ratio"] == pytest.approx(0.5)
    project.bench("run", "--run", "r", "--repeat", 2)
    again = project.json("reproduce", "r")
    assert again["benchmarks"]["a"]["new"] == 50
    assert again["gate"]["passed"] and not again["differences"]


def test_git_does_not_lead_a_side_from_a_base_in_the_repository_to_todays_files(repo):
    script = ". $(git rev-parse --show-toplevel || pwd)/lib/rate.sh; echo speed $rate"
    repo.write("repo/perf/run.sh", script)
    repo.write("repo/.gitignore", "base")
    repo.set("a", definition="./repo", command=["sh", "perf/run.sh"], metrics=SPEED)
    for rate in (100, 50):
        repo.write("repo/lib/rate.sh", f"rate={rate}")
        commit_all(repo.root / "repo")
    result = ab(repo, "git:HEAD^", "current", "--base", repo.root / "repo" / "base", expect=1)
    assert result["ratio"] == pytest.approx(0.5)


def test_an_installed_copy_of_a_changed_program_is_named(repo):
    repo.write("repo/perf/run.sh", "mytool")
    for rate in (100, 50):
        for folder in ("repo", "bin"):
            repo.write(f"{folder}/mytool", f"#!/bin/sh\necho speed {rate}")
            (repo.root / folder / "mytool").chmod(0o755)
        commit_all(repo.root / "repo")
    repo.env["PATH"] = f"{repo.root / 'bin'}:{os.environ['PATH']}"
    assert "mytool changed" in json.dumps(ab(repo, "git:HEAD^", "current", expect=1))


def test_a_program_that_one_side_left_for_the_other_is_named(repo):
    script = "[ -x $BENCHBASE_DIR_EXTRA/m ] || install m.in $BENCHBASE_DIR_EXTRA/m"
    repo.write("repo/perf/run.sh", script + "\n$BENCHBASE_DIR_EXTRA/m")
    for rate in (100, 50):
        repo.write("repo/perf/m.in", f"#!/bin/sh\necho speed {rate}")
        commit_all(repo.root / "repo")
    assert "both sides run" in json.dumps(ab(repo, "git:HEAD^", "current", expect=1))
