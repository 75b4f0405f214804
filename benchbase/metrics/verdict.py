"""Whether a job's result can be used, and if not, why."""

import math
import signal

from benchbase.core.jobs import Ending, describe_exit
from benchbase.core.machine import Condition
from benchbase.core.text import counted, duration
from benchbase.core.verdicts import JobVerdict, Reason, Status, Word, cut_off, failed
from benchbase.metrics.reading import Curve
from benchbase.metrics.tally import Tally
from benchbase.metrics.units import direction_of, nature_of
from benchbase.metrics.values import JobValues

_STRAY_SHARE = 0.1  # without more of its rates, a job's value is not that of its work
_NO_METRIC = (
    "gave no metric. Call give(task='train', work=..., seconds=..., units=...), loop over "
    "voir.iterate('train', batches, report_batch=True), or add a 'metrics' rule. "
    "Only the main thread can give, and a voirfile must log 'rate' itself"
)


class MpiFit(Word):
    """Whose MPI a job's program was built with."""

    SAME = "same"  # its launcher's
    FOREIGN = "foreign"
    UNKNOWN = "unknown"


def judge(tally: Tally, values: JobValues, ending: Ending, limit_s: float | None) -> JobVerdict:
    """Return the verdict on a job. The caller judges `metrics` rules and the headline that they give."""
    code = ending.return_code
    if ending.ended_by == "interrupt":
        return cut_off("was interrupted")
    if ending.ended_by == "timeout" and not tally.stopped:
        limit = f" of {duration(limit_s)}" if limit_s else ""
        message = (
            f"ran past its max_duration{limit}. Raise it or, under voir, set voir.options.stop"
        )
        return JobVerdict(Status.TIMEOUT, message, Reason.TIME_LIMIT)
    if code and ending.ended_by == "itself":
        reason = Reason.KILLED if code == -signal.SIGKILL else Reason.CRASHED
        return failed(reason, f"raised {tally.error}" if tally.error else describe_exit(code))
    if tally.skip_reason:
        return JobVerdict(Status.SKIPPED, tally.skip_reason, Reason.NOT_FOR_THIS_MACHINE)
    if tally.instrument_error:
        return failed(Reason.CRASHED, f"ran with a broken instrument: {tally.instrument_error}")
    if any(name.rpartition("_")[2] == "loss" for name in tally.invalid_values):
        return failed(Reason.BAD_METRIC, "gave a NaN or infinite loss, so its work was not real")
    if values.by_rule or values.headline != "rate":
        return JobVerdict(Status.OK)
    return _judge_rates(tally, values)


def _judge_rates(tally: Tally, values: JobValues) -> JobVerdict:
    if tally.invalid_rates > max(min(1, values.samples), _STRAY_SHARE * values.samples):
        return failed(Reason.BAD_METRIC, f"gave {invalid_rates(tally)}, and {values.samples} valid")
    main = tally.main_stream()
    units = [
        stream.units
        for stream in tally.rates
        if main and (stream.task, stream.timed_by) == (main.task, main.timed_by)
    ]
    if len(set(units) - {""}) > 1:
        both = " and ".join(units[:2])
        return failed(
            Reason.BAD_METRIC, f"gave one task's rates in both {both}. Use a task for each"
        )
    return failed(Reason.NO_METRIC, _NO_METRIC) if values.value is None else JobVerdict(Status.OK)


def misplaced_ranks(tally: Tally) -> JobVerdict | None:
    """Fail a job whose ranks did not run where its entry says.

    A launcher's flags or hosts may overrule the entry, whose name the result would still bear.
    """
    asked = tally.start.get("mpi")
    ranks = len(tally.hosts_by_rank)
    nodes = len(set(tally.hosts_by_rank.values()))
    if not asked or (ranks, nodes) == (asked["ranks"], asked["nodes"]):
        return None
    return failed(
        Reason.RANKS,
        f"ran {counted(ranks, 'rank')} on {counted(nodes, 'node')}, not {asked['ranks']} on "
        f"{asked['nodes']}. Check mpi.flags and the site file",
    )


