"""One attempt at one job: its .data file as it goes, and its verdict at the end."""

import os
import time
from collections.abc import Callable
from typing import Any

import msgspec

from benchbase.core.events import Event
from benchbase.core.files import read_tail
from benchbase.core.jobs import Ending, Job
from benchbase.core.machine import Condition
from benchbase.core.progress import JobProgress
from benchbase.core.records import asdict
from benchbase.core.text import counted
from benchbase.core.verdicts import JobVerdict, Reason, Status, failed
from benchbase.engine.job_folders import as_installed
from benchbase.engine.prepare import own_causes
from benchbase.engine.service import Server
from benchbase.engine.workers import WorkerCount
from benchbase.hardware.inventory import Hardware
from benchbase.metrics import rules, sources
from benchbase.metrics.causes import with_cause
from benchbase.metrics.readers import find_reader
from benchbase.metrics.reading import stored_reading
from benchbase.metrics.tally import Tally
from benchbase.metrics.values import job_values
from benchbase.metrics.verdict import (
    MpiFit,
    corrupted,
    impossible_headline,
    judge,
    misplaced_ranks,
    ranks_ran_alone,
    untrue_value,
)
from benchbase.planning.launch import job_entry
from benchbase.planning.trials import Slot, Trial
from benchbase.planning.variables import as_restored, inherited_variables
from benchbase.store import events
from benchbase.store.writer import RunWriter

# A job that came to a value and failed in another way survived all that its logs show.
_SHOWN_IN_LOGS = (Reason.CRASHED, Reason.KILLED, Reason.TIME_LIMIT, Reason.NO_METRIC)


