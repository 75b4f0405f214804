"""A fleet as a grid of nodes by benchmark, and each node as a page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchbase.analysis.fleet.evidence import Column, Ground, Sample, subject_of
from benchbase.analysis.fleet.slowness import Standard
from benchbase.analysis.fleet.verdicts import Judged
from benchbase.analysis.history import Timeline
from benchbase.core.hostlists import fold
from benchbase.core.text import counted, listed, number, sentence, shorten
from benchbase.core.verdicts import Health
from benchbase.views.changes import speed_in_words
from benchbase.views.charts import BLUE, ORANGE, RED, Chart, Trace
from benchbase.views.gates import reason_lines as gate_lines
from benchbase.views.history import standing
from benchbase.views.nodes import advice, counts_of, drain_command, reason_lines, reasons_page
from benchbase.views.page import TONES, Cell, Page, Tone
from benchbase.views.web.blocks import (
    Answer,
    Block,
    Charts,
    Code,
    Document,
    Figure,
    Fold,
    Grid,
    Heat,
    Notice,
    Section,
    amount,
    capped,
)
from benchbase.views.web.html import as_html
from benchbase.views.web.links import NODES, Links
from benchbase.views.web.peers import FAILED, speed_cell
from benchbase.views.web.trends import tiles_of

_MOST_CHARTS = 12
_SHADES = {Health.BAD: "slowest", Health.SUSPECT: "slow"}
_TONES = {shade: TONES[health] for health, shade in _SHADES.items()}
_GRID_NOTE = (
    "Each cell is the speed of the node's slowest GPU or pair against the reference, in percent, so "
    "minus is always worse. A solid cell is bad and a tinted one suspect. "
    "✕ failed, ? lacks a result, and a dot is within 5%."
)
Result = tuple[Column, Standard, Sample]


def _speed(column: Column, standard: Standard, sample: Sample) -> float | None:
    if not standard.reference or standard.reference < 0:
        return None
    if sample.level <= 0:
        return 0
    ratio = sample.level / standard.reference
    return ratio if column.better == "higher" else 1 / ratio


def results_by_node(judged: Judged) -> dict[str, dict[str, list[Result]]]:
    """And by the name of the metric."""
    found: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for column, standard in judged.standards:
        for sample in column.samples:
            for node in filter(None, (sample.node, sample.peer)):
                found[node][column.name].append((column, standard, sample))
    return found


def _shades(judged: Judged, node: str) -> dict[str, str]:
    reasons = reversed(judged.nodes[node].reasons)
    charges = (one for one in reasons if one.verdict in _SHADES and one.value is not None)
    return {subject_of(one.benchmark, one.metric): _SHADES[one.verdict] for one in charges}


def _heat(results: Sequence[Result], shade: str) -> Heat:
    column, standard, sample = worst = min(results, key=lambda one: _speed(*one) or 0)
    tip = f"{sample.name}, {column.name}: {number(sample.level)} {column.units}".rstrip()
    if (speed := _speed(*worst)) is None:
        return Heat("!" if shade else "·", shade, tip)
    cell = speed_cell(speed, shade, f"{tip}, against {number(standard.reference)}")
    if not cell.shade and speed < 1.05:
        return Heat("·", order=cell.order)
    return cell._replace(text=f"{100 * cell.order:+.0f}".replace("-", "\N{MINUS SIGN}"))


def fleet_grid(judged: Judged, nodes: Sequence[str], links: Links) -> Grid:
    results, cells = results_by_node(judged), dict[str, dict[str, Heat]]()
    for node in nodes:
        shades = _shades(judged, node)
        cells[node] = {
            name: _heat(own, shades.get(name, "")) for name, own in results[node].items()
        }
        for one in judged.nodes[node].reasons:
            if one.kind is Ground.FAILED and one.benchmark:
                shade = _SHADES.get(one.verdict, "")
                cells[node][one.benchmark] = FAILED._replace(shade=shade, tip=one.message or "")
            elif (
                one.kind in (Ground.NO_RESULT, Ground.LACKS_A_METRIC)
                and one.benchmark
                and one.benchmark not in shades
            ):
                tip = f"{one.benchmark} {one.message}"
                cells[node][one.benchmark] = Heat("?", _SHADES.get(one.verdict, "short"), tip)
    columns = list(dict.fromkeys(name for own in cells.values() for name in own))
    columns.sort(key=lambda name: min(own.get(name, Heat()).order for own in cells.values()))
    rows = [
        (
            Cell(node, links.node(node)),
            judged.nodes[node].verdict,
            [own.get(name, Heat()) for name in columns],
        )
        for node, own in cells.items()
    ]
    return Grid("node", columns, rows, _GRID_NOTE)


def fleet_answer(judged: Judged) -> Answer:
    counts, total = counts_of(judged), counted(len(judged.nodes), "node")
    bad_links = sum(link.verdict is Health.BAD for link in judged.links)
    facts: list[str] = []
    for health in (Health.BAD, Health.SUSPECT, Health.UNTESTED):
        if count := counts[health]:
            whole = "" if facts else f" of {total}"
            names = "" if facts else f" ({listed(judged.having(health), 10)})"
            facts.append(f"{count:,}{whole} {'is' if count == 1 else 'are'} {health}{names}")
    facts += [f"{counted(bad_links, 'link')} between nodes failed the test"] if bad_links else []
    facts += [f"{listed(judged.broken)} failed on every node of a kind"] if judged.broken else []
    if not facts and not judged.gate.passed:
        facts.append(gate_lines(judged.gate.reasons)[0])
    if not facts:
        said = f"All {total} are good" if len(judged.nodes) > 1 else "The only node is good"
        return Answer(Tone.GOOD, f"{said}.", said)
    tone = Tone.WARN if judged.gate.passed else Tone.BAD
    return Answer(tone, sentence("; ".join(facts)), facts[0].partition(" (")[0])


def fleet_figures(judged: Judged) -> list[Figure]:
    return [
        Figure(f"{count:,}", f"{health} node{'s' * (count != 1)}", TONES[health])
        for health, count in counts_of(judged).items()
        if count
    ]


def _largest_shortfall(standard: Standard) -> float:
    shortfalls = (incident.charge.shortfall or 0 for incident in standard.slow)
    return max([standard.largest_passed, *shortfalls])


def _chart(column: Column, standard: Standard, links: Links) -> Chart:
    """Each node's worst GPU, so that a page of a thousand nodes stays light."""
    sign = 1 if column.better == "higher" else -1
    health = {(s.node, s.charge.device, s.charge.peer): s.charge.verdict for s in standard.slow}
    worst = {}
    for sample in sorted(column.samples, key=lambda sample: -sign * sample.level):
        worst[sample.node, sample.peer] = sample
    points: dict[Health, dict[int, Sample]] = defaultdict(dict)
    for place, one in enumerate(sorted(worst.values(), key=lambda one: sign * one.level), start=1):
        points[health.get((one.node, one.device, one.peer), Health.GOOD)][place] = one
    styles = {Health.GOOD: ("markers", BLUE), Health.SUSPECT: ("rings", ORANGE)}
    traces = [
        Trace(
            "within the spread" if verdict is Health.GOOD else str(verdict),
            list(own),
            [one.level for one in own.values()],
            styles.get(verdict, ("crosses", RED))[0],  # type: ignore[arg-type]
            [one.name for one in own.values()],
            colour=styles.get(verdict, ("crosses", RED))[1],
            links=[links.node(one.node) for one in own.values()] if links.nodes else (),
        )
        for verdict, own in points.items()
    ]
    axis = "pairs, slowest first" if column.is_of_pairs else "nodes by their slowest GPU"
    return Chart(
        *(column.name, axis, "value", traces, ("the reference", standard.reference)),
        from_zero=False,
        x_ticks=range(1, len(worst) + 1) if len(worst) < 8 else (),
        better=column.better,
        units=column.units,
    )


