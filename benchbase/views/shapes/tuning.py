"""The JSON of a search by `tune`."""

from typing import Any

from benchbase.suite.sweep import as_shown
from benchbase.tuning.importance import importance
from benchbase.tuning.parameters import Tuning
from benchbase.tuning.trials import TrialOutcome


def tuning_shape(tuning: Tuning) -> dict[str, Any]:
    shape = {
        "benchmark": tuning.name,
        "best": _trial(tuning.best) if tuning.best else None,
        "units": tuning.best.units if tuning.best else None,
        "stored": tuning.stored,
        "confirmation": tuning.confirmation,
        "importance": importance(tuning.trials),
        "trials": list(map(_trial, tuning.trials)),
    }
    return {"run": tuning.run, **shape} if tuning.run else shape  # a replay has no run


def _trial(trial: TrialOutcome) -> dict[str, Any]:
    return {
        "parameters": {name: as_shown(value) for name, value in trial.parameters.items()},
        "value": trial.value,
        "status": trial.status,
        "reason": trial.reason,
        "job": trial.label,
    }
