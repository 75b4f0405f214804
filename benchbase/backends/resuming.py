"""Going on with a run that is split into parts."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.users import current_user
from benchbase.engine.resume import refuse_changes
from benchbase.engine.workspace import Candidate
from benchbase.store import documents
from benchbase.store.manifest import Manifest, Part, State
from benchbase.store.parts import joined, load_part, part_path
from benchbase.store.request import Request


def parts_to_redo(
    candidates: Sequence[Candidate],
    request: Request,
    run: Path,
    manifest: Manifest,
    planned: Sequence[Part],
) -> list[Part]:
    """Return the parts that lack a good result, and mark them as queued.

    Each of them will skip the trials that it has already.
    """
    summary = summarize(run)
    results = summary.benchmarks.values()
    partly_done = {result.name for result in results if result.values and result.failures}
    refuse_changes(candidates, request, joined(run, manifest, lambda _: None), partly_done)
    in_pairs = {benchmark.label for _, benchmark in candidates if benchmark.in_pairs}
    if _split(manifest.parts.values(), in_pairs) != _split(planned, in_pairs):
        raise BenchError(
            f"Cannot resume {run.name}: its nodes or its split into jobs would change."
        )
    lacking = {job.stored.id.rpartition(".")[0] for result in results for job in result.failures}
    records = {part.name: load_part(run, part.name) for part in planned}
    complete = {
        name for name, record in records.items() if record and record.state is State.COMPLETE
    }
    parts = [
        part
        for part in planned
        if part.name not in complete or not lacking.isdisjoint(map(part.prefix, part.benchmarks))
    ]
    for name in manifest.parts.keys() - {part.name for part in planned}:
        del manifest.parts[name]  # it only said why a node was in no pair
    for part in parts:
        if record := records[part.name]:
            record.state = State.QUEUED
            documents.save(part_path(run, part.name), record)
    manifest.request = request
    manifest.user = current_user()
    return parts


def _split(parts: Iterable[Part], in_pairs: set[str]) -> dict[str, list[str]]:
    """Return the benchmarks of each part, without the pairs, which are chosen as a run goes."""
    return {
        part.name: part.benchmarks
        for part in parts
        if not (part.node and part.benchmarks[0] in in_pairs)
    }
