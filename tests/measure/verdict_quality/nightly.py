"""How the nightly fares on real machines: false alarms, a sudden slowdown, and a slow creep.

It takes the CSV of main.py. A night is a day's first three jobs, and its recheck is all five.
"""

import argparse
import copy
import statistics
from pathlib import Path

from main import Days, machines
from nights import Site

SETTLING_NIGHTS = 30
LONGEST_CREEP = 100


class Replay(Site):
    def __init__(self, days: Days) -> None:
        self.days = [days[day] for day in sorted(days)]
        self.today = -1
        super().__init__(**dict.fromkeys(self.days[0], 1.0))

    def jobs(self, name: str, count: int) -> list[float]:
        return self.days[self.today][name][:count]

    def alarms(self) -> set[str]:
        self.today += 1
        return {name for name, finding in self.night().items() if finding.is_alarm}

    def fork(self) -> "Replay":
        other = copy.copy(self)
        other.ledger = copy.deepcopy(self.ledger)
        other.runs = dict(self.runs)
        other.levels = dict(self.levels)
        return other


def creep_at_alarm(site: Replay, name: str) -> float:
    for _ in range(min(LONGEST_CREEP, len(site.days) - site.today - 1)):
        site.levels[name] *= 0.995
        if name in site.alarms():
            return 1 - site.levels[name]
    return 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", type=Path)
    raised, alarmed, creeps = [], [], []
    caught: dict[float, list[bool]] = {0.1: [], 0.5: []}
    for days in machines(parser.parse_args().csv).values():
        site, before = Replay(days), set()
        for night in range(len(days)):
            to_slow_down = site.levels.keys() - before if night % 60 == SETTLING_NIGHTS else ()
            for name in to_slow_down:
                for slowdown, results in caught.items():
                    slower = site.fork()
                    slower.levels[name] = 1 - slowdown
                    results.append(name in slower.alarms())
                if night == SETTLING_NIGHTS:
                    creeps.append(creep_at_alarm(site.fork(), name))
            now = site.alarms()
            raised.append(bool(now - before))
            alarmed.append(bool(now))
            before = now
    print(f"Of {len(raised)} nights, {statistics.fmean(raised):.1%} raise a new alarm,")
    print(f"and {statistics.fmean(alarmed):.1%} have one open, with none ever accepted.")
    for slowdown, results in caught.items():
        print(f"A slowdown of {slowdown:.0%} alarms at once in {sum(results)} of {len(results)}.")
    middle, worst = statistics.median(creeps), max(creeps)
    print(f"Of {len(creeps)} creeps, half alarm by a loss of {middle:.1%}, and all by {worst:.1%}.")


if __name__ == "__main__":
    main()
