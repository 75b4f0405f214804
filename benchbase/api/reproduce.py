"""Running a stored run's software again, and saying how today differs from then."""

from benchbase.analysis.compare import Comparison, compare_with_first
from benchbase.analysis.snapshots import load_snapshot
from benchbase.backends.choice import backend_of
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.experiments.rebuilding import open_stored, rebuilt, unlike_inputs, unlike_machine
from benchbase.experiments.staging import scratch_folder, staged_recipe
from benchbase.store.base import Context
from benchbase.store.reader import find_run, open_run
from benchbase.store.request import RunOptions
from benchbase.store.writer import unused_run_path


class Reproduction(Struct, frozen=True):
    names: list[str]
    not_restored: list[str]
    comparison: Comparison | None = None  # None in a dry run

    @property
    def failed(self) -> bool:
        """Tell whether a benchmark failed in the new run, or none ran."""
        if self.comparison is None:
            return False
        statuses = {result.status for result in self.comparison.new.benchmarks.values()}
        return statuses - {Status.SKIPPED} != {Status.OK}


def reproduce(
    context: Context,
    options: RunOptions,
    original_name: str,
    *,
    run_name: str | None,
    min_effect: float,
    dry_run: bool,
) -> Reproduction:
    """Rebuild a stored run's benchmarks, run them, and compare the new run with the original."""
    base = context.base
    original = open_run(find_run(base.runs, original_name))
    original_repeats = 1 + max((job.repeat for job in original.jobs), default=0)
    options = replace(options, repeat=options.repeat or original_repeats, reproduces=original.name)
    home, names, request = open_stored(context, options, [original])
    path = unused_run_path(base.runs, run_name)
    backend = backend_of(request)
    not_restored: list[str] = []

    def note_missing(notes: list[str]) -> None:
        for note in notes:
            if note not in not_restored:
                context.progress.warn(f"Not restored from {original.name}: {note}.")
                not_restored.append(note)

    if backend.is_this_machine:
        note_missing(unlike_machine(original.machine, home.hardware.machine))
    with scratch_folder(context) as scratch:
        candidates = []
        for name in names:
            recipe, gaps = rebuilt(home, original, name, scratch)
            note_missing([gap.text for gap in gaps])
            candidates.append(staged_recipe(home, recipe, scratch, same_data=False))
            notes = unlike_inputs(original.benchmarks[name], candidates[-1])
            note_missing([f"{name}: {note}" for note in notes])
        if dry_run:
            return Reproduction(names, not_restored)
        backend.run(candidates, request, path)
    again = open_run(path)
    if again.machine.cpu:
        note_missing(unlike_machine(original.machine, again.machine))
    for name in names:
        then, now = (run.benchmarks[name].dataset for run in (original, again))
        prepared = {run.benchmarks[name].prepared for run in (original, again)} - {None}
        if (then and now and then.fingerprint != now.fingerprint) or len(prepared) > 1:
            note_missing([f"{name}: its data, which is not that of {original.name}"])
    old, new = (load_snapshot(run.path, base.cache) for run in (original, again))
    for name in names:  # they are the same, but for the scratch folders that it was rebuilt in
        old_context, new_context = old.benchmarks[name].context, new.benchmarks[name].context
        new_context.settings = old_context.settings
        new_context.code = replace(new_context.code, commit=old_context.code.commit)
    old = replace(old, benchmarks={name: old.benchmarks[name] for name in names})
    return Reproduction(names, not_restored, compare_with_first([old, new], [], min_effect)[0])
