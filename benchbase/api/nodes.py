"""Judging nodes, and testing the bad ones again."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.fleet.evidence import ReasonKind
from benchbase.analysis.fleet.from_tables import NODE, fleet_of_tables
from benchbase.analysis.fleet.gate import stops_a_gate
from benchbase.analysis.fleet.references import hold_to
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import fold
from benchbase.core.records import asdict, replace
from benchbase.core.secrets import MASK
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.core.verdicts import Health
from benchbase.experiments.node_tests import chosen_fleet, tested_runs
from benchbase.store.base import Context

_PARTNERS = 2
# What never ran is for --resume, and a link is tested as a pair.
_NOT_FOR_A_RETEST = (ReasonKind.NO_RESULT, ReasonKind.NO_LIMIT, ReasonKind.LINK)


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
        fleet = chosen_fleet(tested_runs(context, named, folder), select, exclude)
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


def retest(context: Context, asked: dict[str, Any], given: str) -> dict[str, Any] | None:
    """What to ask for, so that only what kept a run's nodes from passing is tested, if anything did."""
    from benchbase.engine.opening import overlaid  # judging does without the engine

    runs = tested_runs(context, [given] if given else [])
    run, judged = runs[0], judge_fleet(chosen_fleet(runs))
    if not run.request.each_node:
        raise BenchError(f"{run.name} did not test nodes one by one. Run it with --each-node.")
    if "override" not in asked and any(MASK in text for text in run.request.override):
        raise BenchError("Its overrides held a secret, which is never stored. Give them again.")
    links = [link for link in judged.links if stops_a_gate(link.as_link_reason)]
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
