"""Each entry measures on the data that its own preparation made."""

import os

import pytest
from harness import wait_until

from benchbase.store import prepared
from benchbase.store.overwrites import PreparedData
from benchbase.suite.words import Dirs

PATH = "import os, sys\npath = os.environ['BENCHBASE_DIR_DATA'] + '/input'\n"
WRITES = PATH + "open(path, 'w').write(sys.argv[1])\n"
READS = PATH + "print('size', open(path).read())\n"


def add(project, name, size, prepare=WRITES, main=READS, **entry):
    rule = {"size": {"stdout": r"size (\d+)"}}
    files = {"prepare.py": prepare}
    project.add(name, main, files, command=["main.py"], argv=[size], metrics=rule, **entry)


def values(project, *words):
    results = project.json("run", *words)["benchmarks"]
    return {
        name: [job["value"] for job in result["job_results"]] for name, result in results.items()
    }


@pytest.mark.parametrize("folder", ["DATA", "EXTRA"])
def test_entries_that_prepare_one_file_each_measure_their_own(project, folder):
    for name, size in (("a", 10), ("b", 20)):
        scripts = (script.replace("DATA", folder) for script in (WRITES, READS))
        dirs = {"data": f"data/{name}"} if folder == "EXTRA" else {}
        add(project, name, size, *scripts, group="one", dirs=dirs)
    assert values(project, "--repeat", 2) == {"a": [10, 10], "b": [20, 20]}
    assert values(project, "--select", "a") == {"a": [10]}


def test_a_script_that_does_not_make_its_data_again_fails_with_a_remedy(project):
    add(project, "a", 10, PATH + "os.path.exists(path) or open(path, 'w').write('10')")
    add(project, "b", 20)
    results = project.results(expect=1)
    assert "replaced" in results["a"]["job_results"][0]["message"] and results["b"]["value"] == 20
    project.set("a", dirs={"data": "data/{name}"})
    assert values(project) == {"a": [10], "b": [20]}


def test_equal_data_is_shared_and_not_prepared_again(project):
    add(project, "a", 10)
    add(project, "b", 10, WRITES + "open(path + '.log', 'a').write('b')")
    add(project, "c", 30, PATH + "os.path.exists(path) or sys.exit('a download')")
    project.bench("prepare")
    assert "prepare" not in project.bench("run").err


def test_a_job_whose_data_is_replaced_under_it_does_not_pass(project):
    waits = "import time\nwhile open(path).read() != '20':\n    open(path + '.lock', 'w')\n"
    add(project, "a", 10, main=PATH + waits + "    time.sleep(0.05)\n" + READS)
    add(project, "b", 20)
    command = project.start("run", "--select", "a")
    wait_until((project.base / "data" / "input.lock").exists)
    project.bench("prepare", "--select", "b")
    assert "another entry's data" in command.communicate()[1] and command.returncode == 1


@pytest.mark.parametrize("is_shared", [False, True])
def test_data_of_the_first_release_is_prepared_again_only_if_it_was_replaced(project, is_shared):
    add(project, "a", 10)
    add(project, "b", 20, "" if is_shared else WRITES)
    project.bench("prepare")
    for record in prepared.records_in(project.base / "data").values():
        record.unlink()
    command = project.bench("run", "--format", "json")
    results = project.parsed(command.out)["benchmarks"]
    assert [results[name]["value"] for name in "ab"] == [10, 10 if is_shared else 20]
    assert ("prepare" in command.err) != is_shared


@pytest.mark.parametrize("change", ["rewritten", "removed", "relinked", "added to"])
def test_what_counts_as_overwritten_in_a_large_folder(tmp_path, change):
    dirs = Dirs(tmp_path, *(tmp_path / name for name in Dirs.__struct_fields__[1:]))
    (shards := dirs.data / "shards").mkdir(parents=True)
    with prepared.noting_contents(dirs, "a", "one way"):
        (dirs.data / "current").symlink_to("shards")
        for number in range(600):
            (shards / str(number)).write_text("a")
    with prepared.noting_contents(dirs, "b", "another"):
        for name in os.listdir(shards):
            if change == "removed":
                (shards / name).unlink()
            elif change != "relinked":
                (shards / (name if change == "rewritten" else f"b{name}")).write_text("bb")
        if change == "relinked":
            (dirs.data / "current").unlink()
            (dirs.data / "current").symlink_to("elsewhere")
    overwrite = PreparedData(dirs, "a").overwrite()
    assert (overwrite and overwrite.by) == (None if change == "added to" else "b")
    assert not PreparedData(dirs, "b").overwrite()


