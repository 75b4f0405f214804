"""The only path that runs a benchmark."""

import errno
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from benchbase.core import interrupts
from benchbase.core.errors import PhaseError
from benchbase.core.files import digest, read_tail
from benchbase.core.folder_copy import FolderCopy
from benchbase.core.records import asdict, replace
from benchbase.core.text import counted, last_lines, number
from benchbase.core.verdicts import JobVerdict, Reason, Status, failed
from benchbase.engine.allocation import with_features
from benchbase.engine.dataset import measure_dataset, prepared_fingerprint
from benchbase.engine.job_folders import JobFolders
from benchbase.engine.jobs import make_job
from benchbase.engine.kept_projects import keep_projects
from benchbase.engine.mpi_libraries import mpi_fit
from benchbase.engine.prepare import overwritten_data
from benchbase.engine.recording import Circumstances, Recording
from benchbase.engine.service import Server
from benchbase.engine.setup import Ready, Setup
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.envs.repository import commit_of
from benchbase.envs.venv import builds, direct_sources
from benchbase.execution.supervisor import supervise
from benchbase.hardware.noise import disturbances
from benchbase.hardware.sampler import Sampler
from benchbase.metrics.sources import result_files
from benchbase.metrics.tally import Tally
from benchbase.metrics.verdict import MpiFit
from benchbase.planning.trials import Trial, reuses_its_server
from benchbase.store.bundle import kept_in_place
from benchbase.store.code import keep_code
from benchbase.store.manifest import CodeRecord, State
from benchbase.store.milabench import meta_event_data
from benchbase.store.writer import RunWriter

_NEARLY_FULL_BYTES = 256 * 1024
_MOST_EXPLAINED = 2  # of the jobs that fail at once
StopWhen = Callable[[Tally], bool] | None
Folders = Mapping[str, FolderCopy]  # by job