class Recording:
    def __init__(
        self,
        writer: RunWriter,
        trial: Trial,
        slot: Slot,
        job: Job,
        meta: dict[str, Any],
        context: dict[str, Any],
        hardware: Hardware,
        server: Server | None = None,
        fit: MpiFit = MpiFit.UNKNOWN,
        changed_input: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`context` goes into the start event. `changed_input` is asked when the job has ended."""
        writer.begin_attempt(slot.id)
        self.label, self.slot, self.job = trial.label, slot, job
        self._benchmark, self._secrets = trial.benchmark, writer.secrets
        self.record = writer.manifest.jobs[slot.id]
        self._entry = job_entry(trial, slot)
        self._context = {**context, "attempt": self.record.attempt}
        self._hardware = hardware
        self._server, self._notes = server, list[str]()
        if reader := trial.benchmark.reader:
            self._context["reader"] = {
                "name": find_reader(reader.name).name,
                "headline": reader.headline,
            }
        if trial.benchmark.mpi:
            per_node, nodes = trial.ranks_per_node(slot), trial.benchmark.nodes
            self._context["mpi"] = {"nodes": nodes, "ranks": nodes * per_node, "fit": fit}
            ranks, cpus = per_node * len(trial.slots), writer.manifest.machine.cpu_count
            self._notes += [f"{ranks} ranks shared {counted(cpus, 'CPU')}"] if ranks > cpus else []
        self._path = writer.file(slot.id, "data")
        self._changed_input = changed_input
        self._files_before = sources.snapshot(job.cwd, sources.result_files(trial.benchmark))
        # Now, while no job runs: asking takes a moment.
        self._before = hardware.conditions(slot.devices) if "busy" in context else {}
        self._context |= _stored(self._before)
        self.tally = Tally()
        self._workers = WorkerCount(job)
        self.value: float | None = None
        self.units = ""
        self._write("config", self._entry)
        self._write("meta", meta)

    @property
    def wants_stop(self) -> bool:
        return self.tally.stopped or bool(self._server and self._server.failure())

    def progress(self) -> JobProgress:
        rate, units = self.tally.latest_rate or (None, "")
        done = self.tally.progress
        if (stop := self._benchmark.voir.get("options", {}).get("stop")) and self.tally.rates:
            done = max(done or 0, min(1, max(s.count for s in self.tally.rates.values()) / stop))
        return JobProgress(self.slot.id, rate, units, done, self.job.timeout_s, self.tally.stage)

    def _append(self, lines: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(lines)

    def _write(self, kind: str, data: dict[str, Any]) -> None:
        data = events.masked(kind, data, self._secrets)
        self.tally.add([Event(kind, data)])
        self._append(events.encode(kind, data, pipe="data" if kind == "data" else None))

    def started(self) -> None:
        start = {"command": self.job.argv, "time": time.time(), **self._context}
        caller = as_restored(os.environ, self._benchmark)
        start["variables"] = inherited_variables(caller, self.job.env, self._benchmark.env)
        self._write("start", start)
        for note in self._notes:
            self._write("message", {"message": note})

    def received(self, rank: int, records: list[bytes]) -> None:
        batch, lines = events.from_records(records, rank, time.time())
        self.tally.add(batch)
        self._append(events.masked_lines(lines, self._secrets))

    def count_workers(self) -> None:
        timed_s = max((series.timed_s for series in self.tally.rates.values()), default=0)
        self._workers.update(timed_s)

    def sampled(self, data: dict[str, Any]) -> None:
        self._write("data", data)

    def abandon(self) -> None:
        self._write("stop", {"abandoned": True})

    def not_started(self, verdict: JobVerdict) -> None:
        self.started()
        self._close(verdict, {"return_code": 1})

    def ended(self, ending: Ending) -> None:
        usage: dict[str, Any] = {
            "return_code": ending.return_code,
            "launched": ending.launched,
            "wall_time": ending.wall_time_s,
            "cpu_time": ending.cpu_time_s,
            "peak_memory": ending.peak_memory_bytes,
            "start_up": {"wall_time": ending.start_up_s, "cpu_time": ending.start_up_cpu_s},
        }
        if any(series.timed_s for series in self.tally.rates.values()):
            usage["workers"] = self._workers.most
        if self.job.remote:
            usage |= {"cpu_time": None, "peak_memory": None, **self.tally.own_usage}
        after = self._hardware.conditions(self.slot.devices)
        usage |= _stored(after)
        self.tally.end = {"status": "ending", **usage}
        values = job_values(self.tally, self._entry)
        verdict = judge(self.tally, values, ending, self.job.timeout_s)
        if verdict.status is Status.OK:
            broken_rule = misplaced_ranks(self.tally) or self._apply_rules()
            values = job_values(self.tally, self._entry)
            verdict = (
                ranks_ran_alone(self.tally)
                or broken_rule
                or impossible_headline(values)
                or untrue_value(values, self.tally)
                or verdict
            )
        if verdict.status is Status.OK:
            verdict = corrupted(self._before, after) or verdict
        if verdict.status is Status.OK and (problem := self._changed_input()):
            verdict = failed(Reason.NOT_SET_UP, problem)
        if self._server and verdict.status is not Status.INTERRUPTED:
            verdict = self._server.failure(0.1 if verdict.status is Status.OK else 1) or verdict
        if verdict.status is Status.OK:
            measure, verdict.has_value = values.value, values.value is not None
            self.value, self.units = (measure.value, measure.units) if measure else (None, "")
        elif verdict.status.is_failure and verdict.reason_code is not Reason.SERVICE:
            logs = [read_tail(self.job.stderr), read_tail(self.job.stdout)]
            if verdict.reason_code is Reason.FORBIDDEN_TEXT:
                logs = [verdict.message or ""]
            elif values.value and verdict.reason_code not in _SHOWN_IN_LOGS:
                logs = []
            verdict = with_cause(verdict, logs, own_causes(self._benchmark), self.tally.error)
        self._close(verdict, usage)

    def _apply_rules(self) -> JobVerdict | None:
        """Record what the reader and the rules find. Returns the failure, if they make one."""
        benchmark, job, mode = self._benchmark, self.job, self._context.get("mode")
        folder = job.env.get("BENCHBASE_DIR_CODE", "")
        output = rules.Output(
            self.tally,
            job.stdout,
            job.stderr,
            job.cwd,
            self._files_before,
            lambda: events.read_events(self._path, warn=lambda _: None),
            lambda text: self._secrets.hide(as_installed(text, folder)),
        )
        if forbidden := rules.forbidden_text(benchmark.fail_on, output):
            return failed(Reason.FORBIDDEN_TEXT, forbidden)
        if benchmark.reader:
            try:
                self._write("reading", stored_reading(rules.apply_reader(benchmark.reader, output)))
            except sources.RuleError as error:
                return failed(Reason.BAD_METRIC, f"gave no usable result: {error}")
        problems: dict[str, sources.RuleError] = {}
        for name, rule in benchmark.metrics.items():
            try:
                self._write("metric", rules.apply_rule(name, rule, output).as_event(name))
            except sources.RuleError as error:
                problems[name] = error
        failures = []
        for name, problem in problems.items():
            rule, text = benchmark.metrics[name], f"the metric '{name}' {problem}"
            # A cheap mode need not give a metric, unless its rule names that mode.
            absence_is_fine = mode and mode not in rule.modes
            if isinstance(problem, rules.NoMatch) and absence_is_fine:
                self._write("message", {"message": f"{text} (in mode {mode})"})
            else:
                failures.append(text)
        message = f"gave no usable metric: {'; '.join(failures)}"
        return failed(Reason.BAD_METRIC, message) if failures else None

    def _close(self, verdict: JobVerdict, usage: dict[str, Any]) -> None:
        verdict.has_value &= verdict.status is Status.OK
        self._write(
            "end", {"command": self.job.argv, "time": time.time(), **usage, **asdict(verdict)}
        )
        for key, value in asdict(verdict).items():
            setattr(self.record, key, value)


def _stored(conditions: dict[str, Condition]) -> dict[str, Any]:
    return {"conditions": msgspec.to_builtins(conditions)} if conditions else {}
