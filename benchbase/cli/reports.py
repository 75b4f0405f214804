"""Showing the reports of runs, which `run` and `report` share."""

from argparse import Namespace
from collections.abc import Sequence

from benchbase.analysis.evidence import read_evidence
from benchbase.analysis.results import Summary
from benchbase.cli.output import is_terminal, show
from benchbase.views.document import Document
from benchbase.views.exports.csv import report_csv
from benchbase.views.render.markdown import as_markdown
from benchbase.views.render.terminal import as_text
from benchbase.views.report import report_document, several_reports
from benchbase.views.shapes.report import reports_shape


def show_reports(arguments: Namespace, runs: Sequence[Summary], price: float | None = None) -> None:
    if len({run.weights for run in runs if run.score}) > 1:
        arguments.progress.warn(
            "These scores cover different benchmarks. `bench compare` scores those that all share."
        )

    def page() -> Document:
        reports = [
            report_document(run, evidence=read_evidence(run.benchmarks.values()), price=price)
            for run in runs
        ]
        return reports[0] if len(reports) == 1 else several_reports(reports)

    def as_texts() -> str:
        reports = (report_document(run, price=price) for run in runs)
        return "\n".join(as_text(report, is_terminal(arguments)) for report in reports)

    def junit() -> str:
        from benchbase.views.exports.junit import report_junit

        return report_junit([(run, read_evidence(run.benchmarks.values())) for run in runs])

    def prometheus() -> str:
        from benchbase.views.exports.prometheus import report_metrics

        return report_metrics(runs)

    show(
        arguments,
        page,
        lambda: reports_shape(runs, price),
        table=as_texts,
        markdown=lambda: "\n".join(as_markdown(report_document(run, price=price)) for run in runs),
        csv=lambda: report_csv(runs),
        junit=junit,
        prometheus=prometheus,
    )
