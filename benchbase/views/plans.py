"""What a suite holds, and what a run would do."""

import shlex
from collections.abc import Sequence
from typing import Any

from benchbase.core.text import duration
from benchbase.views.page import Page


def suite_document(entries: dict[str, dict[str, Any]], disabled: Sequence[str]) -> dict[str, Any]:
    return {"benchmarks": {**entries, **{name: {"enabled": False} for name in disabled}}}


def suite_page(entries: dict[str, dict[str, Any]], disabled: Sequence[str]) -> Page:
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
    remarks = [f"Disabled: {', '.join(disabled)}"] if disabled else []
    return Page(["benchmark", "environment", "jobs", "weight", "tags", "arguments"], rows, remarks)


def dry_run_lines(plan: dict[str, Any]) -> list[str]:
    if "scripts" in plan:
        return "\n".join(plan["scripts"]).splitlines()
    lines = list(plan["setup"])
    for job in plan["jobs"]:
        variables = [f"{name}={shlex.quote(value)}" for name, value in job["env"].items()]
        command = " ".join([*variables, shlex.join(job["command"])])
        lines.append(
            f"run {job['id']}: " + (f"skipped: {job['skipped']}" if job["skipped"] else command)
        )
    if seconds := plan["estimate"]["seconds"]:
        unknown = ", ".join(plan["estimate"]["without_history"])
        lines.append(
            "Going by earlier runs it takes about "
            f"{duration(seconds)}{f', plus {unknown}' if unknown else ''}."
        )
    return lines or ["Nothing to do."]
