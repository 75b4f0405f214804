"""A commit's checkout is the commit, in any kind of clone, and the user's repository is only read."""

import os
import re
import shutil
import subprocess

import pytest
from harness import commit_all, git, needs

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.envs.checkout import _absolute, _Origin, check_out
from benchbase.envs.repository import Repository

RULE = {"speed": {"stdout": r"speed: (\d+)", "units": "items/s"}}
SETTINGS = "[protocol.file]\nallow = always\n[uploadpack]\nallowFilter = true\n"
SETTINGS += "[maintenance]\nauto = false\n"


@pytest.fixture(autouse=True)
def settings(project, monkeypatch):
    """The user's own settings of git."""
    variables = {"GIT_CONFIG_GLOBAL": str(project.write("gitconfig", SETTINGS))}
    for name, value in (variables | {"GIT_CONFIG_NOSYSTEM": "1"}).items():
        monkeypatch.setenv(name, value)
        project.env[name] = value
    project.current_env = False
    return project.root / "gitconfig"


def commit(folder, subject="c", **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return commit_all(folder, subject)


def clone(origin, *options):
    git(origin.parent, "clone", "-q", *options, origin.as_uri(), "clone")
    return origin.parent / "clone"


def state(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checked_out(repository, sha):
    """Returns the checkout, having seen that the user's repository is as it was."""
    ownership.claim(scratch := repository.parent / "scratch")
    before, folder = state(repository), scratch / os.urandom(4).hex()
    try:
        check_out(repository, sha, folder)
    except BenchError:
        assert not folder.exists()
        raise
    finally:
        assert state(repository) == before
    return folder


def mended(repository, sha, server):
    """With the server away the checkout fails. Its remedy must then make it work without one."""
    away = server.rename(server.with_name("away"))
    with pytest.raises(BenchError) as refusal:
        checked_out(repository, sha)
    away.rename(server)
    [remedy] = re.findall("`(.*)`", str(refusal.value))
    subprocess.run(remedy, shell=True, cwd=repository, check=True)
    server.rename(away)
    return checked_out(repository, sha)


def test_from_a_hook_neither_a_definition_nor_its_job_touches_the_users_repository(project):
    commit(project.root / "theirs", **{"run.sh": "git init -q own && git -C own config a.b c"})
    commit(mine := project.root / "mine", file="1")
    project.set("a", definition={"git": "theirs", "branch": "trunk"}, command=["sh", "run.sh"])
    names = {"DIR": ".git", "WORK_TREE": ".", "INDEX_FILE": ".git/index"}
    project.env |= {f"GIT_{name}": str(mine / path) for name, path in names.items()}
    before = state(mine)
    project.bench("run")
    project.bench("install", "--update")
    assert state(mine) == before


def test_the_users_settings_and_variables_change_no_checkout(project, settings, monkeypatch):
    repository = project.root / "repository"
    project.write("repository/.gitattributes", "dos eol=crlf")
    (repository / "link").symlink_to("file")
    (repository / os.fsdecode(b"caf\xe9")).touch()
    sha = commit(repository, file="1\n", dos="1\n")
    project.write("hooks/post-checkout", "#!/bin/sh\necho 2 > file").chmod(0o755)
    core = f"autocrlf = true\nsymlinks = false\nsparseCheckout = true\nhooksPath = {project.root}/hooks"
    settings.write_text(f"[core]\n{core}\n")
    for name in ("DIR", "OBJECT_DIRECTORY", "INDEX_FILE", "SHALLOW_FILE", "DEFAULT_HASH"):
        monkeypatch.setenv(f"GIT_{name}", "sha256")
    tree = checked_out(repository, sha)
    assert (tree / "link").is_symlink() and (tree / "file").read_bytes() == b"1\n"
    assert (tree / "dos").read_bytes() == b"1\r\n"


def test_a_file_that_git_could_not_write_is_noticed(project):
    old = commit(repository := project.root / "repository", file="old")
    blob = git(repository, "rev-parse", "HEAD:file")
    commit(repository, file="new")
    (repository / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(BenchError, match="git fsck"):
        checked_out(repository, old)


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone(project, kind):
    old = commit(origin := project.root / "origin", file="old")
    new = commit(origin, file="new")
    repository = clone(origin, f"--filter={kind}", "--depth=2")
    assert (checked_out(repository, old) / "file").read_text() == "old"
    before = state(repository)
    assert Repository(repository).changed_files(old, new) == ["file"]
    assert state(repository) == before
    assert (mended(repository, old, origin) / "file").read_text() == "old"


@pytest.mark.parametrize("change", ["bumped", "moved", "removed"])
def test_a_submodule_in_a_shallow_clone(project, change):
    commit(library := project.root / "library", file="old")
    commit(origin := project.root / "origin", other="1")
    git(origin, "submodule", "-q", "add", "../library", "lib")
    old = commit(origin)
    commit(library, file="new")
    git(origin / "lib", "pull", "-q")
    commit(origin)
    if change != "bumped":
        git(origin, *(["mv", "lib", "elsewhere"] if change == "moved" else ["rm", "-q", "lib"]))
        commit(origin)
    repository = clone(origin, "--depth=3", "--recurse-submodules", "--shallow-submodules")
    assert (checked_out(repository, old) / "lib" / "file").read_text() == "old"
    assert (mended(repository, old, library) / "lib" / "file").read_text() == "old"


def test_a_submodule_that_the_user_left_out_is_not_fetched(project):
    commit(library := project.root / "library", file="1")
    commit(origin := project.root / "origin", other="1")
    git(origin, "submodule", "-q", "add", "../library", "lib")
    sha = commit(origin)
    shutil.rmtree(library)
    assert not os.listdir(checked_out(clone(origin), sha) / "lib")


@pytest.mark.parametrize(
    ("above", "address", "meant"),
    [
        ("https://host/a/b.git/", "../c.git", "https://host/a/c.git"),
        ("me@host:a/b", "../../c/d", "me@host:c/d"),
        ("/a/b", "./c", "/a/b/c"),
    ],
)
def test_a_submodules_relative_address(above, address, meant):
    assert _absolute(address, _Origin(None, None, [above])) == meant


@pytest.fixture
def large(project):
    """A repository whose one large file has changed, and its first commit."""
    needs("git-lfs")
    commit(origin := project.root / "origin", other="1")
    git(origin, "lfs", "install", "--local")
    git(origin, "lfs", "track", "large")
    old = commit(origin, large="old")
    commit(origin, large="new")
    return origin, old


def test_large_files_come_from_the_users_store_or_from_the_server(project, large, monkeypatch):
    origin, old = large
    repository = clone(origin)
    git(repository, "lfs", "install", "--local")
    with pytest.raises(BenchError, match="lfs pull"):
        checked_out(repository, old)
    git(repository, "lfs", "pull")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    for source in (origin, repository):
        tree = checked_out(source, old)
        assert (tree / "large").read_text() == "old" and not git(tree, "status", "--porcelain")
    assert (mended(repository, old, origin) / "large").read_text() == "old"


def test_a_large_file_that_the_user_does_without_is_no_obstacle(large):
    repository = clone(large[0])
    tree = checked_out(repository, git(repository, "rev-parse", "HEAD"))
    assert (tree / "large").read_text() == (repository / "large").read_text()


def test_a_definition_gets_its_large_files(project, large):
    definition = {"git": large[0].as_uri(), "branch": "trunk"}
    project.set("a", definition=definition, command=["grep", "-x", "new", "large"])
    project.bench("run")


def test_a_definition_gets_its_submodules_or_fails_with_the_remedy(project):
    commit(inner := project.root / "inner", file="deep")
    commit(library := project.root / "library", file="old")
    git(library, "submodule", "-q", "add", "../inner", "inner")
    commit(library)
    commit(origin := project.root / "origin", other="1")
    git(origin, "submodule", "-q", "add", "../library", "lib")
    git(origin, "submodule", "-q", "add", "../inner", "optional")
    git(origin, "config", "--file=.gitmodules", "submodule.optional.update", "none")
    commit(origin)
    commit(library, file="newer than the submodule's commit")
    script = "cat lib/file lib/inner/file; test ! -e optional/file"
    project.set("a", definition={"git": str(origin)}, command=["sh", "-c", script])
    project.results()
    assert project.file("a.0.stdout").read_text() == "olddeep"

    [fetched] = project.base.glob("git/*/origin/lib")
    shutil.rmtree(fetched)
    fetched.mkdir()  # as the first release left it
    shutil.rmtree(inner)
    said = project.bench("run", expect=2).err
    assert "of the submodule inner cannot be fetched" in said and ".gitmodules" in said


def test_a_commit_gets_ignored_data_but_nothing_that_was_built_from_todays_sources(project):
    repository = project.root / "repository"
    script = "cat data/rate new/deep/a.csv linked/file >/dev/null && echo speed: $(cat data/rate)"
    ignored = "/data\n*.csv\nlinked\nbuild/\n"
    commit(repository, **{"run.sh": script, "built.sh": "sh build/x.txt", ".gitignore": ignored})
    for name in ("repository/data/rate", "repository/new/deep/a.csv", "datasets/file"):
        project.write(name, "100")
    project.write("repository/new/notes", "")
    project.write("repository/build/x.txt", "echo speed: 100")
    (repository / "linked").symlink_to(project.root / "datasets")
    project.set("a", definition="./repository", command=["sh", "run.sh"], metrics=RULE)
    assert project.json("ab", "git:HEAD", "current")["benchmarks"]["a"]["verdict"] == "same"
    project.set("a", command=["sh", "built.sh"])
    failed = project.bench("ab", "git:HEAD", "current", expect=1)
    assert "without build/x.txt, which git ignores" in failed.err


@pytest.mark.parametrize("culprit", ["on main", "aside", "merge"])
def test_bisect_follows_a_main_that_was_merged_into_an_older_branch(project, culprit):
    repository = project.root / "repository"
    script = (
        "echo speed: $(( $(ls gain* 2>/dev/null | wc -l) - $(ls loss* 2>/dev/null | wc -l) + 1 ))00"
    )

    def step(subject):
        name = f"{'loss' if subject == culprit else 'note'} {subject}"
        return commit(repository, subject, **{name: ""})

    commit(repository, **{"run.sh": script})
    git(repository, "branch", "topic")
    good = commit(repository, "faster", gain="")
    step("on main"), step("later")
    git(repository, "checkout", "-q", "topic")
    step("aside")
    git(repository, "merge", "-q", "--no-commit", "trunk")
    step("merge")
    project.set("a", definition="./repository", command=["sh", "run.sh"], metrics=RULE)
    found = project.json("bisect", f"git:{good}", "git:topic")
    # The older branch never had the gain, so it is slow all along and the merge takes the blame.
    assert found["subject"] == ("merge" if culprit == "aside" else culprit)
