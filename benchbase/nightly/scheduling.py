"""Having Slurm run the nightly each day."""

from collections.abc import Sequence

from benchbase.backends.choice import open_candidates
from benchbase.backends.slurm.schedule import Schedule
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct
from benchbase.engine.opening import request_of
from benchbase.engine.setup import set_up_all
from benchbase.experiments.nightly import notify
from benchbase.store.base import Context
from benchbase.store.request import RunOptions


class ScheduledNightly(Struct, frozen=True):
    script: str
    job: str | None  # None in a dry run


def schedule(
    context: Context,
    options: RunOptions,
    *,
    at: str,
    words: Sequence[str],
    recipient: str | None,
    dry_run: bool,
) -> ScheduledNightly:
    """Have Slurm run `bench` with these words each day. `recipient` is that of --notify."""
    if options.on != "slurm":
        raise BenchError(
            "--at needs --on slurm. On one machine, put `bench nightly` in your crontab."
        )
    candidates, request = open_candidates(context, request_of(context, options))
    if recipient and (address := notify.address_of(recipient, context.secrets)):
        notify.services(address)
    if context.secrets.hide(words) != words:
        raise BenchError(
            "The options hold a secret, which would be saved in the script. Export it, and name "
            "the variable in single quotes, as in --notify '$ADDRESS'."
        )
    daily = Schedule(context.base.nightly)
    places = [f"--base={context.base.root}", f"--config={request.config}"]
    sbatch, script = daily.script(at, candidates, request, [*words, *places])
    if dry_run:
        return ScheduledNightly(script, job=None)
    context.base.create(context.progress)
    if request.setup == "login" and set_up_all(candidates):
        raise PhaseError("Nothing was scheduled, since the suite cannot be set up.")
    return ScheduledNightly(script, job=daily.start(sbatch, script))
