"""Runs the checks of tests/gpu, and keeps its result file current after each."""

import json
import shutil
import sys
import time
import traceback
from pathlib import Path

from checks import CHECKS, Bench

from benchbase.hardware.inventory import detect

LIMIT_S = 570
REHEARSAL_LIMIT_S = 1800


def main(mode, length, began, scratch, output, *names):
    if unknown := set(names) - CHECKS.keys():
        return f"There is no check {', '.join(unknown)}. Choose from: {', '.join(CHECKS)}."
    on_gpu, path = mode == "gpu", Path(output, "result.json")
    # The last, since a job would get the first even if our choice were ignored.
    device = str(len(detect().machine.devices) - 1) if on_gpu else "cpu"
    deadline = float(began) + (LIMIT_S if on_gpu else REHEARSAL_LIMIT_S)
    bench = Bench(Path(scratch), device, deadline, full_length=length == "full")
    checks = {name: {"status": "not run"} for name in names or CHECKS}
    result = {"format": 1, "mode": mode, "date": time.strftime("%F"), "passed": False}
    path.write_text(json.dumps(result))
    for name, figures in checks.items():
        start = time.time()
        if start > bench.deadline:
            break
        try:
            CHECKS[name](bench, figures)
            figures["status"] = "passed"
        except Exception as error:
            traceback.print_exc()
            figures.update(status="failed", problem=f"{type(error).__name__}: {error}"[-2000:])
        figures["seconds"] = round(time.time() - start)
        print(f"{name}: {json.dumps(figures)}", flush=True)
        result |= {"seconds": round(time.time() - float(began)), "checks": checks}
        result["passed"] = all(one["status"] == "passed" for one in checks.values())
        path.write_text(json.dumps(result, indent=1) + "\n")
    if (runs := bench.base / "runs").exists():
        shutil.make_archive(str(Path(output, "runs")), "gztar", runs)
    verdict = "passed" if result["passed"] else "FAILED"
    print(f"The {'checks' if on_gpu else 'rehearsal, which proves no GPU path,'} {verdict}: {path}")
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
