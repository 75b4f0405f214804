"""A search's trials, and the tuning store."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import yaml

from benchbase.core.text import counted, number, shorten
from benchbase.store.tuned import Tuned
from benchbase.suite.sweep import Value, as_shown, variable_of
from benchbase.tuning.importance import importance
from benchbase.tuning.parameters import Tuning
from benchbase.tuning.suggest import Suggestion
from benchbase.tuning.trials import Outcome, TrialStatus, ranked, with_a_cost
from benchbase.views.charts import Chart, Trace
from benchbase.views.html import Section, as_html
from benchbase.views.page import Page

_TERMINAL_ROWS = 12


def _text(value: Value) -> str:
    return "not set" if value is None else str(value).lower() if isinstance(value, bool) else value


def _trial(trial: Outcome) -> dict[str, Any]:
    parameters = {name: as_shown(value) for name, value in trial.parameters.items()}
    return {
        "parameters": parameters,
        "value": trial.value,
        "status": trial.status,
        "reason": trial.reason,
        "job": trial.label,
    }


def tuning_document(tuning: Tuning) -> dict[str, Any]:
    return {
        **({"run": tuning.run} if tuning.run else {}),
        "benchmark": tuning.name,
        "best": _trial(tuning.best) if tuning.best else None,
        "units": tuning.best.units if tuning.best else None,
        "stored": tuning.stored,
        "confirmation": tuning.confirmation,
        "importance": importance(tuning.trials),
        "trials": list(map(_trial, tuning.trials)),
    }


def as_suite_yaml(name: str, parameters: dict[str, Value]) -> str:
    entry: dict[str, dict[str, Any]] = defaultdict(dict)
    for parameter, value in parameters.items():
        is_option = parameter.startswith("-")
        entry["argv" if is_option else "env"][variable_of(parameter) or parameter] = as_shown(value)
    return yaml.safe_dump({name: dict(entry)}, sort_keys=False, allow_unicode=True).rstrip()


def _best_yaml(tuning: Tuning) -> str:
    assert tuning.best is not None
    if tuning.confirmation:
        return as_suite_yaml(tuning.name, tuning.best.parameters)
    return yaml.safe_dump(_trial(tuning.best)["parameters"], sort_keys=False).rstrip()


def _table(
    tuning: Tuning, trials: Sequence[Outcome], title: str, limit: int | None, discarded: bool
) -> Page:
    numbers = {id(trial): str(n) for n, trial in enumerate(tuning.trials, start=1)}
    rows = [
        [
            numbers[id(t)],
            *map(_text, t.parameters.values()),
            *([t.status, shorten(t.reason or "", 90)] if discarded else [number(t.value)]),
        ]
        for t in trials[:limit]
    ]
    last = ["status", "why"] if discarded else [trials[0].units or "value"]
    more = [f"and {len(trials) - len(rows)} more"] if len(trials) > len(rows) else []
    return Page(["trial", *trials[0].parameters, *last], rows, more, title)


def _best_by_value(trials: Sequence[Outcome], name: str) -> dict[Value, float | None]:
    worst_first = sorted(with_a_cost(trials), key=lambda trial: -trial.cost)
    best = {trial.parameters[name]: trial.value for trial in worst_first}
    return dict(sorted(best.items(), key=lambda item: _order(item[0])))


def _order(value: Value) -> tuple[float, str]:
    shown = as_shown(value)
    return (shown, "") if type(shown) in (int, float) else (-1e300, _text(value))


def _best_so_far(trials: Sequence[Outcome]) -> list[Outcome | None]:
    leaders: list[Outcome | None] = []
    best = None
    for trial in trials:
        if trial.status is TrialStatus.OK and (best is None or trial.cost < best.cost):
            best = trial
        leaders.append(best)
    return leaders


def _conclusion(tuning: Tuning) -> list[str]:
    found = tuning.confirmation
    lines = (
        [f"{name} was dropped: it {why}" for name, why in found.dropped.items()] if found else []
    )
    if found and found.values:
        means = ", ".join(f"{name} {number(found.mean(name))}" for name in found.values)
        lines.append(f"Measured again, interleaved: {means}")
    if found:
        lines.append(f"{'Stored' if tuning.stored else 'Not stored'}: {found.verdict}.")
    lines += ["`bench run --tuned` applies it."] * tuning.stored
    return lines if tuning.best else [*lines, "No trial succeeded."]


def tuning_pages(tuning: Tuning, limit: int | None = _TERMINAL_ROWS) -> list[Page]:
    good, bad = (
        ranked(tuning.trials),
        [trial for trial in tuning.trials if trial.status is not TrialStatus.OK],
    )
    pages = []
    if good:
        title = f"{tuning.name}: the best of {counted(len(tuning.trials), 'trial')}"
        pages.append(_table(tuning, good, title, limit, False))
        shares, rows = importance(tuning.trials), []
        for name in {**shares, **good[0].parameters}:
            bests = _best_by_value(tuning.trials, name).items()
            listed = shorten(", ".join(f"{_text(v)}: {number(best)}" for v, best in bests), 110)
            rows.append([name, f"{shares[name]:.0%}" if name in shares else "-", listed])
        leaders = enumerate(_best_so_far(tuning.trials), start=1)
        steps = [
            f"{n}: {number(best.value)}"
            for n, best in leaders
            if best is tuning.trials[n - 1] and best
        ]
        pages.append(
            Page(
                ["parameter", "explains", "best at each value"],
                rows,
                [f"Best so far, by trial: {', '.join(steps)}"],
            )
        )
    pages += [_table(tuning, bad, "Discarded", limit, True)] if bad else []
    caveat = ["# The best trial, which is not known to be a gain"] * bool(
        tuning.confirmation and not tuning.confirmation.is_better
    )
    best = ["", *caveat, *_best_yaml(tuning).splitlines()] if tuning.best and limit else []
    return [*pages, Page([], [], [*_conclusion(tuning), *best])]


def tuning_html(tuning: Tuning) -> str:
    trials, good = tuning.trials, ranked(tuning.trials)
    units = good[0].units if good else ""
    labels = [", ".join(map(_text, trial.parameters.values())) for trial in trials]
    order = list(range(1, len(trials) + 1))
    progress = [
        Trace("trial", order, [trial.value for trial in trials], "markers", labels),
        Trace(
            "best so far",
            order,
            [best.value if best else None for best in _best_so_far(trials)],
            "lines",
        ),
    ]
    values = [trial.value or 0 for trial in with_a_cost(trials)]
    is_wide = bool(values) and max(values) > 10 * min(values) > 0
    shares = importance(trials)
    charts = [
        Chart(
            "Each combination, and the best so far",
            "trial",
            units,
            progress,
            wide=True,
            log_y=is_wide,
        ),
        Chart(
            "Which parameters matter",
            "",
            "share explained",
            [Trace("", list(shares), list(shares.values()), "bars")],
        ),
    ]
    for name in good[0].parameters if good else ():
        ordered = sorted(with_a_cost(trials), key=lambda trial: _order(trial.parameters[name]))
        trace = Trace(
            name,
            [_text(t.parameters[name]) for t in ordered],
            [t.value for t in ordered],
            "markers",
        )
        charts.append(Chart(name, "", units, [trace], log_y=is_wide))
    *tables, conclusion = tuning_pages(tuning, None)
    best = [("The best configuration", _best_yaml(tuning))] if tuning.best else []
    return as_html(
        f"Tuning {tuning.name}",
        [Section("", [conclusion], charts, best), Section("Trials", tables)],
    )


def suggestion_lines(found: Suggestion) -> list[str]:
    entry = {found.benchmark: {"sweep": {"parameters": found.parameters}}}
    lines = yaml.safe_dump(entry, sort_keys=False, default_flow_style=None).splitlines()
    if found.left_out:
        lines.append(f"# Left out, as they may change the work itself: {', '.join(found.left_out)}")
    return lines


def _stored_settings(entry: Tuned) -> str:
    settings = entry.settings
    if entry.is_batch_size:
        return str(entry.batch_size)
    if entry.scope == "gradient":
        return f"{len(settings.get('bucket_bytes', ()))} buckets"
    if entry.scope in ("graph", "operator"):
        counts = Counter(settings.get("choices", {}).values())
        keeping = ["keeping freed memory"] * bool(settings.get("keep_memory"))
        return ", ".join([*(f"{n} x {choice}" for choice, n in counts.items()), *keeping])
    return " ".join(f"{name}={value}" for name, value in settings.items())


def store_page(entries: Sequence[Tuned]) -> Page:
    rows = [
        [
            entry.benchmark,
            entry.scope,
            shorten(_stored_settings(entry), 70),
            "-" if entry.is_batch_size else f"{entry.gain:.3f}",
            entry.hardware,
            time.strftime("%Y-%m-%d", time.localtime(entry.time)),
        ]
        for entry in entries
    ]
    return Page(
        ["benchmark", "scope", "settings", "gain", "hardware", "found"],
        rows,
        [] if rows else ["Nothing is tuned yet."],
    )
