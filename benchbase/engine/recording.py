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
from benchbase.core.records import Struct, asdict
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


class Circumstances(Struct, frozen=True, kw_only=True):
    """What surrounds a job, as far as its record and its verdict depend on it."""

    hardware: Hardware
    meta: dict[str, Any]  # the data of milabench's event of that name
    busy: list[str] | None  # what else used the machine, or None for a job that will not start
    server: Server | None
    mpi_fit: MpiFit
    changed_input: Callable[[], str | None]  # says at the end why its data cannot be trusted


class Recording:
    """It listens to the job's supervisor, which calls `started`, `received` and `ended`."""

    def __init__(
        self, writer: RunWriter, trial: Trial, slot: Slot, job: Job, circumstances: Circumstances
    ) -> None:
        writer.begin_attempt(slot.id)
        self.label = trial.label
        self.slot = slot
        self.job = job
        self.record = writer.manifest.jobs[slot.id]
        self.tally = Tally()
        self.value: float | None = None
        self.units = ""
        self._benchmark = trial.benchmark
        self._secrets = writer.secrets
        self._circumstances = circumstances
        self._server = circumstances.server
        self._mode = writer.manifest.request.mode
        self._entry = job_entry(trial, slot)
        self._path = writer.file(slot.id, "data")
        self._notes = _notes_on_crowding(trial, slot, writer.manifest.machine.cpu_count)
        self._files_before = sources.snapshot(job.cwd, sources.result_files(trial.benchmark))
        self._conditions_before: dict[str, Condition] = {}
        if circumstances.busy is not None:  # asking takes a moment, so it is done while no job runs
            self._conditions_before = circumstances.hardware.conditions(slot.devices)
        self._start_fields = self._fields_of_the_start(trial)
        self._workers = WorkerCount(job)
        self._write("config", self._entry)
        self._write("meta", circumstances.meta)

    def _fields_of_the_start(self, trial: Trial) -> dict[str, Any]:
        """Return the fields of the start event that are known before the job starts."""
        fields: dict[str, Any] = {}
        if self._circumstances.busy is not None:
            fields["busy"] = self._circumstances.busy
        if self._mode:
            fields["mode"] = self._mode
        fields["attempt"] = self.record.attempt
        if reader := trial.benchmark.reader:
            fields["reader"] = {"name": find_reader(reader.name).name, "headline": reader.headline}
        if trial.benchmark.mpi:
            nodes = trial.benchmark.nodes
            ranks = nodes * trial.ranks_per_node(self.slot)
            fields["mpi"] = {"nodes": nodes, "ranks": ranks, "fit": self._circumstances.mpi_fit}
        return fields | _stored(self._conditions_before)

    @property
    def wants_stop(self) -> bool:
        return self.tally.stopped or bool(self._server and self._server.failure())

    def progress(self) -> JobProgress:
        rate, units = self.tally.latest_rate or (None, "")
        done = self.tally.progress
        rates_wanted = self._benchmark.voir.get("options", {}).get("stop")
        if rates_wanted and self.tally.rates:
            rates_given = max(series.count for series in self.tally.rates.values())
            done = max(done or 0, min(1, rates_given / rates_wanted))
        return JobProgress(self.slot.id, rate, units, done, self.job.timeout_s, self.tally.stage)

    def _append(self, lines: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(lines)

    def _write(self, kind: str, data: dict[str, Any]) -> None:
        data = events.masked(kind, data, self._secrets)
        self.tally.add([Event(kind, data)])
        self._append(events.encode(kind, data, pipe="data" if kind == "data" else None))

    def started(self) -> None:
        start = {"command": self.job.argv, "time": time.time(), **self._start_fields}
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
        """Judge the job, and write its last event."""
        conditions_after = self._circumstances.hardware.conditions(self.slot.devices)
        usage = self._usage(ending) | _stored(conditions_after)
        self.tally.end = {"status": "ending", **usage}
        values = job_values(self.tally, self._entry)
        verdict = judge(self.tally, values, ending, self.job.timeout_s)
        if verdict.status is Status.OK:
            broken_rule = misplaced_ranks(self.tally) or self._apply_rules()
            values = job_values(self.tally, self._entry)  # now with those of its rules
            verdict = (
                ranks_ran_alone(self.tally)
                or broken_rule
                or impossible_headline(values)
                or untrue_value(values, self.tally)
                or verdict
            )
        verdict = self._in_view_of_its_surroundings(verdict, conditions_after)
        if verdict.status is Status.OK:
            verdict.has_value = values.value is not None
            if values.value:
                self.value, self.units = values.value.value, values.value.units
        elif verdict.status.is_failure and verdict.reason_code is not Reason.SERVICE:
            logs = self._logs_that_may_explain(verdict, gave_a_value=bool(values.value))
            verdict = with_cause(verdict, logs, own_causes(self._benchmark), self.tally.error)
        self._close(verdict, usage)

    def _usage(self, ending: Ending) -> dict[str, Any]:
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
        if self.job.remote:  # what we measured is only its launcher's
            usage |= {"cpu_time": None, "peak_memory": None, **self.tally.own_usage}
        return usage

    def _in_view_of_its_surroundings(
        self, verdict: JobVerdict, conditions_after: dict[str, Condition]
    ) -> JobVerdict:
        """Return a failure instead if its GPUs, its data or its server let it down."""
        if verdict.status is Status.OK:
            verdict = corrupted(self._conditions_before, conditions_after) or verdict
        if verdict.status is Status.OK and (problem := self._circumstances.changed_input()):
            verdict = failed(Reason.NOT_SET_UP, problem)
        if self._server and verdict.status is not Status.INTERRUPTED:
            wait_s = 0.1 if verdict.status is Status.OK else 1
            verdict = self._server.failure(wait_s) or verdict
        return verdict

    def _logs_that_may_explain(self, verdict: JobVerdict, gave_a_value: bool) -> list[str]:
        if verdict.reason_code is Reason.FORBIDDEN_TEXT:
            return [verdict.message or ""]
        if gave_a_value and verdict.reason_code not in _SHOWN_IN_LOGS:
            return []
        return [read_tail(self.job.stderr), read_tail(self.job.stdout)]

    def _apply_rules(self) -> JobVerdict | None:
        """Record what the reader and the rules find, and return the failure if they make one."""
        benchmark, job = self._benchmark, self.job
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
        return self._apply_metric_rules(output)

    def _apply_metric_rules(self, output: rules.Output) -> JobVerdict | None:
        benchmark, mode = self._benchmark, self._mode
        problems: dict[str, sources.RuleError] = {}
        for name, rule in benchmark.metrics.items():
            try:
                self._write("metric", rules.apply_rule(name, rule, output).as_event(name))
            except sources.RuleError as error:
                problems[name] = error
        failures = []
        for name, problem in problems.items():
            text = f"the metric '{name}' {problem}"
            # A cheap mode need not give a metric, unless its rule names that mode.
            absence_is_fine = mode and mode not in benchmark.metrics[name].modes
            if isinstance(problem, rules.NoMatch) and absence_is_fine:
                self._write("message", {"message": f"{text} (in mode {mode})"})
            else:
                failures.append(text)
        if failures:
            return failed(Reason.BAD_METRIC, f"gave no usable metric: {'; '.join(failures)}")
        return None

    def _close(self, verdict: JobVerdict, usage: dict[str, Any]) -> None:
        if verdict.status is not Status.OK:
            verdict.has_value = False
        self._write(
            "end", {"command": self.job.argv, "time": time.time(), **usage, **asdict(verdict)}
        )
        for key, value in asdict(verdict).items():
            setattr(self.record, key, value)


def _notes_on_crowding(trial: Trial, slot: Slot, cpu_count: int) -> list[str]:
    if not trial.benchmark.mpi:
        return []
    ranks = trial.ranks_per_node(slot) * len(trial.slots)
    return [f"{ranks} ranks shared {counted(cpu_count, 'CPU')}"] if ranks > cpu_count else []


def _stored(conditions: dict[str, Condition]) -> dict[str, Any]:
    return {"conditions": msgspec.to_builtins(conditions)} if conditions else {}
