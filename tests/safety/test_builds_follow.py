"""A build, a local project and a program are the ones that were asked for, whatever they read."""

import json
import os
import subprocess
import time

import pytest
from harness import needs

from benchbase.envs import build_inputs, project_copies, projects, tracing

SPEED = {"speed": {"stdout": r"speed (\d+)", "units": "items/s"}}
MAKES = 'echo >>"$TEST_PROJECT/builds"; echo "#!/bin/sh\necho speed $rate" >a; chmod +x a'


def speed(project, *words):
    return project.json("run", *words)["benchmarks"]["a"]["value"]


def builds(project):
    return len((project.root / "builds").read_text())


def built_with(project, finds_the_rate):
    project.current_env = False
    project.write("a/make.sh", f"{finds_the_rate}\n{MAKES}")
    project.set("a", definition="./a", build="sh make.sh", command=["./a"], metrics=SPEED)


def test_a_build_follows_what_it_read_and_is_otherwise_kept(project, tracer):
    project.write("sibling/rate", "10")
    built_with(
        project,
        f"cd {project.root}/sibling; rate=$(($(cat rate) * $(env | grep -c ^KNOB) + 1)); cd -",
    )
    project.env["KNOB"] = "1"
    assert speed(project, "--run", "old") == 11
    os.utime(project.root / "sibling/rate")
    project.env |= {"SSH_TTY": "another", "OLDPWD": "/"}
    assert (speed(project), builds(project)) == (11, 1)
    project.write("sibling/rate", "20")
    assert speed(project, "--run", "new") == 21
    assert "sibling/rate" in " ".join(project.json("compare", "old", "new")["differences"])
    result = project.json("ab", "old", "new", "--max-pairs", 4, expect=1)["benchmarks"]["a"]
    assert result["verdict"] == "not-comparable" and "sibling/rate" in result["reason"]
    project.env["KNOB_TOO"] = "1"
    assert speed(project) == 41


def test_without_a_tracer_each_command_builds_once(project):
    project.write("bin/strace", "#!/bin/sh\nexit 1").chmod(0o755)
    project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
    built_with(project, f"rate=$(cat {project.root}/rate)")
    for count, rate in enumerate((10, 20), start=1):
        project.write("rate", str(rate))
        assert (speed(project, "--repeat", 2, "--run", count), builds(project)) == (rate, count)
    assert "built from the same sources" in project.bench("bisect", 1, 2, expect=1).out


@pytest.mark.parametrize(
    "step",
    ["$TEST_PROJECT/docker", "grep -q 'TracerPid:.0' /proc/$$/status || { echo ptrace; exit 1; }"],
)
def test_a_build_that_a_trace_cannot_follow_is_made_again(project, tracer, step):
    project.write("docker", "#!/bin/sh\n").chmod(0o755)
    built_with(project, f"{step}; rate=10")
    assert [speed(project), speed(project), builds(project)] == [10, 10, 2]


@pytest.mark.parametrize("change", ["header", "shadow", "link", "wildcard", "nothing"])
def test_what_a_real_compiler_used(tmp_path, tracer, change):
    needs("cc")
    for name in ("build", "first", "v1", "v2", "more é"):
        (tmp_path / name).mkdir()
    for name in ("v1", "v2"):
        (tmp_path / name / "lib.h").write_text(f"int {name};")
    (tmp_path / "now").symlink_to("v1")
    (tmp_path / "build/a.c").write_text("#include <lib.h>\nint main() {}")
    script = "cc -I../first -I../now a.c; ls ../more*/; echo >>../log"
    command = tracing.traced(["sh", "-c", script], tmp_path / "build/trace")
    began_ns = time.time_ns()
    subprocess.run(command, cwd=tmp_path / "build", check=True, capture_output=True)
    trace = tracing.read_trace(tmp_path / "build/trace", tmp_path / "build")
    inputs = json.loads(json.dumps(build_inputs.inputs_of(trace, tmp_path / "build", began_ns)))
    (tmp_path / "log").write_text("what it only wrote does not count")
    if change == "link":
        (tmp_path / "now").unlink()
        (tmp_path / "now").symlink_to("v2")
    elif change != "nothing":
        name = {"header": "v1/lib.h", "shadow": "first/lib.h", "wildcard": "more é/b.c"}[change]
        (tmp_path / name).write_text("int v3;")
    assert (build_inputs.first_changed(inputs, is_same_host=True) is None) == (change == "nothing")


