"""What is measured is the definition's own project, built as the entry says."""

import pytest
from harness import build_wheel, commit_all
from tinylib import BACKEND, PYPROJECT

from benchbase.envs.extensions import is_compiled

SCRIPT = "import tinylib; print('rate', tinylib.RATE)"
METRICS = {"r": {"stdout": r"rate ([0-9.]+)", "units": "items/s"}}


def add_entry(project, files, script="speed.py", **entry):
    project.current_env = False
    project.add("lib", "", {script: SCRIPT, **files}, command=["python", script], **entry)
    project.set("lib", metrics=METRICS)


def rate(project):
    [result] = project.json("run")["benchmarks"].values()
    return result["value"]


@pytest.fixture
def shadowed(project):
    """Write a project whose one requirement brings a release of that very project."""
    wheels = project.root / "wheels"
    build_wheel(wheels, "bbfixture", "1.0")
    build_wheel(wheels, "tinylib", "0.1", "RATE = 7")
    build_wheel(wheels, "bbplugin", "1.0", requires=["tinylib", "bbfixture"])
    project.env.update(PIP_FIND_LINKS=str(wheels), PIP_NO_INDEX="1")
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "requirements.txt": "bbplugin\n"}
    add_entry(project, {**files, "src/tinylib/__init__.py": "RATE = 100"})
    return project


def test_a_release_does_not_stand_in_for_the_project(shadowed):
    assert "Add the line `.` to" in shadowed.bench("run", expect=1).err
    shadowed.set("lib", pip={"project": False})
    assert rate(shadowed) == 7
    shadowed.set("lib", pip={})
    shadowed.write("lib/requirements.txt", "bbplugin\n.\n")
    assert rate(shadowed) == 100


def test_a_commit_that_does_not_install_its_project_is_measured_with_it(shadowed):
    commit_all(shadowed.root / "lib")
    shadowed.write("lib/src/tinylib/__init__.py", "RATE = 50")
    answer = shadowed.bench("ab", "git:trunk", "current", "--fail-on-regression", expect=1)
    assert "50" in answer.out and "would measure" not in answer.err


def test_sources_that_are_imported_in_place_need_no_install(shadowed):
    shadowed.set("lib", env={"PYTHONPATH": "{code}/src"})
    assert rate(shadowed) == 100
    shadowed.set("lib", env={})
    (shadowed.root / "lib/src/tinylib").rename(shadowed.root / "lib/tinylib")
    assert rate(shadowed) == 100
    shadowed.write("lib/bench/speed.py", SCRIPT)
    shadowed.set("lib", command=["python", "bench/speed.py"])
    assert "would measure an index's tinylib" in shadowed.bench("run", expect=1).err


# Like a compiler, this backend puts what CFLAGS says into the package.
COMPILING_BACKEND = "import os\n" + BACKEND.replace(
    'wheel.write("src/tinylib/__init__.py", "tinylib/__init__.py")',
    'wheel.writestr("tinylib/__init__.py", "RATE = " + os.environ.get("CFLAGS", "100"))',
)


@pytest.fixture
def compiled(shadowed):
    shadowed.env.pop("CFLAGS", None)
    shadowed.write("lib/requirements.txt", ".\n")
    shadowed.write("lib/backend.py", COMPILING_BACKEND)
    shadowed.write("lib/fast.c", "")
    return shadowed


def test_an_inherited_build_variable_builds_again_and_is_varied_between_runs(compiled):
    compiled.bench("run", "--run", "a")
    compiled.env["CFLAGS"] = "50"
    assert compiled.results()["lib"]["value"] == 50
    del compiled.env["CFLAGS"]
    answer = compiled.bench("ab", "a", "r", "--fail-on-regression", expect=1).out
    assert "-50" in answer and "not varied" not in answer
    assert rate(compiled) == 100


def test_an_entrys_build_variable_is_varied_by_ab(compiled):
    assert "-50" in compiled.bench("ab", "lib.env.CFLAGS=50", "--fail-on-regression", expect=1).out


def test_an_entry_does_not_get_the_build_of_its_neighbour(compiled):
    compiled.set("lib", install_group="both")
    compiled.set("other", **compiled.entries["lib"], env={"CFLAGS": "50"})
    assert "other has another CFLAGS" in compiled.bench("run", expect=1).err
    compiled.set("other", install_group="other")
    assert [result["value"] for result in compiled.results().values()] == [100, 50]


def test_other_variables_and_pure_projects_are_not_installed_again(compiled):
    compiled.bench("install")
    compiled.env["XLA_FLAGS"] = "--fast"
    assert "Updating" not in compiled.bench("install").err
    (compiled.root / "lib/fast.c").unlink()
    assert "Updating" in compiled.bench("install").err
    compiled.env["CFLAGS"] = "50"
    assert "Updating" not in compiled.bench("install").err


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("setup(ext_modules=found)", True), ("setup(cmdclass=own)", True), ("setup()", False)],
)
def test_a_c_file_counts_only_if_the_project_may_compile_it(project, settings, expected):
    project.write("lib/kernel.c", "")
    assert is_compiled(project.write("lib/setup.py", settings).parent) is expected


SETUP = "from setuptools import setup\nsetup(name='bbown', version='1')\n"
OWN_SCRIPT = "import bbown; print('rate', bbown.RATE)"


@pytest.mark.parametrize(
    "files",
    [{"setup.py": SETUP}, {"setup.cfg": "[metadata]\nname = bbown\nversion = 1\n"}],
    ids=["setup.py", "setup.cfg"],
)
def test_a_project_without_a_pyproject_is_installed(project, files):
    add_entry(project, {**files, "speed.py": OWN_SCRIPT, "src/bbown/__init__.py": "RATE = 100"})
    assert rate(project) == 100
    project.write("lib/requirements.in", "")
    assert "add its path, such as `.`" in project.bench("run", expect=1).err
    project.set("lib", pip={"project": True})
    assert rate(project) == 100
    assert (project.root / "lib/setup.py").exists() == ("setup.py" in files)


@pytest.mark.parametrize(
    "files",
    [
        {"bbown/__init__.py": "RATE = 100", "speed.py": OWN_SCRIPT},
        {"src/bbown/__init__.py": "", "speed.py": "print('rate 100')"},
    ],
    ids=["imported in place", "not imported"],
)
def test_a_setup_py_that_the_benchmark_does_not_need_is_not_run(project, files):
    add_entry(project, {**files, "setup.py": SETUP + "raise SystemExit(1)"})
    assert rate(project) == 100
