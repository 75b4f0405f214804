"""bench run --profile, with the real py-spy."""

import gzip
import json
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import commit_all
from hypothesis import given
from hypothesis import strategies as st

from benchbase.analysis.changes import Change
from benchbase.analysis.profiles import shift_between
from benchbase.core.verdicts import Verdict
from benchbase.store.profiles import Frame, Profile, Stacks
from benchbase.views.profiles import flame_graph

# It sleeps, so that a busy machine changes little. Its set-up and its idle thread must get no blame.
MAIN = """
import sys, threading, time
from giving import give
from steps import parse, render
def set_up():
    time.sleep(0.5)
threading.Thread(target=threading.Event().wait, daemon=True).start()
set_up()
deadline = time.monotonic() + float(sys.argv[1])
while (began := time.monotonic()) < deadline:
    parse(), render()
    give(task="train", work=1, seconds=time.monotonic() - began, units="pages/s")
"""
STEPS = "import time\ndef parse():\n    time.sleep({})\ndef render():\n    time.sleep(0.01)\n"


def names_in(path):
    document = json.loads(Path(path).read_text())
    frames = document["shared"]["frames"]
    return [
        {frames[at]["name"] for s in one["samples"] for at in s} for one in document["profiles"]
    ]


def test_the_function_that_grew_is_named_and_the_extra_job_counts_nowhere(project):
    for run, seconds in {"old": 0.01, "new": 0.04}.items():
        project.add("a", MAIN, {"steps.py": STEPS.format(seconds)}, argv=["1"])
        result = project.json("run", "--run", run, "--profile")["benchmarks"]["a"]
    assert (result["jobs"], len(list(project.file("", "new").glob("*.data")))) == (1, 1)
    assert {"parse", "render", "set_up"} <= names_in(result["profile"])[0]
    first, *others = project.json("compare", "old", "new")["profiles"]["a"]["functions"]
    assert (first["name"], first["file"], first["called_from"]) == (
        "parse",
        "steps.py",
        "<module> (main.py)",
    )
    assert first["new_s"] > 2 * first["base_s"] and {one["name"] for one in others} <= {"render"}
    assert "whose own time grew most" in project.bench("compare", "old", "new").out
    assert 'title="parse (steps.py:2)' in project.bench("report", "--format", "html").out


@pytest.mark.slow
def test_a_bisection_ends_with_its_culprits_functions(project):
    for seconds in (0.01, 0.06):
        project.add(
            "a", MAIN.replace("0.5", "0"), {"steps.py": STEPS.format(seconds)}, argv=["0.5"]
        )
        commit_all(project.root / "a")
    found = project.json(
        "bisect", "git:HEAD~", "git:HEAD", "--use-current-env", "--min-effect", "20%"
    )
    assert found["profile"]["functions"][0]["name"] == "parse"


def test_children_are_sampled_without_their_command_lines_and_output_is_kept(project):
    child = (
        "import time\ndef in_a_child():\n    time.sleep(0.7)\nin_a_child()\nprint('{\"speed\": 5}')"
    )
    project.env["MY_TOKEN"] = "sesame-123"
    command = ["sh", "-c", "python child.py $MY_TOKEN; true"]
    project.add("a", "", {"child.py": child}, command=command, metrics={"speed": {"key": "speed"}})
    assert "in_a_child" in names_in(project.results("--profile")["a"]["profile"])[0]
    files = (path for path in project.base.rglob("*") if path.is_file())
    assert not any(b"sesame-123" in path.read_bytes() for path in files)


