"""A recorded space: a table in which the last column is the cost and the others are parameters."""

import statistics
from collections import defaultdict

from benchbase.core.errors import BenchError
from benchbase.core.tables import AmbiguousDecimal, CsvTable
from benchbase.suite.sweep import Value, as_shown
from benchbase.tuning.space import Space
from benchbase.tuning.trials import Parameters, TrialOutcome, TrialStatus


class Recorded:
    """A search space whose trials are looked up in a table."""

    def __init__(self, table: CsvTable) -> None:
        if len(table.header) < 2:
            raise BenchError(
                f"{table.path} needs a column for each parameter, and then one for the cost."
            )
        *names, self._units = table.header
        columns = [_values(table, column) for column in range(len(names))]
        costs: dict[tuple[Value, ...], list[float]] = defaultdict(list)
        for row, cost in zip(zip(*columns, strict=True), table.numbers(len(names)), strict=True):
            known = costs[row]  # a row without a cost is a point too
            if cost is not None:
                known.append(cost)
        self._costs = {
            row: statistics.fmean(known) if known else None for row, known in costs.items()
        }
        axes = [sorted(set(column), key=_in_order) for column in columns]
        places = [{value: position for position, value in enumerate(axis)} for axis in axes]
        points = [
            tuple(positions[value] for positions, value in zip(places, row, strict=True))
            for row in self._costs
        ]
        self.space = Space(dict(zip(names, axes, strict=True)), points=points)

    def evaluate(self, batch: list[Parameters]) -> list[TrialOutcome]:
        outcomes = []
        for parameters in batch:
            cost = self._costs[tuple(parameters.values())]
            if cost is None:
                status, reason = TrialStatus.FAILED, "it has no cost in the table"
            else:
                status, reason = TrialStatus.OK, None
            outcomes.append(
                TrialOutcome(parameters, status, cost, reason, units=self._units, better="lower")
            )
        return outcomes

    def everything(self) -> list[TrialOutcome]:
        return self.evaluate([self.space.parameters(point) for point in self.space.listed or ()])


def _values(table: CsvTable, column: int) -> list[Value]:
    if table.is_numeric(column):
        try:
            return [
                None if number is None else f"{number:.15g}" for number in table.numbers(column)
            ]
        except AmbiguousDecimal:
            raise
        except BenchError:
            pass  # it mixes numbers and words, such as `auto`
    words: dict[str, Value] = {"true": True, "false": False, "": None}
    return [words.get(text.lower(), text) for text in table.texts(column)]


def _in_order(value: Value) -> tuple[bool, float, str]:
    """Return a key that sorts numbers first, by value, and then the rest as text."""
    shown = as_shown(value)
    return (False, shown, "") if type(shown) in (int, float) else (True, 0, str(shown))
