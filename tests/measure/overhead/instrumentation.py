"""What running under benchbase costs resnet18, against the same script run bare.

A round launches the script in several ways, each of which differs from bare in one thing. The
launches then take turns of one window each, in random order, so that the machine's drift falls on
all alike. A second bare launch is the control. Uses $BENCHBASE_BASE.
"""

import argparse
import json
import math
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchbase.core.embedded import PACKAGE, ROOT
from benchbase.stats.intervals import mean_interval

HERE = Path(__file__).resolve().parent
WARM_UP_TURNS = 3
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


class Launch(NamedTuple):
    command: list[str]
    env: dict[str, str]
    cwd: Path


class Step(NamedTuple):
    seconds: float
    faults: float


def launches(scratch: Path, env: dict[str, str]) -> dict[str, Launch]:
    code, suite = scratch / "training", scratch / "suite.json"
    shutil.copytree(ROOT / "benchmarks" / "training", code)
    shutil.copy(HERE / "turns.py", code)
    (code / "in_turns.py").write_text("import turns\n" + (code / "main.py").read_text())
    entry = {"definition": str(code), "main": "in_turns.py", "argv": {"--seconds": 600}}
    entry |= {"install_group": "turns"}
    suite.write_text(json.dumps({"include": "standard", "resnet18": entry}))
    bench = [sys.executable, "-m", "benchbase"]
    options = ["--config", str(suite), "--select", "resnet18"]
    subprocess.run([*bench, "prepare", *options], check=True, stdout=sys.stderr)
    plan = subprocess.check_output([*bench, "run", *options, "--dry-run", "--format", "json"])
    [job] = json.loads(plan)["jobs"]
    voir, cwd = job["command"], Path(job["cwd"])
    script = [voir[0], *voir[voir.index("in_turns.py") :]]
    plain = env | job["env"] | {"PYTHONPATH": str(PACKAGE / "guest")}
    plain["BENCHBASE_DIR_DATA"] = f"{env['BENCHBASE_BASE']}/data"
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    return {
        "bare": Launch(script, plain, cwd),
        "bare again": Launch(script, plain, cwd),
        "4 kB more of environment": Launch(script, plain | {"PADDING": "x" * 4000}, cwd),
        "thread variables": Launch(script, plain | threads, cwd),
        "voir": Launch(voir, plain | {"BENCHBASE_SPOOL": str(scratch)}, cwd),
        "benchbase": Launch([*bench, "run", *options], env, scratch),
    }


def one_round(ways: dict[str, Launch], referee: socket.socket, turns: int) -> dict[str, Step]:
    """Launch each way once, and return its mean step."""
    taken = defaultdict(list)
    with ExitStack() as stack:
        lines = {}
        for name in random.sample(list(ways), len(ways)):
            command, env, cwd = ways[name]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.enter_context(subprocess.Popen(command, env=env, cwd=cwd, **quiet))
            with referee.accept()[0] as connection:  # a launch ends when its line is closed
                lines[name] = stack.enter_context(connection.makefile("rwb", buffering=0))
            lines[name].readline()
        for _ in range(WARM_UP_TURNS + turns):
            for name in random.sample(list(ways), len(ways)):
                lines[name].write(b"!")
                taken[name].append(json.loads(lines[name].readline()))
    steps = {}
    for name, reports in taken.items():
        count, seconds, faults = map(sum, zip(*reports[WARM_UP_TURNS:], strict=True))
        steps[name] = Step(seconds / count, faults / count)
    return steps


def print_table(rounds: list[dict[str, Step]]) -> None:
    print(
        "| Launch | Throughput against bare | 95% interval | Page faults a step |\n|---|---|---|---|"
    )
    for name in rounds[0]:
        gains = [math.log(steps["bare"].seconds / steps[name].seconds) for steps in rounds]
        low, high = map(math.expm1, mean_interval(gains))
        faults = sorted(steps[name].faults for steps in rounds)
        print(
            f"| {name} | {math.expm1(statistics.fmean(gains)):+.1%} | {low:+.1%} to {high:+.1%} "
            f"| {statistics.fmean(faults):,.0f} ({faults[0]:,.0f} to {faults[-1]:,.0f}) |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--turns", type=int, default=10, help="of each launch")
    parser.add_argument("--keep-freed-memory", action="store_true", help="in every launch")
    parser.add_argument("--only", nargs="+", metavar="LAUNCH", help="beside bare")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as referee:
        env = {**os.environ, "REFEREE": f"{scratch}/referee"}
        env |= KEEP_FREED_MEMORY if args.keep_freed_memory else {}
        referee.bind(env["REFEREE"])
        referee.listen()
        referee.settimeout(600)
        ways = launches(Path(scratch), env)
        ways = {name: ways[name] for name in ["bare", *(args.only or ways)]}
        rounds = []
        for _ in range(args.rounds):
            rounds.append(one_round(ways, referee, args.turns))
            print(json.dumps(rounds[-1]), file=sys.stderr)
    print_table(rounds)


if __name__ == "__main__":
    main()
