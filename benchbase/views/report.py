"""A run's results."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from benchbase.analysis.evidence import NO_EVIDENCE, Evidence
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.analysis.scaling import scalings
from benchbase.core.records import replace
from benchbase.core.text import counted, listed, number, shorten
from benchbase.core.verdicts import Health, Status
from benchbase.metrics.values import RESOURCES
from benchbase.store.manifest import State
from benchbase.views.benchmark import benchmark_fold
from benchbase.views.cells import Bar, Cell, Tone, badge, gravest, number_cell, readable_units
from benchbase.views.document import (
    Answer,
    Block,
    Document,
    Fold,
    OnPage,
    Section,
    Table,
    first_few,
    first_rows,
)
from benchbase.views.links import NO_LINKS, Links, anchor
from benchbase.views.peers import peers_grids
from benchbase.views.remarks import failure_lines, interval_of, side_remarks
from benchbase.views.run_answer import run_answer, run_figures, run_title
from benchbase.views.run_notices import MOST_LINES, gpu_lines, run_notices
from benchbase.views.scaling import scaling_section

_MOST_METRICS = 40
_FEW_METRICS = 12  # beyond them, a reader's side figures would bury its main ones
_MOST_UNFOLDED = 4


def report_document(
    summary: Summary,
    *,
    evidence: Evidence = NO_EVIDENCE,
    price: float | None = None,
    links: Links = NO_LINKS,
    against_baseline: Mapping[str, Cell] | None = None,
) -> Document:
    """`against_baseline` has the nightly's verdict on each benchmark, if the run was a night."""
    run, answer = summary.stored, run_answer(summary)
    other_metrics = [line for result in summary.benchmarks.values() for line in _metrics(result)]
    return Document(
        title=run_title(summary),
        answer=answer,
        heading=f"{run_title(summary)}: {answer.text}",
        about=f"On {run.machine.describe()}",
        figures=run_figures(summary),
        notices=run_notices(summary, evidence, links),
        sections=[
            Section("Results", [_results(summary, against_baseline)]),
            Section("Each GPU or node against its peers", [OnPage(partial(peers_grids, summary))]),
            Section("Warnings and remarks", _remarks(summary)),
            *(scaling_section(name, scaling) for name, scaling in scalings(summary).items()),
            Section("Each benchmark", [OnPage(partial(_benchmarks, summary, evidence, links))]),
            Section("Other metrics", other_metrics),
            Section("Hardware and software", [OnPage(partial(_machine, summary))]),
            Section("Score and files", _closing_lines(summary, price)),
        ],
        when=run.started,
        menu=links.menu(run.name, "Report"),
    )


def several_reports(reports: Sequence[Document]) -> Document:
    """Put reports on one page, with each folded but the last."""
    answers = [report.answer for report in reports if report.answer]
    troubled = sum(answer.tone is not Tone.GOOD for answer in answers)
    runs = counted(len(reports), "run")
    text = (
        f"Something needs attention in {troubled} of {runs}" if troubled else f"All {runs} passed"
    )
    folds = []
    for report, answer in zip(reports, answers, strict=True):
        blocks: list[Block] = [answer.sentence, report.about, *report.notices]
        blocks += [block for section in report.sections for block in section.blocks]
        brief = Cell(answer.brief, tone=answer.tone, is_verdict=True)
        folds.append(Fold(report.title, blocks, brief, is_open=report is reports[-1]))
    tone = gravest(*(answer.tone for answer in answers))
    return Document(title=runs, answer=Answer(tone, text, text), sections=[Section("Runs", folds)])


def _results(summary: Summary, against_baseline: Mapping[str, Cell] | None) -> Table:
    results = summary.benchmarks.values()
    has_peaks = any(result.peak_share is not None for result in results)
    rows = []
    for result in results:
        factor, units = readable_units(
            result.value, result.estimate.units if result.estimate else ""
        )
        row = {"benchmark": Cell(result.name, f"#{anchor(result.name)}")}
        if against_baseline is None:
            row["status"] = badge(result.status)
        else:
            row["verdict"] = against_baseline.get(result.name) or badge(result.status)
        row["jobs"] = _jobs_cell(result)
        row["value"] = number_cell(result.value, factor)
        row["95% interval"] = Cell(interval_of(result.estimate))
        row["total"] = number_cell(result.total, factor)
        row["units"] = Cell(units)
        if has_peaks:
            row["of peak"] = _peak_cell(result)
        if summary.is_by_milabench:
            row["milabench perf"] = number_cell(result.milabench["perf"])
            row["milabench score"] = number_cell(result.milabench["score"])
        rows.append(row)
    return Table(list(rows[0]) if rows else [], [list(row.values()) for row in rows])


def _jobs_cell(result: BenchmarkResult) -> Cell:
    jobs, failed = len(result.counted_jobs), len(result.failures)
    return Cell(f"{jobs} ({jobs - failed} ok)" if failed else str(jobs))


