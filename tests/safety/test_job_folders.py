"""Each job starts in a clean folder, and a run keeps only what its jobs wrote."""

import os
import signal
import sys

import pytest
from harness import commit_all, git, wait_until

from benchbase.core import folder_copy, ownership
from benchbase.core.folder_copy import FolderCopy
from benchbase.envs.code import MADE_STAMP, InstalledCode

MIB = 2**20
# It fails on any trace of an earlier job, and leaves all of them.
LITTERS = """
    set -e
    test ! -e ckpt && test ! -e sub/new && test ! -e "$BENCHBASE_DIR_CODE/by-path"
    test "$(cat input)" = fresh && test -e sub/doomed
    mkdir ckpt; touch ckpt/last sub/new "$BENCHBASE_DIR_CODE/by-path"
    echo spoilt >input; rm sub/doomed
    echo '{"speed": 5}' >out.json
"""


@pytest.fixture
def shell(project):
    project.current_env = False
    for name, text in {"run.sh": LITTERS, "input": "fresh", "sub/doomed": ""}.items():
        project.write(f"a/{name}", text)
    project.set("a", definition="./a", command=["sh", "run.sh"])
    return project


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*"))


@pytest.mark.parametrize("kind", ["folder", "rule", "build", "git", "in place", "own code folder"])
def test_no_job_finds_what_an_earlier_one_wrote(shell, kind):
    entries = {
        "rule": {"metrics": {"speed": {"file": "out.json"}}},
        "build": {"build": "echo 'sh run.sh' >built", "command": ["sh", "built"]},
        "git": {"definition": {"git": str(shell.root / "a")}},
        "in place": {"dirs": {"code": str(shell.root / "a")}},
        "own code folder": {"dirs": {"code": str(shell.root / "disk")}},
    }
    if kind == "git":
        git(shell.root / "a", "init", "-q")
        commit_all(shell.root / "a")
    shell.set("a", plan={"method": "njobs", "n": 2}, **entries.get(kind, {}))
    assert len(shell.results("--repeat", 2)["a"]["job_results"]) == 4
    shell.bench("run")
    written = ["by-path", "ckpt/last", "input", "out.json", "sub/new"]
    assert files_in(shell.file("work/a.3")) == written
    assert (shell.root / "a" / "input").read_text() == "fresh"
    assert not list(shell.root.rglob("*.job*[0-9]"))


def test_a_bare_command_starts_in_an_empty_folder_and_extra_lasts(project):
    project.write("base/code/a/left-by-the-first-release", "")
    script = 'test -z "$(ls)" && touch ckpt && echo x >>{extra}/count'
    project.set("a", command=["sh", "-c", script])
    project.results("--repeat", 2)
    assert (project.base / "extra" / "a" / "count").read_text() == "x\nx\n"


def test_a_bare_command_may_run_in_a_folder_of_the_users(project):
    disk = project.write("disk/mine", "").parent
    project.set("a", command=["touch", "made"], dirs={"code": str(disk)})
    project.results()
    assert files_in(disk) == ["made", "mine"]


def test_what_prepare_made_is_there_but_not_what_older_jobs_left(project):
    main = "import os\nassert os.path.exists('made/x') and not os.path.exists('ckpt')"
    prepare = "import os\nos.makedirs('made', exist_ok=True)\nopen('made/x', 'w')"
    project.add("a", main, {"prepare.py": prepare}, command=["main.py"])
    project.bench("prepare")
    installed = project.base / "code" / "a"
    for has_a_record in (True, False):  # version 0.1.0 kept none
        project.write("base/code/a/ckpt/last", "")
        if not has_a_record:
            (installed / MADE_STAMP).unlink()
        said = project.bench("run").err
        assert "Moved ckpt" in said and "prepare a" not in said.replace("prepare of", "")
        assert (project.base / "code" / "a.set-aside" / "ckpt" / "last").exists()
    (installed / "made" / "x").unlink()
    assert "Moved" not in project.bench("run").err


def test_a_program_that_knows_its_builds_path_finds_nothing_there(shell):
    build = 'echo "test ! -e $PWD/ckpt && touch $PWD/ckpt" >built'
    shell.set("a", build=build, command=["sh", "built"])
    shell.results("--repeat", 3)


def test_a_metric_that_is_named_after_a_path_has_one_name_in_all_jobs(shell):
    test = (
        '{"command": "%s/%s", "mean": 1, "stddev": 0, "median": 1, "times": [1], "exit_codes": [0]}'
    )
    shell.write("a/run.sh", f"""printf '{{"results": [{test}, {test}]}}' $PWD x $PWD y >out.json""")
    shell.set("a", reader="hyperfine", plan={"method": "njobs", "n": 2})
    names = list(shell.results()["a"]["metrics"])
    assert any("code/a/x" in name for name in names) and not any(".job" in name for name in names)


def test_a_large_input_is_not_kept_and_cannot_be_damaged(shell):
    shell.write("a/large", bytes(4 * MIB))
    shell.write("a/run.sh", f'test "$(wc -c <large)" = {4 * MIB} && chmod +x large && touch large')
    shell.results("--repeat", 3)
    assert size_of(shell.base / "runs") < MIB and size_of(shell.base) < 5 * MIB


@pytest.mark.slow
def test_jobs_that_write_to_a_shared_large_file_run_again_with_their_own(shell):
    size = folder_copy.SHARED_BYTES
    os.truncate(shell.write("a/large", ""), size)
    shell.write("a/run.sh", "stat -c 'links %h' large")
    shell.set("a", plan={"method": "njobs", "n": 2}, metrics={"links": {"stdout": r"links (\d)"}})
    assert shell.results()["a"]["job_results"][0]["value"] == 2
    shell.write(
        "a/run.sh",
        f'set -e; echo >>large; sleep 1; test "$(wc -c <large)" = {size + 1}; echo links 1',
    )
    assert "Each now gets one" in shell.bench("run").err
    assert (shell.base / "code" / "a" / "large").stat().st_size == size