def test_a_node_may_lack_what_a_program_was_built_with(tmp_path):
    inputs = {str(tmp_path / "lib.h"): ["0123", True, [1, 2, 3, 4]]}
    assert build_inputs.first_changed(inputs, is_same_host=False) is None
    assert build_inputs.first_changed(inputs, is_same_host=True) == str(tmp_path / "lib.h")


@pytest.mark.parametrize(
    ("file", "is_copied"),
    [
        ("build/lib/old.py", False),
        ("build/lib.linux-x86_64-3.11/old.so", False),
        ("out/lib/old.py", False),
        ("cpp/_b/CMakeCache.txt", False),
        ("build/helper.py", True),
        ("src/a/build/lib/asset.js", True),
    ],
)
def test_a_project_is_built_without_what_earlier_builds_left(project, file, is_copied):
    project.write("lib/setup.cfg", "[build]\nbuild_base = out\n")
    project.write(f"lib/{file}", "")
    (work := project.root / "work").mkdir()
    copy = projects.local_path(project_copies.from_a_copy((project.root / "lib").as_uri(), work))
    assert (copy / file).exists() == is_copied


@pytest.mark.parametrize(
    ("file", "counts"),
    [("VERSION", True), ("space/table.json", True), ("a/.hidden", True), ("results.json", False)],
)
def test_a_project_follows_the_other_files_that_its_build_takes(project, file, counts):
    project.write("lib/setup.py", "setup(version=open('VERSION').read(), packages=['a', 'space'])")
    for name in ("a/__init__.py", "space/module.py", file):
        project.write(f"lib/{name}", "1")
    before = projects.digest_of_other_inputs(project.root / "lib")
    project.write(f"lib/{file}", "2")
    assert (projects.digest_of_other_inputs(project.root / "lib") != before) == counts


def test_programs_are_recorded_however_a_command_reaches_them(project):
    tool, script = project.root / "bin/tool", project.root / "plain"
    project.env["PATH"] = f"{tool.parent}:{project.env['PATH']}"
    project.write("bin/wrapper", '#!/bin/sh\nexec tool "$@"').chmod(0o755)
    commands = {
        "by_path": ["tool"],
        "absolute": [str(tool)],
        "wrapped": ["env", "X=1", "wrapper"],
        "in_a_line": ["sh", "-c", f"tool; date +%N >{project.root}/out"],
        "interpreted": ["sh", "-e", str(script)],
    }
    for name, command in commands.items():
        project.set(name, command=command, metrics=SPEED)
    for run, rate in (("old", 10), ("again", 10), ("new", 5)):
        project.write("bin/tool", f"#!/bin/sh\necho speed {rate}").chmod(0o755)
        project.write("plain", f"echo speed {rate}")
        project.bench("run", "--run", run)
    assert project.json("compare", "old", "again")["differences"] == []
    old, new = (
        json.loads(project.file("manifest.json", run).read_text()) for run in ("old", "new")
    )
    for name in commands:
        before, after = (run["benchmarks"][name].pop("outside") for run in (old, new))
        assert before["programs"] != after["programs"], name
    assert "programs.tool" in project.bench("compare", "old", "new").out
    assert (
        "the program tool changed"
        in project.bench("bisect", "old", "new", "--select", "by_path", expect=1).out
    )
    project.file("manifest.json", "old").write_text(
        json.dumps(old)
    )  # as the first release wrote it
    assert project.json("compare", "old", "again")["differences"] == []