def ranks_ran_alone(tally: Tally) -> JobVerdict | None:
    """Judge by the program's library or, where that is not known, by what its rules found."""
    mpi = tally.start.get("mpi", {})
    ranks = mpi.get("ranks", 1)
    if ranks == 1 or mpi.get("fit") == MpiFit.SAME:
        return None
    if mpi.get("fit") == MpiFit.FOREIGN:
        return failed(
            Reason.RANKS,
            f"ran each of its {ranks} ranks alone, since its program was built with another MPI "
            "than mpirun's. Load the module of that MPI, or build the program again",
        )
    for name, event in tally.extracted.items():
        if event.get("repeats", 1) % ranks == 0:
            return failed(
                Reason.RANKS,
                f"gave '{name}' once for each of its {ranks} ranks, as if each ran alone. Check that "
                "the program was built with the launcher's MPI. If every rank is meant to print "
                "it, give the rule a reduce",
            )
    return None


def corrupted(before: dict[str, Condition], after: dict[str, Condition]) -> JobVerdict | None:
    """Fail a job during which a GPU had errors of memory that it could not correct."""
    for device, now in after.items():
        if new := now.rise("uncorrected_errors", before.get(device, now)):
            errors = counted(new, "uncorrected ECC error")
            return failed(Reason.GPU_FAULT, f"ran while GPU {device} had {errors}")
    return None


def impossible_headline(values: JobValues) -> JobVerdict | None:
    """Fail a job whose time or rate is not above zero, as a dead program often prints and exits 0."""
    measure = values.value
    if measure is None or measure.value > 0 or measure.nature is None:
        return None
    if measure.nature == "rate" and measure.better == "lower" and measure.value == 0:
        return None  # errors a second
    amount = f"{measure.value:g}" if measure.value else "zero"
    named = "" if values.headline == "rate" else f" for '{values.headline}'"
    return failed(
        Reason.BAD_METRIC, f"gave a {measure.nature} of {amount}{named}, so it did no work"
    )


def untrue_value(values: JobValues, tally: Tally) -> JobVerdict | None:
    """Return the failure of a job whose rates or rules gave what cannot be true."""
    if values.flaw:
        return failed(Reason.BAD_METRIC, values.flaw)
    for name in (*tally.extracted, *sorted(values.gating & values.metrics.keys())):
        measure = values.metrics[name]
        # A short time may be rounded to zero, and a rate of errors may well be zero.
        is_idle = measure.value == 0 and (measure.nature, measure.better) == ("rate", "higher")
        if is_idle or (measure.nature and measure.value < 0):
            message = f"gave {measure.value:g} for '{name}', which no {measure.nature} can be"
            return failed(Reason.BAD_METRIC, message)
    for name, curve in tally.curves.items():
        if (x := _impossible_point(name, curve)) is not None:
            message = f"gave no true value for '{name}' at {curve.label(x)}"
            return failed(Reason.BAD_METRIC, message)
    return None


def _impossible_point(name: str, curve: Curve) -> float | None:
    """Return the first x at which a curve cannot be true.

    The first speeds of a curve may be rounded to zero, but a speed does not fall back to it.
    """
    nature = nature_of(name, curve.units)
    is_a_speed = nature == "rate" and direction_of(name, curve.units) == "higher"
    fastest = 0.0
    for x, y in sorted(curve.points):
        if not math.isfinite(y) or (nature and y < 0) or (is_a_speed and y == 0 and fastest >= 1):
            return x
        fastest = max(fastest, y)
    return None


def invalid_rates(tally: Tally) -> str:
    return (
        f"{counted(tally.invalid_rates, 'invalid rate')} (NaN, infinite, negative or not a number)"
    )
