"""Drives `bench` as a user does: real processes in a scratch folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import threading
import time
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

import psutil
import pytest
import yaml
from bs4 import BeautifulSoup
from in_process import call_main

ROOT = Path(__file__).parent.parent
BENCH = [sys.executable, "-m", "benchbase"]
ONLY_ON_FILES = ("report", "compare", "history", "nodes", "dashboard", "import")
# Beside rates that are made up, a job's real time and memory are mere noise.
REAL_RESOURCES_UNJUDGED = dict.fromkeys(["wall_time", "cpu_time", "peak_memory"], "100000%")
RATES = "from giving import give\nfor _ in range(5):\n    give(task='train', rate=100.0, units='items/s')\n"
# What a script writes after these lines outlasts its job, in the base's extra/NAME.
IN_EXTRA = "import os\nos.chdir(os.environ['BENCHBASE_DIR_EXTRA'])\n"
SLEEPS = RATES + IN_EXTRA + "import time\nopen('started', 'w').close()\ntime.sleep(120)\n"
NAME = '=<img src=x onerror="window.hit=1">|[red]'
LOG = "</script></pre><script>window.hit=1</script>]]>"


class Project:
    def __init__(self, root):
        self.root = root
        self.base = root / "base"
        self.config = root / "suite.yaml"
        self.entries = {}
        self.current_env = True  # tests of environments turn this off
        self.started = []
        inherited = ("BENCHBASE_", "MILABENCH_", "SLURM", "CONDA_PREFIX")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)} | {
            "BENCHBASE_BASE": str(self.base),
            "BENCHBASE_CONFIG": str(self.config),
            "VIRTUAL_ENV": sys.prefix,
            "CUDA_VISIBLE_DEVICES": "",
            "TEST_PROJECT": str(root),
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def add(self, name, main=RATES, files=(), **entry):
        for file, text in {"main.py": main, **dict(files)}.items():
            self.write(f"{name}/{file}", text)
        self.set(name, definition=f"./{name}", **entry)

    def set(self, name, **entry):
        self.entries.setdefault(name, {}).update(entry)
        self.config.write_text(yaml.safe_dump(self.entries, sort_keys=False))

    def start(self, *words, **options):
        words = list(map(str, words))
        runs_jobs = words[0] in ("run", "install", "prepare", "nightly", "tune", "ab") or words[
            1:2
        ] == ["calibrate"]
        if self.current_env and runs_jobs:
            words.append("--use-current-env")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*BENCH, *words], cwd=self.root, env=self.env, **pipes | options)
        self.started.append(process)
        return process

    def bench(self, *words, expect=0):
        """Run a command to its end. One that only reads and writes files runs in this process."""
        if words[0] in ONLY_ON_FILES and threading.current_thread() is threading.main_thread():
            process = call_main(list(map(str, words)), self.root, self.env)
        else:
            process = self.start(*words)
            process.out, process.err = process.communicate(timeout=900)
        assert expect is None or process.returncode == expect, process.out + process.err
        assert "\nTraceback" not in "\n" + process.err, process.err
        return process

    def json(self, *words, expect=0):
        return self.parsed(self.bench(*words, "--format", "json", expect=expect).out)

    @staticmethod
    def parsed(text):
        document = json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))
        assert document["format"] == 1
        return document

    def results(self, *words, expect=0):
        """The benchmarks of the run named r."""
        return self.json("run", "--run", "r", *words, expect=expect)["benchmarks"]

    def file(self, name, run="r"):
        return self.base / "runs" / run / name

    def events(self, job, run="r"):
        return [json.loads(line) for line in self.file(f"{job}.data", run).read_text().splitlines()]

    def await_job(self, name):
        wait_until((self.base / "extra" / name / "started").exists)

    def processes(self):
        """Those that descend from this project's commands, wherever they have been re-parented."""
        found = []
        for process in psutil.process_iter():
            try:
                if process.environ().get("TEST_PROJECT") == str(self.root):
                    found.append(process)
            except psutil.Error:
                continue
        return found

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
        wait_until(lambda: not self.processes(), "a process was left behind")


def wait_until(condition, what="the condition never held", seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.02)


