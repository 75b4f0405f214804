"""Prints how far benchbase's values are from the true speed of workloads for which it is known."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import PATTERNS

WAYS = ("iterate", "windows", "rates")
SLEEPS = ("0.01", "0.1")
REPEATS = 3


def spawned_seconds(command: list[str]) -> float:
    """Time a command with as little between the clock and the program as Python allows."""
    program = shutil.which(command[0])
    began = time.perf_counter()
    os.waitpid(os.posix_spawn(program, command, os.environ), 0)
    return time.perf_counter() - began


def results(suite: dict[str, object], base: Path, repeats: int) -> dict[str, object]:
    (base / "suite.json").write_text(json.dumps(suite))
    words = ["run", "--base", str(base), "--config", str(base / "suite.json"), "--format", "json"]
    run = [sys.executable, "-m", "benchbase", *words, "--repeat", str(repeats)]
    finished = subprocess.run(run, stdout=subprocess.PIPE)
    if finished.returncode > 1:  # 1 is for the jobs whose speed cannot be told
        sys.exit(finished.returncode)
    return json.loads(finished.stdout)


def main() -> None:
    common = {"definition": str(Path(__file__).resolve().parent), "main": "workloads.py"}
    loops = {
        f"{pattern}.{how}": {**common, "install_group": "voir", "argv": [pattern, how]}
        for pattern in PATTERNS
        for how in WAYS
    }
    with tempfile.TemporaryDirectory() as base:
        run = results(loops, Path(base), REPEATS)
        print(
            "| Workload | `voir.iterate` | `work` and `seconds` | Bare rates |\n|---|---|---|---|"
        )
        for pattern in PATTERNS:
            errors = []
            for name in (f"{pattern}.{how}" for how in WAYS):
                logs = Path(run["path"]).glob(f"{name}.*.stdout")
                truth = statistics.fmean(float(log.read_text()) for log in logs)
                result = run["benchmarks"][name]
                is_ok = result["status"] == "ok"
                errors.append(f"{result['value'] / truth - 1:+.1%}" if is_ok else "fails")
            print(f"| {pattern} | {' | '.join(errors)} |")
        run = results({pause: {"command": ["sleep", pause]} for pause in SLEEPS}, Path(base), 30)
        for pause in SLEEPS:
            truth = statistics.fmean(spawned_seconds(["sleep", pause]) for _ in range(30))
            value = run["benchmarks"][pause]["value"]
            print(
                f"sleep {pause}: {1000 * value:.2f} ms for {1000 * truth:.2f} ({value / truth - 1:+.1%})"
            )


if __name__ == "__main__":
    main()
