"""Accepting a change, which makes a run the baseline and closes alarms."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from benchbase.analysis.snapshots import Snapshot, load_snapshot
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.core.selection import Names
from benchbase.core.users import current_user
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly import series
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.nightly.contents import dashboard_may_fail, read_base
from benchbase.site.pages import BaseContents, Site
from benchbase.store.base import Context
from benchbase.store.ledger import Acceptance, Ledger
from benchbase.store.locks import Lock
from benchbase.store.reader import find_run, latest_ordinary_run, open_run, or_its_night
from benchbase.store.request import Kind


class AcceptedRun(Struct, frozen=True):
    """What accepting a run did, or would do. Each list names benchmarks."""

    run: str
    new_baselines: list[str]
    closed_alarms: list[str]  # of benchmarks that the run does not have
    open_alarms: list[str]


def accept(
    context: Context,
    run_name: str,
    *,
    select: Sequence[str],
    note: str | None,
    min_effect: float,
    dry_run: bool,
) -> AcceptedRun:
    """Make a run the baseline. An empty `run_name` means the latest ordinary run."""
    if not note:
        raise BenchError("Say why the change is accepted, with --note.")
    base = context.base
    run = _run_to_accept(context, run_name)
    with ExitStack() as held:
        if not dry_run:
            base.create(context.progress)
            lock = held.enter_context(Lock(base.nightly_lock, context.progress))
            lock.take("the nightly's records")
        contents = read_base(context)
        names = _benchmarks_to_accept(contents.ledger, run, select)
        _enter_acceptance(contents, run, names, context.secrets.hide(note))
        if not dry_run:
            contents.ledger.save(base)
            with dashboard_may_fail(context):
                Site(context, contents, min_effect).write(base.nightly)
    return AcceptedRun(
        run.name,
        new_baselines=[name for name in names if name in run.benchmarks],
        closed_alarms=[name for name in names if name not in run.benchmarks],
        open_alarms=_in_alarm(contents.ledger),
    )


def _run_to_accept(context: Context, run_name: str) -> Snapshot:
    base = context.base
    if run_name:
        path = find_run(base.runs, run_name)
    else:
        path = latest_ordinary_run(base.runs, context.progress.warn)
    run = as_nights_see_it(load_snapshot(or_its_night(open_run(path)).path, base.cache))
    if run.damage:
        raise BenchError(run.damage)
    if run.request.kind is Kind.EXPERIMENT:
        raise BenchError(f"{run.name} is an experiment. Accept a night, or an ordinary run.")
    if not (base.runs / run.name).exists():
        raise BenchError(f"{run.name} is not a run of this base. Copy it into {base.runs} first.")
    return run


def _in_alarm(ledger: Ledger) -> list[str]:
    return list(dict.fromkeys(watched.benchmark for watched in ledger.series if watched.alarm))


def _benchmarks_to_accept(ledger: Ledger, run: Snapshot, select: Sequence[str]) -> list[str]:
    """Return the selected benchmarks that are good in the run, or in alarm and absent from it."""
    good = [
        name
        for name, measured in run.benchmarks.items()
        if measured.status in (Status.OK, Status.SKIPPED)
    ]
    in_alarm = _in_alarm(ledger)
    if select:
        closable = Names(dict.fromkeys(in_alarm, ()), "alarm").patterns(select)
    else:  # only the removals that this very run showed are accepted with it
        closable = [
            watched.benchmark for watched in ledger.series if series.is_removal(watched, run)
        ]
    absent = [name for name in in_alarm if name in closable and name not in run.benchmarks]
    names = Names(dict.fromkeys([*good, *absent], ()), f"good result of {run.name}").chosen(select)
    if not names:
        raise BenchError(f"{run.name} has no good result to accept.")
    return names


def _enter_acceptance(contents: BaseContents, run: Snapshot, names: list[str], note: str) -> None:
    """Accept each benchmark from the night's recheck if that measured it, or else from the run."""

    def accept_from(source: Snapshot, benchmarks: list[str]) -> None:
        acceptance = Acceptance(
            run=source.name,
            started=source.started,
            hardware=source.hardware,
            benchmarks=benchmarks,
            note=note,
            time=time.time(),
            user=current_user(),
        )
        series.accept(contents.ledger, source, acceptance)

    # The night's verdicts rest on its recheck, which may have cleared a passing dip.
    recheck = contents.runs.get(f"{run.name}.recheck")
    rechecked = [name for name in names if recheck and series.has_value(recheck, name)]
    if others := [name for name in names if name not in rechecked]:
        accept_from(run, others)
    if recheck and rechecked:
        accept_from(recheck, rechecked)
