"""The JSON of `model`."""

from typing import Any

from benchbase.models.diagnoses import describe_ignored
from benchbase.models.model import Model
from benchbase.models.predictions import Fitted

_MOST_OUTLIERS = 20


def models_shape(fitted: Fitted) -> dict[str, Any]:
    """A single model's fields are also at the top. Of several, only the warnings are."""
    models = {}
    for label, model in fitted.models.items():
        warnings = [warning._asdict() for warning in fitted.warnings(label)]
        models[label] = _model(model) | {"warnings": warnings}
        if prediction := fitted.predictions.get(label):
            models[label] |= {"value": prediction.value, "interval": prediction.interval}
    if len(models) == 1:
        [top] = models.values()
    else:
        labelled = [
            warning | {"model": label} for label in models for warning in models[label]["warnings"]
        ]
        top = {"warnings": labelled}
    return {**top, "units": fitted.rows.units, "models": models, "crossovers": fitted.crossovers}


def _model(model: Model) -> dict[str, Any]:
    names, table = model.data.names, model.table
    return {
        "kind": model.kind,
        "formula": model.formula(),
        "error": model.error,
        "constant": model.fit.constant if model.fit else None,
        "terms": _terms(model),
        "ties": model.ties,
        "outliers": [describe_ignored(model, row) for row in model.ignored[:_MOST_OUTLIERS]],
        "range": {
            name: [sizes.min(), sizes.max()]
            for name, sizes in zip(names, table.sizes.T, strict=True)
        },
        "sizes": len(table.sizes),
        "measurements": len(model.data.values),
        "table": None if model.fit else _measured_sizes(model),
    }


def _terms(model: Model) -> list[dict[str, Any]]:
    if not model.fit:
        return []
    terms = []
    for factors, coefficient in zip(model.fit.terms, model.fit.coefficients, strict=True):
        exponents, logs = {}, {}
        for name, (power, log) in zip(model.data.names, factors, strict=True):
            if power:
                exponents[name] = int(power) if power == int(power) else power
            if log:
                logs[name] = log
        terms.append({"exponents": exponents, "logs": logs, "coefficient": float(coefficient)})
    return terms


def _measured_sizes(model: Model) -> list[dict[str, Any]]:
    table = model.table
    rows = zip(table.sizes.tolist(), table.typical.tolist(), table.counts.tolist(), strict=True)
    return [
        {"at": dict(zip(model.data.names, sizes, strict=True)), "value": typical, "count": count}
        for sizes, typical, count in rows
    ]
