"""Benchmark folders in milabench's style."""

import textwrap

import pytest
from benchprobe.smuggled import Separator
from harness import build_wheel, commit_all
from hypothesis import given
from hypothesis import strategies as st
from voir.smuggle import encode_as_escape_sequence

HIDES = """
import json, os, sys
from voir.smuggle import SmuggleWriter
print("before", end=" ")
print(json.dumps({"task": "train", "rate": float(sys.argv[2])}), file=SmuggleWriter(sys.stdout))
print("after", os.environ["MILABENCH_USE_STDOUT"], end="")
"""


def benchfile(body):
    head = "from milabench.pack import Package\nimport milabench.commands as cmd\nclass Pack(Package):\n"
    return head + textwrap.indent(textwrap.dedent(body), "    ") + "\n__pack__ = Pack\n"


def test_attributes_hooks_and_variables(project):
    project.write("upstream/train.py", "import checks")
    commit_all(project.root / "upstream")
    body = f"""
        main_script = "src/train.py"
        prepare_script = "fetch.py"
        @property
        def argv(self):
            return [*super().argv, "--out", self.dirs.data, 3]
        def make_env(self):
            return {{**super().make_env(), "OWN ": self.config["flavour"]}}
        async def install(self):
            await super().install()
            (self.dirs.code / "src").clone_subtree("{project.root / "upstream"}", "trunk")
            self.dirs.code.merge_into(self.dirs.code / "src", manifest="/checks.py")
        async def prepare(self):
            (self.dirs.data / "order").write_text("hook ")
            await super().prepare()
        """
    checks = """
        import importlib.util, json, os, sys
        from giving import give
        data = os.environ["MILABENCH_DIR_DATA"]
        assert sys.argv[1:] == ["--n", "8", "--out", data, "3"] and os.getcwd().endswith("src")
        assert (os.environ["OWN"], os.environ["HF_HOME"]) == ("mint", data)
        assert json.loads(os.environ["MILABENCH_CONFIG"])["system"]["nodes"][0]["main"]
        assert open(data + "/order").read() == "hook 8" and not importlib.util.find_spec("milabench")
        give(task="train", rate=7)
        """
    files = {
        "benchfile.py": benchfile(body),
        "checks.py": checks,
        "fetch.py": "import sys\nopen(sys.argv[4] + '/order', 'a').write(sys.argv[2])",
        "voirfile.py": "from voir.instruments import log\ninstrument_log = log('rate', context='task')",
    }
    project.add("a", "", files, argv={"--n": "auto({n_worker}, 8)"}, flavour="mint")
    assert project.results()["a"]["value"] == 7
    assert not (project.root / "a" / "src").exists()
    assert "install a" not in project.bench("run").err


def test_a_package_as_the_main_script(project):
    main = "import sys\nfrom giving import give\nfrom . import RATE\ngive(rate=RATE * int(sys.argv[2]))"
    files = {"benchfile.py": benchfile("main_script = 'pkg'"), "pkg/__main__.py": main}
    project.add("a", "", files | {"pkg/__init__.py": "RATE = 3"}, argv={"--config": 2})
    assert project.results()["a"]["value"] == 6


def test_stdout_mode(project):
    plan = "def build_run_plan(self):\n    return cmd.PackCommand(self, lazy=True).use_stdout()"
    project.add("a", HIDES, {"benchfile.py": benchfile(plan)}, argv={"--rate": 5})
    project.add("b", HIDES + "os.abort()", {"benchfile.py": benchfile(plan)}, argv={"--rate": 5})
    results = project.results(expect=1)
    assert results["a"]["value"] == 5 and project.file("a.0.stdout").read_text() == "before after 1"
    assert "SIGABRT" in project.events("b.0")[-1]["data"]["message"]


@given(st.lists(st.tuples(st.text("ab\n\x1b[0m"), st.text())), st.integers(1, 9))
def test_hidden_records_survive_any_chunking(pieces, size):
    stream = "".join(shown + encode_as_escape_sequence(hidden) for shown, hidden in pieces).encode()
    separator = Separator()
    parts = [separator.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    for side in (0, 1):
        assert b"".join(part[side] for part in parts).decode() == "".join(p[side] for p in pieces)


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("TorchrunAllNodes(super().build_run_plan())", "--nproc-per-node=2 --no-python -- "),
        ("AccelerateAllNodes(cmd.PackCommand(self))", "accelerate launch --machine_rank=0 "),
    ],
)
def test_launchers_wrap_only_for_several_devices(project, wrapper, words):
    plan = f"def build_run_plan(self):\n    return cmd.{wrapper}.use_stdout()"
    project.add("a", files={"benchfile.py": benchfile(plan)})
    assert words not in project.bench("run", "--dry-run").out
    project.env.update(SLURM_JOB_GPUS="0,1", CUDA_VISIBLE_DEVICES="0,1")
    command = " ".join(project.json("run", "--dry-run")["jobs"][0]["command"])
    assert command.index(words) < command.index("benchprobe stdout")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("async def run(self): pass", "does not carry over: its own run()"),
        ("def build_run_plan(self): return cmd.SSHCommand(self)", "py:4: It needs what benchbase"),
        ("import milabench.sizer", "No module named 'milabench.sizer'"),
        ("main_script = undefined", "benchfile.py:4: NameError"),
    ],
)
def test_what_is_not_carried_over_is_named(project, body, message):
    project.add("a", files={"benchfile.py": benchfile(body)})
    assert message in project.bench("run", "--dry-run", expect=2).err


@pytest.mark.slow
def test_benchmate_comes_from_the_checkout_and_requirements_by_their_names(project):
    build_wheel(project.root / "wheels", "bbfixturealpha", "2.0")
    project.env["PIP_FIND_LINKS"], project.current_env = str(project.root / "wheels"), False
    project.write("benchmate/pyproject.toml", '[project]\nname = "benchmate"\nversion = "1"')
    project.write("benchmate/benchmate.py", "RATE = 4")
    main = "import bbfixturealpha, benchmate\nfrom giving import give\ngive(rate=benchmate.RATE)"
    files = {
        "benchfile.py": benchfile("base_requirements = ['needs.in']"),
        "needs.in": "bbfixturealpha",
    }
    project.add("a", main, files, install_group="torch")
    project.bench("tools", "pin")
    assert "bbfixturealpha==2.0" in (project.root / "a" / "needs.cpu.txt").read_text()
    broken = {"benchfile.py": benchfile("pass"), "requirements.in": "bbfixturealpha==9"}
    project.add("b", files=broken, install_group="torch")
    assert project.results("--select", "a")["a"]["value"] == 4
