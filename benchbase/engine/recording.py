"""One attempt at one job: its .data file as it goes, and its verdict at the end."""

import os
import time
from typing import Any

from benchbase.core.files import read_tail
from benchbase.core.jobs import Ending, Event, Job, Status
from benchbase.core.progress import JobProgress
from benchbase.engine.prepare import own_causes
from benchbase.metrics import rules, sources
from benchbase.metrics.causes import find_cause
from benchbase.metrics.tally import Tally
from benchbase.metrics.values import job_values
from benchbase.metrics.verdict import impossible_headline, judge
from benchbase.planning.launch import job_entry
from benchbase.planning.trials import Slot, Trial
from benchbase.planning.variables import inherited_variables
from benchbase.store import events
from benchbase.store.writer import RunWriter


class Recording:
    def __init__(
        self,
        writer: RunWriter,
        trial: Trial,
        slot: Slot,
        job: Job,
        meta: dict[str, Any],
        context: dict[str, Any],
    ) -> None:
        """`context` goes into the start event."""
        writer.begin_attempt(slot.id)
        self.label, self.slot, self.job = trial.label, slot, job
        self._benchmark, self._secrets = trial.benchmark, writer.secrets
        self._record = writer.manifest["jobs"][slot.id]
        self._entry = job_entry(trial, slot)
        self._context = {**context, "attempt": self._record["attempt"]}
        self._path = writer.file(slot.id, "data")
        self._files_before = sources.snapshot(job.cwd, trial.benchmark.metrics)
        self.tally = Tally()
        self.verdict: dict[str, Any] = {}
        self.value: float | None = None
        self.units = ""
        self._write_own(("config", self._entry), ("meta", meta))

    @property
    def wants_stop(self) -> bool:
        return self.tally.stopped

    @property
    def status(self) -> Status:
        status: Status = self.verdict["status"]
        return status

    def progress(self) -> JobProgress:
        rate, units = self.tally.latest_rate or (None, "")
        done = self.tally.progress
        if (stop := self._benchmark.voir.get("options", {}).get("stop")) and self.tally.rates:
            done = max(done or 0, min(1, max(s.count for s in self.tally.rates.values()) / stop))
        return JobProgress(self.slot.id, rate, units, done, self.job.timeout_s)

    def _append(self, lines: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(lines)

    def _write_own(self, *kinds_and_data: tuple[str, dict[str, Any]]) -> None:
        batch: list[Event] = [
            {
                "event": kind,
                "data": self._secrets.hide(data),
                "pipe": "data" if kind == "data" else None,
            }
            for kind, data in kinds_and_data
        ]
        self.tally.add(batch)
        self._append(b"".join(map(events.encode, batch)))

    def started(self) -> None:
        start = {"command": self.job.argv, "time": time.time(), **self._context}
        start["variables"] = inherited_variables(os.environ, self.job.env, self._benchmark.env)
        self._write_own(("start", start))

    def received(self, rank: int, records: list[bytes]) -> None:
        batch, lines = events.from_records(records, rank, time.time())
        self.tally.add(batch)
        masked = self._secrets.stream()
        self._append(masked.feed(lines) + masked.finish())

    def sampled(self, data: dict[str, Any]) -> None:
        self._write_own(("data", data))

    def abandon(self) -> None:
        self._write_own(("stop", {"abandoned": True}))

    def not_started(self, status: Status, message: str) -> None:
        self.started()
        self._close({"status": status, "message": message}, {"return_code": 1})

    def ended(self, ending: Ending) -> None:
        usage = {
            "return_code": ending.return_code,
            "launched": ending.launched,
            "wall_time": ending.wall_time_s,
            "cpu_time": ending.cpu_time_s,
            "peak_memory": ending.peak_memory_bytes,
            "start_up": {"wall_time": ending.start_up_s, "cpu_time": ending.start_up_cpu_s},
        }
        if self.job.remote:
            usage |= {"cpu_time": None, "peak_memory": None, **self.tally.own_usage}
        self.tally.end = {"status": "ending", **usage}
        values = job_values(self.tally, self._entry)
        status, message = judge(self.tally, values, ending, self.job.timeout_s)
        if status == "ok" and (message := self._apply_rules()):
            status = "failed"
        values = job_values(self.tally, self._entry)
        if status == "ok" and (message := impossible_headline(values)):
            status = "failed"
        verdict: dict[str, Any] = {"status": status, "message": message}
        if status == "ok":
            measure = values.value
            self.value, self.units = (measure.value, measure.units) if measure else (None, "")
            verdict["has_value"] = measure is not None
        elif status in ("failed", "timeout"):
            causes = own_causes(self._benchmark)
            # The exception first: a log also holds warnings that did no harm.
            texts = (self.tally.error or "", read_tail(self.job.stderr), read_tail(self.job.stdout))
            if known := next(filter(None, (find_cause(text, causes) for text in texts)), None):
                verdict.update(cause=known.cause, remedy=known.remedy)
        self._close(verdict, usage)

    def _apply_rules(self) -> str | None:
        """Record what the `metrics` rules find. Returns why the job fails, if a rule makes it."""
        benchmark, job, mode = self._benchmark, self.job, self._context.get("mode")
        output = rules.Output(
            self.tally,
            job.stdout,
            job.stderr,
            job.cwd,
            self._files_before,
            lambda: events.read_events(self._path, warn=lambda _: None),
        )
        if forbidden := rules.forbidden_text(benchmark.fail_on, output):
            return forbidden
        problems: dict[str, sources.RuleError] = {}
        for name, rule in benchmark.metrics.items():
            try:
                self._write_own(("metric", rules.apply_rule(name, rule, output).as_event(name)))
            except sources.RuleError as error:
                problems[name] = error
        failures = []
        for name, problem in problems.items():
            rule, text = benchmark.metrics[name], f"the metric '{name}' {problem}"
            # A cheap mode need not give a metric, unless its rule names that mode.
            absence_is_fine = mode and mode not in rule.modes
            if isinstance(problem, rules.NoMatch) and absence_is_fine:
                self._write_own(("message", {"message": f"{text} (in mode {mode})"}))
            else:
                failures.append(text)
        return f"gave no usable metric: {'; '.join(failures)}" if failures else None

    def _close(self, verdict: dict[str, Any], usage: dict[str, Any]) -> None:
        self.verdict = self._secrets.hide(verdict)
        self._write_own(
            ("end", {"command": self.job.argv, "time": time.time(), **usage, **verdict})
        )
        self._record.update({"cause": None, "remedy": None, **self.verdict})
