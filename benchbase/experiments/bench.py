"""An experiment's run, to which trials are added as they are chosen, on any backend."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchbase.analysis.changes import Change
from benchbase.analysis.profiles import Shift, shift_between
from benchbase.analysis.results import BenchmarkResult
from benchbase.backends.backend import Batch
from benchbase.backends.choice import backend_of
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.machine import Device
from benchbase.core.records import replace
from benchbase.engine.run import held_run
from benchbase.engine.runner import Runner
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.metrics.tally import Tally
from benchbase.store.manifest import State, new_manifest
from benchbase.store.profiles import load_profile
from benchbase.store.request import Kind, Profiler, Request
from benchbase.suite.model import Benchmark


class OutOfTime(PhaseError):
    pass


class Bench:
    """The place where an experiment measures."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self._runner = runner
        self.request = request
        self.backend = backend_of(request)
        self.workspace = runner.home
        self.path = runner.writer.path
        self.machine = runner.home.hardware.machine  # where the latest batch ran
        self.first_device = 0
        self.deadline = math.inf  # after which it starts no batch, by time.monotonic

    def most_at_once(self) -> int | None:
        return max(1, len(self.machine.devices)) if self.backend.is_this_machine else None

    def one_device_each(self, count: int) -> list[tuple[Device, ...]]:
        positions = range(self.first_device, self.first_device + count)
        return [self.machine.devices[position : position + 1] for position in positions]

    def run(self, batch: Batch, profile: Profiler | None = None) -> list[BenchmarkResult]:
        if time.monotonic() > self.deadline:
            raise OutOfTime(f"Its time ran out. {self.path.name} has what it measured.")
        request = replace(self.request, profile=profile)
        results, machine = self.backend.measure(self._runner, request, batch)
        if machine.cpu:  # it is unknown where no job started
            self.machine = machine
        return results

    def profile(
        self, sides: Sequence[Candidate], change: Change, profiler: Profiler
    ) -> Shift | None:
        """Return where the time went in a change that was measured between two sides."""
        named = [
            Candidate(side.workspace, side.benchmark.as_variant(label))
            for side, label in zip(sides, ("before", "after"), strict=True)
        ]
        results = self.run(Batch(named, "profile", in_turn=True), profiler)
        before, after = (load_profile(result.jobs[0].log.parent, result.name) for result in results)
        return shift_between(before, after, change)

    def measure(
        self,
        variants: Sequence[Benchmark],
        title: str,
        devices: Sequence[tuple[Device, ...]] | None = None,
        stop_when: Callable[[Tally], bool] | None = None,
    ) -> list[BenchmarkResult]:
        """Run one trial of each variant, all at once."""
        candidates = [Candidate(self.workspace, variant) for variant in variants]
        return self.run(
            Batch(candidates, title, in_turn=False, devices=devices, stop_when=stop_when)
        )

    def measure_in_turn(
        self, variants: Sequence[Benchmark], title: str, one_device: bool = False
    ) -> list[BenchmarkResult]:
        candidates = [Candidate(self.workspace, variant) for variant in variants]
        devices = self.one_device_each(1) * len(variants) if one_device else None
        return self.run(Batch(candidates, title, in_turn=True, devices=devices))


@contextmanager
def open_bench(home: Workspace, path: Path, request: Request) -> Iterator[Bench]:
    """Start an experiment's run, or go on with the one that is at `path`."""
    request = replace(request, kind=Kind.EXPERIMENT)
    machine = home.hardware.machine
    fresh = None if path.exists() else new_manifest(path.name, request, machine)
    with held_run(home, path, fresh) as writer:
        if writer.manifest.machine.describe() != machine.describe():
            raise BenchError(f"Cannot resume {path.name} on other hardware. Start afresh.")
        writer.manifest.state = State.RUNNING
        writer.manifest.request = request
        with Runner(home, writer) as runner:
            writer.save()
            yield Bench(runner, request)
