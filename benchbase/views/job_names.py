"""Jobs by the names that people know them by."""

from collections import Counter
from collections.abc import Sequence

from benchbase.analysis.places import place_name
from benchbase.analysis.results import JobResult
from benchbase.core.hostlists import fold


def job_names(jobs: Sequence[JobResult]) -> dict[str, str]:
    """Return a name for each job's id, such as `n1 GPU 2, repeat 3`, with only what differs."""
    has_several_nodes = len({tuple(job.nodes) for job in jobs}) > 1
    is_repeated = len({job.stored.repeat for job in jobs}) > 1
    names = {}
    for job in jobs:
        parts = [place_name(fold(job.nodes) if has_several_nodes else "", job.stored.device)]
        if is_repeated:
            parts.append(f"repeat {job.stored.repeat + 1}")
        names[job.stored.id] = ", ".join(filter(None, parts))
    uses = Counter(names.values())
    numbered: Counter[str] = Counter()
    for job_id, name in names.items():
        if uses[name] > 1 or not name:
            numbered[name] += 1
            names[job_id] = f"{name}, job {numbered[name]}".removeprefix(", ")
    return names
