"""The result of tuning inside a model."""

from typing import Any

from benchbase.core.text import number, shorten
from benchbase.tuning.inside import InsideTuning
from benchbase.views.cells import Tone
from benchbase.views.document import Answer, Block, Document, Section, Table

_MOST_ROWS = 25
_MOST_DROPPED = 10
_UNCHANGED = "as it is"


def _ms(seconds: float | None) -> str:
    return number(None if seconds is None else 1000 * seconds)


def inside_document(tuning: InsideTuning) -> Document:
    row = [tuning.benchmark, number(tuning.before), number(tuning.after), tuning.units]
    result: list[Block] = [Table(["benchmark", "before", "after", "units"], [row])]
    if tuning.builds_on:
        result.append(f"Both are with its tuned {' and '.join(tuning.builds_on)}.")
    if tuning.stored:
        answer = Answer(Tone.GOOD, tuning.verdict, "A gain")
        result.append("Stored: `bench run --tuned` applies it.")
    else:
        answer = Answer(Tone.WARN, tuning.verdict, "No gain")
        result.append("Nothing was stored.")
    search = _buckets(tuning.search) if tuning.scope == "gradient" else _parts(tuning)
    return Document(
        title=f"{tuning.benchmark}: {tuning.scope} tuning",
        answer=answer,
        sections=[Section("", result), Section("The search", search)],
    )


def _parts(tuning: InsideTuning) -> list[Block]:
    parts, step = tuning.search["parts"], tuning.search["step"]
    changed_later = [part for part in parts[_MOST_ROWS:] if part["choice"]]
    shown = parts[:_MOST_ROWS] + changed_later[:_MOST_ROWS]
    rows = [
        [
            part["name"] or "(the model)",
            shorten(part["type"], 40),
            _ms(part["before"]),
            _ms(part["after"]),
            part["choice"] or _UNCHANGED,
        ]
        for part in shown
    ]
    noun = "subgraph" if tuning.scope == "graph" else "operator"
    blocks: list[Block] = [Table([noun, "type", "before, ms", "after, ms", "choice"], rows)]
    if len(parts) > len(shown):
        blocks.append(f"The result file has {len(parts) - len(shown)} more.")
    wholes = [
        [name, _ms(seconds), "chosen" if name == (step["choice"] or _UNCHANGED) else ""]
        for name, seconds in {_UNCHANGED: step["before"], **step["timed"]}.items()
    ]
    blocks.append(Table(["the whole model", "a step, ms", ""], wholes))
    dropped = dict.fromkeys(
        f"Dropped {name} for {part.get('measured_as', 'the whole model')}: {why}"
        for part in (*parts, step)
        for name, why in part["dropped"].items()
    )
    return [*blocks, *list(dropped)[:_MOST_DROPPED]]


def _buckets(search: dict[str, Any]) -> list[Block]:
    policies, tail = search["policies"], search["tail"]
    rows = []
    for name, policy in policies.items():
        times = [_ms(policy.get(key)) for key in ("predicted_tail", "tail", "backward")]
        rows.append([name, str(len(policy["by_index"])), *times])
    chosen = policies[search["choice"] or "default"]
    return [
        Table(["split", "buckets", "predicted tail, ms", "tail, ms", "backward, ms"], rows),
        f"Policy by index (each bucket's last gradient): {', '.join(map(str, chosen['by_index']))}",
        f"Policy by share of size: {', '.join(f'{share:g}%' for share in chosen['by_size'])}",
        f"Tail time: {_ms(tail['before'])} ms before, {_ms(tail['after'])} ms after",
        *(f"Dropped the {name}: {why}" for name, why in search["dropped"].items()),
    ]
