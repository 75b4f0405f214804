"""A run's results for spreadsheets and for CI servers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from benchbase.analysis.gate import Gate, Objection
from benchbase.analysis.logs import read_log
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.records import Struct, replace
from benchbase.core.text import last_lines, number, printable
from benchbase.core.verdicts import Status
from benchbase.views.gates import reason_lines, subject_of
from benchbase.views.page import as_csv
from benchbase.views.report import interval, remarks_on


def report_csv(summaries: Sequence[Summary]) -> str:
    results = [(summary, result) for summary in summaries for result in summary.benchmarks.values()]
    others = sorted(
        {(name, m.units) for _, r in results for name, m in r.metrics.items() if name != "rate"}
    )
    header = ["benchmark", "status", "jobs", "failed", "samples", "value", "ci_low", "ci_high"]
    header += ["total", "units", "weight", "run", "score", "milabench_perf", "milabench_score"]
    header += [f"{name} ({units})" if units else name for name, units in others]
    has_peaks = any(result.of_peak for _, result in results)
    header += ["of_peak"] if has_peaks else []
    rows = []
    for summary, result in results:
        estimate = result.estimate
        row: list[str | float | None] = [result.name, result.status]
        row += [len(result.counted_jobs), len(result.failures), result.samples, result.value]
        row += estimate.ci if estimate and estimate.ci else (None, None)
        row += [result.total, estimate.units if estimate else None, result.weight]
        row += [
            summary.stored.name,
            summary.score,
            *(result.milabench[k] for k in ("perf", "score")),
        ]
        own = {(name, metric.units): metric.value for name, metric in result.metrics.items()}
        rows.append(row + [own.get(column) for column in others])
        rows[-1] += [result.peak_share] if has_peaks else []
    return as_csv(header, rows)


class Case(Struct, frozen=True):
    name: str
    outcome: str | None  # failure or skipped; None for a pass
    message: str
    details: str = ""
    seconds: float = 0


def case_of(result: BenchmarkResult) -> Case:
    remarks, estimate = remarks_on(result), result.estimate
    wall = result.metrics.get("wall_time")
    seconds = wall.value if wall else 0
    if result.status is Status.OK:
        value = (
            f"{number(estimate.value)} {estimate.units} {interval(estimate)}".rstrip(" -")
            if estimate
            else ""
        )
        return Case(result.name, None, "", "\n".join([value, *remarks]), seconds)
    tail = [line for job in result.failures[:1] for line in last_lines(read_log(job, job.log), 20)]
    outcome = "skipped" if result.status is Status.SKIPPED else "failure"
    return Case(
        result.name,
        outcome,
        next(iter(remarks), result.status),
        "\n".join([*remarks, *tail]),
        seconds,
    )


def report_junit(summaries: Sequence[Summary]) -> str:
    suites = []
    for summary in summaries:
        cases = [case_of(result) for result in summary.benchmarks.values()]
        if not summary.stored.is_experiment:
            cases = held_to_gate(cases, summary.gate, lambda reason: reason.benchmark)
        suites.append((summary.stored.name, cases))
    return as_junit(suites)


def held_to_gate(
    cases: Sequence[Case], gate: Gate, case_for: Callable[[Objection], str | None]
) -> list[Case]:
    """Make a failure of each of the gate's reasons, so that the file and the exit status agree."""
    by_name = {case.name: case for case in cases}
    reasons = defaultdict(list)
    for reason in gate.reasons:
        reasons[case_for(reason) or subject_of(reason) or "gate"].append(reason)
    for name, of_case in reasons.items():
        case = by_name.get(name, Case(name, None, ""))
        if case.outcome != "failure":
            lines = reason_lines(of_case)
            message = lines[0] if of_case[0].kind.is_fault else f"not judged: {lines[0]}"
            details = "\n".join(filter(None, [*lines, case.details]))
            by_name[name] = replace(case, outcome="failure", message=message, details=details)
    return list(by_name.values())


def as_junit(suites: Sequence[tuple[str, Sequence[Case]]]) -> str:
    def counts(cases: Sequence[Case]) -> dict[str, str]:
        outcomes = [case.outcome for case in cases]
        found = {"failures": outcomes.count("failure"), "skipped": outcomes.count("skipped")}
        return {
            name: str(count) for name, count in {"tests": len(cases), "errors": 0, **found}.items()
        }

    root = ElementTree.Element(
        "testsuites", counts([case for _, cases in suites for case in cases])
    )
    for name, cases in suites:
        suite = ElementTree.SubElement(root, "testsuite", counts(cases), name=printable(name))
        for case in cases:
            identity = {
                "name": printable(case.name),
                "classname": "benchbase",
                "time": f"{case.seconds:.3f}",
            }
            element = ElementTree.SubElement(suite, "testcase", identity)
            message = {"message": printable(case.message)} if case.outcome else {}
            ElementTree.SubElement(element, case.outcome or "system-out", message).text = printable(
                case.details
            )
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
