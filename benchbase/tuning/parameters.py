"""Tune a benchmark's arguments and variables: search, confirm, remember."""

import random
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import digest
from benchbase.core.machine import Machine
from benchbase.core.records import Struct, replace
from benchbase.core.text import shorten
from benchbase.core.verdicts import Status
from benchbase.engine.tuned import code_key, context_of, stored_for, with_parameters
from benchbase.experiments.bench import Bench
from benchbase.store import documents
from benchbase.store.reader import list_runs
from benchbase.store.tuned import LARGEST_BATCH, PARAMETERS
from benchbase.suite.model import Benchmark
from benchbase.suite.sweep import Sweep
from benchbase.tuning.confirm import DEFAULT, STORED, Confirmation, confirm
from benchbase.tuning.judging import clearly_losing, outcome_of
from benchbase.tuning.remembering import Effort, on_bench, remember
from benchbase.tuning.search import make_search
from benchbase.tuning.space import Space
from benchbase.tuning.trials import Outcome, Parameters, TrialStatus, observed, ranked, search_loop

RECORD = "tuning.json"
_FINALISTS = 3


class Tuning(Struct, frozen=True):
    name: str
    trials: list[Outcome]
    best: Outcome | None
    confirmation: Confirmation | None = None
    stored: bool = False
    run: str | None = None  # a replay has none

    @property
    def best_number(self) -> int | None:
        """Return the place of the best among the trials, counted from 1."""
        for number, trial in enumerate(self.trials, start=1):
            if self.best and trial.parameters == self.best.parameters:
                return number
        return None

    @property
    def is_no_gain(self) -> bool:
        return bool(self.confirmation and not self.confirmation.is_better)


class Record(Struct, frozen=True):
    """From which a search resumes, and searches on other hardware start."""

    NEVER_SECRET = ("benchmark", "machine")

    benchmark: str
    subject: str
    options: dict[str, Any]
    machine: Machine
    trials: list[Outcome]


def load_record(path: Path) -> Record:
    return documents.load(
        path, Record, "That search cannot be resumed or learnt from. Start afresh."
    )