def _to_act_on(judged: Judged, links: Links) -> list[Block]:
    rows = []
    for name in judged.having(Health.BAD, Health.SUSPECT):
        node, lines = judged.nodes[name], reason_lines(judged.nodes[name].reasons)
        more = f", and {len(lines) - 1} more" if lines[1:] else ""
        short = node.reasons[0].shortfall
        by = Cell(f"▼ {short:.0%} slower", tone=TONES[node.verdict], order=-short) if short else ""
        rows.append([Cell(name, links.node(name)), node.verdict, by, lines[0] + more])
    header = ["node", "verdict", "at worst", "why"]
    bad, suspect = ([row for row in rows if row[1] is health] for health in _SHADES)
    blocks: list[Block] = [capped(header, bad or suspect)] if rows else []
    if bad and suspect:
        blocks.append(Fold(counted(len(suspect), "suspect node"), [capped(header, suspect)]))
    for link in judged.links:
        subject = f"The link from {link.nodes[0]} to {link.nodes[1]}"
        blocks.append(
            Notice(TONES[link.verdict], subject, link.verdict, reason_lines([link.reason]))
        )
    if untested := judged.having(Health.UNTESTED):
        why = reason_lines(judged.nodes[untested[0]].reasons)[:1]
        blocks.append(Notice(Tone.WARN, shorten(fold(untested), 200), Health.UNTESTED, why))
    if command := drain_command(judged):
        blocks.append(Code("To drain the bad nodes", command, to_copy=True))
    return [*blocks, *judged.warnings, *advice(judged)]


