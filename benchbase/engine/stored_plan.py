"""The plan as a manifest holds it."""

from collections.abc import Sequence

from benchbase.core.verdicts import Status
from benchbase.engine.workspace import Candidate
from benchbase.planning.launch import stored_entry
from benchbase.planning.trials import Trial
from benchbase.store.manifest import IDENTITY, BenchmarkRecord, JobRecord, Manifest


def stored_arguments(candidate: Candidate) -> list[str]:
    """Return its command line as a run stores it, without this machine's paths."""
    workspace, benchmark = candidate
    return [*benchmark.command, *workspace.launch(benchmark).portable_arguments()]


def record_of(candidate: Candidate) -> BenchmarkRecord:
    """Return what is known of a candidate before anything is installed."""
    workspace, benchmark = candidate
    environment = workspace.environment(benchmark)
    needs = environment.needs[benchmark.definition] if environment else None
    pins = needs.pinned.pins.values() if needs and needs.pinned else ()
    return BenchmarkRecord(
        entry=workspace.secrets.hide(stored_entry(benchmark), keep=IDENTITY),
        arguments=stored_arguments(candidate),
        requirements=sorted(needs.requirements.portable) if needs else [],
        constraints=environment.constraints.constraints if environment else [],
        pins={pin.name: pin.version for pin in pins},
    )


def add_to_manifest(
    manifest: Manifest, candidates: Sequence[Candidate], trials: Sequence[Trial]
) -> None:
    """Enter the candidates that are new to the manifest, and the trials' jobs as pending."""
    for candidate in candidates:
        if candidate.benchmark.label not in manifest.benchmarks:
            manifest.benchmarks[candidate.benchmark.label] = record_of(candidate)
    for trial in trials:
        for slot in trial.slots:
            manifest.jobs[slot.id] = JobRecord(
                Status.PENDING,
                benchmark=trial.label,
                repeat=trial.repeat,
                device=trial.device_of(slot),
                host=candidates[0].workspace.hardware.machine.host,
            )
