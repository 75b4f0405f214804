"""The charts of a search: its course, and what each parameter did."""

from collections.abc import Sequence

from benchbase.core.records import replace
from benchbase.suite.sweep import Value, as_shown
from benchbase.tuning.confirm import DEFAULT
from benchbase.tuning.importance import importance
from benchbase.tuning.parameters import Tuning
from benchbase.tuning.trials import TrialOutcome, TrialStatus, ranked, with_a_cost
from benchbase.views.pictures import BLUE, GREEN, GREY, ORANGE, RED, Chart, Charts, Style, Trace

_MOST_TICKS = 11


def value_in_words(value: Value) -> str:
    if value is None:
        return "not set"
    return str(value).lower() if isinstance(value, bool) else value


def in_order(value: Value) -> tuple[bool, float, str]:
    """Sort a parameter's words before its numbers, and the numbers by size."""
    shown = as_shown(value)
    if type(shown) in (int, float):
        return True, shown, ""
    return False, 0, value_in_words(value)


def _leading_values(trials: Sequence[TrialOutcome]) -> list[float | None]:
    """Return for each trial the value of the one that led after it."""
    values = []
    leader = None
    for trial in trials:
        if trial.status is TrialStatus.OK and (leader is None or trial.cost < leader.cost):
            leader = trial
        values.append(leader.value if leader else None)
    return values


def _chart(tuning: Tuning, x_title: str, traces: Sequence[Trace]) -> Chart:
    leader = ranked(tuning.trials)[0]
    values = [trial.value or 0 for trial in with_a_cost(tuning.trials)]
    return Chart(
        x_title=x_title,
        y_title="" if leader.units else "result",
        traces=traces,
        level=("the default", tuning.confirmation.mean(DEFAULT) if tuning.confirmation else None),
        from_zero=False,
        log_y=max(values) > 10 * min(values) > 0,
        better=leader.better,
        units=leader.units,
    )


def search_chart(tuning: Tuning) -> Charts:
    trials = dict(enumerate(tuning.trials, start=1))

    def points(name: str, numbers: list[int], style: Style, colour: int) -> Trace:
        values = [None if style == "gaps" else trials[number].value for number in numbers]
        labels = [
            f"trial {number}: {', '.join(map(value_in_words, trials[number].parameters.values()))}"
            for number in numbers
        ]
        return Trace(name, numbers, values, style, labels=labels, colour=colour)

    good = [number for number, trial in trials.items() if trial.status is TrialStatus.OK]
    role, colour = ("not a gain", ORANGE) if tuning.is_no_gain else ("chosen", GREEN)
    traces = [
        Trace(
            "the leader so far", list(trials), _leading_values(tuning.trials), "lines", colour=GREY
        ),
        points("a trial", good, "markers", BLUE),
        points("discarded", sorted(trials.keys() - set(good)), "gaps", RED),
        points(role, [tuning.best_number] if tuning.best_number else [], "diamonds", colour),
    ]
    ticks = list(trials) if len(trials) <= _MOST_TICKS else []
    return Charts([replace(_chart(tuning, "trial", traces), wide=True, x_ticks=ticks)])


def parameter_charts(tuning: Tuning) -> Charts:
    charts = []
    if shares := importance(tuning.trials):
        bars = Trace("", list(shares), [100 * share for share in shares.values()], "bars")
        title = "Which parameters matter"
        charts.append(Chart(title=title, y_title="variation explained", traces=[bars], units="%"))
    for name in ranked(tuning.trials)[0].parameters:
        trials = sorted(
            with_a_cost(tuning.trials), key=lambda trial: in_order(trial.parameters[name])
        )
        x = [value_in_words(trial.parameters[name]) for trial in trials]
        points = Trace("a trial", x, [trial.value for trial in trials], "markers")
        charts.append(replace(_chart(tuning, name, [points]), title=name))
    return Charts(charts)
