"""Tune a benchmark's arguments and variables: search, confirm, remember."""

import re
from collections.abc import Callable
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
from benchbase.metrics.tally import Tally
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
from benchbase.tuning.trials import (
    Parameters,
    TrialOutcome,
    TrialStatus,
    observed,
    ranked,
    search_loop,
)

RECORD = "tuning.json"
_FINALISTS = 3
_BATCH_SIZE = re.compile(r"-*batch[-_]?size")


class Tuning(Struct, frozen=True):
    name: str
    trials: list[TrialOutcome]
    best: TrialOutcome | None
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


class SearchRecord(Struct, frozen=True):
    """A search's trials, from which it resumes and searches on other hardware start."""

    NEVER_SECRET = ("benchmark", "machine")

    benchmark: str
    subject: str
    options: dict[str, Any]
    machine: Machine
    trials: list[TrialOutcome]


def load_record(path: Path) -> SearchRecord:
    return documents.load(
        path, SearchRecord, "That search cannot be resumed or learnt from. Start afresh."
    )


class ParameterTuner:
    def __init__(
        self, bench: Bench, benchmark: Benchmark, sweep: Sweep, space: Space, effort: Effort
    ) -> None:
        self._bench = bench
        self._benchmark = benchmark
        self._sweep = sweep
        self._space = space
        self._effort = effort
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

    def _earlier_trials(self) -> list[TrialOutcome]:
        if not (self._bench.path / RECORD).exists():
            return []
        record = load_record(self._bench.path / RECORD)
        if record.subject != self._subject:
            raise BenchError(
                "Cannot resume: the benchmark's code, arguments or sweep have changed. Start afresh."
            )
        self._bench.machine = record.machine
        return record.trials

    def _save(self, trials: list[TrialOutcome]) -> None:
        options = {
            **self._sweep.model_dump(include={"method", "iterations", "batch"}),
            "seed": self._effort.seed,
            "confirm": self._effort.rounds,
            "min_effect": self._effort.min_effect,
        }
        bench = self._bench
        record = SearchRecord(self._benchmark.name, self._subject, options, bench.machine, trials)
        documents.save(bench.path / RECORD, record, bench.workspace.secrets)

    def _judge(self, result: BenchmarkResult, parameters: Parameters | None = None) -> TrialOutcome:
        return outcome_of(result, parameters or {}, self._sweep.limits, self._sweep.max_variation)

    def _early_stop(self) -> Callable[[Tally], bool] | None:
        """Return a test for a trial that is clearly losing, if the best so far is a rate."""
        best = ranked(self._trials)
        if not best or self._benchmark.metrics or self._benchmark.reader:
            return None
        if best[0].value and best[0].better == "higher":
            return clearly_losing(best[0].value)
        return None

    def _evaluate(self, batch: list[Parameters]) -> list[TrialOutcome]:
        first = len(self._trials) + 1
        variants = [
            with_parameters(self._benchmark, parameters).as_variant(f"t{number}")
            for number, parameters in enumerate(batch, start=first)
        ]
        if len(batch) == 1:
            shown = " ".join(f"{name}={value}" for name, value in batch[0].items())
        else:
            shown = f"and {len(batch) - 1} more"
        title = f"trial {first}/{self._sweep.iterations} {shorten(shown, 100)}"
        devices = self._bench.one_device_each(len(batch)) if self._batch > 1 else None
        results = self._bench.measure(variants, title, devices, self._early_stop())
        if not results[0].was_set_up or results[0].status is Status.SKIPPED:
            message = results[0].jobs[0].verdict.message
            raise PhaseError(f"{self._benchmark.name} cannot be tuned: {message}")
        outcomes = [
            self._judge(result, parameters)
            for result, parameters in zip(results, batch, strict=True)
        ]
        self._save(self._trials + outcomes)
        return outcomes

    def _trials_elsewhere(self) -> list[TrialOutcome]:
        """Return the trials of this base's latest search of the benchmark on other hardware."""
        for run in reversed(list_runs(self._bench.workspace.base.runs)):
            with suppress(BenchError):  # most runs are no search
                record = load_record(run / RECORD)
                there = record.machine.describe()
                is_elsewhere = there != self._bench.machine.describe()
                if record.benchmark == self._benchmark.name and is_elsewhere:
                    self._progress.note(f"Starting from the trials of {run.name}, on {there}")
                    return record.trials
        return []

    def tune(self) -> Tuning:
        self._search()
        self._remember_largest_batch()
        return self._confirm_and_remember()

    def _search(self) -> None:
        self._save(self._trials)
        elsewhere = self._effort.elsewhere
        if elsewhere is None and self._sweep.method == "model":
            elsewhere = self._trials_elsewhere()
        borrowed = observed(self._space, elsewhere or [])
        search_loop(
            self._space,
            make_search(self._sweep.method, self._space, self._effort.seed, borrowed),
            self._evaluate,
            self._trials,
            self._sweep.iterations,
            batch=self._batch,
            budget_s=self._effort.budget_s,
        )

    def _confirm_and_remember(self) -> Tuning:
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
        if stored:
            contenders[STORED] = with_parameters(self._benchmark, stored.settings)
        contenders[DEFAULT] = self._benchmark
        confirmation = confirm(
            self._bench, contenders, self._judge, self._effort, one_device=self._batch > 1
        )
        if confirmation.winner is None:
            return Tuning(self._benchmark.name, self._trials, None, confirmation)
        best = replace(finalists[confirmation.winner], value=confirmation.mean(confirmation.winner))
        kept = confirmation.is_better and remember(
            self._bench,
            self._benchmark,
            PARAMETERS,
            best.parameters,
            confirmation.gain or 1,
            replaces=lambda old: old == stored,
        )
        return Tuning(self._benchmark.name, self._trials, best, confirmation, kept)

    def _remember_largest_batch(self) -> None:
        """Store the largest batch that worked, if a larger one ran out of memory."""
        names = [name for name in self._space.axes if _BATCH_SIZE.fullmatch(name.lower())]
        if not names:
            return
        fitting = []
        out_of_memory = []
        for trial in self._trials:
            size = str(trial.parameters.get(names[0]))
            if size.isdecimal() and trial.value is not None:
                fitting.append(int(size))
            if size.isdecimal() and trial.status is TrialStatus.OUT_OF_MEMORY:
                out_of_memory.append(int(size))
        largest = max(fitting, default=0)
        # The end of a list of sizes is no limit.
        if 0 < largest < max(out_of_memory, default=0):
            remember(
                self._bench,
                self._benchmark,
                LARGEST_BATCH,
                {names[0]: str(largest)},
                gain=1,
                replaces=lambda old: old.batch_size < largest,
            )
