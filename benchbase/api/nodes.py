"""Judging nodes, and testing the bad ones again."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.fleet.evidence import ReasonKind
from benchbase.analysis.fleet.from_tables import NODE, fleet_of_tables
from benchbase.analysis.fleet.gate import stops_a_gate
from benchbase.analysis.fleet.references import hold_to
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.secrets import MASK
from benchbase.core.selection import Names
from benchbase.core.tables import read_table
from benchbase.core.verdicts import Health
from benchbase.experiments.node_tests import chosen_fleet, tested_runs
from benchbase.store.base import Context
from benchbase.store.request import Request, RunOptions

_PARTNERS = 2
_LINK_TESTS = 2  # a single one proves nothing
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
    """Give a verdict to each node of the named runs, the folder's runs or the tables."""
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


def retest_request(context: Context, options: RunOptions, run_name: str) -> Request | None:
    """Return a request for only what kept a run's nodes from passing, or None if nothing did.

    An empty `run_name` means the latest run.
    """
    runs = tested_runs(context, [run_name] if run_name else [])
    run = runs[0]
    judged = judge_fleet(chosen_fleet(runs))
    if not run.request.each_node:
        raise BenchError(f"{run.name} did not test nodes one by one. Run it with --each-node.")
    if options.override is None and any(MASK in text for text in run.request.override):
        raise BenchError("Its overrides held a secret, which is never stored. Give them again.")
    links = [link for link in judged.links if stops_a_gate(link.as_link_reason)]
    nodes, blamed = [], set()
    for name, node in judged.nodes.items():
        for fault in node.reasons:
            if stops_a_gate(fault) and fault.kind not in _NOT_FOR_A_RETEST:
                nodes.append(name)
                blamed.add(fault.benchmark)
    for link in links:
        nodes.extend(link.nodes)
        blamed.add(link.reason.benchmark)
    nodes = list(dict.fromkeys(nodes))
    if not nodes:
        return None
    names = list(dict.fromkeys(name for tested in runs for name in tested.words))
    if None not in blamed:  # odd hardware names no benchmark, so then all of them run again
        names = [name for name in names if name in blamed]
    pairs = {}
    for name in names:
        if name in judged.pairings:
            bad_links = [link.nodes for link in links if link.reason.benchmark == name]
            pairs[name] = bad_links * _LINK_TESTS + _with_partners(
                nodes, judged.having(Health.GOOD)
            )
    again = replace(
        run.request,
        nodes=fold(nodes),
        only=names,
        chosen_pairs=pairs,
        retests=run.name,
        rechecks=None,
    )
    if options.on not in (None, again.on):
        again = replace(again, slurm={}, array=False)
    return again


def _with_partners(nodes: Sequence[str], good: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each node with good ones, once at each end of the link."""
    partners = itertools.cycle(good)
    met = [(node, next(partners)) for node in nodes for _ in range(min(_PARTNERS, len(good)))]
    return list(dict.fromkeys([*met, *((partner, node) for node, partner in met)]))
