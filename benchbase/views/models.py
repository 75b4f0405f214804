"""Performance models and their predictions, and the memory that batches take."""

from benchbase.core.text import counted, listed, number
from benchbase.models.batch import Largest, Lines
from benchbase.models.diagnoses import describe_ignored
from benchbase.models.model import Model
from benchbase.models.predictions import Fitted
from benchbase.views.cells import Tone, amount
from benchbase.views.document import (
    Answer,
    Block,
    Document,
    Figure,
    Notice,
    OnPage,
    Section,
    Table,
)
from benchbase.views.model_charts import model_charts, shown_units
from benchbase.views.pictures import Charts

_MOST_FIGURES = 4
_MOST_TIES = 2
_MOST_OUTLIERS = 3


def models_document(fitted: Fitted) -> Document:
    title = "Prediction" if fitted.predictions else "Performance model"
    notices = [
        Notice(
            Tone.WARN,
            label or "The model",
            warning.kind,
            [f"{warning.kind}: {warning.message}"],
            lines_name_their_subject=not label,
        )
        for label in fitted.models
        for warning in fitted.warnings(label)
    ]
    text = _prediction(fitted) if fitted.predictions else _quality(fitted)
    answer = Answer(Tone.PLAIN, text, title)
    if notices:
        answer = Answer(
            Tone.WARN, f"{text}. It comes with {counted(len(notices), 'warning')}", "Has doubts"
        )
    charts = OnPage(lambda: [Charts(model_charts(fitted))])
    return Document(
        title=title,
        answer=answer,
        figures=_figures(fitted)[:_MOST_FIGURES],
        notices=notices,
        sections=[Section("The fit", [charts, _formulas(fitted)]), Section("", _details(fitted))],
    )


def _prediction(fitted: Fitted) -> str:
    clauses = []
    for label in sorted(fitted.predictions, key=lambda label: fitted.predictions[label].value):
        prediction = fitted.predictions[label]
        clause = f"{number(prediction.value)} {shown_units(fitted)}".rstrip()
        if prediction.interval:
            clause += f" (95% interval {_range(prediction.interval)})"
        clauses.append(f"{clause} for {label}" if label else clause)
    place = ", ".join(f"{name}={size:g}" for name, size in fitted.at.items())
    return f"At {place}, the predicted {fitted.rows.subject} is {listed(clauses)}"


def _quality(fitted: Fitted) -> str:
    target, count = fitted.rows.subject, len(fitted.models)
    errors = [model.error for model in fitted.models.values() if model.error is not None]
    if not errors:
        return f"No formula is fitted: {target} is known only at the sizes measured"
    subject = f"{count} models predict" if count > 1 else "The model predicts"
    span = " to ".join(dict.fromkeys(map(_share, (min(errors), max(errors)))))
    return f"{subject} {target} with a typical error of {span}"


def _range(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else "-"


def _share(error: float | None) -> str:
    return "-" if error is None else f"{error:.1%}"


def _figures(fitted: Fitted) -> list[Figure]:
    units = shown_units(fitted)
    figures = [
        Figure(amount(prediction.value, units), label or f"predicted {fitted.rows.subject}")
        for label, prediction in fitted.predictions.items()
    ]
    if len(fitted.models) != 1:
        return figures
    [(label, model)] = fitted.models.items()
    prediction = fitted.predictions.get(label)
    if prediction and prediction.interval:
        interval = f"{_range(prediction.interval)} {units}"
        figures.append(Figure(interval, "95% interval of one new measurement"))
    if model.error is not None:
        figures.append(Figure(_share(model.error), "typical error at a size left out"))
    sizes = len(model.table.sizes)
    return [*figures, Figure(f"{len(model.data.values):,}", f"measurements, at {sizes} sizes")]


def _all_predict(fitted: Fitted) -> bool:
    return fitted.predictions.keys() >= fitted.models.keys()


def _formulas(fitted: Fitted) -> Table:
    units = fitted.rows.units
    header = ["model", "kind", f"formula, in {units}" if units else "formula", "error", "sizes"]
    if _all_predict(fitted):
        header += [f"value, {units}" if units else "value", "95% interval"]
    rows = []
    for label, model in fitted.models.items():
        row = [label or "all", model.kind, model.formula(), _share(model.error)]
        row.append(str(len(model.table.sizes)))
        if _all_predict(fitted):
            prediction = fitted.predictions[label]
            row += [number(prediction.value), _range(prediction.interval)]
        rows.append(row)
    return Table(header, rows)


def _details(fitted: Fitted) -> list[Block]:
    lines, tables = [], []
    for label, model in fitted.models.items():
        remarks = [f"a tie: {tie} fits about as well" for tie in model.ties[:_MOST_TIES]]
        if not _all_predict(fitted):
            remarks += [describe_ignored(model, row) for row in model.ignored[:_MOST_OUTLIERS]]
            if not model.fit:
                tables.append(_measured_sizes(model, label))
        lines += [f"{label}: {remark}" if label else remark for remark in remarks]
    lines += [str(crossover["message"]) for crossover in fitted.crossovers]
    return [*lines, *tables]


def _measured_sizes(model: Model, title: str) -> Table:
    table = model.table
    rows = [
        [*(f"{size:g}" for size in sizes), number(typical), str(count)]
        for sizes, typical, count in zip(table.sizes, table.typical, table.counts, strict=True)
    ]
    return Table([*model.data.names, "typical", "measurements"], rows, title)


def _with_one_table(title: str, text: str, table: Table) -> Document:
    answer = Answer(Tone.PLAIN, text, title)
    return Document(title=title, answer=answer, sections=[Section("", [table])])


def memory_lines_document(lines: Lines) -> Document:
    rows = [
        [
            name,
            str(line.sizes),
            number(line.fixed_mib),
            number(line.mib_per_sample),
            _share(line.error),
        ]
        for name, line in lines.benchmarks.items()
    ]
    text = (
        "Error in each largest batch's memory, predicted from the rest: "
        f"median {lines.error:.1%}, 90th percentile {lines.error_p90:.1%}"
    )
    table = Table(["benchmark", "sizes", "fixed, MiB", "a sample, MiB", "error"], rows)
    return _with_one_table("Memory by batch size", text, table)


def largest_batch_document(largest: Largest) -> Document:
    rows = [[str(size), number(memory)] for size, memory in sorted(largest.memory_mib.items())]
    text = (
        f"{largest.batch_size} fits in {largest.room_mib:,.0f} MiB. On this hardware, "
        f"auto_batch now gives {largest.benchmark} that size"
    )
    return _with_one_table("Largest batch", text, Table(["batch", "peak memory, MiB"], rows))
