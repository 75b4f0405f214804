"""What `import benchbase` gives. Keywords are the flags of the commands of the same names."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from benchbase.api import reading
from benchbase.api import run as running
from benchbase.api.context import open_context
from benchbase.api.nodes import retest_request
from benchbase.core import amounts, caches, interrupts
from benchbase.core.errors import BenchError, PhaseError, explained
from benchbase.core.progress import JobProgress
from benchbase.core.secrets import Secrets
from benchbase.core.users import expanded
from benchbase.store.base import Context
from benchbase.store.request import Profiler, RunOptions
from benchbase.views.shapes.comparisons import Compared, History, comparison_shape
from benchbase.views.shapes.report import Report, report_of

File = str | os.PathLike[str]
Words = str | Sequence[str]
_LOG = logging.getLogger("benchbase")
_LOG.addHandler(logging.NullHandler())


class _LoggedProgress:
    """Sends to the `benchbase` logger what a command would show on standard error."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._activity = ""
        self._warned: set[str] = set()

    def note(self, message: str) -> None:
        _LOG.info(self._secrets.hide(message))

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _LOG.warning(self._secrets.hide(message))

    def begin(self, activity: str) -> None:
        self._activity = activity

    def update(self, jobs: Sequence[JobProgress] = ()) -> None:
        pass

    def end(self, outcome: str) -> None:
        self.note(f"{self._activity}: {outcome}")


@contextmanager
def _call(
    base: File | None, system: File | None = None, words: Sequence[str] = ()
) -> Iterator[Context]:
    """Open the context of one call, and mask the secrets in any error that leaves it."""
    caches.forget()
    secrets = Secrets()
    secrets.learn(os.environ)
    secrets.learn_words(words)
    try:
        with interrupts.orderly_keyboard_interrupt(), interrupts.exit_statuses_kept():
            yield open_context(_text(base), _text(system), _LoggedProgress(secrets), secrets)
    except BenchError as error:
        error.args = (secrets.hide(str(error)),)
        raise
    except OSError as error:
        raise PhaseError(secrets.hide(explained(error))) from None


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _list(words: Any) -> list[str]:
    is_several = isinstance(words, Iterable) and not isinstance(words, str)
    return list(map(str, words if is_several else [words]))


def _read(keyword: str, value: Any, parse: Callable[[str], Any]) -> Any:
    """Parse a keyword's value as the flag of that name is parsed. None stays None."""
    try:
        return None if value is None else parse(",".join(_list(value)))
    except BenchError as error:
        raise BenchError(f"{keyword}: {error}.") from None