def fleet_document(
    judged: Judged, links: Links, when: float | None = None, run: str | None = None
) -> Document:
    usable = [pair for pair in judged.standards if pair[1].reference is not None]
    usable.sort(key=lambda pair: (not pair[1].slow, -_largest_shortfall(pair[1])))
    references = [
        [
            c.name,
            amount(s.reference, c.units),
            f"{c.better} is better",
            f"{len(c.samples):,}",
            c.hardware,
        ]
        for c, s in usable
    ]
    header = ["benchmark", "reference", "direction", "results", "hardware"]
    charts = [_chart(*pair, links) for pair in usable[:_MOST_CHARTS]]
    details = [
        Fold("The metrics with the largest shortfalls", [Charts(charts)]),
        Fold("Every reason", [reasons_page(judged)]),
        Fold("Every reference", [Page(header, references)]),
    ]
    sections = [
        Section("Needs attention", _to_act_on(judged, links)),
        Section("Every node, worst first", [fleet_grid(judged, list(judged.nodes), links)]),
        Section("Details", details),
    ]
    title = f"Nodes in {shorten(', '.join(judged.fleet.sources), 200)}"
    menu = links.menu(run, "Nodes")
    return Document(
        title, fleet_answer(judged), sections, fleet_figures(judged), when=when, links=menu
    )


def nodes_html(judged: Judged) -> str:
    return as_html(fleet_document(judged, Links()))


def node_document(
    name: str,
    judged: Judged,
    results: Mapping[str, Sequence[Result]],
    trends: Mapping[str, Timeline],
    links: Links,
) -> Document:
    node, shades = judged.nodes[name], _shades(judged, name)
    lines = reason_lines(node.reasons)
    said = f"{name} is {node.verdict}" + (f": {lines[0]}" if lines else "")
    rows = []
    for metric, own in results.items():
        column, standard, sample = worst = min(own, key=lambda one: _speed(*one) or 0)
        speed, tone = _speed(*worst), _TONES.get(shades.get(metric, ""), Tone.PLAIN)
        words = "-" if speed is None else speed_in_words(speed)
        is_marked = speed is not None and tone is not Tone.PLAIN
        against = Cell(f"▼ {words}" if is_marked else words, "", tone, speed)
        figures = (amount(value, column.units) for value in (sample.level, standard.reference))
        rows.append([metric, against, *figures, sample.name])
    rows.sort(key=lambda row: getattr(row[1], "order", 0) or 0)
    table = Page(["benchmark", "against the reference", "value", "reference", "its slowest"], rows)
    moving = [
        (Cell(key, links.trend(key)), one, standing(one))
        for key, one in trends.items()
        if one.runs[1:]
    ]
    moving.sort(key=lambda one: (one[2].tone.rank, one[2].order or 0))
    reasons = [Notice(TONES[node.verdict], name, node.verdict, lines)] if lines[1:] else []
    sections = [
        Section("Needs attention", reasons),
        Section("Each benchmark, worst first", [table] if rows else []),
        Section("Each GPU", _gpu_grid(judged, name, results)),
        Section("Over time", [tiles_of(moving, links)] if moving else []),
    ]
    answer = Answer(TONES[node.verdict], said.rstrip(".") + ".", f"{name} is {node.verdict}")
    about = f"{node.hardware} · from {listed(judged.fleet.sources)}"
    return Document(
        f"Node {name}", answer, sections, (), about, links=[*links.menu(), Cell("Nodes", NODES)]
    )


def _gpu_grid(judged: Judged, node: str, results: Mapping[str, Sequence[Result]]) -> list[Grid]:
    shades = {
        (subject_of(one.benchmark, one.metric), one.device): _SHADES.get(one.verdict, "")
        for one in reversed(judged.nodes[node].reasons)
    }
    cells: dict[str, dict[object, Heat]] = defaultdict(dict)
    for name, (column, standard, sample) in ((n, one) for n, own in results.items() for one in own):
        if sample.device is not None and (speed := _speed(column, standard, sample)) is not None:
            tip, shade = amount(sample.level, column.units), shades.get((name, sample.device), "")
            cells[name][sample.device] = speed_cell(speed, shade, tip)
    devices = list(dict.fromkeys(device for own in cells.values() for device in own))
    rows = [(name, "", [own.get(d, Heat()) for d in devices]) for name, own in cells.items()]
    rows.sort(key=lambda row: min(cell.order for cell in row[2]))
    note = "Speed against the fleet's reference, so minus is always worse."
    return [Grid("benchmark", [f"GPU {device}" for device in devices], rows, note)] if rows else []
