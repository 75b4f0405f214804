"""A night's findings, for people and for CI."""

import shlex
import time
from collections import Counter
from collections.abc import Sequence

from benchbase.core.text import percent, shorten
from benchbase.core.verdicts import Verdict
from benchbase.experiments.nightly import Finding, Night, Unjudged
from benchbase.store.ledger import Acceptance
from benchbase.views.exports import Case, as_junit
from benchbase.views.page import Page


def short_summary(night: Night, options: Sequence[str]) -> str:
    """`options` are added to the commands that it suggests."""
    run, findings = night.run, night.benchmarks
    alarms = {name: finding for name, finding in findings.items() if finding.is_alarm}
    counts = ", ".join(
        f"{n} {verdict}" for verdict, n in Counter(f.verdict for f in findings.values()).items()
    )
    lines = [f"{'ALARM' if night.alarm else 'OK'}: {run}: {counts}"]
    for name, finding in list(alarms.items())[:10]:
        kind = "regression" if finding.verdict is Verdict.WORSE else finding.verdict
        lines.append(f"{name}: {kind}: {shorten(finding.detail, 300)}")
        lines += [f"  {line}" for line in finding.differences[:5]]
        if finding.baseline:
            words = ["bench", "bisect", finding.baseline, run, "--select", name, *options]
            lines.append(f"  To find the cause: {shlex.join(words)}")
    lines += [
        f"{name}: {key} is worse by {percent(one.ratio)}, which is no alarm without a threshold"
        for name, finding in findings.items()
        for key, one in finding.metrics.items()
        if one.verdict is Verdict.WORSE and not one.gates and not finding.is_alarm
    ][:10]
    if any(finding.verdict is not Unjudged.FAILED for finding in alarms.values()):
        words = ["bench", "nightly", "--accept", run, "--note", "WHY", *options]
        lines.append(f"If this is intended: {shlex.join(words)}")
    lines += [
        f"{name}: starts afresh: {'; '.join(finding.differences)}"
        for name, finding in findings.items()
        if finding.verdict is Unjudged.NEW and finding.differences
    ][:10]
    return "\n".join(lines)


def nightly_page(night: Night, options: Sequence[str], accepted: Sequence[Acceptance] = ()) -> Page:
    rows = [[name, f.verdict, shorten(f.detail, 120)] for name, f in night.benchmarks.items()]
    remarks = short_summary(night, options).splitlines()
    for entry in accepted:
        day = time.strftime("%Y-%m-%d", time.localtime(entry.time))
        remarks.append(f"Accepted {entry.run} as the baseline on {day}: {entry.note}")
    return Page(["benchmark", "verdict", "against its baseline"], rows, remarks)


def nightly_junit(night: Night) -> str:
    def case(name: str, finding: Finding) -> Case:
        outcome = (
            "failure"
            if finding.is_alarm
            else "skipped"
            if finding.verdict is Unjudged.SKIPPED
            else None
        )
        text = f"{finding.verdict}: {finding.detail}"
        return Case(name, outcome, text, "\n".join([text, *finding.differences]))

    return as_junit([(night.run, [case(*item) for item in night.benchmarks.items()])])
