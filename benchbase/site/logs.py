"""The page with the ends of a run's logs."""

from benchbase.analysis.logs import log_ends
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.text import counted
from benchbase.core.verdicts import Status
from benchbase.views.cells import Tone, badge
from benchbase.views.document import Answer, Block, Document, Fold, Log, Section
from benchbase.views.job_names import job_names
from benchbase.views.links import Links, anchor
from benchbase.views.run_answer import run_title

_LINES_IF_FAILED = 200
_LINES_IF_PASSED = 20
_MOST_JOBS = 24  # of one benchmark


def logs_document(summary: Summary, links: Links) -> Document:
    results = sorted(summary.benchmarks.values(), key=lambda result: not result.failures)
    jobs = counted(sum(len(result.counted_jobs) for result in results), "job")
    answer = Answer(Tone.PLAIN, f"None of {jobs} failed", "Logs")
    if failed := sum(len(result.failures) for result in results):
        text = f"{failed:,} of {jobs} did not pass. Their logs come first"
        answer = Answer(Tone.BAD, text, f"{counted(failed, 'job')} did not pass")
    return Document(
        title=f"Logs of {summary.stored.name}",
        answer=answer,
        about=(
            f"{run_title(summary)}. These are the last {_LINES_IF_FAILED} lines of a job that failed, "
            f"and the last {_LINES_IF_PASSED} of any other. The whole logs are in the run's folder."
        ),
        sections=[Section("By benchmark", list(map(_fold, results)))],
        when=summary.stored.started,
        menu=links.menu(summary.stored.name, "Logs"),
    )


def _fold(result: BenchmarkResult) -> Fold:
    names = job_names(result.jobs)
    jobs = sorted(result.counted_jobs, key=lambda job: job.status is Status.OK)
    blocks: list[Block] = []
    for job in jobs[:_MOST_JOBS]:
        ends = log_ends(job, _LINES_IF_PASSED if job.status is Status.OK else _LINES_IF_FAILED)
        who = f"{names[job.stored.id]} ({job.status})"
        blocks += [Log(text, f"{who}: {file}") for file, text in ends.items()]
        if not ends:
            blocks.append(f"{who} printed nothing.")
    if len(jobs) > _MOST_JOBS:
        rest = counted(len(jobs) - _MOST_JOBS, "more job")
        blocks.append(f"The logs of {rest} are in the run's folder.")
    is_open = bool(result.failures)
    return Fold(result.name, blocks, badge(result.status), anchor(result.name), is_open)