def test_without_a_profile_the_results_stand_and_the_reason_is_given(project):
    project.set("shell", command=["sleep", "0.2"])
    project.set("once", command=["mkdir", str(project.root / "made")])
    results = project.results("--profile")
    assert all(one["status"] == "ok" and one["profile"] is None for one in results.values())
    assert "py-spy saw no Python" in "".join(results["shell"]["warnings"])
    assert "its extra job exited with status 1" in "".join(results["once"]["warnings"])
    project.file("profiles/shell/profile.json").write_text("{")
    assert "is damaged" in project.bench("report").out


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has the numbers of those calls")
def test_a_machine_that_forbids_sampling(project):
    """A seccomp filter refuses the calls that read another process, as Docker's once did."""
    refusing = """
        import ctypes, os, struct, sys
        rules = [(0x20, 0, 0, 0), (0x15, 2, 0, 101), (0x15, 1, 0, 310)]
        rules += [(6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50001)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        libc = ctypes.CDLL(None)
        libc.prctl(38, 1, 0, 0, 0)
        assert not libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)))
        os.execv(sys.executable, [sys.executable, "-m", "benchbase", *sys.argv[1:]])
        """
    project.add("a", MAIN, {"steps.py": STEPS.format(0.01)}, argv=["0.2"])
    words = ["run", "--use-current-env", "--profile"]
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(refusing), *words],
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "does not allow sampling" in done.stdout, (
        done.stdout + done.stderr
    )


def test_ranks_and_operators(llm):
    main = """
        import os, time, torch
        from giving import give
        x = torch.randn(300, 300)
        for _ in range(40):
            began = time.perf_counter()
            x @ x
            for _ in range(int(os.environ["SORTS"])):
                x.sort()
            give(task="train", work=1, seconds=time.perf_counter() - began, units="steps/s")
        """
    llm.base, llm.current_env = llm.root / "base", True
    llm.env.update(BENCHBASE_BASE=str(llm.base), BENCHBASE_CONFIG=str(llm.config))
    for run, sorts in {"old": 1, "new": 6}.items():
        llm.add("a", main, env={"SORTS": sorts}, torchrun=run == "new")
        result = llm.json("run", "--run", run, "--profile", "torch")["benchmarks"]["a"]
    threads = json.loads(Path(result["profile"]).read_text())["profiles"]
    assert {one["name"].partition(":")[0] for one in threads} == {"a.0 rank 0", "a.0 rank 1"}
    trace = Path(result["profile"]).with_name("torch.trace.json.gz").read_bytes()
    assert json.loads(gzip.decompress(trace))["traceEvents"]
    assert (
        llm.json("compare", "old", "new")["profiles"]["a"]["operators"][0]["name"] == "aten::sort"
    )


def profile(counts):
    frames = [Frame(f"f{n}", "a.py") for n in range(len(counts))]
    stacks = [([at], count / 100) for at, count in enumerate(counts)]
    return Profile(Stacks(sum(counts) / 100, 0.01, frames, stacks))


def test_growth_is_for_a_unit_of_work_and_beyond_noise():
    def grown(before, after, base, new, **more):
        change = Change(Verdict.WORSE, ratio=new / base, base=base, new=new, **more)
        found = shift_between(profile(before), profile(after), change)
        return found and {one.name: round(one.growth, 2) for one in found.functions}

    rate, time = {"units": "items/s", "better": "higher"}, {"units": "ms", "better": "lower"}
    assert grown([500, 500], [250, 750], 100, 50, **rate) == {"f1": 1.0}
    assert grown([500, 500], [500, 1500], 10, 20, **time) == {"f1": 1.0}
    assert grown([50, 50], [42, 58], 100, 100, **rate) == {}
    assert grown([500, 500], [250, 750], 10, 20, units="MiB", better="lower") is None


@given(
    st.dictionaries(
        st.lists(st.integers(0, 3), min_size=1, max_size=5).map(tuple),
        st.floats(0.01, 9),
        min_size=1,
    )
)
def test_each_box_of_a_flame_graph_lies_under_one_caller(seconds):
    boxes = flame_graph(Stacks(1, 0, [Frame(str(n)) for n in range(4)], list(seconds.items())))
    for box in (one for one in boxes if one.depth):
        above = (one for one in boxes if one.depth == box.depth - 1)
        assert any(
            a.left - 1e-9 <= box.left and box.left + box.width <= a.left + a.width + 1e-9
            for a in above
        )
