"""`build`, with a compiler that is a shell script, so that no system package is needed."""

import os
import shutil

import pytest
from harness import RATES

COMPILER = """#!/bin/sh
[ "$1" = --version ] && exec echo "toycc {version}"
grep -q '^[0-9]*$' "$1" || {{ echo "$1:1: error: expected a number" >&2; exit 1; }}
echo >>"$TEST_PROJECT/builds"
printf '#!/bin/sh\\necho speed %s\\n' $(($(cat "$1") * ${{CFLAGS:-1}})) >"$2" && chmod +x "$2"
"""
SPEED = {"speed": {"stdout": r"speed (\d+)", "units": "items/s"}}


def install_compiler(project, version):
    project.write("bin/cc", COMPILER.format(version=version)).chmod(0o755)


def builds(project):
    return len((project.root / "builds").read_text())


def speeds(project, *words):
    return {name: one["value"] for name, one in project.json("run", *words)["benchmarks"].items()}


@pytest.fixture
def built(project):
    project.current_env = False
    project.env["PATH"] = f"{project.root / 'bin'}:{project.env['PATH']}"
    install_compiler(project, "1.0")
    project.write("a/a.c", "10")
    project.set("a", definition="./a", build=["cc", "a.c", "a"], command=["./a"], metrics=SPEED)
    return project


def test_a_build_is_shared_and_follows_what_it_is_made_from(built, tracer):
    built.set("b", inherits="a", env={"UNRELATED": "1"})
    assert speeds(built, "--run", "first") == speeds(built) == {"a": 10, "b": 10}
    assert builds(built) == 1
    assert [path.name for path in (built.root / "a").iterdir()] == ["a.c"]
    assert not list(built.base.glob("venv/*"))
    built.write("a/a.c", "20")
    assert speeds(built) == {"a": 20, "b": 20}
    built.set("b", env={"CFLAGS": "3"})
    assert speeds(built) == {"a": 20, "b": 60}
    assert builds(built) == 3
    install_compiler(built, "2.0")
    assert "its compiler changed" in built.bench("run", "--run", "last").err
    assert "toycc 1.0" in (shown := built.bench("compare", "first", "last").out)
    assert "toycc 2.0" in shown
    built.set("a", build="echo 7 >b.c; cc b.c a")
    assert speeds(built) == {"a": 7, "b": 21}


def test_a_failed_build_shows_why_and_the_old_program_is_not_measured(built):
    assert speeds(built) == {"a": 10}
    built.write("a/a.c", "oops")
    for _ in range(2):
        done = built.bench("run", "--format", "json", expect=1)
        assert "a.c:1: error: expected a number" in done.err
        assert built.parsed(done.out)["benchmarks"]["a"]["value"] is None


@pytest.mark.slow
def test_an_earlier_run_is_built_again_from_its_own_code(built):
    built.bench("run", "--run", "old")
    built.write("a/a.c", "5")
    found = built.json("ab", "old", "current", "--max-pairs", 6)["benchmarks"]["a"]
    assert (found["ratio"], found["verdict"]) == (pytest.approx(0.5), "worse")
    assert built.json("reproduce", "old")["benchmarks"]["a"]["ratio"] == pytest.approx(1)
    assert speeds(built) == {"a": 5}


@pytest.mark.slow
def test_a_bundle_is_built_where_it_is_installed(built):
    built.bench("bundle", "--output", "a.tar")
    built.config.unlink()
    del built.env["BENCHBASE_CONFIG"]
    built.bench("install", "--from", "a.tar", "--base", "far")
    assert speeds(built, "--base", "far") == {"a": 10}


def test_prepare_follows_every_file_that_it_could_read(project):
    prepare = "import os, shutil\nshutil.copy('size.txt', os.environ['BENCHBASE_DIR_DATA'])\n"
    prepare += "open(os.environ['TEST_PROJECT'] + '/builds', 'a').write('x')"
    project.add("a", files={"prepare.py": prepare, "size.txt": "1"})
    for file, count in (("size.txt", 1), ("README.md", 1), ("main.py", 1), ("deep/x.bin", 2)):
        project.write(f"a/{file}", "2")
        project.bench("prepare")
        assert builds(project) == count, file


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"mpi": True}, "a.mpi must be a mapping, such as {ranks_per_node: 4}"),
        ({"service": {"url": "x"}}, "Unknown key 'url'"),
        ({"reader": "parquet"}, "parquet"),
    ],
)
def test_a_key_of_ours_in_another_shape_is_refused(project, entry, message):
    project.add("a", RATES, **entry)
    assert message in project.bench("run", expect=2).err


@pytest.mark.parametrize("build", ["cc a.c a | cat", "cc a.c a && echo built\ntrue"])
def test_a_program_that_was_compiled_by_hand_is_not_measured(built, build):
    shutil.copy(shutil.which("echo"), built.root / "a/a")
    built.write("a/a.c", "oops")
    built.set("a", build=build, argv=["speed", "55"])
    assert built.results(expect=1)["a"]["value"] is None
    built.write("a/a.c", "10")
    built.bench("install")
    result = built.json("run")["benchmarks"]["a"]
    assert result["value"] == 10 and "holds compiled files" in " ".join(result["warnings"])


def test_a_doubt_about_a_build_outlasts_the_repeats_for_precision(built):
    shutil.copy(shutil.which("echo"), built.root / "a/by-hand")
    result = built.results("--until-precision", "5%", "--max-repeats", 2)["a"]
    warnings = " ".join(result["warnings"])
    assert "holds compiled files" in warnings and "budget ended" in warnings


def test_placeholders_and_the_shell_s_flags_are_part_of_a_build(built):
    built.set("a", build="echo {cpu_count} >b.c; cc b.c a; : API_TOKEN=hush-hush-hush")
    built.write("system.yaml", "system: {options: {cpu: {total_count: 77}}}")
    assert speeds(built, "--run", "first", "--system", "system.yaml") == {"a": 77}
    assert speeds(built) == {"a": len(os.sched_getaffinity(0))}
    built.env["CFLAGS"] = "2"
    assert speeds(built, "--run", "last", "--system", "system.yaml") == {"a": 154}
    assert "$CFLAGS" in built.bench("compare", "first", "last").out
    assert not any(b"hush" in file.read_bytes() for file in built.base.glob("runs/*/*.*"))


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"build": ["cc a.c -o a", "strip a"]}, "Write them as a text"),
        ({"build": "cc a.c {data}/a", "command": ["{data}/a"]}, "another build could replace"),
        ({"mpi": {"ranks-per-node": 4}}, "Did you mean 'ranks_per_node'"),
        ({"service": {"cmd": "x"}}, "needs 'command'"),
    ],
)
def test_slips_are_refused(built, entry, said):
    built.set("a", **entry)
    assert said in built.bench("run", expect=2).err
