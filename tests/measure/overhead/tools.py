"""Each tool's way of doing the cases. One that cannot do a case lacks that method."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from cost import Cost, measure

JOB = Path(__file__).with_name("job.py")
VOIRFILE = (
    "from voir.instruments import log\ninstrument_log = log('rate', 'units', context='task')\n"
)
BENCHFILE = "from milabench.pack import Package\nclass Job(Package): pass\n__pack__ = Job\n"
CHECK = """
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Job(rfm.RunOnlyRegressionTest):
    copy = parameter(range({jobs}))
    valid_systems = valid_prog_environs = ["*"]
    executable, executable_opts = {python!r}, {words!r}
    sanity_patterns = sn.assert_true(True)
"""


class Job(NamedTuple):
    events: int = 1
    megabytes: int = 0
    seconds: int = 0

    def words(self) -> list[str]:
        return list(map(str, self))


class Tool:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.run_path = folder / "base" / "runs" / "r"
        (folder / "job").mkdir(parents=True)
        shutil.copy(JOB, folder / "job" / "main.py")

    def call(self, *words: str, **env: str) -> Cost:
        return measure([str(self.program), *words], self.folder, env)

    def help(self) -> Cost:
        return self.call("--help")


class SuiteTool(Tool):
    entry: dict[str, object]

    def on_suite(self, command: str, job: Job, jobs: int, *words: str) -> Cost:
        entry = {"definition": "job", "argv": job.words(), "plan": {"method": "njobs", "n": jobs}}
        (self.folder / "suite.yaml").write_text(json.dumps({"job": entry | self.entry}))
        shutil.rmtree(self.run_path, ignore_errors=True)
        places = [f"--config={self.folder}/suite.yaml", f"--base={self.folder}/base"]
        return self.call(command, *places, *words)

    def install(self) -> Cost:
        return self.on_suite("install", Job(), 1)

    def run(self, job: Job, jobs: int = 1) -> Cost:
        return self.on_suite("run", job, jobs, "--run-name", "r")

    def fill_run(self, events: int) -> None:
        """Make a run with so many events, by repeating the rates of a real one."""
        self.run(Job(1000))
        data = self.run_path / "job.0.data"
        lines = data.read_bytes().splitlines(keepends=True)
        rates = b"".join(line for line in lines if b'"rate"' in line)
        with data.open("wb") as file:
            file.writelines([*lines[:3], *[rates] * (events // 1000), lines[-1]])

    def report(self) -> Cost:
        places = [f"--runs={self.run_path}", f"--config={self.folder}/suite.yaml"]
        return self.call("report", *places, MILABENCH_BASE=f"{self.folder}/base")


class Benchbase(SuiteTool):
    entry: dict[str, object] = {}

    def run(self, job: Job, jobs: int = 1) -> Cost:
        cost = self.on_suite("run", job, jobs, "--run", "r", "--output", "report.json")
        stored = json.loads((self.folder / "report.json").read_text())["benchmarks"]["job"]
        printed = (self.run_path / "job.0.stdout").stat().st_size
        if (stored["samples"], printed) != (job.events * jobs, job.megabytes * 10**6):
            raise SystemExit("Events or output were lost.")
        return cost

    def launch_spread(self) -> float:
        ends = (path.read_text().splitlines()[-1] for path in self.run_path.glob("*.data"))
        launches = [json.loads(end)["data"]["launched"] for end in ends]
        return max(launches) - min(launches)

    def floor(self, program: str, job: Job) -> Cost:
        """Measure the same script in the same environment, under `python` or `voir` alone."""
        (self.folder / "bare_voirfile.py").write_text(VOIRFILE)
        words = [str(self.folder / "base/venv/job/bin" / program), "job/main.py", *job.words()]
        return measure(words, self.folder, {"VOIRFILE": "bare_voirfile.py"})


class Milabench(SuiteTool):
    entry: dict[str, object] = {"inherits": "_defaults", "install_variant": "unpinned", "weight": 1}

    def __init__(self, program: Path, folder: Path) -> None:
        if any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd"))):
            raise SystemExit(
                "milabench kills every process on the GPUs. Use a machine without one."
            )
        super().__init__(program, folder)
        files = {"benchfile.py": BENCHFILE, "voirfile.py": VOIRFILE, "requirements.in": "voir"}
        for name, text in files.items():
            (folder / "job" / name).write_text(text)


class Reframe(Tool):
    """ReFrame, which has no environments and no metric events: its job runs under plain Python."""

    def run(self, job: Job, jobs: int = 1) -> Cost | None:
        if job.events > 1:
            return None
        words = [str(self.folder / "job" / "main.py"), *job.words()]
        check = CHECK.format(jobs=jobs, python=sys.executable, words=words)
        (self.folder / "check.py").write_text(check)
        return self.call("--checkpath=check.py", "--run", HOME=str(self.folder))
