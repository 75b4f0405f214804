"""Performance models as tables, documents and charts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from benchbase.core.records import replace
from benchbase.core.text import number
from benchbase.models.batch import Largest, Lines
from benchbase.models.diagnoses import describe_ignored, diagnose
from benchbase.models.model import Model
from benchbase.models.predictions import Fitted
from benchbase.views.charts import Chart, Trace
from benchbase.views.page import Page

_MOST_POINTS = 3000


def _model(model: Model, models: Mapping[str, Model]) -> dict[str, Any]:
    names, fit, table = model.data.names, model.fit, model.table
    terms = [
        {
            "exponents": {
                n: int(p) if p == int(p) else p for n, (p, _) in zip(names, term, strict=True) if p
            },
            "logs": {n: log for n, (_, log) in zip(names, term, strict=True) if log},
            "coefficient": float(coefficient),
        }
        for term, coefficient in (zip(fit.terms, fit.coefficients, strict=True) if fit else ())
    ]
    rows = zip(table.sizes.tolist(), table.typical.tolist(), table.counts.tolist(), strict=True)
    return {
        "kind": model.kind,
        "formula": model.formula(),
        "error": model.error,
        "constant": fit.constant if fit else None,
        "terms": terms,
        "ties": [model.formula(rival) for rival in model.rivals if model.gap_to(rival) > 1.05],
        "outliers": [describe_ignored(model, position) for position in model.ignored[:20]],
        "range": {
            name: [column.min(), column.max()]
            for name, column in zip(names, table.sizes.T, strict=True)
        },
        "sizes": len(table.sizes),
        "measurements": len(model.data.values),
        "table": None
        if fit
        else [{"at": dict(zip(names, s, strict=True)), "value": v, "count": n} for s, v, n in rows],
        "warnings": [diagnosis._asdict() for diagnosis in diagnose(model, models)],
    }


def models_document(fitted: Fitted) -> dict[str, Any]:
    """One model's fields are also at the top. With several, only their warnings are."""
    models = fitted.models
    documents = {label: _model(model, models) for label, model in models.items()}
    for label, found in fitted.predictions.items():
        documents[label] |= {"value": found.value, "interval": found.interval}
        documents[label]["warnings"] += [warning._asdict() for warning in found.warnings]
    warnings = [
        {**warning, "model": label}
        for label, one in documents.items()
        for warning in one["warnings"]
    ]
    top = next(iter(documents.values())) if len(documents) == 1 else {"warnings": warnings}
    return {**top, "units": fitted.rows.units, "models": documents, "crossovers": fitted.crossovers}


def models_pages(document: dict[str, Any]) -> list[Page]:
    models, rows, remarks, tables = document["models"], [], [], []
    predicting = all("value" in one for one in models.values())
    for label, one in models.items():
        row = [
            label or "all",
            one["kind"],
            one["formula"],
            "-" if one["error"] is None else f"{one['error']:.1%}",
            str(one["sizes"]),
        ]
        if predicting:
            row += [number(one["value"]), " to ".join(map(number, one["interval"] or [None]))]
        rows.append(row)
        prefix = f"{label}: " if label else ""
        remarks += [f"{prefix}a tie: {tie} fits about as well" for tie in one["ties"][:2]]
        remarks += [prefix + outlier for outlier in one["outliers"][:3] if not predicting]
        remarks += [
            f"{prefix}{warning['kind']}: {warning['message']}" for warning in one["warnings"]
        ]
        if one["table"] and not predicting:
            cells = [
                [*(f"{v:g}" for v in r["at"].values()), number(r["value"]), str(r["count"])]
                for r in one["table"]
            ]
            tables.append(Page([*one["range"], "typical", "measurements"], cells, title=label))
    remarks += [str(crossing["message"]) for crossing in document["crossovers"]]
    header = [
        "model",
        "kind",
        f"formula{f', in {u}' if (u := document['units']) else ''}",
        "error",
        "sizes",
    ]
    return [Page(header + ["value", "95% interval"] * predicting, rows, remarks), *tables]


def model_charts(found: Fitted) -> list[Chart]:
    """With several sizes, the prediction stands in for the size."""
    models, target = found.models, ", ".join(filter(None, [found.rows.target, found.rows.units]))
    by_size = len({tuple(model.data.names) for model in models.values()}) == 1
    by_size &= all(len(model.data.names) == 1 for model in models.values())
    fitted, residuals = [], []
    for colour, (label, model) in enumerate(models.items()):
        some = slice(None, None, 1 + len(model.data.values) // _MOST_POINTS)
        sizes, values = model.data.sizes[some], model.data.values[some]
        predicted = model.fit(sizes) if model.fit else model.table.typical[model.table.of_row[some]]
        x = sizes[:, 0] if by_size else predicted
        line = np.geomspace(x.min(), x.max(), 60)
        points = Trace(label or "measured", x.tolist(), values.tolist(), "markers", colour=colour)
        fitted.append(points)
        if model.fit:
            curve = model.fit(line[:, None]) if by_size else line
            fitted.append(
                Trace(
                    f"{label} model".strip(),
                    line.tolist(),
                    curve.tolist(),
                    "lines",
                    colour=colour + (len(models) == 1),
                )
            )
        residuals.append(replace(points, y=(values / predicted).tolist()))
    x_title = next(iter(models.values())).data.names[0] if by_size else f"predicted {target}"
    return [
        Chart("Measurements and fits", x_title, target, fitted, log_x=True, log_y=True),
        Chart(
            "Residuals",
            x_title,
            "measured / predicted",
            residuals,
            level=1,
            log_x=True,
            from_zero=False,
        ),
    ]


def scaling_page(found: Lines) -> Page:
    rows = []
    for name, line in found.benchmarks.items():
        error = "-" if line.error is None else f"{line.error:.1%}"
        rows.append(
            [name, str(line.sizes), number(line.fixed_mib), number(line.mib_per_sample), error]
        )
    remark = (
        f"Error in each largest batch's memory, predicted from the rest: median {found.error:.1%}, "
        f"90th percentile {found.error_p90:.1%}"
    )
    return Page(["benchmark", "sizes", "fixed, MiB", "a sample, MiB", "error"], rows, [remark])


def batch_page(found: Largest) -> Page:
    rows = [[str(size), number(memory)] for size, memory in sorted(found.memory_mib.items())]
    remark = (
        f"{found.batch_size} fits in {found.room_mib:,.0f} MiB. On this hardware, "
        f"auto_batch now gives {found.benchmark} that size."
    )
    return Page(["batch", "peak memory, MiB"], rows, [remark])