def git(folder, *words):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *map(str, words)]
    return subprocess.check_output(argv, cwd=folder, text=True).strip()


def commit_all(folder, subject="c"):
    for words in (
        ["-c", "init.defaultBranch=trunk", "init", "-q"],
        ["add", "."],
        ["commit", "-qm", subject],
    ):
        git(folder, *words)
    return git(folder, "rev-parse", "HEAD")


def build_wheel(folder, name, version, code="", requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = {
        f"{name}.py": f"VERSION = {version!r}\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    hashes = {
        path: urlsafe_b64encode(sha256(text.encode()).digest()) for path, text in files.items()
    }
    record = (f"{path},sha256={hashed.decode().rstrip('=')},\n" for path, hashed in hashes.items())
    files[f"{info}/RECORD"] = "".join(record) + f"{info}/RECORD,,\n"
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


def needs(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{', '.join(missing)} is not installed")


def reference_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference data {name} is not beside this checkout")
    return path


def follow(project, walkthrough, folder=None):
    """Types its `sh` blocks into one shell. Its `output` must appear, apart from numbers and spacing."""
    page = (ROOT / "docs" / "walkthroughs" / f"{walkthrough}.md").read_text()
    script, shown = (
        "".join(re.findall(rf"```{k}\n(.*?)```", page, re.S)) for k in ("sh", "output")
    )
    script = re.sub(r"(?m)# exits 1$", "&& exit 9 || test $? = 1", script)
    env = project.env | {"PATH": f"{Path(sys.executable).parent}:{project.env['PATH']}"}
    done = subprocess.run(
        ["bash", "-exc", script],
        cwd=folder or project.root,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    def plain(text):
        return " ".join(re.sub(r"[\d,]*\d[.:]\d+|\d+%|nightly\.\S+", "N", text).split())

    # The CPU time of a job that only sleeps is noise, which a walk-through does not show.
    printed = plain(re.sub(r"; cpu_time [^;\n]*", "", done.stdout))
    assert shown and all(plain(line) in printed for line in shown.splitlines()), done.stdout


def answer_of(page):
    return BeautifulSoup(page.read_text(), "html.parser").h1.text


def store_run(project, name, benchmarks, cpu="Test CPU", packages=None, **entry):
    """Write a finished run. Each benchmark is a list of jobs; a job is a rate, rates, or None.

    `places` has each job's node and GPU, and `own` has fields of the manifest.
    """
    places, own = entry.pop("places", None), entry.pop("own", {})
    runs = project.base / "runs"
    (runs / name).mkdir(parents=True)
    manifest = {
        "format": 1,
        "run": name,
        "state": "complete",
        "started": 1e9 + len(os.listdir(runs)),
        "request": {},
        "machine": {"host": "here", "cpu": cpu, "cpu_count": 2},
        "environments": {"e": {"python": "3.11.0", "packages": packages or {"numpy": "1.0"}}},
        "benchmarks": {},
        "jobs": {},
    } | own
    units, arguments = entry.pop("units", "items/s"), entry.pop("arguments", [])
    for benchmark, jobs in benchmarks.items():
        manifest["benchmarks"][benchmark] = {
            "entry": entry,
            "arguments": arguments,
            "environment": "e",
            "code": {"hash": "0"},
        }
        for number, rates in enumerate(jobs):
            verdict = {"status": "ok"} if rates else {"status": "failed", "message": "raised Oops"}
            manifest["jobs"][f"{benchmark}.{number}"] = {
                "benchmark": benchmark,
                "repeat": number,
                **verdict,
            } | (
                {"repeat": 0, "host": places[number][0], "device": places[number][1]}
                if places
                else {}
            )
            samples = rates if isinstance(rates, list) else [rates or 1]
            events = [("start", {"time": 0})]
            events += [
                ("data", {"task": "train", "rate": rate, "units": units}) for rate in samples
            ]
            events += [("end", {"time": 1, "return_code": 0, **verdict})]
            lines = (json.dumps({"event": kind, "data": data}) + "\n" for kind, data in events)
            (runs / name / f"{benchmark}.{number}.data").write_text("".join(lines))
    (runs / name / "manifest.json").write_text(json.dumps(manifest))
    return runs / name