def test_the_folder_of_a_killed_run_is_removed_by_the_next(shell):
    shell.write("a/run.sh", "test ! -e ckpt && touch ckpt && sleep $NAP")
    shell.set("a", env={"NAP": "100"})
    command = shell.start("run")
    wait_until((shell.base / "code" / "a.job0" / "ckpt").exists)
    shell.bench("run", "--override", "a.env.NAP=0")
    assert (shell.base / "code" / "a.job0" / "ckpt").exists()
    command.send_signal(signal.SIGKILL)
    command.wait()
    shell.bench("run", "--override", "a.env.NAP=0")
    assert os.listdir(shell.base / "code") == ["a"]


def test_bytecode_is_kept_for_later_runs_unless_the_job_edited_its_source(project):
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    main = "open('sub/made.py', 'w')\nimport helper, sub.made"
    files = {"helper.py": "", "sub/other.py": ""}
    project.add("a", main, files, command=[sys.executable, "main.py"])
    project.results()
    kept = [path.name.split(".")[0] for path in (project.base / "code").rglob("*.pyc")]
    assert kept == ["helper"] and files_in(project.file("work/a.0")) == ["sub/made.py"]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r sub",
        "rm -r sub; echo >sub",
        "rm -r sub; ln -s ../outside sub",
        "rm file; mkdir file; echo >file/x",
        "chmod 0 file; chmod 500 sub",
        "cp -p file ../saved; echo BB >file; touch -r ../saved file",
        "echo >>inner-link; echo >>absolute-link",
        "mv sub other; mkfifo pipe",
    ],
)
def test_a_copy_is_made_clean_whatever_was_done_to_it(tmp_path, damage):
    ownership.claim(tmp_path)
    original, folder = tmp_path / "original", tmp_path / "copy"
    for name in ("original/file", "original/sub/deep/file", "outside/deep/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("AA\n")
    (original / "inner-link").symlink_to("file")
    (original / "absolute-link").symlink_to(original / "file")
    folder.mkdir()
    copy = FolderCopy(original, folder)
    copy.refresh()

    def state(root):
        paths = sorted(root.rglob("*"))
        return [(p.name, p.lstat().st_mode, p.is_file() and p.read_text()) for p in paths]

    before = state(original)
    assert os.system(f"cd {folder} && sleep 0.02 && {damage}") == 0
    copy.move_out(tmp_path / "kept")
    copy.refresh()
    assert state(folder) == state(original) == before
    assert (tmp_path / "outside" / "deep" / "file").exists()


@pytest.mark.parametrize(
    ("files", "linked"),
    [
        ({"shard": 2 * MIB}, ["link"]),
        ({f"class/{number}.jpg": 1 for number in range(300)}, ["link"]),
        ({"shard": 2 * MIB, "download.py": 1}, ["link/shard"]),
        ({"__init__.py": 1, "weights/model": 2 * MIB}, ["link/weights"]),
        ({"settings.yaml": 1}, []),
        ({"generated.py": 2 * MIB}, []),
    ],
)
def test_linked_data_stays_linked_and_linked_code_is_copied(project, files, linked):
    for name, size in files.items():
        project.write(f"elsewhere/{name}", b"#" * size)
    definition = project.write("a/main.py", "").parent
    (definition / "link").symlink_to("../elsewhere")
    ownership.claim(installed := project.base / "code" / "a")
    code = InstalledCode(installed, definition, (), project.base, is_built=False)
    code.update()
    links = [str(path.relative_to(installed)) for path in installed.rglob("*") if path.is_symlink()]
    assert links == linked and all((installed / "link" / name).is_file() for name in files)
    assert code.is_current() and code.digests() == code.source_digests()
    assert len(code.sources_and_data()) == len(files) + 1
    project.write(f"elsewhere/{name}", b"!" * size)
    assert not code.is_current() and code.digests() != code.source_digests()


@pytest.fixture
def linked(shell):
    shell.write("dataset/shard", os.urandom(2 * MIB))
    shell.write("weights.bin", os.urandom(2 * MIB))
    (shell.root / "a" / "data").symlink_to("../dataset")
    (shell.root / "a" / "weights").symlink_to("../weights.bin")
    shell.write("a/run.sh", "test -s data/shard -a -s weights && echo '{\"speed\": 5}' >out.json")
    shell.set("a", metrics={"speed": {"file": "out.json"}})
    return shell


def test_a_linked_data_set_is_never_copied_and_its_folder_may_replace_the_link(linked):
    linked.results("--repeat", 2)
    assert size_of(linked.base) < MIB
    (linked.root / "a" / "data").unlink()
    linked.write("a/data/shard", "small")
    linked.bench("run")
    assert (linked.root / "dataset" / "shard").stat().st_size == 2 * MIB


def test_jobs_that_write_into_a_linked_data_set_do_not_pass(linked):
    linked.write(
        "a/run.sh", "test -e data/cache || touch data/cache; echo '{\"speed\": 5}' >out.json"
    )
    jobs = linked.results("--repeat", 2, expect=1)["a"]["job_results"]
    assert all("dataset/cache changed" in job["message"] for job in jobs)


@pytest.mark.slow
def test_a_bundle_brings_linked_data_along(linked):
    linked.bench("bundle", "--output", "suite.tar")
    del linked.env["BENCHBASE_CONFIG"]
    (linked.root / "dataset").rename(linked.root / "gone")
    linked.bench("install", "--from", "suite.tar", "--base", "other")
    linked.bench("run", "--base", "other")
