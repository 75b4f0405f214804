"""Measure what benchbase itself costs, beside the floor and its peers. Prints a Markdown table.

Run it with the Python that benchbase is installed in. ReFrame is installed into a scratch folder.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cost import Cost, median
from tools import Benchbase, Job, Milabench, Reframe, SuiteTool, Tool

_SLEEP_S = 20


class Sitting:
    def __init__(self, ours: Benchbase, peers: list[Tool], repeats: int) -> None:
        self.ours = ours
        self.peers = peers
        self.repeats = repeats

    def row(
        self, case: str, action: Callable[..., Cost | None], job: Job | None = None
    ) -> list[str]:
        """Measure one case. The peers run once: they are slow, and the gaps are far above noise."""
        our_cost = median(lambda: action(self.ours), self.repeats)
        floors = [self.floor(program, job) if job else "" for program in ("python", "voir")]
        return [case, str(our_cost), *floors, *(str(action(peer) or "") for peer in self.peers)]

    def floor(self, program: str, job: Job) -> str:
        return f"{median(lambda: self.ours.floor(program, job), self.repeats).wall_s:.2f} s"

    def job_row(self, case: str, job: Job) -> list[str]:
        return self.row(case, lambda tool: tool.run(job), job)

    def idle_row(self) -> list[str]:
        def share(tool: Tool) -> str:
            short, long = (tool.run(Job(seconds=n)).own_cpu_s for n in (1, 1 + _SLEEP_S))
            return f"{max(0, long - short) / _SLEEP_S:.1%} of a core"

        return ["While a job sleeps", share(self.ours), "", "", *map(share, self.peers)]

    def large_rows(self, scale: int) -> Iterator[list[str]]:
        yield self.job_row(f"{200_000 * scale:,} metric events", Job(200_000 * scale))
        yield self.job_row(f"{200 * scale:,} MB of output", Job(megabytes=200 * scale))
        for tool in (self.ours, *self.peers):
            if isinstance(tool, SuiteTool):
                tool.fill_run(10**6 * scale)
        yield self.row(f"Report over {10**6 * scale:,} events", _if_able("report"))

    def rows(self) -> Iterator[list[str]]:
        for tool in (self.ours, *self.peers):
            _if_able("install")(tool)
            tool.run(Job())
        yield self.row("`--help`", lambda tool: tool.help())
        yield self.row("Install with nothing to do", _if_able("install"))
        yield self.job_row("One empty job", Job())
        row = self.row("32 empty jobs", lambda tool: tool.run(Job(), 32))
        yield [row[0], f"{row[1]}; launched within {self.ours.launch_spread():.2f} s", *row[2:]]
        yield self.idle_row()
        yield from self.large_rows(1)

    def history_row(self) -> list[str]:
        """Time `history` on a real run of 50 benchmarks, copied for each night of a year."""
        ours, entry = self.ours, {"definition": "job", "argv": Job(20), "install_group": "job"}
        (ours.folder / "suite.yaml").write_text(json.dumps({f"b{n}": entry for n in range(50)}))
        shutil.rmtree(ours.run_path)
        ours.call("run", "--run=r", "--config=suite.yaml", "--base=base")
        for night in range(364):
            shutil.copytree(ours.run_path, ours.run_path.with_name(f"r{night}"))
        first = ours.call("history", "--base=base")
        cached = median(lambda: ours.call("history", "--base=base"), self.repeats)
        return ["History of 365 runs of 50 benchmarks", f"{cached}; {first.wall_s:.1f} s uncached"]


def _if_able(name: str) -> Callable[[Tool], Cost | None]:
    return lambda tool: getattr(tool, name, lambda: None)()


def _installed_reframe(folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-qqq", "reframe-hpc"], check=True)
    return folder / "bin" / "reframe"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="our figures are their median")
    parser.add_argument("--large", action="store_true", help="ours also at ten times the size")
    parser.add_argument("--milabench", type=Path, help="the program of an installed milabench")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours = Benchbase(Path(sys.executable).with_name("bench"), folder / "ours")
        peers: dict[str, Tool] = {
            "ReFrame": Reframe(_installed_reframe(folder / "venv"), folder / "r")
        }
        if args.milabench:
            peers["milabench"] = Milabench(args.milabench.absolute(), folder / "m")
        header = ["Case", "benchbase", "Plain Python", "Bare voir", *peers]

        def show(row: list[str]) -> None:
            print(f"| {' | '.join(row + [''] * (len(header) - len(row)))} |", flush=True)

        show(header)
        print(f"|{'---|' * len(header)}")
        for row in Sitting(ours, list(peers.values()), args.repeats).rows():
            show(row)
        if args.large:
            for row in Sitting(ours, [], 1).large_rows(10):
                show(row)
        show(Sitting(ours, [], args.repeats).history_row())


if __name__ == "__main__":
    main()
