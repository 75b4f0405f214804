"""Measure what benchbase itself costs, beside the same job under plain Python and bare voir.

Run it with the Python that benchbase is installed in. It prints a Markdown table.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
VOIRFILE = (
    "from voir.instruments import log\ninstrument_log = log('rate', 'units', context='task')\n"
)


@dataclass(frozen=True)
class Cost:
    wall_s: float
    own_cpu_s: float  # of the command's own process, without its jobs
    own_memory_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.own_cpu_s:.2f} s CPU, {self.own_memory_mb:.0f} MB"


def measure(words: list[str], folder: Path, env: dict[str, str] | None = None) -> Cost:
    with (folder / "output").open("wb") as output, (folder / "records").open("wb") as records:
        began = time.perf_counter()
        process = subprocess.Popen(
            words,
            cwd=folder,
            stdout=output,
            stderr=output,
            pass_fds=[records.fileno()],
            env={
                **os.environ,
                "PYTHONUNBUFFERED": "1",
                "DATA_FD": str(records.fileno()),
                **(env or {}),
            },
        )
        peak_kb = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = (
                int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else peak_kb
            )
            time.sleep(0.005)
        wall_s = time.perf_counter() - began
    cpu = psutil.Process(process.pid).cpu_times()
    if process.wait():
        raise SystemExit(f"{words} failed:\n{(folder / 'output').read_text()[-2000:]}")
    return Cost(wall_s, cpu.user + cpu.system, peak_kb / 1000)


class Sitting:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder, repeats
        (folder / "job").mkdir()
        shutil.copy(Path(__file__).with_name("job.py"), folder / "job" / "main.py")
        (folder / "bare_voirfile.py").write_text(VOIRFILE)
        self.run_path = folder / "base" / "runs" / "r"

    def median(self, once: Callable[[], Cost]) -> Cost:
        costs = [vars(once()).values() for _ in range(self.repeats)]
        return Cost(*map(statistics.median, zip(*costs, strict=True)))

    def bench(self, *words: str) -> Cost:
        env = {"BENCHBASE_BASE": "base", "BENCHBASE_CONFIG": "suite.yaml"}
        return measure([str(BIN / "bench"), *words], self.folder, env)

    def write_suite(self, job: list[int], jobs: int = 1) -> None:
        entry = {"definition": "job", "argv": job, "plan": {"method": "njobs", "n": jobs}}
        (self.folder / "suite.yaml").write_text(json.dumps({"job": entry}))

    def run(self, job: list[int], jobs: int = 1) -> Cost:
        self.write_suite(job, jobs)
        shutil.rmtree(self.run_path, ignore_errors=True)
        cost = self.bench("run", "--run", "r", "--format", "json", "--output", "report.json")
        stored = json.loads((self.folder / "report.json").read_text())["benchmarks"]["job"]
        printed = (self.run_path / "job.0.stdout").stat().st_size
        if (stored["samples"], printed) != (job[0] * jobs, job[1] * 10**6):
            raise SystemExit("Events or output were lost.")
        return cost

    def floors(self, job: list[int]) -> list[str]:
        venv, script = self.folder / "base/venv/job/bin", ["job/main.py", *map(str, job)]
        commands = [[str(venv / "python"), *script], [str(venv / "voir"), *script]]
        env = {"VOIRFILE": "bare_voirfile.py"}
        return [
            f"{self.median(lambda c=c: measure(c, self.folder, env)).wall_s:.2f} s"
            for c in commands
        ]

    def job_row(self, case: str, job: list[int]) -> list[str]:
        return [case, str(self.median(lambda: self.run(job))), *self.floors(job)]


def rows(sitting: Sitting, scales: list[int]) -> Iterator[list[str]]:
    sitting.write_suite([1, 0, 0])
    sitting.bench("install")
    yield ["`--help`", str(sitting.median(lambda: sitting.bench("--help")))]
    yield ["Install with nothing to do", str(sitting.median(lambda: sitting.bench("install")))]
    yield sitting.job_row("One empty job", [1, 0, 0])
    cost = sitting.median(lambda: sitting.run([1, 0, 0], jobs=32))
    ends = [
        json.loads(path.read_text().splitlines()[-1])["data"]
        for path in sitting.run_path.glob("*.data")
    ]
    launches = [end["launched"] for end in ends]
    yield ["32 empty jobs", f"{cost}; launched within {max(launches) - min(launches):.2f} s"]
    short, long = sitting.run([1, 0, 1]), sitting.run([1, 0, 31])
    yield ["While a job sleeps", f"{(long.own_cpu_s - short.own_cpu_s) / 30:.2%} of a core"]
    for scale in scales:
        yield sitting.job_row(f"{200_000 * scale:,} metric events", [200_000 * scale, 0, 0])
        yield sitting.job_row(f"{200 * scale:,} MB of output", [1, 200 * scale, 0])
        sitting.run([200_000, 0, 0])
        data = sitting.run_path / "job.0.data"
        lines = data.read_bytes().splitlines(keepends=True)
        rates = b"".join(line for line in lines if b'"rate"' in line)
        with data.open("wb") as file:
            file.writelines([*lines[:3], *[rates] * 5 * scale, lines[-1]])
        cost = sitting.median(lambda: sitting.bench("report"))
        yield [f"Report over {1_000_000 * scale:,} events", str(cost)]
    yield history_row(sitting)


def history_row(sitting: Sitting) -> list[str]:
    """A real run of 50 benchmarks, copied for each night of a year."""
    suite = {
        f"b{n}": {"definition": "job", "argv": [20, 0, 0], "install_group": "job"}
        for n in range(50)
    }
    (sitting.folder / "suite.yaml").write_text(json.dumps(suite))
    shutil.rmtree(sitting.run_path)
    sitting.bench("run", "--run", "r")
    for night in range(364):
        shutil.copytree(sitting.run_path, sitting.run_path.with_name(f"r{night}"))
    first = sitting.bench("history")
    cached = sitting.median(lambda: sitting.bench("history"))
    return ["History of 365 runs of 50 benchmarks", f"{cached}; {first.wall_s:.1f} s uncached"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="each figure is their median")
    parser.add_argument("--large", action="store_true", help="also at ten times the size")
    args = parser.parse_args()
    header = ["Case", "benchbase", "Plain Python", "Bare voir"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(Sitting(Path(folder), args.repeats), [1, 10] if args.large else [1]):
            print(f"| {' | '.join(row + [''] * (len(header) - len(row)))} |", flush=True)


if __name__ == "__main__":
    main()
