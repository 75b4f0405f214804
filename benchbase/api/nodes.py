"""Judging nodes, and testing the bad ones again."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.cache import cached
from benchbase.analysis.fleet.evidence import Fleet, Ground
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.from_tables import NODE, fleet_of_tables
from benchbase.analysis.fleet.gate import stops_a_gate
from benchbase.analysis.fleet.outcomes import RunOutcomes, outcomes_of
from benchbase.analysis.fleet.references import hold_to
from benchbase.analysis.fleet.retests import with_recheck
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.analysis.gate import Kind, Objection, passed_over
from benchbase.api.reading import refreshed
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import fold
from benchbase.core.records import asdict, replace
from benchbase.core.secrets import MASK
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.core.verdicts import Health, Status
from benchbase.store.base import Context
from benchbase.store.reader import (
    find_run,
    is_run,
    latest_ordinary_run,
    list_runs,
    open_run,
    open_runs,
    or_its_night,
    recheck_of,
    runs_in,
    unusable_among,
)
from benchbase.store.request import Kind as RunKind

_PARTNERS = 2
# What never ran is for --resume, and a link is tested as a pair.
_NOT_FOR_A_RETEST = (Ground.NO_RESULT, Ground.NO_LIMIT, Ground.LINK)


def judge_nodes(
    context: Context,
    named: Sequence[str],
    *,
    folder: Path | None = None,
    tables: Sequence[Path] = (),
    decimal: str | None = None,
    select: Sequence[str] = (),
    exclude: Sequence[str] = (),
    expect: Path | None = None,
    allow_missing: Sequence[str] = (),
) -> Judged:
    if tables and named:
        raise BenchError("Give runs or --csv, not both.")
    if tables:
        fleet = fleet_of_tables(
            [read_table(path, decimal, NODE) for path in tables], select, exclude
        )
    else:
        fleet = _of_runs(_tested(context, named, folder), select, exclude)
    if expect:
        from benchbase.suite.load import load_expectations  # it imports pydantic

        expectations = load_expectations(expect)
        names = Names(dict.fromkeys(expectations, ()), "benchmark")
        measured = {column.benchmark for column in fleet.columns}
        wanted = measured | (names.narrowed(select, exclude) - fleet.left_out)
        hold_to(
            fleet,
            {name: expectations[name] for name in expectations if name in wanted},
            str(expect),
        )
    return judge_fleet(fleet, allow_missing)


def judge_latest(context: Context, named: Sequence[str]) -> Judged | None:
    """By the last result that these runs have of each benchmark on each node."""
    kept, seen = [], set[tuple[str, str]]()
    for run in sorted(_tested(context, named) if named else [], key=lambda run: -run.started):
        own = [one for one in run.outcomes if seen.isdisjoint((one.benchmark, n) for n in one.ends)]
        kept += [replace(run, outcomes=own)] if own else []
        if not run.request.retests:  # which has its own rules for what it replaces
            told = (one for one in run.outcomes if one.has_run or one.status is Status.SKIPPED)
            seen |= {(one.benchmark, node) for one in told for node in one.ends}
    return judge_fleet(fleet_of_runs(kept)) if kept else None


def _tested(
    context: Context, named: Sequence[str], folder: Path | None = None
) -> list[RunOutcomes]:
    """With the runs that any of them tested again, which hold the rest of the fleet."""
    base, warn = context.base, context.progress.warn
    paths = [find_run(base.runs, name) for name in named]
    candidates = runs_in(folder, warn) if folder else []
    paths += (run.path for run in open_runs(candidates, warn) if not run.is_experiment)
    if not paths:
        latest, every = latest_ordinary_run(base.runs, warn), list_runs(base.runs)
        paths, candidates = [or_its_night(open_run(latest)).path], every[every.index(latest) + 1 :]
    objections = [passed_over(name) for name in unusable_among(candidates)]
    found: dict[Path, RunOutcomes] = {}
    while paths:
        if (path := paths.pop(0).resolve()) in found:
            continue
        found[path] = run = cached(
            path,
            base.cache,
            RunOutcomes,
            outcomes_of,
            lambda path: refreshed(context, open_run(path)),
        )
        if run.request.kind is RunKind.NIGHT and (recheck := recheck_of(path)):
            again = cached(recheck, base.cache, RunOutcomes, outcomes_of)
            found[path] = with_recheck(run, again)
        if earlier := run.request.retests:
            if is_run(path.parent / earlier):
                paths.append(path.parent / earlier)
            else:
                message = f"{run.name} is a retest of {earlier}, which is gone"
                objections.append(Objection(Kind.MISSING, message))
    first, *others = found.values()
    return [replace(first, objections=[*first.objections, *objections]), *others]


def _of_runs(runs: Sequence[RunOutcomes], select: Sequence[str], exclude: Sequence[str]) -> Fleet:
    words = {name: own for run in runs for name, own in run.words.items()}
    chosen = Names(words, "benchmark").chosen(select, exclude)
    fleet = fleet_of_runs(runs, chosen)
    fleet.left_out = words.keys() - chosen
    if not fleet.nodes:
        said = " ".join(fleet.warnings)
        raise BenchError(f"No job can be traced to a node. {said} Use `bench run --each-node`.")
    return fleet


def retest(context: Context, asked: dict[str, Any], given: str) -> dict[str, Any] | None:
    """What to ask for, so that only what kept a run's nodes from passing is tested, if anything did."""
    from benchbase.engine.opening import overlaid  # judging does without the engine

    runs = _tested(context, [given] if given else [])
    run, judged = runs[0], judge_fleet(_of_runs(runs, (), ()))
    if not run.request.each_node:
        raise BenchError(f"{run.name} did not test nodes one by one. Run it with --each-node.")
    if "override" not in asked and any(MASK in text for text in run.request.override):
        raise BenchError("Its overrides held a secret, which is never stored. Give them again.")
    links = [link for link in judged.links if stops_a_gate(link.charge)]
    faults = {
        name: [c for c in node.reasons if stops_a_gate(c) and c.kind not in _NOT_FOR_A_RETEST]
        for name, node in judged.nodes.items()
    }
    bad = [name for name, charges in faults.items() if charges]
    charges = [charge for name in bad for charge in faults[name]] + [link.reason for link in links]
    if not (nodes := list(dict.fromkeys([*bad, *(node for link in links for node in link.nodes)]))):
        return None
    known = list(dict.fromkeys(name for one in runs for name in one.words))
    blamed = {charge.benchmark for charge in charges}  # odd hardware names none, and so all
    names = [name for name in known if name in blamed or None in blamed]
    pairs = {
        name: [link.nodes for link in links if link.reason.benchmark == name]
        * 2  # once proves nothing
        + _with_partners(nodes, judged.having(Health.GOOD))
        for name in names
        if name in judged.pairings
    }
    again = replace(
        run.request,
        nodes=fold(nodes),
        only=names,
        chosen_pairs=pairs,
        retests=run.name,
        rechecks=None,
    )
    if asked.get("on", again.on) != again.on:
        again = replace(again, slurm={}, array=False)
    return asdict(overlaid(again, asked))


def _with_partners(nodes: Sequence[str], good: Sequence[str]) -> list[tuple[str, str]]:
    """Each at both ends."""
    partners = itertools.cycle(good)
    met = [(node, next(partners)) for node in nodes for _ in range(min(_PARTNERS, len(good)))]
    return list(dict.fromkeys([*met, *((partner, node) for node, partner in met)]))
