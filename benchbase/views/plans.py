"""What a suite holds, and what a run would do."""

import shlex
from collections.abc import Sequence
from typing import Any

from benchbase.core.text import duration
from benchbase.views.document import Document, Table, listing


def suite_document(entries: dict[str, dict[str, Any]], disabled: Sequence[str]) -> Document:
    rows = [
        [
            name,
            entry["install_group"],
            "one per GPU" if entry["plan"]["method"] == "per_gpu" else str(entry["plan"]["n"]),
            f"{entry['weight']:g}",
            ", ".join(entry["tags"]),
            shlex.join([*entry["command"], *entry["argv"]]),
        ]
        for name, entry in entries.items()
    ]
    table = Table(["benchmark", "environment", "jobs", "weight", "tags", "arguments"], rows)
    remarks = [f"Disabled: {', '.join(disabled)}"] if disabled else []
    return listing("The suite", table, *remarks)


def dry_run_lines(plan: dict[str, Any]) -> list[str]:
    if "scripts" in plan:
        return "\n".join(plan["scripts"]).splitlines()
    lines = list(plan["setup"])
    for job in plan["jobs"]:
        variables = [f"{name}={shlex.quote(value)}" for name, value in job["env"].items()]
        action = " ".join([*variables, shlex.join(job["command"])])
        if job["skipped"]:
            action = f"skipped: {job['skipped']}"
        lines.append(f"run {job['id']}: {action}")
    if seconds := plan["estimate"]["seconds"]:
        unknown = ", ".join(plan["estimate"]["without_history"])
        more = f", plus {unknown}" if unknown else ""
        lines.append(f"Going by earlier runs it takes about {duration(seconds)}{more}.")
    return lines or ["Nothing to do."]
