"""How often `bench compare` is wrong on real machines, and how often it finds a slowdown.

The CSV has the columns vm, day (as 2024-01-31) and job, then one for each benchmark, which did not
change and in which higher is better. A day is a run. Each is compared with the run some days before
it, and then again with one benchmark at a time made slower.
"""

import argparse
import csv
import datetime
from collections import Counter, defaultdict
from pathlib import Path

from benchbase.analysis.change_gate import check_change
from benchbase.analysis.changes import Change, Question, answer
from benchbase.analysis.gate import Checklist
from benchbase.analysis.metrics import Metric
from benchbase.core.records import replace
from benchbase.stats.ratios import FAMILY_ALPHA

Days = dict[int, dict[str, list[float]]]
EARLIER_RUNS = 30


def machines(path: Path) -> dict[str, Days]:
    fleet = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with path.open() as file:
        for row in csv.DictReader(file):
            day = datetime.date.fromisoformat(row.pop("day")).toordinal()
            run = fleet[row.pop("vm")][day]
            del row["job"]
            for name, value in row.items():
                run[name].append(float(value))
    return fleet


def questions(days: Days, day: int, gap: int, with_history: bool) -> list[Question]:
    def metric(name: str, when: int) -> Metric:
        return Metric(days[when][name], "", "higher", when * 86400)

    earlier = sorted(other for other in days if other < day)[-EARLIER_RUNS:] if with_history else []
    return [
        Question(
            metric(name, day - gap),
            metric(name, day),
            min_effect=0.01,
            earlier=[[metric(name, other) for other in earlier]],
        )
        for name in days[day]
    ]


def is_stopped(changes: list[Change]) -> bool:
    checklist = Checklist()
    for number, change in enumerate(changes):
        check_change(checklist, str(number), [change.metric], change)
    return not checklist.close(if_empty="nothing was compared").passed


def rates(
    fleet: dict[str, Days], gap: int, with_history: bool, slowdown: float
) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for days in fleet.values():
        for day in (day for day in sorted(days) if day - gap in days):
            asked = questions(days, day, gap, with_history)
            changes = answer(asked, FAMILY_ALPHA)
            verdicts = [change.verdict for change in changes]
            counts.update(suites=1, rows=len(asked), undecided=verdicts.count("inconclusive"))
            counts.update(stopped=is_stopped(changes), worse="worse" in verdicts)
            for position, question in enumerate(asked if slowdown else ()):
                values = [value * (1 - slowdown) for value in question.new.values]
                changed = list(asked)
                changed[position] = replace(question, new=replace(question.new, values=values))
                counts.update(found=answer(changed, FAMILY_ALPHA)[position].verdict == "worse")
    per_suite = {name: counts[name] / counts["suites"] for name in ("stopped", "worse")}
    return per_suite | {name: counts[name] / counts["rows"] for name in ("found", "undecided")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--gaps", type=int, nargs="+", default=[1, 7, 14, 30], metavar="DAYS")
    parser.add_argument("--slowdown", type=float, default=0.1)
    args = parser.parse_args()
    fleet = machines(args.csv)
    print("| Days apart | Earlier runs | Stopped | By a false `worse` | Found | Undecided rows |")
    print("|---" * 6 + "|")
    for with_history in (False, True):
        for gap in args.gaps:
            shares = rates(fleet, gap, with_history, args.slowdown).values()
            cells = [str(gap), "yes" if with_history else "no", *(f"{s:.1%}" for s in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
