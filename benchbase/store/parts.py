"""A run on Slurm has several writers. Each keeps a manifest of its own part, which readers join."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.store.manifest import DamagedManifest, load_manifest

FOLDER = "slurm"


def part_path(run: Path, name: str) -> Path:
    return run / FOLDER / f"{name}.json"


def load_part(run: Path, name: str) -> dict[str, Any] | None:
    with suppress(DamagedManifest):
        return load_manifest(part_path(run, name))
    return None


def is_open(part: dict[str, Any]) -> bool:
    """Whether its end is not known yet."""
    return "verdict" not in part


def joined(run: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest as a single writer would have left it."""
    if "slurm" not in manifest:
        return manifest
    whole = {**manifest, "jobs": {}, "machines": {}}
    whole["benchmarks"] = {name: dict(stored) for name, stored in manifest["benchmarks"].items()}
    whole["environments"] = dict(manifest["environments"])
    states = set()
    software: dict[str, set[str]] = {name: set() for name in whole["benchmarks"]}
    for name, part in manifest["slurm"]["parts"].items():
        own = load_part(run, name)
        finished = own is not None and own["state"] == "complete"
        states.add("complete" if finished else "running" if is_open(part) else "interrupted")
        extra = {"cut_off_by": part["verdict"]} if part.get("verdict") else {}
        if own is None:
            for benchmark in part["benchmarks"]:
                job = {
                    "benchmark": benchmark,
                    "repeat": 0,
                    "status": "pending",
                    "host": part["node"] or "",
                }
                whole["jobs"][".".join(filter(None, [benchmark, part["node"], "0"]))] = job | extra
            continue
        host = own["machine"]["host"]
        whole["machines"][host] = own["machine"]
        whole["environments"].update(own["environments"])
        whole["jobs"].update(
            {key: {"host": host, **job, **extra} for key, job in own["jobs"].items()}
        )
        for benchmark, stored in own["benchmarks"].items():
            if "code" in stored:
                software[benchmark].add(stored["environment"] + stored["code"]["hash"])
                whole["benchmarks"][benchmark].update(stored)
    for benchmark in (name for name, kinds in software.items() if len(kinds) > 1):
        whole["benchmarks"][benchmark]["notes"] = ["its nodes ran different code or packages"]
    whole["machine"] = next(iter(whole["machines"].values()), {})
    whole["state"] = next(
        state for state in ("running", "interrupted", "complete") if state in states
    )
    return whole
