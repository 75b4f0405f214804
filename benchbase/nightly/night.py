"""A night from start to end. Every failure is told, since silence would look like a good night."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from benchbase.analysis.gate import NOT_CHECKED
from benchbase.core import interrupts
from benchbase.core.errors import BenchError, PhaseError, explained
from benchbase.core.progress import Progress
from benchbase.core.records import replace
from benchbase.core.secrets import Secrets
from benchbase.engine.opening import request_of
from benchbase.experiments.nightly import notify
from benchbase.experiments.nightly.findings import Night
from benchbase.nightly.steps import NightlyOptions, NightResult, NightSteps, write_masked
from benchbase.store.base import Context
from benchbase.store.ledger import NightOutcome
from benchbase.store.locks import Lock
from benchbase.store.request import Kind, RunOptions
from benchbase.views.nightly import night_message
from benchbase.views.shapes.encoding import as_json
from benchbase.views.shapes.watching import night_shape


def run_night(
    options: RunOptions,
    nightly: NightlyOptions,
    *,
    open_base: Callable[[], Context],
    check_inputs: Callable[[], None],
    progress: Progress,
    secrets: Secrets,
) -> NightResult:
    """Take a night's steps, publish what came of them, and notify.

    Opening the base and checking the inputs happen in here, so that their failures are told too.
    """
    result = NightResult(Night(None, NightOutcome.RUNNING))
    steps = None
    with ExitStack() as held:
        try:
            if nightly.notify:
                # This learns the address as a secret. A bad one fails again once the night is safe.
                with suppress(BenchError):
                    notify.address_of(nightly.notify, secrets)
            context = open_base()
            result.base_option = context.base.option
            context.base.create(progress)
            lock = held.enter_context(Lock(context.base.nightly_lock, progress))
            if not lock.try_take():
                raise PhaseError(
                    "Another nightly is still running on this base, so this one does not start."
                )
            steps = NightSteps(context, nightly, result)
            path = steps.begin()
            check_inputs()
            request = replace(request_of(context, options), kind=Kind.NIGHT)
            steps.run_and_judge(request, path)
            steps.find_causes(request, path.name)
        except (Exception, interrupts.Interrupted) as error:
            result.error = error
            if not result.night.outcome.is_judged:
                result.night = _unjudged(result.night, error)
        with interrupts.deferred():
            result.night = secrets.hide(result.night)  # all that follows is made from it
            if steps:
                _publish(steps, result, secrets)
            held.close()  # a command that is notified may want the ledger
            if nightly.notify:
                result.has_notified = _notify(result, nightly.notify, progress, secrets)
    return result


def _publish(steps: NightSteps, result: NightResult, secrets: Secrets) -> None:
    """Write the night's files and the dashboard. A night whose files are lacking is an error."""
    try:
        steps.publish()
    except Exception as error:
        result.error = result.error or error
        result.night = secrets.hide(_unjudged(result.night, result.error))
        result.json_file = None
    steps.write_dashboard()


def _unjudged(night: Night, error: BaseException) -> Night:
    """Return the night as one that the error kept from being judged."""
    if isinstance(error, interrupts.Interrupted):
        problem = f"was interrupted by {error}"
        return replace(night, outcome=NightOutcome.INTERRUPTED, problem=problem, gate=NOT_CHECKED)
    if isinstance(error, OSError):
        why = explained(error)
    elif isinstance(error, BenchError):
        why = str(error)
    else:
        why = f"it crashed with {type(error).__name__}: {error}"
    return replace(
        night, outcome=NightOutcome.ERROR, problem=f"could not run: {why}", gate=NOT_CHECKED
    )


def _notify(result: NightResult, recipient: str, progress: Progress, secrets: Secrets) -> bool:
    """Send the night's summary, and tell whether that succeeded."""
    night = result.night
    try:
        with ExitStack() as held:
            json_file = result.json_file
            if json_file is None:  # the base is another night's, or cannot be written
                json_file = Path(held.enter_context(tempfile.TemporaryDirectory()), "night.json")
                write_masked(json_file, as_json(night_shape(night)), secrets)
            message = night_message(night, result.base_option)
            notify.notify(recipient, message, night.alarm, json_file, secrets)
    except (BenchError, OSError) as error:
        progress.note(f"error: The notification failed. {error}")
        return False
    return True
