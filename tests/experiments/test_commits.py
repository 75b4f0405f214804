"""A user's own library in ab, bisect and reproduce: from runs, and from its commits."""

import json
import shutil
import subprocess

import pytest
from harness import REAL_RESOURCES_UNJUDGED, commit_all, git
from tinylib import Library

from benchbase.experiments.ends import _commits_that_differ
from benchbase.experiments.narrowing import boundary
from benchbase.store.manifest import CodeRecord
from benchbase.store.runs import StoredBenchmark

QUICK = ("--min-effect", "5%")
SCRIPT = 'echo "speed: $(cat rate)"\n'
PLAIN = 'import bbfixture, tinylib\nprint("speed:", int(tinylib.RATE * bbfixture.SPEED))\n'
RULE = {"speed": {"stdout": r"speed: (\d+)", "units": "items/s"}}
WITHOUT_VOIR = {"command": ["python", "main.py"], "metrics": RULE}  # it installs and starts sooner


@pytest.fixture
def lib(project):
    made = Library(project)
    project.add("lib", PLAIN, **WITHOUT_VOIR)
    return made


def verdict(document):
    [result] = document["benchmarks"].values()
    return result["verdict"], result["ratio"] and round(result["ratio"], 1)


def untouched(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("line", ["../lib", "-e ../lib"])
def test_a_run_keeps_its_local_project_or_is_refused(project, lib, line):
    project.entries = {}
    project.add(
        "a", PLAIN, {"requirements.in": f"-f ../wheels\nbbfixture<3\n{line}"}, **WITHOUT_VOIR
    )
    for run, rate in {"old": 200, "new": 100}.items():
        lib.set_rate(rate)
        project.bench("run", "--run", run)
    assert "tinylib" in project.json("compare", "old", "new")["differences"][0]
    shutil.rmtree(lib.root)
    if "-e" in line:
        assert project.json("reproduce", "old")["benchmarks"]["a"]["new"] == pytest.approx(
            200, 0.01
        )
    else:
        assert "The cause is the code of tinylib" in project.bench("bisect", "old", "new").out
    manifest = json.loads(project.file("manifest.json", "old").read_text())
    del manifest["benchmarks"]["a"]["projects"]
    project.file("manifest.json", "old").write_text(json.dumps(manifest))
    for words in (["ab", "old", "new"], ["bisect", "old", "new"], ["reproduce", "old"]):
        assert "did not keep tinylib" in project.bench(*words, expect=2).err


@pytest.mark.slow
def test_the_gate_in_a_shallow_clone_installs_the_dependencies_once(project, lib):
    lib.lock("1.0")
    lib.commit("first")
    lib.commit("second", 200)
    lib.root.rename(origin := project.root / "origin")
    git(project.root, "clone", "-q", "--depth=1", origin.as_uri(), "lib")
    git(lib.root, "checkout", "-q", "--detach")
    git(lib.root, "branch", "-D", "trunk")
    lib.set_rate(100)
    assert "The clone is shallow" in project.bench("ab", "git:HEAD^", "current", expect=2).err
    before = untouched(lib.root)
    project.env["GIT_INDEX_FILE"] = str(lib.root / ".git" / "index")  # as in a hook
    words = ["git:trunk", "current", "--fail-on-regression", "--format", "markdown"]
    gate = project.bench("ab", *words, *QUICK, expect=1)
    assert gate.out.startswith("### Worse in lib by 50.0%")
    assert untouched(lib.root) == before
    logs = "".join(log.read_text() for log in (project.base / "logs").glob("install.*"))
    assert (logs.count("+ bbfixture=="), logs.count("+ tinylib==")) == (1, 2)
    refused = project.bench("ab", *words, "--use-current-env", expect=2)
    assert "Leave out --use-current-env" in refused.err


@pytest.mark.slow
def test_from_commits_or_runs_to_the_commit_and_to_its_package(project, lib):
    lib.lock("1.0")
    lib.commit("start")
    project.bench("run", "--run", "good")
    lib.commit("tidy", 200)
    lib.lock("4.0")
    bump = lib.commit("Upgrade everything", 200)
    project.bench("run", "--run", "bumped")
    slow = lib.commit("Simplify", 100)
    lib.commit("later", 100)
    project.bench("run", "--run", "bad")
    expected = {
        ("git:HEAD~4", f"git:{bump}"): ("packages", bump, [("2.0", "3.0")]),
        ("good", "bumped"): ("packages", bump, [("2.0", "3.0")]),
        ("bumped", "bad"): ("code", slow, []),
    }
    for ends, answer in expected.items():
        found = project.json("bisect", *ends, *QUICK)
        releases = [(one["good"], one["bad"]) for one in found["culprits"]]
        assert (found["cause"], found["commit"], releases) == answer, found
    assert (found["subject"], found["files"]) == ("Simplify", ["src/tinylib/__init__.py"])


def history(project, rates):
    """A shell benchmark with a commit for each rate. It fails to build where that is None."""
    project.set(
        "a", definition="./a", command=["sh", "run.sh"], build=["sh", "build.sh"], metrics=RULE
    )
    stream = []
    for number, rate in enumerate(rates):
        files = {
            "run.sh": SCRIPT,
            "rate": f"{rate}\n",
            "build.sh": f"exit {int(not rate)} # {number}\n",
        }
        stream += [
            f"commit refs/heads/trunk\ncommitter t <t@t> {number} +0000\ndata <<E\nNumber {number}\nE\n"
        ]
        stream += [
            f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items()
        ]
    (folder := project.root / "a").mkdir()
    git(folder, "init", "-qb", "trunk")
    subprocess.run(
        ["git", "fast-import", "--quiet"], input="".join(stream).encode(), cwd=folder, check=True
    )
    git(folder, "checkout", "-qf", "trunk")
    return git(folder, "rev-list", "--reverse", "trunk").split()


@pytest.mark.slow
def test_a_thousand_commits_with_some_that_do_not_build(project):
    commits = history(
        project, [None if 490 < n < 510 else 200 if n < 613 else 120 for n in range(1001)]
    )
    found = project.json("bisect", f"git:{commits[0]}", "git:trunk", *QUICK)
    assert (found["cause"], found["commit"], found["subject"]) == (
        "code",
        commits[613],
        "Number 613",
    )
    assert len(found["skipped"]) == 1 and found["comparisons"] <= 12 + 3  # a skip costs those three


@pytest.mark.slow
def test_a_merged_branch_a_hidden_culprit_and_uncommitted_changes(project):
    commits, folder = history(project, [200, None, 100, 100, 100]), project.root / "a"
    assert project.json("bisect", f"git:{commits[0]}", "git:trunk")["suspects"] == commits[1:3]
    assert (
        "Name the older one first"
        in project.bench("bisect", "git:trunk", "git:trunk~", expect=2).err
    )
    git(folder, "checkout", "-qb", "side")
    project.write("a/rate", "50")
    culprit = commit_all(folder)
    project.write("a/notes", "")
    commit_all(folder)
    git(folder, "checkout", "-q", "trunk")
    git(folder, "merge", "-q", "--no-ff", "-m", "Merge", "side")
    assert project.json("bisect", "git:trunk~2", "git:trunk")["commit"] == culprit
    project.write("a/rate", "20")
    found = project.json("bisect", "git:trunk", "current")
    assert found["commit"] is None and "not committed" in found["message"]


def test_a_side_that_reaches_into_the_working_tree_is_never_the_same(project):
    history(project, [200, 100])
    assert verdict(project.json("ab", "git:HEAD~", "git:HEAD")) == ("worse", 0.5)
    project.set("a", command=["sh", "-c", f"cd {project.root}/a; sh run.sh"])
    assert verdict(project.json("ab", "git:HEAD~", "git:HEAD", expect=1)) == ("not-comparable", 1)
    assert "no commit 'nope'" in project.bench("ab", "git:nope", "current", expect=2).err


def test_the_comment_folds_what_did_not_move_and_old_commits_get_a_new_benchmark(project):
    history(project, [200, 100])
    project.write("a/new/run.sh", "echo speed: 7")
    project.set("a", thresholds=REAL_RESOURCES_UNJUDGED)
    project.set("<b>", **project.entries["a"] | {"definition": "./a/new", "build": None})
    lines = project.bench("ab", "git:HEAD~", "current", "--format", "markdown").out.splitlines()
    assert lines[0] == "### Worse in a by 50.0%."
    order = [
        line.split()[1] if line[0] == "|" else line[:9]
        for line in lines
        if line[:3] in ("| a", "| &", "<de")
    ]
    assert order == ["a", "<details>", "&lt;b>"]


def test_skipping_ends_at_its_limit():
    tried = []
    assert boundary(10_000, tried.append, most_skipped=30) == (0, 10_000) and len(tried) == 30


@pytest.mark.slow
def test_neither_a_new_file_of_the_library_nor_an_ignored_lock_tilts_the_gate(project, lib):
    project.write("lib/.gitignore", "uv.lock")
    project.write(
        "lib/main.py",
        PLAIN.replace("tinylib.RATE", "len(__import__('os').listdir('src/tinylib'))*100"),
    )
    project.env["PIP_FIND_LINKS"] = str(lib.wheels)
    lib.lock("1.0")
    lib.commit("first")
    project.write("lib/src/tinylib/new.py", "")
    assert verdict(project.json("ab", "git:trunk", "current")) == ("better", 2)


def test_runs_are_followed_into_the_one_repository_that_changed():
    def run(code, commit, library, its_commit):
        projects = {"lib": CodeRecord(library, commit=its_commit)}
        return StoredBenchmark(
            {}, [], code=CodeRecord(files=code, commit=commit), projects=projects
        )

    old = run({"main.py": "1"}, "a1", "1", "b1")
    assert _commits_that_differ(old, run({"main.py": "1", "README.md": ""}, "a2", "2", "b2")) == [
        "b1",
        "b2",
    ]
    assert _commits_that_differ(old, run({"main.py": "2"}, "a2", "1", "b2")) == ["a1", "a2"]
    assert _commits_that_differ(old, run({"main.py": "2"}, "a2", "2", "b2")) == []
