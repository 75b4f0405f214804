"""The ends of a job's logs, fit to be passed on."""

from pathlib import Path

from benchbase.analysis.results import JobResult
from benchbase.core.files import read_tail
from benchbase.core.text import last_lines
from benchbase.store.events import secrets_of_job


def read_log(job: JobResult, log: Path) -> str:
    """Return the end of a stored log, masked by today's rules before any line of it is cut."""
    text = read_tail(log)
    return secrets_of_job(job.stored.data).hide(text) if text else text


def log_ends(job: JobResult, count: int) -> dict[str, str]:
    """Return the last lines of a job's logs by file name, standard error first.

    milabench keeps its logs among the events instead.
    """
    texts = {log.name: read_log(job, log) for log in (job.log, job.log.with_suffix(".stdout"))}
    if not any(texts.values()):
        texts = {job.stored.data.name: secrets_of_job(job.stored.data).hide(job.tally.printed)}
    return {
        name: "\n".join(last_lines(text, count)) for name, text in texts.items() if text.strip()
    }
