"""What a run's files show beyond its numbers: the ends of logs, and profiles."""

from collections.abc import Iterable

from benchbase.analysis.logs import log_ends
from benchbase.analysis.results import BenchmarkResult
from benchbase.core.records import Struct
from benchbase.store.profiles import Profile, load_profile

_LOG_LINES = 20


class Evidence(Struct, frozen=True):
    logs: dict[str, dict[str, str]] = {}  # their ends, by job and then by file
    profiles: dict[str, Profile] = {}  # by benchmark


NO_EVIDENCE = Evidence()


def read_evidence(results: Iterable[BenchmarkResult]) -> Evidence:
    """Read each profile, and the log of each benchmark's first job that failed."""
    evidence = Evidence()
    for result in results:
        if result.failures:
            job = result.failures[0]
            evidence.logs[job.stored.id] = log_ends(job, _LOG_LINES)
        if result.jobs and (profile := load_profile(result.jobs[0].log.parent, result.name)):
            evidence.profiles[result.name] = profile
    return evidence
