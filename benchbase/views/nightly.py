"""A night's findings, for people and for CI."""

import shlex
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.history import Timeline
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.text import number, percent, printable, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.diagnosis import Blame
from benchbase.experiments.nightly.findings import Finding, Night, Unjudged
from benchbase.store.ledger import Acceptance, Against, SlowNode, Trouble
from benchbase.views.exports import Case, as_junit
from benchbase.views.history import history_html
from benchbase.views.html import Section
from benchbase.views.page import Page
from benchbase.views.status import alarm_document, alarm_line

_MOST_ALARMS, _MOST_DIFFERENCES = 10, 5


def night_document(night: Night) -> dict[str, Any]:
    return {
        "run": night.run,
        "alarm": night.alarm,
        "outcome": night.outcome,
        "problem": night.problem,
        "benchmarks": night.benchmarks,
        "unchecked_alarms": list(map(alarm_document, night.unchecked)),
        "killed": night.killed,
    }


def _slow_node(one: SlowNode) -> str:
    words = ["Node", one.node, *([] if one.device is None else ["GPU", str(one.device)])]
    words += ["with", one.peer] if one.peer else []
    words = ["The link from", one.node, "to", str(one.peer)] if one.is_link else words
    words += [] if one.metric == "value" else ["in", one.metric]
    whose = "its peers give" if one.against is Against.PEERS else "it used to give"
    figures = f"{number(one.latest or one.value)} {one.units}".rstrip()
    stale = "; it was not measured tonight" if one.is_stale else ""
    return f"{' '.join(words)}: {figures}, where {whose} {number(one.reference)}{stale}."


def _explanation(finding: Finding) -> list[str]:
    lines = [f"Open since {finding.open_since}."] if finding.open_since else []
    lines += map(_slow_node, finding.nodes[:_MOST_ALARMS])
    if (others := len(finding.nodes) - _MOST_ALARMS) > 0:
        lines.append(f"And {others} more. `bench nodes` has every node.")
    if finding.cause:
        lines.append(f"Cause: {finding.cause}. {finding.remedy or ''}".rstrip())
    if finding.bisect:
        lines.append(
            f"Bisected{' at that night' if finding.open_since else ''}: {finding.bisect.message}"
        )
    if finding.hosts:
        lines.append(f"On {shorten(fold(finding.hosts), 200)}.")
    lines += [shorten(f"Note: {warning}", 300) for warning in finding.warnings[:3]]
    if changed := finding.differences:
        lines.append(f"Changed since {finding.last_good}:" if finding.last_good else "Changed:")
        lines += [f"  {line}" for line in changed[:_MOST_DIFFERENCES]]
        more = len(changed) - _MOST_DIFFERENCES
        lines += [f"  and {more} more"] if more > 0 else []
    elif finding.last_good:
        lines.append(f"Nothing that is recorded has changed since {finding.last_good}.")
    if finding.log:
        lines += [*(f"| {line}" for line in finding.log_tail), f"Log: {finding.log}"]
    return lines


