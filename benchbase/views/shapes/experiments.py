"""The JSON of `ab` and `bisect`."""

from typing import Any

from benchbase.analysis.changes import Change
from benchbase.experiments.ab import Contest
from benchbase.experiments.diagnosis import Bisected
from benchbase.views.shapes.encoding import plain


def ab_shape(contest: Contest) -> dict[str, Any]:
    commit_a, commit_b = contest.commits
    return {
        "run": contest.run,
        "a": contest.a,
        "b": contest.b,
        "commits": {"a": commit_a, "b": commit_b},
        "benchmarks": {
            name: _paired_change(change) | {"pairs": contest.pairs[name]}
            for name, change in contest.changes.items()
        },
        "profiles": contest.profiles,
        "warnings": contest.warnings,
        "gate": contest.gate,
    }


def _paired_change(change: Change) -> dict[str, Any]:
    return {
        "ratio": change.ratio,
        "ci": change.ci,
        "verdict": change.verdict,
        "reason_code": change.reason_code,
        "reason": change.reason,
        "units": change.units,
        "better": change.better,
        "gates": change.gates,
        "min_effect": change.min_effect,
        "a": change.base,
        "b": change.new,
        "metrics": {name: _paired_change(other) for name, other in change.metrics.items()},
    }


def bisect_shape(bisected: Bisected) -> dict[str, Any]:
    return {
        "run": bisected.run,
        **plain(bisected.diagnosis),
        "metric": bisected.metric,
        "machine": bisected.machine,
    }