class ParameterTuner:
    def __init__(
        self, bench: Bench, benchmark: Benchmark, sweep: Sweep, space: Space, effort: Effort
    ) -> None:
        self._bench, self._benchmark, self._effort = bench, benchmark, effort
        self._sweep, self._space = sweep, space
        self._progress = bench.workspace.progress
        self._batch = min(sweep.batch, bench.most_at_once() or sweep.batch)
        if self._batch < sweep.batch:
            self._progress.warn(
                f"Running {self._batch} at a time, not {sweep.batch}: two trials never share a device."
            )
        subject = [
            code_key(bench.workspace, benchmark),
            context_of(bench.workspace, benchmark, space.axes),
        ]
        self._subject = digest(
            [*subject, sweep.model_dump(mode="json", include={"parameters", "constraints"})]
        )
        self._trials = self._earlier_trials()

    def _earlier_trials(self) -> list[Outcome]:
        if not (self._bench.path / RECORD).exists():
            return []
        record = load_record(self._bench.path / RECORD)
        if record.subject != self._subject:
            raise BenchError(
                "Cannot resume: the benchmark's code, arguments or sweep have changed. Start afresh."
            )
        self._bench.machine = record.machine
        return record.trials

    def _save(self, trials: list[Outcome]) -> None:
        options = {
            **self._sweep.model_dump(include={"method", "iterations", "batch"}),
            "seed": self._effort.seed,
            "confirm": self._effort.rounds,
            "min_effect": self._effort.min_effect,
        }
        bench = self._bench
        record = Record(self._benchmark.name, self._subject, options, bench.machine, trials)
        documents.save(bench.path / RECORD, record, bench.workspace.secrets)

    def _judge(self, result: BenchmarkResult, parameters: Parameters | None = None) -> Outcome:
        return outcome_of(result, parameters or {}, self._sweep.limits, self._sweep.max_variation)

    def _evaluate(self, batch: list[Parameters]) -> list[Outcome]:
        first = len(self._trials) + 1
        variants = [
            with_parameters(self._benchmark, p).as_variant(f"t{n}")
            for n, p in enumerate(batch, start=first)
        ]
        best = next(iter(ranked(self._trials)), None)
        by_rate = (
            best
            and best.value
            and best.better == "higher"
            and not (self._benchmark.metrics or self._benchmark.reader)
        )
        stop_when = clearly_losing(best.value or 0) if best and by_rate else None
        shown = (
            " ".join(f"{name}={value}" for name, value in batch[0].items())
            if len(batch) == 1
            else f"and {len(batch) - 1} more"
        )
        title = f"trial {first}/{self._sweep.iterations} {shorten(shown, 100)}"
        results = self._bench.measure(
            variants,
            title,
            self._bench.one_device_each(len(batch)) if self._batch > 1 else None,
            stop_when,
        )
        if not results[0].was_set_up or results[0].status is Status.SKIPPED:
            message = results[0].jobs[0].verdict.message
            raise PhaseError(f"{self._benchmark.name} cannot be tuned: {message}")
        outcomes = [
            self._judge(result, parameters)
            for result, parameters in zip(results, batch, strict=True)
        ]
        self._save(self._trials + outcomes)
        return outcomes

    def _trials_elsewhere(self) -> list[Outcome]:
        """The latest search of this benchmark on other hardware, if its run is in this base."""
        for run in reversed(list_runs(self._bench.workspace.base.runs)):
            with suppress(BenchError):  # most runs are no search
                record, here = load_record(run / RECORD), self._bench.machine.describe()
                if record.benchmark == self._benchmark.name and record.machine.describe() != here:
                    there = record.machine.describe()
                    self._progress.note(f"Starting from the trials of {run.name}, on {there}")
                    return record.trials
        return []

    def tune(self) -> Tuning:
        sweep, effort, space = self._sweep, self._effort, self._space
        self._save(self._trials)
        elsewhere = (
            self._trials_elsewhere()
            if effort.elsewhere is None and sweep.method == "model"
            else effort.elsewhere
        )
        search = make_search(sweep.method, space, effort.seed, observed(space, elsewhere or []))
        search_loop(
            space,
            search,
            self._evaluate,
            self._trials,
            sweep.iterations,
            self._batch,
            effort.budget_s,
        )
        self._remember_largest_batch()
        finalists = {
            f"t{self._trials.index(trial) + 1}": trial
            for trial in ranked(self._trials)[:_FINALISTS]
        }
        if not finalists:
            return Tuning(self._benchmark.name, self._trials, None)
        stored = stored_for(on_bench(self._bench), self._benchmark, PARAMETERS)[0]
        contenders = {
            name: with_parameters(self._benchmark, trial.parameters)
            for name, trial in finalists.items()
        }
        contenders |= {STORED: with_parameters(self._benchmark, stored.settings)} if stored else {}
        contenders[DEFAULT] = self._benchmark
        found = confirm(
            self._bench,
            contenders,
            self._judge,
            effort.rounds,
            effort.min_effect,
            random.Random(effort.seed),
            self._batch > 1,
        )
        if found.winner is None:
            return Tuning(self._benchmark.name, self._trials, None, found)
        best = replace(finalists[found.winner], value=found.mean(found.winner))
        kept = found.is_better and remember(
            self._bench,
            self._benchmark,
            PARAMETERS,
            best.parameters,
            found.gain or 1,
            lambda old: old == stored,
        )
        return Tuning(self._benchmark.name, self._trials, best, found, kept)

    def _remember_largest_batch(self) -> None:
        """Only where a larger one ran out of memory: the end of a list is no limit."""
        names = (
            name for name in self._space.axes if re.fullmatch(r"-*batch[-_]?size", name.lower())
        )
        name = next(names, "")
        sized = [
            (int(size), t)
            for t in self._trials
            if (size := str(t.parameters.get(name))).isdecimal()
        ]
        largest = max((size for size, trial in sized if trial.value is not None), default=0)
        if any(
            size > largest > 0 and trial.status is TrialStatus.OUT_OF_MEMORY
            for size, trial in sized
        ):
            remember(
                self._bench,
                self._benchmark,
                LARGEST_BATCH,
                {name: str(largest)},
                1,
                lambda old: old.batch_size < largest,
            )