def short_summary(night: Night, options: Sequence[str]) -> str:
    """`options` are added to the commands that it suggests."""
    run, findings = night.run, night.benchmarks
    alarms = {name: finding for name, finding in findings.items() if finding.is_alarm}
    counts = ", ".join(
        f"{n} {verdict}" for verdict, n in Counter(f.verdict for f in findings.values()).items()
    )
    lines = [f"ALARM: the nightly {night.problem}"] if night.problem else []
    lines += [f"{'ALARM' if night.alarm else 'OK'}: {run}: {counts}"] if findings else []
    if run and not findings:
        lines.append(f"{run} was not judged, so it moved no baseline and closed no alarm.")
    if night.killed:
        lines.append(f"The night before, {night.killed}, was killed before it was judged.")
    for name, finding in list(alarms.items())[:_MOST_ALARMS]:
        kind = "regression" if finding.verdict is Trouble.WORSE else finding.verdict
        lines.append(f"{name}: {kind}: {shorten(finding.detail, 400)}")
        lines += [f"  {line}" for line in _explanation(finding)]
        is_found = finding.bisect and finding.bisect.cause is not Blame.UNDECIDED
        is_local = finding.nodes and not finding.mended_within  # so no software is to blame
        if finding.baseline and finding.last_good and not is_found and not is_local:
            words = ["bench", "bisect", finding.last_good, str(run), "--select", name, *options]
            lines.append(f"  To find the cause: {shlex.join(words)}")
    if more := list(alarms)[_MOST_ALARMS:]:
        lines.append(shorten(f"Also in alarm: {', '.join(more)}", 1000))
    lines += [
        f"{name}: {key} is worse by {percent(one.ratio)}, which is no alarm without a threshold"
        for name, finding in findings.items()
        for key, one in finding.metrics.items()
        if one.verdict is Verdict.WORSE and not one.gates and not finding.is_alarm
    ][:_MOST_ALARMS]
    lines += [
        f"{name}: behind its peers, which is no alarm: {shorten(fold(finding.lagging_nodes), 200)}"
        for name, finding in findings.items()
        if finding.lagging_nodes
    ][:_MOST_ALARMS]
    if intended := [
        name
        for name, one in alarms.items()
        if one.verdict is not Trouble.FAILED or one.absent_nodes
    ]:
        chosen = ["--select", ",".join(intended)] if len(intended) <= _MOST_ALARMS else []
        words = ["bench", "nightly", "--accept", str(run), *chosen, "--note", "WHY", *options]
        lines.append(f"If this is intended: {shlex.join(words)}")
    lines += [f"Not checked tonight: {alarm_line(one)}" for one in night.unchecked[:_MOST_ALARMS]]
    lines += [
        f"{name}: starts afresh: {'; '.join(finding.differences)}"
        for name, finding in findings.items()
        if finding.verdict is Unjudged.NEW and finding.differences
    ][:_MOST_ALARMS]
    return printable("\n".join(lines))


def nightly_page(night: Night, options: Sequence[str], accepted: Sequence[Acceptance] = ()) -> Page:
    rows = [[name, f.verdict, shorten(f.detail, 120)] for name, f in night.benchmarks.items()]
    remarks = short_summary(night, options).splitlines()
    for entry in accepted:
        day = time.strftime("%Y-%m-%d", time.localtime(entry.time))
        what = f"{entry.run} for {shorten(', '.join(entry.benchmarks), 80)}"
        remarks.append(f"On {day}, {entry.user or 'someone'} accepted {what}: {entry.note}")
    return Page(["benchmark", "verdict", "against its baseline"], rows, remarks)


def night_html(
    night: Night,
    options: Sequence[str],
    accepted: Sequence[Acceptance] = (),
    history: dict[str, Timeline] | None = None,
) -> str:
    found = night.benchmarks.items()
    logs = [(f"{name}: {f.log}", "\n".join(f.log_tail)) for name, f in found if f.log_tail]
    brief = replace(night, benchmarks={name: replace(f, log=None) for name, f in found})
    page = nightly_page(brief, options, accepted)
    top = Section(page.remarks[0], [replace(page, remarks=page.remarks[1:])], logs=logs)
    return history_html(history or {}, [top])


def nightly_junit(night: Night) -> str:
    def case(name: str, finding: Finding) -> Case:
        outcome = "skipped" if finding.verdict is Unjudged.SKIPPED else None
        text = f"{finding.verdict}: {finding.detail}"
        more = _explanation(finding) if finding.is_alarm else finding.differences
        return Case(
            name, "failure" if finding.is_alarm else outcome, text, "\n".join([text, *more])
        )

    cases = [case(*item) for item in night.benchmarks.items()]
    if night.alarm and not any(finding.is_alarm for finding in night.benchmarks.values()):
        cases.append(Case("nightly", "failure", f"the nightly {night.problem or 'ran nothing'}"))
    return as_junit([(night.run or "nightly", cases)])
