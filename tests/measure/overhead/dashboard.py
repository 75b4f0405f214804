"""What the dashboard costs on a base with a year of nights. Prints a Markdown table.

One real night is run, and copied into the past with other values. Run this with the Python that
benchbase is installed in.
"""

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cost import Cost, measure, median

_DAY_S = 86400
_RECORD = '{"task": "train", "rate": 1000.0, "units": "items/s"}'
_JOB = f"for n in $(seq 60); do echo '{_RECORD}' >&$DATA_FD; echo step $n of 60; done"


def copy_night(night: Path, started: float, rate_of: Callable[[str], float]) -> Path:
    """Copy a night to another time. `rate_of` gives the new rate for a job's name."""
    name = time.strftime("nightly.%Y-%m-%d_%H-%M-%S", time.localtime(started))
    copy = Path(shutil.copytree(night, night.with_name(name)))
    (copy / "findings.json").unlink(missing_ok=True)
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"run": name, "started": started}))
    for file in copy.glob("*.data"):
        file.write_text(
            re.sub(r'"rate": [\d.]+', f'"rate": {rate_of(file.stem)}', file.read_text())
        )
    return copy


def main(folder: Path, nights: int, benchmarks: int) -> None:
    def bench(*words: str) -> Cost:
        return measure([sys.executable, "-m", "benchbase", *words, "--base", "base"], folder)

    entry = {"command": ["bash", "-c", _JOB]}
    (folder / "suite.yaml").write_text(json.dumps({f"b{n}": entry for n in range(benchmarks)}))
    measuring = ["--config", "suite.yaml", "--use-current-env", "--repeat", "3"]
    alone = bench("nightly", *measuring)
    [night] = (folder / "base" / "runs").iterdir()
    chance = random.Random(0)
    shutil.rmtree(folder / "base" / "nightly")
    for age in range(1, nights):
        copy_night(night, time.time() - age * _DAY_S, lambda _: chance.gauss(1000, 10))
    rows = {"The first `bench dashboard`": bench("dashboard")}
    bench("nightly", *measuring)

    def with_another_night() -> Cost:
        copy_night(night, time.time(), lambda _: chance.gauss(1000, 10))
        return bench("dashboard")

    rows["`bench dashboard` after one more night"] = median(with_another_night, 3)
    rows["`bench nightly` on an empty base"] = alone
    rows["`bench nightly` on this base"] = median(lambda: bench("nightly", *measuring), 3)
    site = folder / "base" / "nightly"
    files = {"The front page": [site / "index.html"], "The script": [site / "pages/benchbase.js"]}
    files["The whole site"] = list(site.rglob("*.*"))
    print("| Case | Cost |\n|---|---|")
    for case, cost in rows.items():
        print(f"| {case} | {cost} |")
    for case, paths in files.items():
        print(f"| {case} | {sum(file.stat().st_size for file in paths) / 1e6:.2f} MB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--benchmarks", type=int, default=50)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="work in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (place := options.keep or Path(scratch)).mkdir(exist_ok=True)
        main(place.absolute(), options.nights, options.benchmarks)