def skipping(value, size_bytes=0):
    """Return a script that makes its file, and a sparse one of this size, unless it is there."""
    return PATH + (
        "if not os.path.exists(path):\n"
        f"    open(path, 'w').write({value})\n"
        f"    open(path + '.bulk', 'w').truncate({size_bytes})\n"
    )


def test_small_data_is_made_again_when_the_code_or_arguments_of_its_script_change(project):
    add(project, "a", 1, skipping("'100'"))
    project.set("b", **project.entries["a"])
    assert values(project) == {"a": [100], "b": [100]}
    project.write("a/prepare.py", skipping("sys.argv[1]"))
    assert values(project, "--select", "b") == {"b": [1]}
    project.set("b", argv=[2])
    assert values(project, "--select", "b") == {"b": [2]}


def test_comments_and_what_a_script_does_not_name_leave_its_data_alone(project):
    add(project, "a", 1, skipping("'100'"))
    project.bench("prepare")
    made = prepared.version_of(project.base / "data" / "input")
    project.write("a/prepare.py", f'"""Make it."""\n# once\n{skipping(repr("100"))}')
    project.write("a/report.txt", "fast")
    project.set("a", argv=["--batch-size", 8])
    assert values(project) == {"a": [100]}
    assert prepared.version_of(project.base / "data" / "input") == made


@pytest.mark.parametrize(("choice", "value"), [("force", 50), ("keep", 100)])
def test_large_outdated_data_is_neither_measured_nor_made_again_unasked(project, choice, value):
    add(project, "a", 1, skipping("'100'", 2**31))
    project.bench("prepare")
    project.write("a/prepare.py", skipping("'50'"))
    for _ in range(2):
        assert "old data would be measured" in project.bench("run", expect=1).err
    if choice == "force":
        project.bench("prepare", "--force")
    else:
        (project.base / "data" / ".prepared" / "a.keep").touch()
    assert values(project) == {"a": [value]}


def test_a_failed_preparation_gives_the_old_data_back_and_spares_the_users_files(project):
    users = project.write("base/data/notes", "mine")
    appends = f"open({str(users)!r}, 'a').write('!')\n"
    add(project, "a", 1, skipping("'100'") + appends)
    project.bench("prepare")
    project.write("a/prepare.py", skipping("'5'") + appends + "sys.exit(1)")
    project.bench("prepare", expect=1)
    assert (project.base / "data" / "input").read_text() == "100"
    assert users.read_text() == "mine!!"


COPIES = PATH + "os.path.exists(path) or open(path, 'w').write(open(os.environ['RAW']).read())"


def test_data_follows_the_raw_file_and_the_inherited_variable_that_names_it(project):
    add(project, "a", 0, COPIES)
    for name, size in (("first", 10), ("first", 20), ("second", 30)):
        project.write(name, str(size))
        project.env["RAW"] = str(project.root / name)
        assert values(project) == {"a": [size]}
    project.env["UNRELATED"] = "1"
    assert "prepare" not in project.bench("run").err


def test_a_download_stays_when_the_arguments_come_to_name_it(project):
    fetches = PATH + "os.path.exists(sys.argv[1]) or open(path, 'w').write(str(int(sys.argv[1])))"
    add(project, "a", 10, fetches)
    assert values(project) == {"a": [10]}
    project.set("a", argv=["{data}/input"])
    assert values(project) == {"a": [10]}


@pytest.mark.parametrize("variable", ["DATA_PATH", "LORA_RANK", "CORPUS_HOME"])
def test_data_follows_a_variable_that_is_only_named_like_a_place(project, variable):
    add(project, "a", 0, PATH + f"open(path, 'w').write(os.environ['{variable}'])")
    for size in (10, 20):
        project.env[variable] = str(size)
        assert values(project) == {"a": [size]}


@pytest.mark.slow
def test_data_that_a_script_skips_follows_the_local_project_that_it_imports(project):
    project.current_env = False
    skips = PATH + "import mylib\nos.path.exists(path) or open(path, 'w').write(mylib.SIZE)"
    add(project, "a", 0, skips)
    project.write("lib/pyproject.toml", '[project]\nname = "mylib"\nversion = "1"')
    project.write("a/requirements.in", "../lib")
    for size in (10, 20):
        project.write("lib/mylib/__init__.py", f"SIZE = '{size}'")
        assert values(project) == {"a": [size]}