class Runner:
    """Runs trials into one run. As a context manager, it records how the run ended."""

    def __init__(
        self,
        home: Workspace,
        writer: RunWriter,
        values: dict[str, list[float]] | None = None,
        failed_setups: dict[str, str] | None = None,
    ) -> None:
        """`failed_setups` says why benchmarks could not be set up elsewhere, so as not to retry."""
        self.home = home
        self.writer = writer
        self._failed_setups = failed_setups
        self.values = defaultdict(list, values or {})  # of the good jobs, by label
        self.wall_s: dict[str, float] = {}  # of the latest trial, by label
        self._setups: dict[str, Setup] = {}  # by label
        self._reported: set[PhaseError] = set()
        self._servers: dict[str, Server] = {}  # by label
        self._folders = JobFolders(writer.path)
        self._held = ExitStack()

    def __enter__(self) -> "Runner":
        self._held.enter_context(kept_in_place(self.home))  # also between its trials
        self._held.callback(self._folders.close)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._held, interrupts.deferred():
            try:
                self._stop_servers()
                self.writer.finish(State.INTERRUPTED if kind else State.COMPLETE)
            except OSError:
                # With the disk full this write fails too. Readers then find the run cut off.
                if kind is None:
                    raise

    def beside(self, writer: RunWriter) -> "Runner":
        """Return a runner for another run, which reuses what this one has set up."""
        self._stop_servers()
        self._folders.close()
        other = Runner(self.home, writer, failed_setups=self._failed_setups)
        other._setups = dict(self._setups)
        return other

    def add(self, candidates: Sequence[Candidate], trials: Sequence[Trial]) -> None:
        """Enter trials of these candidates into the run's plan."""
        by_workspace = {id(setup.workspace): setup for setup in self._setups.values()}
        for workspace, benchmark in candidates:
            if id(workspace) not in by_workspace:
                by_workspace[id(workspace)] = Setup(workspace, failed=self._failed_setups)
            self._setups[benchmark.label] = by_workspace[id(workspace)]
            self.writer.manifest.machine = with_features(self.writer.manifest.machine, benchmark)
        add_to_manifest(self.writer.manifest, candidates, trials)
        self.writer.changed()

    def set_up(self, trials: Sequence[Trial]) -> None:
        """Install and prepare everything first, so that a mistake shows before hours of running."""
        benchmarks = {trial.label: trial.benchmark for trial in trials if not trial.skip_reason}
        for label, benchmark in benchmarks.items():
            setup = self._setups[label]
            record = self.writer.manifest.benchmarks[label]
            try:
                with setup.ready(benchmark):
                    record.dataset = measure_dataset(setup.workspace, benchmark)
                    record.prepared = prepared_fingerprint(setup.workspace, benchmark)
            except PhaseError as error:
                self._report(error)

    def run(
        self, trials: Sequence[Trial], title: str, stop_when: StopWhen = None
    ) -> list[Recording]:
        """Run the trials' jobs at once, and again as `retries` allows. Return the last attempt."""
        self._stop_servers(but_those_of=trials)
        if reason := trials[0].skip_reason:
            self.home.progress.note(f"{title}: skipped: {reason}")
            return self._not_started(
                trials, JobVerdict(Status.SKIPPED, reason, Reason.NOT_FOR_THIS_MACHINE)
            )
        try:
            with ExitStack() as held:
                for trial in trials:
                    setup = self._setups[trial.label]
                    setup.workspace.launch(trial.benchmark).require_secrets()
                    ready = held.enter_context(setup.ready(trial.benchmark))
                    self._record_software(trial, ready)
                    held.callback(setup.share_what_was_made, trial.benchmark)
                recordings = self._attempt(trials, title, stop_when)
                # All of them run again, since a job's speed depends on the jobs that run beside it.
                for retry in range(1, trials[0].benchmark.retries + 1):
                    if _failures(recordings):
                        self._stop_servers()
                        recordings = self._attempt(trials, f"{title}, retry {retry}", stop_when)
        except PhaseError as error:
            self._report(error)
            return self._not_started(trials, failed(Reason.NOT_SET_UP, f"did not run: {error}"))
        for recording in recordings:
            if recording.value is not None:
                self.values[recording.label].append(recording.value)
                self.wall_s[recording.label] = recording.tally.end.get("wall_time") or 0
        return recordings

    def _stop_servers(self, but_those_of: Sequence[Trial] = ()) -> None:
        kept = {trial.label: trial.benchmark for trial in but_those_of}
        for label, server in list(self._servers.items()):
            if kept.get(label) != server.benchmark:
                self._servers.pop(label).stop()

    def _stop_used_servers(self) -> None:
        """Stop the servers that are not reused.

        One that has never worked stays failed, so that no repeat waits for it in vain.
        """
        for label, server in list(self._servers.items()):
            if reuses_its_server(server.benchmark):
                continue
            server.stop()
            if server.was_ready or self.values[label]:
                del self._servers[label]

    def _start_servers(
        self, trials: Sequence[Trial], busy: list[str], folders: Folders
    ) -> JobVerdict | None:
        """Start those that are not running, and return the failure of the first that has one."""
        for trial in trials:
            if not trial.benchmark.service:
                continue
            job_folders = [folders[slot.id] for slot in trial.slots if slot.id in folders]
            if trial.label not in self._servers:
                self._servers[trial.label] = self._new_server(trial, busy, job_folders)
                self._servers[trial.label].start()
            server = self._servers[trial.label]
            if failure := server.failure():
                return failure
            for folder in job_folders:
                if server.folder and server.folder is not folder:
                    folder.show_files_of(server.folder)
        return None

    def _new_server(self, trial: Trial, busy: list[str], job_folders: list[FolderCopy]) -> Server:
        # Result files can be traced to a job only where nothing else writes.
        needs_its_own_folder = (
            len(job_folders) != 1
            or reuses_its_server(trial.benchmark)
            or result_files(trial.benchmark)
        )
        return Server(
            self._setups[trial.label].workspace,
            trial,
            self.writer.path,
            busy=busy,
            folders=self._folders,
            shared_folder=None if needs_its_own_folder else job_folders[0],
        )

    def _report(self, error: PhaseError) -> None:
        if error not in self._reported:
            self._reported.add(error)
            self.home.progress.note(str(error))

    def _record_software(self, trial: Trial, ready: Ready) -> None:
        """Store what the trial runs, and raise if its earlier jobs ran something else."""
        manifest = self.writer.manifest
        workspace = self._setups[trial.label].workspace
        record = manifest.benchmarks[trial.label]
        key = digest(asdict(ready.software))
        code = digest(ready.code)
        wanted = workspace.environment(trial.benchmark)
        stored = manifest.environments.get(record.environment or "")
        if stored and not wanted:  # version 0.1.0 made one also where nothing used it
            stored = replace(stored, python=ready.software.python, packages={})
        is_same = record.environment == key or stored == ready.software
        if record.outside and ready.outside and record.outside.contradicts(ready.outside):
            is_same = False
        if (is_same and record.code and record.code.hash == code) or "@profile" in record.entry:
            return
        if self.values[trial.label]:
            raise PhaseError(
                f"The code, programs, packages or modules of {trial.label} changed after its first jobs "
                "ran, so more jobs would measure something else. Start a new run."
            )
        definition = trial.benchmark.definition
        dirs = workspace.dirs(trial.benchmark)
        if definition:
            copied = [name for name in ready.code if not (dirs.code / name).is_symlink()]
            keep_code(self.writer.path, code, dirs.code, copied, workspace.secrets)
        if wanted:
            record.index_options = wanted.options
            record.sources = direct_sources(dirs.venv)
            record.builds = builds(dirs.venv)
            record.projects = keep_projects(workspace, wanted, record.sources, self.writer.path)
        manifest.environments[key] = ready.software
        record.environment = key
        record.notes = list(ready.doubts)
        record.outside = ready.outside
        record.code = CodeRecord(
            code, ready.code, **(commit_of(definition, dirs.base) if definition else {})
        )
        if trial.label == trial.benchmark.name:
            self.writer.save()  # after a kill, --resume must know what the finished jobs ran
        else:
            self.writer.changed()  # a search has too many variants to save the run for each

    def _recordings(
        self, trials: Sequence[Trial], busy: list[str] | None, folders: Folders
    ) -> list[Recording]:
        """Begin an attempt at each job. `busy` is None for jobs that will not start."""
        meta = meta_event_data(self.home.hardware.machine, time.time())
        recordings = []
        for trial in trials:
            workspace = self._setups[trial.label].workspace
            server = self._servers.get(trial.label)
            port = server.port if server else None
            for slot in trial.slots:
                folder = folders[slot.id].path if slot.id in folders else None
                job = make_job(workspace, trial, slot, self.writer.path, port=port, folder=folder)
                fit = MpiFit.UNKNOWN
                if busy is not None:
                    fit = mpi_fit(workspace, trial.benchmark, job.cwd, job.env)
                circumstances = Circumstances(
                    hardware=self.home.hardware,
                    meta=meta,
                    busy=busy,
                    server=server,
                    mpi_fit=fit,
                    changed_input=partial(self._changed_input, trial),
                )
                recordings.append(Recording(self.writer, trial, slot, job, circumstances))
        return recordings

    def _changed_input(self, trial: Trial) -> str | None:
        workspace = self._setups[trial.label].workspace
        problem = self._folders.changed_data_set(workspace, trial.benchmark)
        return problem or overwritten_data(workspace, trial.benchmark)

    def _not_started(self, trials: Sequence[Trial], verdict: JobVerdict) -> list[Recording]:
        recordings = self._recordings(trials, busy=None, folders={})
        message = verdict.message or ""
        for recording in recordings:
            recording.job.stderr.write_text(self.home.secrets.hide(f"{message}\n"))
            summary = [line for line in message.splitlines() if not line.startswith("  |")]
            recording.not_started(replace(verdict, message=" ".join(summary)))
        self.writer.changed()
        return recordings

    def _attempt(self, trials: Sequence[Trial], title: str, stop_when: StopWhen) -> list[Recording]:
        """Run the jobs once, each in a clean folder."""
        folders: dict[str, FolderCopy] = {}
        with ExitStack() as lent:
            for trial in trials:
                workspace = self._setups[trial.label].workspace
                for slot in trial.slots:
                    beside = list(folders.values())
                    loan = self._folders.lent(workspace, trial.benchmark, slot.id, beside)
                    if folder := lent.enter_context(loan):
                        folders[slot.id] = folder
            lent.callback(self._stop_used_servers)  # before their files are collected
            recordings = self._run_jobs(trials, title, stop_when, folders)
            mixed_up = [folder for folder in folders.values() if folder.has_a_changed_shared_file()]
        if not mixed_up:
            return recordings
        self.home.progress.note(
            "The jobs wrote to a large file that they shared. Each now gets one."
        )
        self._folders.stop_sharing(mixed_up)
        return self._attempt(trials, title, stop_when)

    def _run_jobs(
        self, trials: Sequence[Trial], title: str, stop_when: StopWhen, folders: Folders
    ) -> list[Recording]:
        progress = self.home.progress
        slots = [slot for trial in trials for slot in trial.slots]
        devices = list(dict.fromkeys(device for slot in slots for device in slot.devices))
        servers = list(self._servers.values())  # they would pass for a disturbance
        busy = servers[0].busy if servers else disturbances(self.home.hardware, devices)
        if no_service := self._start_servers(trials, busy, folders):
            progress.note(f"{title}: {no_service.message}")
            return self._not_started(trials, no_service)
        recordings = self._recordings(trials, busy, folders)
        sampler = Sampler(self.home.hardware.vendor, devices)
        self.writer.changed()
        progress.begin(title)
        try:
            supervise(
                [(recording.job, recording) for recording in recordings],
                self.home.secrets,
                partial(self._look_at_running_jobs, recordings, sampler, stop_when),
            )
        except BaseException:
            progress.end("interrupted")
            raise
        progress.end(_outcome(recordings))
        for failure in _failures(recordings)[:_MOST_EXPLAINED]:
            progress.note(_explain(failure))
            if shutil.disk_usage(self.writer.path).free < _NEARLY_FULL_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.writer.path))
        self.writer.changed()
        return recordings

    def _look_at_running_jobs(
        self, recordings: list[Recording], sampler: Sampler, stop_when: StopWhen
    ) -> None:
        running = [recording for recording in recordings if not recording.record.status.has_ended]
        if sampler.sample():
            for recording in running:
                if recording.slot.devices:
                    recording.sampled(sampler.record(recording.slot.devices))
        for recording in running:
            recording.count_workers()
            if stop_when and not recording.wants_stop and stop_when(recording.tally):
                recording.abandon()
        self.home.progress.update([recording.progress() for recording in running])
        self.writer.save_if_due()


def _failures(recordings: list[Recording]) -> list[Recording]:
    return [recording for recording in recordings if recording.record.status.is_failure]


def _outcome(recordings: list[Recording]) -> str:
    """Return the words that end an attempt's line of progress."""
    statuses = [recording.record.status for recording in recordings]
    if bad := [status for status in statuses if status is not Status.OK]:
        share = f" ({len(bad)} of {counted(len(recordings), 'job')})" if len(recordings) > 1 else ""
        return f"{bad[0]}{share}"
    values = [recording.value for recording in recordings if recording.value is not None]
    if not values:
        return "ok"
    return f"ok, {number(sum(values) / len(values))} {recordings[0].units}".rstrip()


def _explain(failure: Recording) -> str:
    record = failure.record
    lines = [f"{failure.slot.id} {(record.message or '').rstrip('.')}."]
    if record.cause:
        lines.append(f"Cause: {record.cause}. {record.remedy}")
    lines += [f"  | {line}" for line in last_lines(read_tail(failure.job.stderr))]
    return "\n".join([*lines, f"Log: {failure.job.stderr}"])
