"""A search's trials, and the tuning store."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import yaml

from benchbase.core.text import counted, number, shorten
from benchbase.store.tuned import Tuned
from benchbase.suite.sweep import Value, as_shown, variable_of
from benchbase.tuning.confirm import DEFAULT, STORED
from benchbase.tuning.importance import importance
from benchbase.tuning.parameters import Tuning
from benchbase.tuning.suggest import Suggestion
from benchbase.tuning.trials import TrialOutcome, TrialStatus, ranked, with_a_cost
from benchbase.views.cells import Cell, Tone, amount, badge, date_of, number_cell
from benchbase.views.document import (
    Answer,
    Block,
    Code,
    Document,
    Figure,
    Fold,
    OnPage,
    Section,
    Table,
    first_rows,
    listing,
)
from benchbase.views.percentages import size_of
from benchbase.views.tuning_charts import in_order, parameter_charts, search_chart, value_in_words

_MOST_UNFOLDED_ROWS = 12


def tuning_document(tuning: Tuning) -> Document:
    answer = _answer(tuning)
    good = ranked(tuning.trials)
    discarded = [trial for trial in tuning.trials if trial.status is not TrialStatus.OK]
    sections = [Section("The settings", [*_conclusion(tuning), *_settings(tuning)])]
    if good:
        title = f"{tuning.name}: the leaders of {counted(len(tuning.trials), 'trial')}"
        charts = Fold("Charts", [OnPage(lambda: [parameter_charts(tuning)])])
        sections += [
            Section("The search", [OnPage(lambda: [search_chart(tuning)])]),
            Section("", _trials(tuning, good, title)),
            Section("Parameters", [_parameters(tuning), OnPage(lambda: [charts])]),
        ]
    if discarded:
        sections.append(Section("", _trials(tuning, discarded, "Discarded")))
    return Document(
        title=f"Tuning {tuning.name}",
        answer=answer,
        figures=_figures(tuning, answer.tone),
        sections=sections,
    )


def _answer(tuning: Tuning) -> Answer:
    best, confirmation = tuning.best, tuning.confirmation
    trials = counted(len(tuning.trials), "trial")
    if not best:
        why = "no finalist held up when measured again" if confirmation else "no trial succeeded"
        return Answer(Tone.BAD, f"Nothing was chosen for {tuning.name}: {why}", "No result")
    which, value = f"Trial {tuning.best_number}", amount(best.value, best.units)
    if not confirmation:
        text = f"{which} has the lowest cost of {trials}: {value}"
        return Answer(Tone.PLAIN, text, "A replayed search")
    if not confirmation.is_better:
        rival = "what is stored" if STORED in confirmation.values else "the default"
        text = f"Keep {rival}: none of {trials} beat it by more than noise"
        return Answer(Tone.WARN, text, "No gain")
    default = confirmation.mean(DEFAULT)
    text = f"{which} gives {value}, and the default gives no result"
    if default and best.value:
        size = size_of(best.value / default - 1)
        text = f"{which} is {size} better than the default: {value} against "
        text += amount(default, best.units)
    return Answer(Tone.GOOD, text, "A gain")


def _figures(tuning: Tuning, tone: Tone) -> list[Figure]:
    confirmation, good = tuning.confirmation, ranked(tuning.trials)
    figures = []
    if best := tuning.best:
        label = f"trial {tuning.best_number}{', measured again' if confirmation else ''}"
        figures.append(Figure(amount(best.value, best.units), label, tone))
    if confirmation and good and (default := confirmation.mean(DEFAULT)) is not None:
        figures.append(Figure(amount(default, good[0].units), "the default"))
    return [*figures, Figure(f"{len(good):,} of {len(tuning.trials):,}", "trials gave a result")]


def _conclusion(tuning: Tuning) -> list[str]:
    if not (confirmation := tuning.confirmation):
        return []
    lines = [f"{name} was dropped: it {why}" for name, why in confirmation.dropped.items()]
    if confirmation.values:
        units = next((trial.units for trial in tuning.trials if trial.units), "")
        means = (f"{name} {amount(confirmation.mean(name), units)}" for name in confirmation.values)
        lines.append(f"Measured again, interleaved: {', '.join(means)}")
    if tuning.stored:
        return [*lines, f"Stored: {confirmation.verdict}.", "`bench run --tuned` applies it."]
    return [*lines, f"Not stored: {confirmation.verdict}."]


def _settings(tuning: Tuning) -> list[Code]:
    """Return the leading trial as YAML, which for a real search fits into the suite."""
    if not tuning.best:
        return []
    parameters = {name: as_shown(value) for name, value in tuning.best.parameters.items()}
    title = f"Trial {tuning.best_number}"
    settings: dict[str, Any] = parameters
    if tuning.confirmation:
        entry: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in parameters.items():
            variable = variable_of(name)
            entry["env" if variable else "argv"][variable or name] = value
        settings = {tuning.name: dict(entry)}
        title += ", as YAML for your suite"
    if tuning.is_no_gain:
        title += ". It is not known to be a gain"
    return [
        Code(title, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), is_file=True)
    ]


def _trials(tuning: Tuning, trials: Sequence[TrialOutcome], title: str) -> list[Block]:
    """Return a table of trials that either all gave a result, or were all discarded."""
    numbers = {id(trial): position for position, trial in enumerate(tuning.trials, start=1)}
    are_good = trials[0].status is TrialStatus.OK
    chosen = tuning.best_number
    rows = []
    for trial in trials:
        position = numbers[id(trial)]
        row = [Cell(str(position), order=position), *map(value_in_words, trial.parameters.values())]
        if not are_good:
            row += [badge(trial.status), shorten(trial.reason or "", 200)]
        elif position != chosen:
            row += [number_cell(trial.value), ""]
        elif tuning.is_no_gain:
            row += [number_cell(trial.value), Cell("◆ not a gain", tone=Tone.WARN)]
        else:
            row += [number_cell(trial.value), Cell("◆ chosen", tone=Tone.GOOD)]
        rows.append(row)
    header = ["trial", *trials[0].parameters]
    header += [trials[0].units or "value", ""] if are_good else ["status", "why"]
    blocks: list[Block] = [Table(header, rows[:_MOST_UNFOLDED_ROWS], title)]
    if rest := rows[_MOST_UNFOLDED_ROWS:]:
        blocks.append(Fold(f"and {len(rest):,} more", first_rows(Table(header, rest))))
    return blocks


def _parameters(tuning: Tuning) -> Table:
    shares, leader = importance(tuning.trials), ranked(tuning.trials)[0]
    worst_first = sorted(with_a_cost(tuning.trials), key=lambda trial: -trial.cost)
    rows = []
    for name in dict.fromkeys([*shares, *leader.parameters]):
        leading: dict[Value, float | None] = {
            trial.parameters[name]: trial.value for trial in worst_first
        }
        results = [
            f"{value_in_words(value)}: {number(leading[value])}"
            for value in sorted(leading, key=in_order)
        ]
        share = f"{shares[name]:.0%}" if name in shares else "-"
        rows.append([name, share, shorten(", ".join(results), 110)])
    extreme = "highest" if leader.better == "higher" else "lowest"
    last_title = f"{extreme} {leader.units or 'result'} at each value"
    return Table(["parameter", "explains", last_title], rows)


def suggestion_lines(suggestion: Suggestion) -> list[str]:
    entry = {suggestion.benchmark: {"sweep": {"parameters": suggestion.parameters}}}
    lines = yaml.safe_dump(entry, sort_keys=False, default_flow_style=None).splitlines()
    if suggestion.left_out:
        left_out = ", ".join(suggestion.left_out)
        lines.append(f"# Left out, as they may change the work itself: {left_out}")
    return lines


def _stored_settings(entry: Tuned) -> str:
    settings = entry.settings
    if entry.is_batch_size:
        return str(entry.batch_size)
    if entry.scope == "gradient":
        return f"{len(settings.get('bucket_bytes', ()))} buckets"
    if entry.scope in ("graph", "operator"):
        choices = Counter(settings.get("choices", {}).values())
        parts = [f"{count} x {choice}" for choice, count in choices.items()]
        if settings.get("keep_memory"):
            parts.append("keeping freed memory")
        return ", ".join(parts)
    return " ".join(f"{name}={value}" for name, value in settings.items())


def store_document(entries: Sequence[Tuned]) -> Document:
    rows = [
        [
            entry.benchmark,
            entry.scope,
            shorten(_stored_settings(entry), 70),
            "-" if entry.is_batch_size else f"{entry.gain:.3f}",
            entry.hardware,
            date_of(entry.time),
        ]
        for entry in entries
    ]
    table = Table(["benchmark", "scope", "settings", "gain", "hardware", "found"], rows)
    return listing("Tuned settings", table if rows else "Nothing is tuned yet.")
