"""Running a stored run's software again, and saying how today differs from then."""

from benchbase.analysis.compare import Comparison, compare_with_first
from benchbase.analysis.snapshots import load_snapshot
from benchbase.backends.choice import backend_of
from benchbase.core.records import Struct, replace
from benchbase.core.verdicts import Status
from benchbase.engine.opening import Asked
from benchbase.experiments.rebuilding import open_stored, rebuilt, unlike_inputs, unlike_machine
from benchbase.experiments.staging import scratch_folder, staged_recipe
from benchbase.store.base import Context
from benchbase.store.reader import find_run, open_run
from benchbase.store.writer import unused_run_path


class Reproduction(Struct, frozen=True):
    names: list[str]
    not_restored: list[str]
    comparison: Comparison | None = None  # None in a dry run

    @property
    def failed(self) -> bool:
        results = self.comparison.new.benchmarks.values() if self.comparison else None
        return results is not None and {one.status for one in results} - {Status.SKIPPED} != {
            Status.OK
        }


def reproduce(
    context: Context, asked: Asked, given: str, name: str | None, min_effect: float, dry_run: bool
) -> Reproduction:
    base, warn = context.base, context.progress.warn
    original = open_run(find_run(base.runs, given))
    asked = {"repeat": 1 + max((job.repeat for job in original.jobs), default=0), **asked}
    home, names, request = open_stored(context, {**asked, "reproduces": original.name}, [original])
    path, backend, lacking = unused_run_path(base.runs, name), backend_of(request), []

    def lacks(notes: list[str]) -> None:
        for note in (note for note in notes if note not in lacking):
            warn(f"Not restored from {original.name}: {note}.")
            lacking.append(note)

    lacks(
        unlike_machine(original.machine, home.hardware.machine) if backend.is_this_machine else []
    )
    with scratch_folder(context) as scratch:
        candidates = []
        for one in names:
            recipe, gaps = rebuilt(home, original, one, scratch)
            lacks([gap.text for gap in gaps])
            candidates.append(staged_recipe(home, recipe, scratch, same_data=False))
            lacks([f"{one}: {n}" for n in unlike_inputs(original.benchmarks[one], candidates[-1])])
        if dry_run:
            return Reproduction(names, lacking)
        backend.run(candidates, request, path)
    again = open_run(path)
    lacks(unlike_machine(original.machine, again.machine) if again.machine.cpu else [])
    for one in names:
        then, now = (run.benchmarks[one].dataset for run in (original, again))
        prepared = {run.benchmarks[one].prepared for run in (original, again)} - {None}
        if (then and now and then.fingerprint != now.fingerprint) or len(prepared) > 1:
            lacks([f"{one}: its data, which is not that of {original.name}"])
    old, new = (load_snapshot(run.path, base.cache) for run in (original, again))
    for one in names:  # they are the same, but for the scratch folders that it was rebuilt in
        new.benchmarks[one].context.settings = old.benchmarks[one].context.settings
    old = replace(old, benchmarks={one: old.benchmarks[one] for one in names})
    return Reproduction(names, lacking, compare_with_first([old, new], [], min_effect)[0])
