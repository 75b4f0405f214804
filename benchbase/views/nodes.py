"""A fleet's verdicts, for people, schedulers and other programs."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.fleet.evidence import Charge, Ground, subject_of
from benchbase.analysis.fleet.references import accepted_figures
from benchbase.analysis.fleet.verdicts import Judged, NodeVerdict
from benchbase.analysis.gate import Kind
from benchbase.core.hostlists import fold, is_host, natural_order
from benchbase.core.machine import UNKNOWN_HARDWARE
from benchbase.core.records import asdict, replace
from benchbase.core.text import counted, number, printable, shorten
from benchbase.core.verdicts import Health
from benchbase.views.exports import Case, as_junit, held_to_gate
from benchbase.views.gates import reason_lines as gate_lines
from benchbase.views.page import Page, as_csv


def _grouped(reasons: Sequence[Charge]) -> list[list[Charge]]:
    """Those that differ only in their GPU or partner, each group with its worst first."""
    alike = defaultdict(list)
    for one in reasons:
        text = one.message if one.value is None else one.peer if one.kind is Ground.LINK else None
        # A node that ran nothing has one reason, however many benchmarks it was to run.
        subject = None if one.kind is Ground.NO_RESULT else (one.benchmark, one.metric)
        alike[one.verdict, one.kind, subject, text].append(one)
    return list(alike.values())


def _cells(group: Sequence[Charge]) -> list[str]:
    """Benchmark, GPU, value, reference, shortfall and the rest."""
    worst = group[0]
    subjects = list(dict.fromkeys(subject_of(one.benchmark, one.metric) for one in group))
    devices = {str(one.device) for one in group if one.device is not None}
    peers = fold(one.peer for one in group if one.peer)
    # A miss's own words repeat its figures, apart from the limit.
    said = (
        (worst.message or "").partition("; ")[2] if worst.kind is Ground.MISSED else worst.message
    )
    partners = f"{'the link to' if worst.kind is Ground.LINK else 'with'} {peers}" if peers else ""
    return [
        subjects[0] + (f" and {len(subjects) - 1} more" if subjects[1:] else ""),
        ",".join(sorted(devices, key=natural_order)),
        *(
            "" if one is None else f"{number(one)} {worst.units}".strip()
            for one in (worst.value, worst.reference)
        ),
        "" if worst.shortfall is None else f"{worst.shortfall:.0%}",
        shorten(": ".join(filter(None, [partners, said])), 300),
    ]


def reason_lines(reasons: Sequence[Charge]) -> list[str]:
    lines = []
    for subject, devices, value, reference, shortfall, rest in map(_cells, _grouped(reasons)):
        figures = " against ".join(filter(None, [value, reference]))
        words = [subject, devices and f"on GPU {devices}"]
        facts = [figures + (f" ({shortfall} short)" if shortfall else ""), rest]
        lines.append(
            ": ".join(filter(None, [" ".join(filter(None, words)), ", ".join(filter(None, facts))]))
        )
    return lines


def drain_command(judged: Judged) -> str | None:
    if not (bad := list(filter(is_host, judged.having(Health.BAD)))):
        return None
    words = ["scontrol", "update", f"nodename={fold(bad)}", "state=drain"]
    return shlex.join([*words, "reason=bad in bench nodes"])


def counts_of(judged: Judged) -> dict[Health, int]:
    found = Counter(node.verdict for node in judged.nodes.values())
    return {health: found[health] for health in Health}


def _headline(judged: Judged) -> str:
    counts = ", ".join(
        f"{count:,} {health}" for health, count in counts_of(judged).items() if count
    )
    verdict = "" if judged.gate.passed or judged.having(Health.BAD) else "; not accepted"
    return f"{counted(len(judged.nodes), 'node')}: {counts}{verdict}"


def reasons_page(judged: Judged) -> Page:
    """Good nodes, and those untested for one reason, share a row."""
    rows, together = [], defaultdict(list)
    for name, node in judged.nodes.items():
        cells = [_cells(group) for group in _grouped(node.reasons)] or [[""] * 6]
        if node.verdict in (Health.BAD, Health.SUSPECT):
            rows += [[name, node.verdict, *cells[0]], *(["", "", *own] for own in cells[1:])]
        else:
            together[node.verdict, tuple(map(tuple, cells))].append(name)
    remarks = []
    for (verdict, shared), names in together.items():
        if verdict is Health.GOOD:
            remarks.append(f"Good: {fold(names)}")
        else:
            rows += [[fold(names), verdict, *shared[0]], *(["", "", *own] for own in shared[1:])]
    header = ["node", "verdict", "benchmark", "GPU", "value", "reference", "short by", "details"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return Page([header[c] for c in used], [[row[c] for c in used] for row in rows], remarks)


def nodes_page(judged: Judged) -> Page:
    page = reasons_page(judged)
    remarks = page.remarks + [
        f"The link from {link.nodes[0]} to {link.nodes[1]} is {link.verdict}: "
        + reason_lines([replace(link.reason, peer=None)])[0]
        for link in judged.links
    ]
    remarks += judged.warnings + advice(judged)
    if command := drain_command(judged):
        remarks += ["To drain the bad nodes:", f"  {command}"]
    title = f"{_headline(judged)}, in {shorten(', '.join(judged.fleet.sources), 200)}"
    return replace(page, remarks=remarks, title=title)


def advice(judged: Judged) -> list[str]:
    faultless = {None, *judged.having(Health.GOOD)}
    of_no_node = [reason for reason in judged.gate.reasons if reason.node in faultless]
    of_no_node = [reason for reason in of_no_node if reason.kind is not Kind.FAILED]
    lines = [f"Not judged: {line}" for line in gate_lines(of_no_node)]
    suspects = [judged.nodes[name].reasons[0] for name in judged.having(Health.SUSPECT)]
    if any(one.kind is Ground.SLOW and (one.shortfall or 0) > 0.2 for one in suspects):
        lines.append(
            "A large shortfall is only suspect while chance could explain it: add repeats or nodes."
        )
    if not judged.fleet.passed:
        lines.append("No node gave a result.")
    if unnamed := [name for name in judged.having(Health.BAD) if not is_host(name)]:
        lines.append(f"No host can have these names, so drain them by hand: {', '.join(unnamed)}")
    return lines


def nodes_document(judged: Judged) -> dict[str, Any]:
    return {
        "sources": judged.fleet.sources,
        "counts": counts_of(judged),
        "nodes": judged.nodes,
        "links": judged.links,
        "references": [
            {
                key: getattr(column, key)
                for key in ("benchmark", "metric", "units", "better", "hardware")
            }
            | {"reference": standard.reference, "samples": len(column.samples)}
            for column, standard in judged.standards
        ],
        "drain": drain_command(judged),
        "warnings": judged.warnings,
        "gate": judged.gate,
    }


def nodes_csv(judged: Judged) -> str:
    """A row for each reason, and one for each node without any."""
    fields = [field for field in Charge.__struct_fields__ if field not in ("verdict", "is_mild")]
    rows: list[list[Any]] = [
        [name, node.verdict, node.hardware, *map(reason.get, fields)]
        for name, node in judged.nodes.items()
        for reason in list(map(asdict, node.reasons)) or [{}]
    ]
    return as_csv(["node", "verdict", "hardware", *fields], rows)


def nodes_junit(judged: Judged) -> str:
    def case(name: str, node: NodeVerdict) -> Case:
        outcome = {Health.BAD: "failure", Health.UNTESTED: "skipped"}.get(node.verdict)
        lines = reason_lines(node.reasons)
        return Case(name, outcome, next(iter(lines), ""), "\n".join([node.verdict, *lines]))

    cases = [case(*item) for item in judged.nodes.items()]
    cases = held_to_gate(cases, judged.gate, lambda reason: reason.node or reason.benchmark)
    return as_junit([("nodes", cases)])


def nodes_hostlist(judged: Judged) -> str:
    return printable(f"{bad}\n") if (bad := fold(judged.having(Health.BAD))) else ""


def nodes_expect(judged: Judged) -> str:
    import yaml

    accepted = accepted_figures(judged)
    kinds = sorted({judged.nodes[name].hardware for name in judged.faultless})
    about = [f"The figures of {counted(len(judged.faultless), 'good node')}."]
    about += [kind for kind in kinds if kind != UNKNOWN_HARDWARE]
    if accepted.loose:
        about.append(
            f"These vary so much that their limits check little: {', '.join(accepted.loose)}"
        )
    comments = "".join(f"# {' '.join(printable(line).split())}\n" for line in about)
    return comments + yaml.safe_dump(
        accepted.entries, sort_keys=False, default_flow_style=None, width=200
    )
