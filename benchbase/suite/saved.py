"""A resolved suite as JSON, so that a queued job runs what was submitted, whatever is edited since."""

from pathlib import Path
from typing import Any

from benchbase.suite.model import Benchmark, Suite
from benchbase.suite.tree import Place, Tree


def as_saved(suite: Suite) -> dict[str, Any]:
    return {
        "path": str(suite.path),
        "entries": {
            name: b.model_dump(mode="json", exclude_unset=True)
            for name, b in suite.benchmarks.items()
        },
        "written_in": {
            name: str(suite.place(name, "definition").folder) for name in suite.benchmarks
        },
    }


def from_saved(saved: dict[str, Any]) -> Suite:
    written = Tree()
    for name, folder in saved["written_in"].items():
        written.put(name, Tree(), Place(saved["path"], None, Path(folder)))
    benchmarks = {
        name: Benchmark.model_validate(entry)
        for name, entry in saved["entries"].items()
        if name in written
    }
    return Suite(Path(saved["path"]), benchmarks, (), written)
