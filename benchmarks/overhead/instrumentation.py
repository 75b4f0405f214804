"""What running under benchbase costs a training benchmark, against the same script run bare.

Both sides count the time between windows too, which is where metrics are given. Pairs run in
random order, so that a drifting machine affects both. Uses $BENCHBASE_BASE.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
from pathlib import Path

from benchbase.core.embedded import PACKAGE
from benchbase.stats.intervals import mean_interval


def output_of(words: list[str], **options: object) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--seconds", default="5")
    args = parser.parse_args()
    run = [sys.executable, "-m", "benchbase", "run", "--config", "standard", "--select", "resnet18"]
    run += [
        "--device",
        "0",
        "--override",
        f"resnet18.argv.--seconds={args.seconds}",
        "--format",
        "json",
    ]
    [job] = json.loads(output_of([*run, "--dry-run"]))["jobs"]
    script = [job["command"][0], *job["command"][job["command"].index("main.py") :]]
    env = {**os.environ, **job["env"], "BENCHBASE_DIR_DATA": f"{os.environ['BENCHBASE_BASE']}/data"}
    env["PYTHONPATH"] = str(PACKAGE / "guest")  # for benchtune, which does nothing here

    def instrumented() -> str:
        return Path(json.loads(output_of(run))["path"], "resnet18.0.stdout").read_text()

    def bare() -> str:
        return output_of(script, cwd=job["cwd"], env=env)

    instrumented()  # installs and prepares
    logs = []
    for _ in range(args.pairs):
        rates = {side: float(side().split()[0]) for side in random.sample([bare, instrumented], 2)}
        logs.append(math.log(rates[instrumented] / rates[bare]))
    low, high = (math.expm1(bound) for bound in mean_interval(logs))
    print(
        f"Throughput under benchbase: {math.expm1(sum(logs) / len(logs)):+.2%} ({low:+.2%} to {high:+.2%})"
    )


if __name__ == "__main__":
    main()