def _peak_cell(result: BenchmarkResult) -> Cell:
    peak = result.of_peak
    if not peak or peak.share is None:
        return Cell("-")
    return Cell(
        f"{peak.share:.0%} of {peak.of}",
        tone=Tone.WARN if peak.doubted else Tone.PLAIN,
        order=peak.share,
        bar=Bar(0, round(100 * min(1, peak.share), 1)),
    )


def _remarks(summary: Summary) -> list[Block]:
    # A command has already given the run's own warnings on standard error.
    blocks: list[Block] = [OnPage(lambda: first_few(summary.warnings, MOST_LINES))]
    blocks += first_few(gpu_lines(summary, Health.GOOD), MOST_LINES)
    without_peak = defaultdict(list)
    for name, result in summary.benchmarks.items():
        lines = side_remarks(result)
        if result.status in (Status.OK, Status.SKIPPED):  # any other has a notice
            lines = [*failure_lines(result), *lines]
        blocks += first_few([f"{name}: {line}" for line in lines], MOST_LINES)
        if result.of_peak and result.of_peak.unknown:
            without_peak[result.of_peak.unknown].append(name)
    for why, names in without_peak.items():
        blocks.append(f"No share of peak for {shorten(', '.join(names), 200)}: {why}.")
    return blocks


def _metrics(result: BenchmarkResult) -> list[str]:
    """Return a line with its metrics other than the headline, if it has any."""
    names = sorted(result.metrics.keys() - {result.headline})
    if not names or result.status is Status.SKIPPED:
        return []
    names.sort(key=lambda name: name in RESOURCES)
    read = next((job.tally.reading.metrics for job in result.jobs if job.tally.reading), {})
    aside = {name for name in read if not read[name].gates} if len(read) > _FEW_METRICS else set()
    shown = [
        f"{name} {number(result.metrics[name].value)} {result.metrics[name].units}".strip()
        for name in names
        if name not in aside
    ][:_MOST_METRICS]
    if len(shown) < len(names):
        shown.append(f"and {len(names) - len(shown)} more")
    return [f"{result.name}: {', '.join(shown)}"]


def _benchmarks(summary: Summary, evidence: Evidence, links: Links) -> list[Fold]:
    results = sorted(
        summary.benchmarks.values(),
        key=lambda result: (not result.status.is_failure, not result.laggards),
    )
    folds = [benchmark_fold(result, evidence, links) for result in results]
    if len(folds) <= _MOST_UNFOLDED:
        return [replace(fold, is_open=True) for fold in folds]
    return folds


def _machine(summary: Summary) -> list[Fold]:
    machine = summary.stored.machine
    facts = {
        "host": machine.host,
        "hardware": machine.describe(),
        "system": machine.system,
        "driver": machine.driver,
    }
    facts |= {f"GPU {device.index}": f"{device.name} {device.uuid}" for device in machine.devices}
    environments = defaultdict(list)
    for name, result in summary.benchmarks.items():
        versions = result.stored.modules | result.stored.tools
        facts[f"{name} used"] = "; ".join(f"{tool}: {versions[tool]}" for tool in versions)
        if packages := result.stored.packages:
            environments[(("python", result.stored.python), *packages.items())].append(name)
    rows = [[what, fact] for what, fact in facts.items() if fact]
    folds = [Fold("Hardware", [Table(["", ""], rows)])]
    for installed, names in environments.items():
        rows = [[package, version] for package, version in installed if version]
        table = Table(["package", "version"], rows)
        folds.append(Fold(f"Packages of {listed(names)}", first_rows(table)))
    return folds


def _closing_lines(summary: Summary, price: float | None) -> list[str]:
    run, results = summary.stored, summary.benchmarks.values()
    lines = [
        f"Profile of {result.name}, for speedscope: {result.profile}"
        for result in results
        if result.profile
    ]
    if summary.is_by_milabench:
        lines.append(f"milabench's score: {summary.milabench['score']:.2f}")
    if score := _score(summary):
        lines.append(
            f"benchbase's score: {score}" if summary.is_by_milabench else f"Score: {score}"
        )
    if price:
        lines.append(f"price / score: {number(summary.price_per_score(price))}")
    if not summary.is_by_milabench:
        if not summary.complete and run.state is not State.RUNNING:
            lines.append(f"Finish it with: bench run --resume {run.name}")
        elif any(result.estimate and not result.estimate.ci for result in results):
            lines.append("One job gives no interval: use --repeat 5 or --until-precision 2%.")
    if run.request.each_node:
        lines.append(f"For a verdict on each node: bench nodes {shlex.quote(run.name)}")
    return [*lines, f"Run directory: {run.path}"]


def _score(summary: Summary) -> str | None:
    if summary.score is not None:
        return f"{number(summary.score)} (weighted geometric mean of the totals)"
    weighted = [result for result in summary.benchmarks.values() if result.weight]
    if lacking := [result.name for result in weighted if not result.total]:
        return f"none, since there is no result for {shorten(', '.join(lacking), 200)}"
    if weighted:
        return "none, since no benchmark has both a weight and a positive total"
    return None
