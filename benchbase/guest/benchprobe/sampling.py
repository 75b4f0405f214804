"""Runs a program under py-spy, with the output and the exit status that it has without.

    sampling.py spy FOLDER PY_SPY RATE PROGRAM [ARGUMENTS]

py-spy must be the program's ancestor to be allowed to read it, so this script runs twice: around
py-spy, and inside it.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time

_ATTACHING_S = 10
_TICK_S = 0.01


def spy(folder: str, program: str, rate: str, *command: str) -> int:
    stem = os.path.join(folder, os.urandom(6).hex())
    # Inherited by py-spy, which would otherwise end without writing when the job is stopped.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    outputs = [os.dup(1), os.dup(2)]
    for descriptor in outputs:
        os.set_inheritable(descriptor, True)
    argv = [program, "record", "--format=speedscope", "--subprocesses", "--idle", "--function"]
    argv += ["--full-filenames", f"--rate={rate}", f"--output={stem}.stacks"]
    argv += ["--", sys.executable, "-IS", __file__]
    with open(f"{stem}.log", "wb") as log:
        inner = ["run", stem, *map(str, outputs), *command]
        subprocess.call([*argv, *inner], stdout=log, stderr=log, close_fds=False)
    if not os.path.exists(f"{stem}.end"):
        return 1
    with open(f"{stem}.end") as file:
        return int(json.load(file)["status"])


def run(stem: str, stdout: str, stderr: str, *command: str) -> int:
    # py-spy speaks once it has attached or failed to. A short program could end before that,
    # which py-spy reports as it does a machine that forbids sampling.
    deadline = time.monotonic() + _ATTACHING_S
    while not os.path.getsize(f"{stem}.log") and time.monotonic() < deadline:
        time.sleep(0.01)
    began = time.time()
    # Unlike SIG_IGN, a handler is not inherited by the program.
    signal.signal(signal.SIGTERM, lambda *_: None)
    program = subprocess.Popen(command, stdout=int(stdout), stderr=int(stderr), close_fds=False)
    while (status := program.poll()) is None:
        # Samples have no times, and come unevenly on a busy machine. So this process is a clock:
        # py-spy finds it asleep in a file that is named after the time.
        exec(compile("time.sleep(_TICK_S)", f"<at {time.time() + _TICK_S / 2:.3f}>", "exec"))
    facts = {
        "status": status if status >= 0 else 128 - status,
        "began": began,
        "ended": time.time(),
    }
    with open(f"{stem}.end", "w") as file:
        json.dump({**facts, "rank": os.environ.get("RANK")}, file)
    return 0


if __name__ == "__main__":
    sys.exit(spy(*sys.argv[2:]) if sys.argv[1] == "spy" else run(*sys.argv[2:]))
