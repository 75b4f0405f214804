"""The only path that runs a benchmark."""

import errno
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from benchbase.core import interrupts
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, read_tail
from benchbase.core.jobs import Status
from benchbase.core.text import counted, last_lines, number
from benchbase.engine.dataset import measure_dataset
from benchbase.engine.jobs import make_job
from benchbase.engine.recording import Recording
from benchbase.engine.setup import Setup, Software
from benchbase.engine.workspace import Workspace
from benchbase.envs.code import commit_of, copy_for_one_job
from benchbase.envs.venv import direct_builds, direct_sources
from benchbase.execution.supervisor import supervise
from benchbase.hardware.noise import disturbances
from benchbase.hardware.sampler import Sampler
from benchbase.metrics.tally import Tally
from benchbase.planning.trials import Trial
from benchbase.store.code import keep_code
from benchbase.store.milabench import meta_event_data
from benchbase.store.writer import RunWriter

_NEARLY_FULL_BYTES = 256 * 1024
StopWhen = Callable[[Tally], bool] | None


class Runner:
    """Runs trials into one run. As a context manager, it records how the run ended."""

    def __init__(
        self, workspace: Workspace, writer: RunWriter, failed_setups: dict[str, str] | None = None
    ) -> None:
        """`failed_setups` says why benchmarks could not be set up elsewhere, so as not to retry."""
        self.workspace, self.writer = workspace, writer
        self.values: dict[str, list[float]] = defaultdict(list)  # of the good jobs, by label
        self._setup = Setup(workspace, failed=failed_setups)
        self._reported: set[PhaseError] = set()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # With the disk full this write may fail too; readers then find the run cut off.
        with interrupts.deferred(), suppress(*([OSError] if kind else [])):
            self.writer.finish("interrupted" if kind else "complete")

    def set_up(self, trials: Sequence[Trial]) -> None:
        """Install and prepare everything first, so that a mistake shows before hours of running."""
        for trial in {trial.label: trial for trial in trials if not trial.skip_reason}.values():
            try:
                with self._setup.ready(trial.benchmark):
                    dataset = measure_dataset(self.workspace, trial.benchmark)
                    self.writer.manifest["benchmarks"][trial.label]["dataset"] = dataset
            except PhaseError as error:
                self._report(error)

    def run(self, trial: Trial, title: str) -> list[Recording]:
        return self.run_together([trial], title)

    def run_together(
        self, trials: Sequence[Trial], title: str, stop_when: StopWhen = None
    ) -> list[Recording]:
        """Run the trials' jobs at once, and again as `retries` allows. Returns the last attempt."""
        if reason := trials[0].skip_reason:
            self.workspace.progress.note(f"{title}: skipped: {reason}")
            return self._not_started(trials, "skipped", reason)
        try:
            with ExitStack() as held:
                for trial in trials:
                    self._record_software(
                        trial, held.enter_context(self._setup.ready(trial.benchmark))
                    )
                recordings = self._attempt(trials, title, stop_when)
                # All of them: a job's speed depends on the jobs that run beside it.
                for retry in range(1, trials[0].benchmark.retries + 1):
                    if any(r.status in ("failed", "timeout") for r in recordings):
                        recordings = self._attempt(trials, f"{title}, retry {retry}", stop_when)
        except PhaseError as error:
            self._report(error)
            return self._not_started(trials, "failed", f"did not run: {error}")
        for recording in recordings:
            if recording.value is not None:
                self.values[recording.label].append(recording.value)
        return recordings

    def _report(self, error: PhaseError) -> None:
        if error not in self._reported:
            self._reported.add(error)
            self.workspace.progress.note(str(error))

    def _record_software(self, trial: Trial, software: Software) -> None:
        manifest = self.writer.manifest
        stored = manifest["benchmarks"][trial.label]
        environment = {
            "python": software.python,
            "packages": software.packages,
            "image": software.image,
        }
        key, code = digest(environment), digest(software.code)
        if (stored.get("environment"), stored.get("code", {}).get("hash")) == (key, code):
            return
        if self.values[trial.label]:
            raise PhaseError(
                f"The code or packages of {trial.label} changed after its first jobs ran, so more "
                "jobs would measure something else. Start a new run."
            )
        definition = trial.benchmark.definition
        dirs, wanted = (
            self.workspace.dirs(trial.benchmark),
            self.workspace.environment(trial.benchmark),
        )
        if wanted:
            keep_code(self.writer.path, code, dirs.code, software.code, self.workspace.secrets)
            stored |= {"index_options": wanted.options, "sources": direct_sources(dirs.venv)}
            stored["builds"] = direct_builds(dirs.venv)
        manifest["environments"][key] = environment
        stored["environment"] = key
        stored["code"] = {
            "hash": code,
            "files": software.code,
            **(commit_of(definition) if definition else {}),
        }
        self.writer.changed()

    def _recordings(self, trials: Sequence[Trial], context: dict[str, Any]) -> list[Recording]:
        meta = meta_event_data(self.workspace.hardware.machine, time.time())
        if mode := self.writer.manifest["request"].get("mode"):
            context = {**context, "mode": mode}
        recordings = []
        for trial in trials:
            code = self.workspace.dirs(trial.benchmark).code
            for slot in trial.slots:
                job = make_job(self.workspace, trial, slot, self.writer.path)
                if self.writer.path in job.cwd.parents and "busy" in context:
                    copy_for_one_job(code, job.cwd)
                recordings.append(Recording(self.writer, trial, slot, job, meta, context))
        return recordings

    def _not_started(
        self, trials: Sequence[Trial], status: Status, message: str
    ) -> list[Recording]:
        recordings = self._recordings(trials, {})
        for recording in recordings:
            recording.job.stderr.write_text(self.workspace.secrets.hide(f"{message}\n"))
            summary = [line for line in message.splitlines() if not line.startswith("  |")]
            recording.not_started(status, " ".join(summary))
        self.writer.changed()
        return recordings

    def _attempt(self, trials: Sequence[Trial], title: str, stop_when: StopWhen) -> list[Recording]:
        workspace, progress = self.workspace, self.workspace.progress
        devices = list(
            dict.fromkeys(d for trial in trials for slot in trial.slots for d in slot.devices)
        )
        recordings = self._recordings(trials, {"busy": disturbances(workspace.hardware, devices)})
        sampler = Sampler(workspace.hardware.vendor, devices)

        def tick() -> None:
            running = [recording for recording in recordings if not recording.verdict]
            if sampler.sample():
                for recording in running:
                    if recording.slot.devices:
                        recording.sampled(sampler.record(recording.slot.devices))
            for recording in running:
                if stop_when and not recording.wants_stop and stop_when(recording.tally):
                    recording.abandon()
            progress.update([recording.progress() for recording in running])
            self.writer.save_if_due()

        self.writer.changed()
        progress.begin(title)
        try:
            supervise([(r.job, r) for r in recordings], workspace.secrets, tick)
        except BaseException:
            progress.end("interrupted")
            raise
        progress.end(_outcome(recordings))
        for failure in [r for r in recordings if r.status in ("failed", "timeout")][:2]:
            progress.note(_explain(failure))
            if shutil.disk_usage(self.writer.path).free < _NEARLY_FULL_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.writer.path))
        self.writer.changed()
        return recordings


def _outcome(recordings: list[Recording]) -> str:
    if bad := [recording for recording in recordings if recording.status != "ok"]:
        share = f" ({len(bad)} of {counted(len(recordings), 'job')})" if len(recordings) > 1 else ""
        return bad[0].status + share
    values = [recording.value for recording in recordings if recording.value is not None]
    if not values:
        return "ok"
    return f"ok, {number(sum(values) / len(values))} {recordings[0].units}".rstrip()


def _explain(failure: Recording) -> str:
    verdict = failure.verdict
    lines = [f"{failure.slot.id} {verdict['message'].rstrip('.')}."]
    if verdict.get("cause"):
        lines.append(f"Cause: {verdict['cause']}. {verdict['remedy']}")
    lines += [f"  | {line}" for line in last_lines(read_tail(failure.job.stderr))]
    return "\n".join([*lines, f"Log: {failure.job.stderr}"])
