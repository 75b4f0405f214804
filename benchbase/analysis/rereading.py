"""What an earlier release took from a job's output, read again by today's rules.

Without this, every mended rule would put a step into the histories that span an upgrade.
"""

from pathlib import Path

from benchbase.core import limits
from benchbase.core.errors import BenchError
from benchbase.core.files import read_text
from benchbase.core.secrets import MASK, Secrets
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.verdicts import JobVerdict, Reason, failed
from benchbase.envs.stamps import file_digest
from benchbase.metrics import rules, sources
from benchbase.metrics.readers import READERS, find_reader
from benchbase.metrics.readers.parsing import Failed
from benchbase.metrics.reading import Reading, as_jobs
from benchbase.metrics.tally import Tally
from benchbase.store.events import read_events, secrets_of_job
from benchbase.store.request import Kind
from benchbase.store.runs import StoredJob, StoredRun
from benchbase.suite.model import MetricRule
from benchbase.suite.programs import ReaderSettings


def read_again(run: StoredRun, job: StoredJob, tally: Tally) -> JobVerdict | None:
    """Bring the tally up to date, and return any failure that today's rules find.

    Where the output is gone or cannot be read, what was stored stands.
    """
    entry = run.benchmarks[job.benchmark].entry
    if tally.has_outdated_reading and tally.start.get("reader", {}).get("name") in READERS:
        try:
            tally.take_reading(_reading(run, job, tally, entry))
        except (Failed, rules.ToolFailed) as error:
            return failed(Reason.BAD_METRIC, f"gave no usable result: {error}")
        except (sources.RuleError, BenchError, OSError, LookupError, ValueError):
            tally.mark_sizes_as_partial()
    for name, stored_rule in entry.rules.items():
        if name not in tally.outdated_rules:
            continue
        try:
            rule = MetricRule.model_validate(stored_rule)
            output = _output(run, job, tally, [rule.file] if rule.file else [])
            tally.extracted[name] = rules.apply_rule(name, rule, output).as_event(name)
        except (rules.NoMatch, OSError, ValueError):  # its log is gone, or a secret was masked
            continue
        except sources.RuleError as error:
            if not rule.file:  # which files the job wrote is not certain any more
                message = f"gave no usable metric: the metric '{name}' {error}"
                return failed(Reason.BAD_METRIC, message)
    return None


def _reading(run: StoredRun, job: StoredJob, tally: Tally, entry: StoredEntry) -> Reading:
    settings = ReaderSettings.model_validate(entry["reader"])
    if run.request.kind is Kind.IMPORT:  # its jobs share one file
        text = read_text(job.data.with_name(f"{job.benchmark}.0.stdout"), limits.CSV_FILE_BYTES)
        return as_jobs(find_reader(settings.name).read(Secrets().hide(text)))[job.repeat]
    patterns = list(sources.reader_files(settings))
    if patterns and MASK in repr(tally.reading):
        raise sources.RuleError("its file holds a secret, which only the run itself could mask")
    output = _output(run, job, tally, patterns)
    return rules.apply_reader(settings, output)


def _output(run: StoredRun, job: StoredJob, tally: Tally, patterns: list[str]) -> rules.Output:
    folder = job.data.parent / "work" / job.id
    code = run.benchmarks[job.benchmark].code
    digests = code.files if code else {}

    def was_there_before(path: Path) -> bool:
        is_older = path.stat().st_mtime < tally.start.get("time", 0)
        return is_older or digests.get(str(path.relative_to(folder))) == file_digest(path)

    files = sources.snapshot(folder, patterns)
    return rules.Output(
        tally,
        stdout=job.data.with_suffix(".stdout"),
        stderr=job.data.with_suffix(".stderr"),
        cwd=folder,
        files_before={path: version for path, version in files.items() if was_there_before(path)},
        events=lambda: read_events(job.data, warn=lambda _: None),
        hide=secrets_of_job(job.data).hide,
    )
