"""Nights without processes: the nightly's own rules, over results that are made up."""

import json
import random

import msgspec

from benchbase.analysis.metrics import Metric
from benchbase.analysis.snapshots import CodeVersion, Measured, MeasuredContext, Snapshot, Workload
from benchbase.core.records import asdict
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly import series
from benchbase.experiments.nightly.settling import settle
from benchbase.store.ledger import Acceptance, Ledger
from benchbase.store.request import Kind, Request


class Killed(Exception):
    pass


class Site:
    """A site that has nights. `levels` has each benchmark's true speed: None fails, 0 is skipped."""

    def __init__(self, noise=0.001, **levels):
        self.levels = levels or {"a": 100}
        self.noise = noise
        self.chance = random.Random(0)
        self.ledger = Ledger([], [], [])
        self.runs = {}
        self.clock = 0
        self.host = "n1"
        self.hardware = "8 CPUs"
        self.arguments = []
        self.better = "higher"

    def run(self, kind=Kind.RUN, only=None, jobs=3, user="ops", levels=None, **request):
        self.clock += 86400 if kind is Kind.NIGHT else 600
        name = f"{kind}.{self.clock}"
        benchmarks = {}
        for key, level in (self.levels | (levels or {})).items():
            if only is None or key in only:
                values = [(level or 0) * factor for factor in self.jobs(key, jobs)]
                benchmarks[key] = self._measured(level, values, request)
        self.runs[name] = Snapshot(
            name=name,
            path=name,
            started=self.clock,
            complete=True,
            hardware=self.hardware,
            system={"host": self.host},
            score=None,
            software={"s": {"packages": {}}},
            variables={},
            benchmarks=benchmarks,
            warnings=[],
            request=Request(kind=kind, **request),
            user=user,
        )
        return self.runs[name]

    def jobs(self, name, count):
        return [self.chance.gauss(1, self.noise) for _ in range(count)]

    def _measured(self, level, values, request):
        status = {None: Status.FAILED, 0: Status.SKIPPED}.get(level, Status.OK)
        units = "items/s" if level else ""
        metrics = {}
        if level:
            metrics["rate"] = Metric(values, units, self.better, self.clock, gates=True)
        workload = Workload(self.arguments, sizes={}, metric="rate", units=units)
        context = MeasuredContext(CodeVersion(request.get("config")), settings={}, options={})
        return Measured(
            status,
            None,
            metrics,
            level,
            1,
            1,
            1,
            workload,
            context,
            "s",
            hosts={self.host: self.hardware},
        )

    def night(self, before_recheck=lambda: None, min_effect=0.01, **how):
        earlier = dict(self.runs)
        run = self.run(Kind.NIGHT, **how)

        def run_again(suspects):
            before_recheck()
            return self.run(Kind.RECHECK, **how | {"only": suspects, "jobs": 5})

        settled = settle(self.ledger, run, earlier, min_effect, run_again)
        self.ledger = msgspec.convert(json.loads(json.dumps(self.ledger, default=asdict)), Ledger)
        self.last = run
        findings = {name: outcome.finding for name, outcome in settled.items()}
        unchecked = series.unchecked(self.ledger, run, findings)
        self.unchecked = [item.benchmark for item in unchecked]
        return findings

    def accept(self, run, *names):
        acceptance = Acceptance(run.name, run.started, run.hardware, list(names), "why", 0)
        series.accept(self.ledger, run, acceptance)

    def prune(self):
        kept = self.ledger.needed_runs() | set(list(self.runs)[-1:])
        self.runs = {name: run for name, run in self.runs.items() if name in kept}
