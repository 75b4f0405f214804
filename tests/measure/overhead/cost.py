"""The wall time, CPU time and peak memory of one command."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    wall_s: float
    own_cpu_s: float  # of the command's own process, without its jobs
    own_memory_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.own_cpu_s:.2f} s CPU, {self.own_memory_mb:.0f} MB"


def measure(words: list[str], folder: Path, env: dict[str, str] | None = None) -> Cost:
    with (folder / "printed").open("wb") as output, (folder / "records").open("wb") as records:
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
                "PYTHONDONTWRITEBYTECODE": "",  # or a tool's time would be that of compiling it
                "DATA_FD": str(records.fileno()),
                **(env or {}),
            },
        )
        peak_kb = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            status = Path(f"/proc/{process.pid}/status").read_text()
            if "VmHWM" in status:
                peak_kb = int(status.partition("VmHWM:")[2].split()[0])
            time.sleep(0.005)
        wall_s = time.perf_counter() - began
    cpu = psutil.Process(process.pid).cpu_times()
    if process.wait():
        raise SystemExit(f"{words} failed:\n{(folder / 'printed').read_text()[-2000:]}")
    return Cost(wall_s, cpu.user + cpu.system, peak_kb / 1000)


def median(once: Callable[[], Cost], repeats: int) -> Cost:
    costs = [vars(once()).values() for _ in range(repeats)]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))
