"""The JSON of `compare`, `reproduce` and `history`. The library hands out the same values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from benchbase.analysis.gate import Gate
from benchbase.views.shapes.encoding import Shape, TopShape

if TYPE_CHECKING:  # they import SciPy, which `import benchbase` does without
    from benchbase.analysis.changes import Change
    from benchbase.analysis.compare import Comparison
    from benchbase.analysis.history import Timeline
    from benchbase.analysis.profiles import Shift


class Overall(Shape, frozen=True):
    ratio: float | None
    left_out: list[str]


class Compared(TopShape, frozen=True):
    base: str
    new: str
    benchmarks: "dict[str, Change]"
    overall: Overall
    regressions: list[str]
    differences: list[str]
    profiles: "dict[str, Shift]"
    gate: Gate


class History(TopShape, frozen=True):
    series: "dict[str, Timeline]"


def comparison_shape(comparison: "Comparison") -> Compared:
    return Compared(
        base=comparison.base.name,
        new=comparison.new.name,
        benchmarks=comparison.benchmarks,
        overall=Overall(comparison.overall, comparison.left_out),
        regressions=comparison.regressions,
        differences=comparison.differences,
        profiles=comparison.profiles,
        gate=comparison.gate,
    )


def side_by_side_shape(comparisons: "Sequence[Comparison]") -> dict[str, Any]:
    from benchbase.analysis.compare import score_over, shared_weights

    runs = [comparisons[0].base, *(comparison.new for comparison in comparisons)]
    weights = shared_weights(comparisons)
    benchmarks = {}
    for name in dict.fromkeys(name for run in runs for name in run.benchmarks):
        results = [run.benchmarks.get(name) for run in runs]
        benchmarks[name] = {"values": [result.value if result else None for result in results]}
    return {
        "runs": [
            {"run": run.name, "hardware": run.hardware, "score": score_over(run, weights)}
            for run in runs
        ],
        "scored": list(weights),
        "benchmarks": benchmarks,
        "comparisons": list(map(comparison_shape, comparisons)),
    }