def run(
    config: File | None = None,
    *,
    base: File | None = None,
    name: str | None = None,
    resume: bool | File = False,
    retest: bool | File = False,
    select: Words | None = None,
    exclude: Words | None = None,
    override: Words = (),
    repeat: int | None = None,
    until_precision: float | str | None = None,
    max_repeats: int | None = None,
    budget: float | str | None = None,
    mode: str | None = None,
    tuned: bool = False,
    profile: bool | str = False,
    validations: Words | None = None,
    device: int | Words | None = None,
    system: File | None = None,
    variant: str | None = None,
    use_current_env: bool = False,
    on: str | None = None,
    account: str | None = None,
    partition: str | None = None,
    qos: str | None = None,
    time: str | None = None,
    mem: str | None = None,
    cpus: int | None = None,
    gpus: int | str | None = None,
    sbatch: Words = (),
    site: File | None = None,
    array: bool = False,
    each_node: bool = False,
    nodes: Words | None = None,
    setup: str | None = None,
    max_wait: float | str | None = None,
    detach: bool = False,
) -> Report:
    """Run a suite, after any install and prepare. A benchmark that fails is part of the result."""
    override = _list(override or ())
    if setup not in (None, "login", "job"):
        raise BenchError(f"setup: '{setup}' is neither login nor job.")
    if profile not in (False, True, *Profiler):
        raise BenchError(f"profile: '{profile}' is neither True nor 'torch'.")
    slurm_keywords = {
        "account": account,
        "partition": partition,
        "qos": qos,
        "time": time,
        "mem": mem,
        "cpus": cpus,
        "gpus": gpus,
    }
    slurm: dict[str, Any] = {
        flag: str(value) for flag, value in slurm_keywords.items() if value is not None
    }
    if sbatch:
        slurm["options"] = _list(sbatch)
    if profile is True:
        profile = Profiler.PYTHON
    options = RunOptions(
        config=_text(config),
        select=_read("select", select, amounts.comma_list),
        exclude=_read("exclude", exclude or None, amounts.comma_list),
        override=override or None,
        repeat=_read("repeat", repeat, amounts.count),
        precision=_read("until_precision", until_precision, amounts.share),
        max_repeats=_read("max_repeats", max_repeats, amounts.count),
        budget_s=_read("budget", budget, amounts.seconds),
        validations=_read("validations", validations, amounts.validations),
        device=_read("device", device, amounts.comma_list),
        max_wait_s=_read("max_wait", max_wait, amounts.seconds),
        nodes=_read("nodes", nodes, amounts.hosts),
        system=os.path.abspath(str(system)) if system else None,
        site=os.path.abspath(str(site)) if site else None,
        slurm=slurm,
        mode=_text(mode),
        variant=_text(variant),
        on=_text(on),
        setup=setup,
        profile=Profiler(profile) if profile else None,
        # A switch that is off was not given, so a resumed run keeps what it had.
        tuned=bool(tuned) or None,
        use_current_env=bool(use_current_env) or None,
        array=bool(array) or None,
        each_node=bool(each_node) or None,
    )
    with _call(base, system, override) as context:
        again = None
        if retest:
            again = retest_request(context, options, _run_name(retest))
            if again is None:
                raise BenchError("No node or link is bad, so there is nothing to test again.")
        summary = running.run(
            context,
            options,
            name=_text(name),
            resume=_run_name(resume) if resume else None,
            retest=again,
            detach=detach,
        )
        return report_of(summary, context.base)


def _run_name(given: bool | File) -> str:
    """Return the run that `resume` or `retest` names. True names none, like the bare flag."""
    return "" if given is True else str(given)


def load(run: File | None = None, *, base: File | None = None) -> Report:
    """Return the report of a stored run, by its name or path. The default is the latest."""
    with _call(base) as context:
        [summary] = reading.summaries(context, [] if run is None else [str(run)])
        return report_of(summary, context.base)


def compare(
    before: Report | File,
    after: Report | File,
    *,
    base: File | None = None,
    min_effect: float | str = 0.01,
    no_history: bool = False,
    allow_missing: Words | None = None,
) -> Compared:
    """Say what changed. Noise is learnt from the earlier runs of the base of `after`."""
    names = [run.path if isinstance(run, Report) else str(run) for run in (before, after)]
    bases = [run._base.root for run in (after, before) if isinstance(run, Report) and run._base]
    with _call(base or next(iter(bases), None)) as context:
        least = _read("min_effect", str(min_effect), amounts.share)
        allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing or ())
        patterns = [pattern.strip() for text in allowed for pattern in text.split(",")]
        [comparison] = reading.comparisons(
            context, names, least, no_history=no_history, allow_missing=patterns
        )
        return comparison_shape(comparison)


def history(
    *,
    base: File | None = None,
    runs: File | None = None,
    csv: File | None = None,
    decimal: str | None = None,
    select: Words | None = None,
    exclude: Words | None = None,
    min_effect: float | str = 0.01,
) -> History:
    """Find the lasting changes in the base's runs, in a folder of runs, or in a table."""
    if (runs and csv) or decimal not in (None, ".", ","):
        raise BenchError("Give runs or csv, not both; and as decimal, '.' or ','.")
    wanted = _read("select", select, amounts.comma_list) or []
    folder, table = (expanded(str(path)) if path else None for path in (runs, csv))
    with _call(base) as context:
        series = reading.history(
            context,
            min_effect=_read("min_effect", str(min_effect), amounts.share),
            select=wanted,
            exclude=_list(exclude or ()),
            folder=folder,
            csv=table,
            decimal=decimal,
        )
        return History(series)
