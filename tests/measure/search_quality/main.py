"""How close each search comes to the optimum of recorded spaces, by number of trials.

Files named KERNEL-DEVICE.csv of one kernel are each other's "other hardware". Optuna is included
if it is installed. Prints a Markdown table, and can draw the curves.
"""

import argparse
import itertools
import math
import time
from pathlib import Path

import numpy as np

from benchbase.core.tables import read_table
from benchbase.tuning.replay import Recorded
from benchbase.tuning.search import make_search
from benchbase.tuning.trials import TrialOutcome, observed, search_loop
from benchbase.views.pictures import Chart, Trace
from benchbase.views.render.vega import require_image_support, save_image

TRIALS = 100
WARM = "model, after 100 trials on another GPU"


def ours(
    recorded: Recorded, method: str, seed: int, elsewhere: list[TrialOutcome]
) -> list[TrialOutcome]:
    trials: list[TrialOutcome] = []
    search = make_search(method, recorded.space, seed, observed(recorded.space, elsewhere))
    search_loop(recorded.space, search, recorded.evaluate, trials, TRIALS)
    return trials


def optuna_tpe(recorded: Recorded, seed: int) -> list[TrialOutcome]:
    """Search with Optuna. A combination that is not allowed, or was tried before, is no trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    space, allowed, tried = recorded.space, set(recorded.space.listed), {}
    for _ in range(3 * TRIALS):
        trial = study.ask()
        point = tuple(
            trial.suggest_int(name, 0, len(values) - 1) for name, values in space.axes.items()
        )
        if point in allowed:
            tried[point] = recorded.evaluate([space.parameters(point)])[0]
        study.tell(trial, tried[point].cost if point in allowed else math.inf)
        if len(tried) == TRIALS:
            break
    return list(tried.values())


def curve(recorded: Recorded, trials: list[TrialOutcome]) -> np.ndarray:
    optimum = min(outcome.cost for outcome in recorded.everything())
    costs = [trial.cost for trial in trials] + [math.inf] * (TRIALS - len(trials))
    return optimum / np.minimum.accumulate(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--optuna", action="store_true")
    parser.add_argument("--image", type=Path)
    args = parser.parse_args()
    if args.image:
        require_image_support()
    spaces = {file.stem: Recorded(read_table(file)) for file in args.files}
    curves: dict[str, list[np.ndarray]] = {}
    seconds = 0.0
    for seed in range(args.seeds):
        began = time.process_time()
        cold = {name: ours(recorded, "model", seed, []) for name, recorded in spaces.items()}
        seconds += time.process_time() - began
        for name, recorded in spaces.items():
            by_method = {"random": ours(recorded, "random", seed, []), "model": cold[name]}
            if args.optuna:
                by_method["Optuna's TPE"] = optuna_tpe(recorded, seed)
            if kin := [
                other
                for other in spaces
                if other != name and other.split("-")[0] == name.split("-")[0]
            ]:
                by_method[WARM] = ours(recorded, "model", seed, cold[kin[seed % len(kin)]])
            for method, trials in by_method.items():
                curves.setdefault(method, []).append(curve(recorded, trials))
    means = {method: np.mean(runs, axis=0) for method, runs in curves.items()}
    print(
        "| Search | 10 trials | 30 | 100 | Trials to match 100 random ones |\n|---|---|---|---|---|"
    )
    for method, mean in means.items():
        needed = next(
            itertools.chain(np.flatnonzero(mean >= means["random"][-1]) + 1, ["over 100"])
        )
        print(f"| {method} | {mean[9]:.3f} | {mean[29]:.3f} | {mean[-1]:.3f} | {needed} |")
    print(f"\n{1000 * seconds / args.seeds / len(spaces) / TRIALS:.0f} ms of CPU to choose a trial")
    if args.image:
        draw(means, args.image)


def draw(means: dict[str, np.ndarray], path: Path) -> None:
    traces = [
        Trace(name, range(1, TRIALS + 1), mean.tolist(), "lines") for name, mean in means.items()
    ]
    chart = Chart(
        x_title="trials", y_title="optimum / best cost so far", traces=traces, from_zero=False
    )
    save_image([chart], path)


if __name__ == "__main__":
    main()
