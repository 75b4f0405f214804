"""How `bench nodes` fares on simulated fleets: false verdicts, planted faults, pairs and cost."""

import argparse
import csv
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from benchbase.analysis.expectations import NodeType
from benchbase.analysis.fleet.evidence import Column, Fleet, Sample
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.backends.each_node import MOST_FURTHER_ROUNDS
from benchbase.core.verdicts import Health
from benchbase.planning.pairs import Pair, pair_rounds

Noise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
# Each gives losses, as logarithms.
NOISES: dict[str, Noise] = {
    "normal, 1%": lambda chance, shape: chance.normal(0, 0.01, shape),
    "normal, 3%": lambda chance, shape: chance.normal(0, 0.03, shape),
    "exponential tail, 5%": lambda chance, shape: chance.exponential(0.05, shape),
    "Student's t with 3 degrees, 1%": lambda chance, shape: 0.01 * chance.standard_t(3, shape),
}


def speeds(noise: Noise, nodes: int, gpus: int, metrics: int, seed: int = 0) -> np.ndarray:
    return 100 * np.exp(-noise(np.random.default_rng(seed), (metrics, nodes, gpus, 1)))


def judged(values: np.ndarray | list) -> Judged:
    """Judge a fleet from its values by metric, node, GPU and repeat."""
    columns = []
    for position, metric in enumerate(np.asarray(values).tolist()):
        samples = [
            Sample(f"n{number}", gpu, None, repeats)
            for number, node in enumerate(metric)
            for gpu, repeats in enumerate(node)
        ]
        name = f"m{position}"
        columns.append(Column(name, "value", name, "", "higher", "", samples))
    return judge_fleet(fleet_of(columns))


def fleet_of(columns: list[Column]) -> Fleet:
    passed = {
        (column.benchmark, sample.node, sample.peer)
        for column in columns
        for sample in column.samples
    }
    names = {name for _, *ends in passed for name in ends if name}
    return Fleet([], {name: NodeType(name, "") for name in names}, columns, passed=passed)


def in_pairs(count: int, speed: Callable[[str, str], float], seed: int = 0) -> tuple[Judged, int]:
    """Judge pairs as a run would, with 2% noise. Also return the number of rounds."""
    nodes = [f"n{number}" for number in range(count)]
    chance = random.Random(seed)
    values: dict[Pair, list[float]] = {}

    def run(pairs: Collection[Pair]) -> Judged:
        for pair in pairs:
            values.setdefault(pair, []).append(speed(*pair) * chance.gauss(1, 0.02))
        samples = [Sample(a, None, b, repeats) for (a, b), repeats in values.items()]
        fleet = fleet_of([Column("link", "value", "bw", "", "higher", "", samples)])
        fleet.pair_jobs = {("link", *pair): len(repeats) for pair, repeats in values.items()}
        return judge_fleet(fleet)

    first = pair_rounds(nodes, 3)
    verdicts = run([pair for pairs in first for pair in pairs])
    rounds = len(first)
    for _ in range(MOST_FURTHER_ROUNDS):
        if pairs := verdicts.pairings["link"].next_round(nodes, 1):
            verdicts = run(pairs)
            rounds += 1
    return verdicts, rounds


def false_verdicts_and_faults() -> None:
    for nodes, seeds in ((1000, 5), (16, 100)):
        for name, noise in NOISES.items():
            healthy = Counter()
            planted = {share: Counter() for share in (0.08, 0.25, 0.5)}
            for seed in range(seeds):
                values = speeds(noise, nodes, 8, 40, seed)
                healthy.update(node.verdict for node in judged(values).nodes.values())
                for at, share in enumerate(planted):
                    values[at, at, 0] = np.median(values[at]) * (1 - share)
                verdicts = judged(values).nodes
                for at, share in enumerate(planted):
                    planted[share][str(verdicts[f"n{at}"].verdict)] += 1
            rates = [f"{healthy[h] / nodes / seeds:.2%} {h}" for h in (Health.BAD, Health.SUSPECT)]
            print(f"{nodes} nodes, {name}: {', '.join(rates)}")
            print("   ", {f"{share:.0%} short": dict(counts) for share, counts in planted.items()})


def pairs() -> None:
    for count in (16, 256, 4096):
        exact, rounds = 0, []
        for seed in range(20):
            bad = {f"n{n}" for n in random.Random(seed).sample(range(count), 3)}
            verdicts, used = in_pairs(
                count, lambda *ends, bad=bad: 50 if bad & {*ends} else 100, seed
            )
            exact += set(verdicts.having(Health.BAD)) == bad
            rounds.append(used)
        print(
            f"{count} nodes: just the three in {exact} of 20, in {min(rounds)}-{max(rounds)} rounds"
        )


def cost() -> None:
    values = speeds(NOISES["normal, 1%"], 1000, 8, 40)[..., 0].round(4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fleet.csv")
        with path.open("w") as file:
            rows = ([f"n{n}", gpu, *values[:, n, gpu]] for n in range(1000) for gpu in range(8))
            csv.writer(file).writerows([["node", "gpu", *(f"m{m}" for m in range(40))], *rows])
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "benchbase", "nodes", "--csv", path],
            check=True,
            stdout=subprocess.DEVNULL,
        )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"1,000 nodes of 8 GPUs and 40 metrics: {time.monotonic() - began:.1f} s, {peak:.0f} MiB")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    cost()
    pairs()
    false_verdicts_and_faults()
