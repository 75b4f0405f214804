"""Going on with a run that is split into parts."""

from collections.abc import Sequence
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
    """Those that lack a good result. Each will skip the trials that it has."""
    summary = summarize(run)
    results = summary.benchmarks.values()
    partly_done = {result.name for result in results if result.values and result.failures}
    refuse_changes(candidates, request, joined(run, manifest, lambda _: None), partly_done)
    in_pairs = {one.benchmark.label for one in candidates if one.benchmark.in_pairs}
    old, new = (
        {p.name: p.benchmarks for p in own if not (p.node and p.benchmarks[0] in in_pairs)}
        for own in (manifest.parts.values(), planned)
    )
    if old != new:
        raise BenchError(
            f"Cannot resume {run.name}: its nodes or its split into jobs would change."
        )
    lacking = {job.stored.id.rpartition(".")[0] for result in results for job in result.failures}
    owns = {part.name: load_part(run, part.name) for part in planned}
    complete = {name for name, own in owns.items() if own and own.state is State.COMPLETE}
    parts = [
        part
        for part in planned
        if part.name not in complete or not lacking.isdisjoint(map(part.prefix, part.benchmarks))
    ]
    for name in manifest.parts.keys() - {part.name for part in planned}:
        del manifest.parts[name]  # it only said why a node was in no pair
    for part in parts:
        if own := owns[part.name]:
            own.state = State.QUEUED
            documents.save(part_path(run, part.name), own)
    manifest.request, manifest.user = request, current_user()
    return parts
