"""What `bench ab` does, apart from its options."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.experiments import (
    bare_workspace,
    budget_of,
    chosen_names,
    rebuilt,
    unrestorable_variables,
)
from benchbase.cli.output import base_of, format_of, show
from benchbase.core.errors import BenchError, suggest
from benchbase.engine.workspace import Workspace
from benchbase.envs.pins import read_pinned
from benchbase.experiments.ab import ALPHA, Pairs, measure_pairs
from benchbase.experiments.bench import open_bench
from benchbase.experiments.recipes import from_suite
from benchbase.experiments.staging import Side, scratch_folder, staged_overrides, staged_recipe
from benchbase.store.reader import find_run, open_run
from benchbase.store.request import Request
from benchbase.store.runs import StoredRun
from benchbase.store.writer import unused_run_path
from benchbase.views.experiments import ab_outcome, ab_page


@dataclass(frozen=True)
class _Variant:
    title: str
    overrides: list[str]
    pins: Path | None
    run: StoredRun | None


def _variant(arguments: Namespace, words: list[str]) -> _Variant:
    overrides, files, runs = [], [], []
    for word in (word for word in words if word not in ("current", ".", "")):
        if "=" in word or ": " in word:
            overrides.append(word)
        elif Path(word).is_file():
            files.append(Path(word).absolute())
        else:
            runs.append(open_run(find_run(base_of(arguments).runs, word)))
    if len(files + runs) > 1 or (runs and overrides):
        raise BenchError("A variant is one run, or any overrides with at most one pinned file.")
    title = arguments.secrets.hide(" ".join(words) or "current")
    return _Variant(title, overrides, next(iter(files), None), next(iter(runs), None))


def _variants(arguments: Namespace) -> list[_Variant]:
    given, flagged = arguments.variants, [arguments.a, arguments.b]
    if len(given) > 2 or bool(given) == any(flagged):
        raise BenchError(
            "Give one or two variants, or use --a and --b. `bench ab --help` has examples."
        )
    sides = [[], *([word] for word in given)][-2:] if given else flagged
    return [_variant(arguments, words) for words in sides]


def _side(
    arguments: Namespace, request: Request, home: Workspace, one: _Variant, name: str, scratch: Path
) -> Side:
    if one.run:
        recipe = rebuilt(home, one.run, name, scratch)[0]
        return staged_recipe(home, recipe, scratch, arguments.same_data)
    changed = replace(request, override=[*request.override, *one.overrides], only=[name])
    workspace, [benchmark] = open_workspace(arguments, changed)
    if not one.pins:
        plain = Side(home, home.suite.benchmarks[name])
        if one.overrides and benchmark == plain.benchmark:
            arguments.progress.warn(f"{one.title} does not change {name}.")
        return staged_overrides(plain, Side(workspace, benchmark), scratch, arguments.same_data)
    pinned = read_pinned(one.pins)
    if not pinned or not pinned.pins or len(pinned.pins) < len(set(pinned.content.named)):
        raise BenchError(f"{one.pins} is not a pinned file: each line must be NAME==VERSION.")
    recipe = from_suite(
        workspace, benchmark, {n: pin.version for n, pin in pinned.pins.items()}, scratch
    )
    recipe = replace(
        recipe, options=[*recipe.options, *pinned.content.options, *pinned.content.direct]
    )
    return staged_recipe(home, recipe, scratch, arguments.same_data)


def execute_ab(arguments: Namespace) -> int:
    format_of(arguments)
    variants, budget = _variants(arguments), budget_of(arguments)
    runs = [one.run for one in variants if one.run]
    if len(runs) == 2:
        request = Request("", mode=runs[0].request.get("mode"))
        home, names = bare_workspace(arguments), chosen_names(arguments, runs)
    else:
        home, selected = open_workspace(arguments, request := request_of(arguments))
        names = [b.name for b in selected if not runs or b.name in runs[0].benchmarks]
        if not names:
            raise BenchError(
                f"{runs[0].name} has none of the selection.{suggest('', runs[0].benchmarks)}"
            )
        home.base.create(arguments.progress)
    for name in names if runs[1:] else ():
        for doubt in unrestorable_variables(home.base, runs, name):
            arguments.progress.warn(f"{name}: {doubt}. Both sides get today's.")
    path, alpha = unused_run_path(home.base.runs, arguments.run), ALPHA / len(names)
    changes, counts = {}, {}

    def is_settled(pairs: Pairs) -> bool:
        return pairs.is_settled(alpha, budget.min_effect)

    with scratch_folder(home.base) as scratch:
        sides = {
            n: [_side(arguments, request, home, v, n, scratch) for v in variants] for n in names
        }
        with open_bench(home, path, request) as bench:
            for name, pair in sides.items():
                pairs = measure_pairs(bench, pair, "ab", budget, is_settled)
                changes[name] = pairs.change(alpha, budget.min_effect)
                counts[name] = len(pairs.followed.a)
            titles = {"a": variants[0].title, "b": variants[1].title}
            outcomes = {name: ab_outcome(changes[name], counts[name]) for name in names}
            document = {"run": path.name, **titles, "benchmarks": outcomes}
            bench.save_record("ab.json", document)
    show(arguments, lambda: [ab_page(titles, changes, counts)], lambda: document)
    if arguments.fail_on_regression and any(one.is_regression for one in changes.values()):
        return 1
    return int(any(change.verdict == "not-comparable" for change in changes.values()))
