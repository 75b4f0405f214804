"""Results for CI servers. A file fails exactly when its command's gate does."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from benchbase.analysis.evidence import Evidence
from benchbase.analysis.gate import Gate, Objection
from benchbase.analysis.results import BenchmarkResult, Summary
from benchbase.core.records import Struct, replace
from benchbase.core.text import number, printable
from benchbase.core.verdicts import Health, Status, Word
from benchbase.views.gates import reason_lines, subject_of
from benchbase.views.remarks import interval_of, remarks_on

if TYPE_CHECKING:  # they import SciPy, which a report does without
    from benchbase.analysis.fleet.verdicts import Judged
    from benchbase.experiments.nightly.findings import Night

_MOST_REMARKS = 50


class _Ending(Word):
    """Each is the name of the element that says so."""

    PASSED = "system-out"
    FAILED = "failure"
    SKIPPED = "skipped"


class _Case(Struct, frozen=True):
    name: str
    ending: _Ending
    message: str = ""
    details: str = ""
    seconds: float = 0


def report_junit(runs: Sequence[tuple[Summary, Evidence]]) -> str:
    suites = []
    for summary, evidence in runs:
        cases = [_case_of_benchmark(result, evidence) for result in summary.benchmarks.values()]
        if not summary.stored.is_experiment:
            cases = _held_to_gate(cases, summary.gate, lambda reason: reason.benchmark)
        suites.append((summary.stored.name, cases))
    return _as_xml(suites)


def _case_of_benchmark(result: BenchmarkResult, evidence: Evidence) -> _Case:
    remarks, estimate = remarks_on(result)[:_MOST_REMARKS], result.estimate
    wall_time = result.metrics.get("wall_time")
    seconds = wall_time.value if wall_time else 0
    if result.status is Status.OK:
        value = ""
        if estimate:
            value = f"{number(estimate.value)} {estimate.units} {interval_of(estimate)}".rstrip(
                " -"
            )
        return _Case(result.name, _Ending.PASSED, "", "\n".join([value, *remarks]), seconds)
    logs = evidence.logs.get(result.failures[0].stored.id, {}) if result.failures else {}
    ending = _Ending.SKIPPED if result.status is Status.SKIPPED else _Ending.FAILED
    message = remarks[0] if remarks else result.status
    return _Case(result.name, ending, message, "\n".join([*remarks, *logs.values()]), seconds)


def nodes_junit(judged: "Judged") -> str:
    from benchbase.views.node_reasons import node_reason_lines

    endings = {Health.BAD: _Ending.FAILED, Health.UNTESTED: _Ending.SKIPPED}
    cases = []
    for name, node in judged.nodes.items():
        lines = node_reason_lines(node.reasons)
        ending = endings.get(node.verdict, _Ending.PASSED)
        cases.append(_Case(name, ending, next(iter(lines), ""), "\n".join([node.verdict, *lines])))
    cases = _held_to_gate(cases, judged.gate, lambda reason: reason.node or reason.benchmark)
    return _as_xml([("nodes", cases)])


def nightly_junit(night: "Night") -> str:
    from benchbase.experiments.nightly.findings import Unjudged
    from benchbase.views.alarms import explanation
    from benchbase.views.links import NO_LINKS
    from benchbase.views.render.terminal import as_lines

    cases = []
    for name, finding in night.benchmarks.items():
        message = f"{finding.verdict}: {finding.detail}"
        if finding.is_alarm:
            ending, lines = _Ending.FAILED, as_lines(explanation(finding, NO_LINKS))
        else:
            ending = _Ending.SKIPPED if finding.verdict is Unjudged.SKIPPED else _Ending.PASSED
            lines = list(finding.differences)
        cases.append(_Case(name, ending, message, "\n".join([message, *lines])))
    if night.outcome.is_judged:
        cases = _held_to_gate(cases, night.gate, lambda reason: reason.benchmark or "nightly")
    else:
        message = f"the nightly {night.problem or 'has not finished'}"
        cases.append(_Case("nightly", _Ending.FAILED, message))
    return _as_xml([(night.run or "nightly", cases)])


def _held_to_gate(
    cases: Sequence[_Case], gate: Gate, case_for: Callable[[Objection], str | None]
) -> list[_Case]:
    """Make a failure of each of the gate's reasons, so that the file and the exit status agree."""
    by_name = {case.name: case for case in cases}
    reasons_by_case = defaultdict(list)
    for reason in gate.reasons:
        reasons_by_case[case_for(reason) or subject_of(reason) or "gate"].append(reason)
    for name, reasons in reasons_by_case.items():
        case = by_name.get(name, _Case(name, _Ending.PASSED))
        if case.ending is not _Ending.FAILED:
            lines = reason_lines(reasons)
            message = lines[0] if reasons[0].kind.is_fault else f"not judged: {lines[0]}"
            details = "\n".join(filter(None, [*lines, case.details]))
            by_name[name] = replace(case, ending=_Ending.FAILED, message=message, details=details)
    return list(by_name.values())


def _counts(cases: Sequence[_Case]) -> dict[str, str]:
    endings = Counter(case.ending for case in cases)
    return {
        "tests": str(len(cases)),
        "errors": "0",
        "failures": str(endings[_Ending.FAILED]),
        "skipped": str(endings[_Ending.SKIPPED]),
    }


def _as_xml(suites: Sequence[tuple[str, Sequence[_Case]]]) -> str:
    every_case = [case for _, cases in suites for case in cases]
    root = ElementTree.Element("testsuites", _counts(every_case))
    for name, cases in suites:
        suite = ElementTree.SubElement(root, "testsuite", _counts(cases), name=printable(name))
        for case in cases:
            element = ElementTree.SubElement(
                suite,
                "testcase",
                name=printable(case.name),
                classname="benchbase",
                time=f"{case.seconds:.3f}",
            )
            ending = ElementTree.SubElement(element, str(case.ending))
            ending.text = printable(case.details)
            if case.ending is not _Ending.PASSED:
                ending.set("message", printable(case.message))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
