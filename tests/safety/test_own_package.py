"""What is measured is the definition's own project, built as the entry says."""

import pytest
from harness import build_wheel, commit_all
from tinylib import BACKEND, PYPROJECT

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
