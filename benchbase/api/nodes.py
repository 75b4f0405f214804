"""Judging nodes, and testing the bad ones again."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.fleet.evidence import Fleet, Health
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.from_tables import NODE, fleet_of_tables
from benchbase.analysis.fleet.references import hold_to
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.analysis.results import Summary
from benchbase.api.reading import refreshed
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import fold
from benchbase.core.records import asdict
from benchbase.core.secrets import MASK
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.store.base import Context
from benchbase.store.manifest import State
from benchbase.store.reader import (
    find_run,
    is_run,
    latest_ordinary_run,
    open_run,
    open_runs,
    or_its_night,
    runs_in,
)
from benchbase.store.runs import StoredRun

_PARTNERS = 2


def judge_nodes(
    context: Context,
    named: Sequence[str],
    folder: Path | None,
    tables: Sequence[Path],
    decimal: str | None,
    select: Sequence[str],
    exclude: Sequence[str],
    expect: Path | None,
) -> Judged:
    if tables and named:
        raise BenchError("Give runs or --csv, not both.")
    if tables:
        fleet = fleet_of_tables(
            [read_table(path, decimal, NODE) for path in tables], select, exclude
        )
    else:
        fleet = _of_runs(_summaries(context, named, folder), select, exclude)
    if expect:
        from benchbase.suite.load import load_expectations  # it imports pydantic

        hold_to(fleet, load_expectations(expect), str(expect))
    return judge_fleet(fleet)


def _summaries(context: Context, named: Sequence[str], folder: Path | None = None) -> list[Summary]:
    """With the runs that any of them tested again, which hold the rest of the fleet."""
    runs, warn = context.base.runs, context.progress.warn
    found = [open_run(find_run(runs, name)) for name in named]
    found += (
        r for r in open_runs(runs_in(folder, warn) if folder else (), warn) if not r.is_experiment
    )
    found = found or [or_its_night(open_run(latest_ordinary_run(runs, warn)))]
    by_path: dict[Path, StoredRun] = {}
    while found:
        if (run := found.pop(0)).path.resolve() in by_path:
            continue
        by_path[run.path.resolve()] = run
        if earlier := run.request.retests:
            if is_run(path := run.path.parent / earlier):
                found.append(open_run(path))
            else:
                warn(f"{run.name} is a retest of {earlier}, which is gone.")
    return [refreshed(context, run) for run in by_path.values()]


def _of_runs(summaries: Sequence[Summary], select: Sequence[str], exclude: Sequence[str]) -> Fleet:
    entries = {name: r.stored.entry for one in summaries for name, r in one.benchmarks.items()}
    words = {name: [e.get("group", name), *e.get("tags", ())] for name, e in entries.items()}
    fleet = fleet_of_runs(summaries, Names(words, "benchmark").chosen(select, exclude))
    for run in (summary.stored for summary in summaries):
        fleet.warnings += [f"{run.name} is still running."] if run.state is State.RUNNING else []
        fleet.warnings += filter(None, [run.damage])
    fleet.warnings += [
        f"{name}: {note}."
        for summary in summaries
        for name, result in summary.benchmarks.items()
        for note in [*result.stored.notes, *result.unchecked]
    ]
    if not fleet.nodes:
        said = " ".join(fleet.warnings)
        raise BenchError(f"No job can be traced to a node. {said} Use `bench run --each-node`.")
    return fleet


def retest(context: Context, asked: dict[str, Any], given: str) -> dict[str, Any] | None:
    """What to ask for, so that only what was bad in a run is tested. None if nothing was."""
    summaries = _summaries(context, [given] if given else [])
    run, judged = summaries[0].stored, judge_fleet(_of_runs(summaries, (), ()))
    if not run.request.each_node:
        raise BenchError(f"{run.name} did not test nodes one by one. Run it with --each-node.")
    if "override" not in asked and any(MASK in text for text in run.request.override):
        raise BenchError("Its overrides held a secret, which is never stored. Give them again.")
    links = [link for link in judged.links if link.verdict is Health.BAD]
    bad = judged.having(Health.BAD)
    charges = [c for name in bad for c in judged.nodes[name].reasons] + [
        one.reason for one in links
    ]
    if not (nodes := list(dict.fromkeys([*bad, *(node for link in links for node in link.nodes)]))):
        return None
    known = list(dict.fromkeys(name for summary in summaries for name in summary.benchmarks))
    blamed = {charge.benchmark for charge in charges}  # odd hardware names none, and so all
    names = [name for name in known if name in blamed or None in blamed]
    pairs = {
        name: [link.nodes for link in links if link.reason.benchmark == name]
        + _with_partners(nodes, judged.having(Health.GOOD))
        for name in names
        if name in judged.pairings
    }
    earlier: dict[str, Any] = {**asdict(run.request), "rechecks": None}
    if asked.get("on", run.request.on) != run.request.on:
        earlier |= {"slurm": {}, "array": False}
    own = {"nodes": fold(nodes), "only": names, "chosen_pairs": pairs, "retests": run.name}
    slurm = {**earlier["slurm"], **asked.get("slurm", {})}
    return {**earlier, **own, **asked, "slurm": slurm}


def _with_partners(nodes: Sequence[str], good: Sequence[str]) -> list[tuple[str, str]]:
    """Each at both ends."""
    partners = itertools.cycle(good)
    met = [(node, next(partners)) for node in nodes for _ in range(min(_PARTNERS, len(good)))]
    return met + [(partner, node) for node, partner in met]
