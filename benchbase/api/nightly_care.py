"""Looking after the nightly: accepting a change, showing it, and keeping a schedule."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from benchbase.analysis.snapshots import load_snapshot
from benchbase.api.nightly import Nightly, stored_state, warning_of_its_failure
from benchbase.backends.choice import open_candidates
from benchbase.backends.slurm.schedule import Schedule
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.selection import Names
from benchbase.core.users import current_user, expanded
from benchbase.core.verdicts import Status
from benchbase.engine.opening import Asked, request_of
from benchbase.engine.setup import set_up_all
from benchbase.experiments.nightly import notify, series
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.site.pages import Published, Site
from benchbase.store.base import Context
from benchbase.store.ledger import Acceptance
from benchbase.store.locks import Lock, is_held
from benchbase.store.reader import find_run, latest_ordinary_run, open_run, or_its_night
from benchbase.store.request import Kind


def accept(
    context: Context,
    given: str,
    select: Sequence[str],
    note: str | None,
    min_effect: float,
    dry_run: bool,
) -> str:
    """Make a run, or else the latest, the baseline. Returns what was done."""
    if not note:
        raise BenchError("Say why the change is accepted, with --note.")
    base, progress = context.base, context.progress
    path = find_run(base.runs, given) if given else latest_ordinary_run(base.runs, progress.warn)
    run = as_nights_see_it(load_snapshot(or_its_night(open_run(path)).path, base.cache))
    if run.damage or run.request.kind is Kind.EXPERIMENT:
        raise BenchError(
            run.damage or f"{run.name} is an experiment. Accept a night, or an ordinary run."
        )
    if not (base.runs / run.name).exists():
        raise BenchError(f"{run.name} is not a run of this base. Copy it into {base.runs} first.")
    if not dry_run:
        base.create(progress)
    with nullcontext() if dry_run else Lock(base.nightly_lock, progress) as lock:
        if lock:
            lock.take("the nightly's records")
        ledger = (state := stored_state(context)).ledger
        good = [n for n, m in run.benchmarks.items() if m.status in (Status.OK, Status.SKIPPED)]
        alarmed = [one.benchmark for one in ledger.series if one.alarm]
        removed = [each.benchmark for each in ledger.series if series.is_removal(each, run)]
        # Without a selection, only the removals that this very run showed are accepted with it.
        named = Names(dict.fromkeys(alarmed, ()), "alarm").patterns(select) if select else removed
        absent = [name for name in alarmed if name in named and name not in run.benchmarks]
        choices = Names(dict.fromkeys([*good, *absent], ()), f"good result of {run.name}")
        if not (names := choices.chosen(select)):
            raise BenchError(f"{run.name} has no good result to accept.")
        why, user = context.secrets.hide(note), current_user()
        # The night's verdicts rest on its recheck, which may have cleared a passing dip.
        recheck = state.runs.get(f"{run.name}.recheck")
        rechecked = [name for name in names if recheck and series.has_value(recheck, name)]
        for source, its_names in (
            (run, [n for n in names if n not in rechecked]),
            (recheck, rechecked),
        ):
            if source and its_names:
                about = (source.name, source.started, source.hardware)
                series.accept(ledger, source, Acceptance(*about, its_names, why, time.time(), user))
        if not dry_run:
            ledger.save(base)
            with warning_of_its_failure(context):
                Site(context, state, min_effect).write(base.nightly)
    lines = []
    if kept := ", ".join(name for name in names if name in good):
        would = f"Would make {run.name} the baseline of {kept}."
        lines.append(would if dry_run else f"{run.name} is the new baseline of {kept}.")
    if closed := ", ".join(name for name in names if name in absent):
        verb = "Would close" if dry_run else "Closed"
        lines.append(f"{verb} the alarm of {closed}, which {run.name} did not run.")
    if still := dict.fromkeys(one.benchmark for one in ledger.series if one.alarm):
        lines.append(f"Still open: {', '.join(still)}. `bench status` has their nights.")
    return "\n".join(lines)


def dashboard(context: Context, folder: Path | None, min_effect: float) -> Published:
    base = context.base
    if not base.runs.is_dir():
        raise BenchError(
            f"There is no run in {base.runs} yet. Make one with `bench run`, or check --base."
        )
    folder = expanded(folder or base.nightly).absolute()
    if folder.is_file() or folder.suffix.lower() == ".html":
        raise BenchError(
            f"The dashboard is a folder of pages, and {folder} is a file. Name a folder."
        )
    is_running = is_held(base.nightly_lock)
    state = stored_state(context)
    if not is_running and not is_held(base.nightly_lock):  # it may just have ended or begun
        state.ledger.note_kill()
    return Site(context, state, min_effect).write(folder)


def schedule(
    context: Context, asked: Asked, options: Nightly, at: str, words: Sequence[str], dry_run: bool
) -> str:
    """Have Slurm run `bench` with these words each day. Returns what was done, or the script."""
    if asked.get("on") != "slurm":
        raise BenchError(
            "--at needs --on slurm. On one machine, put `bench nightly` in your crontab."
        )
    candidates, request = open_candidates(context, request_of(context, asked))
    if options.notify and (address := notify.address_of(options.notify, context.secrets)):
        notify.services(address)
    if context.secrets.hide(words) != words:
        raise BenchError(
            "The options hold a secret, which would be saved in the script. Export it, and name "
            "the variable in single quotes, as in --notify '$ADDRESS'."
        )
    plan, places = (
        Schedule(context.base.nightly),
        [f"--base={context.base.root}", f"--config={request.config}"],
    )
    sbatch, script = plan.script(at, candidates, request, [*words, *places])
    if dry_run:
        return script.rstrip()
    context.base.create(context.progress)
    if request.setup == "login" and set_up_all(candidates):
        raise PhaseError("Nothing was scheduled, since the suite cannot be set up.")
    job = plan.start(sbatch, script)
    return f"Scheduled every day at {at} (Slurm job {job}). Stop it with: bench cancel nightly"
