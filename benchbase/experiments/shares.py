"""How much of the difference between a good recipe and a bad one a third recipe shows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from benchbase.analysis.profiles import Shift
from benchbase.core.errors import PhaseError
from benchbase.core.records import Struct, replace
from benchbase.engine.workspace import Candidate
from benchbase.experiments.ab import ALPHA, Budget, Paired, measure_pairs
from benchbase.experiments.bench import Bench
from benchbase.experiments.diagnosis import BisectRecord, Blame, Diagnosis
from benchbase.experiments.recipes import Recipe
from benchbase.experiments.staging import staged_recipe, unstage
from benchbase.stats import sequential
from benchbase.store.request import Profiler

# Any other change is the name of a package.
OTHER_CHANGES = {f"<{blame}>": blame for blame in (Blame.CODE, Blame.SETTINGS, Blame.PYTHON)}
_MOST_NAMED_CHANGES = 6


def comparison_key(good: Recipe, other: Recipe) -> str:
    """Return the key under which a search stores the comparison of two recipes."""
    return f"{good.key}-{other.key}"


class Search(Struct, frozen=True):
    """What all the comparisons of one bisection share."""

    bench: Bench
    budget: Budget
    scratch: Path
    record: BisectRecord
    metric: str | None = None  # which it follows in place of the headline
    used: dict[str, Paired] = {}  # the comparisons that its answer rests on
    skipped: list[str] = []

    def save(self) -> None:
        self.record.save(self.bench.path, self.bench.workspace.secrets)

    def staged(self, recipes: Sequence[Recipe]) -> list[Candidate]:
        home, same_data = self.bench.workspace, self.budget.same_data
        return [staged_recipe(home, recipe, self.scratch, same_data) for recipe in recipes]


class Shares:
    def __init__(self, search: Search, good: Recipe, bad: Recipe) -> None:
        self.search = search
        self.good = good
        self.bad = bad
        self.culprit: tuple[Recipe, Recipe] | None = None  # without the cause, and with it
        self._total = Paired()  # the whole difference, once it is measured
        self._is_unsure = False
        search.save()

    def share_of(self, part: "Shares") -> float:
        """Return how much of the whole difference lies between the two recipes of `part`."""
        if self._total.failed or part._total.failed:
            return float(self._total.failed == part._total.failed)
        return part._total.gain / self._total.gain

    def profile_of_the_culprit(self, profiler: Profiler) -> Shift | None:
        """Return what grew with the cause. A failure here does not undo the answer."""
        search = self.search
        if not self.culprit or search.metric or not self.culprit[1].code:
            return None
        change = search.used[comparison_key(*self.culprit)].change(ALPHA, 0)
        if change.ratio:
            with suppress(PhaseError):
                return search.bench.profile(search.staged(self.culprit), change, profiler)
        return None

    def counted(self, diagnosis: Diagnosis) -> Diagnosis:
        return replace(diagnosis, comparisons=len(self.search.used), skipped=self.search.skipped)

    def against_good(self, recipe: Recipe, is_settled: Callable[[list[float]], bool]) -> Paired:
        """Compare a recipe with the good one, unless this search has done so before."""
        search, key = self.search, comparison_key(self.good, recipe)
        if key not in search.record.comparisons:
            search.record.comparisons[key] = self._compare(recipe, is_settled)
            search.record.machine = search.bench.machine
            search.save()
            unstage(recipe, self.good, search.scratch)
        return search.used.setdefault(key, search.record.comparisons[key])

    def _compare(self, recipe: Recipe, is_settled: Callable[[list[float]], bool]) -> Paired:
        search, earlier = self.search, self.search.record.comparisons
        number = len(earlier) + 1
        search.bench.workspace.progress.note(f"Comparison {number}: {self._describe(recipe)}")
        is_the_first_good = not earlier or next(iter(earlier)).startswith(self.good.key)
        good_label = "good" if is_the_first_good else f"good-{self.good.key[:4]}"
        pairs = measure_pairs(
            search.bench,
            search.staged([self.good, recipe]),
            [good_label, f"c{number}-{recipe.key[:4]}"],
            search.budget,
            lambda pairs: is_settled(pairs.followed.gains),
            follow=search.metric,
        )
        return pairs.followed

    def _changes(self, recipe: Recipe) -> list[str]:
        """Return what a recipe has otherwise than the good one."""
        good = self.good
        differs = {
            Blame.CODE: recipe.code_key != good.code_key,
            Blame.SETTINGS: recipe.settings != good.settings,
            Blame.PYTHON: recipe.python != good.python,
        }
        changes = [change for change, blame in OTHER_CHANGES.items() if differs[blame]]
        for name in sorted(good.packages.keys() | recipe.packages.keys()):
            if recipe.packages.get(name) != good.packages.get(name):
                changes.append(name)
        return changes

    def _describe(self, recipe: Recipe) -> str:
        if recipe.title:
            return recipe.title
        changes = [
            OTHER_CHANGES.get(change) or f"{change} {recipe.packages.get(change, 'removed')}"
            for change in self._changes(recipe)
        ]
        text = ", ".join(changes[:_MOST_NAMED_CHANGES])
        unnamed = len(changes) - _MOST_NAMED_CHANGES
        return f"{text} and {unnamed} more" if unnamed > 0 else text

    def _measured(self, recipe: Recipe | None, threshold: float) -> Paired | None:
        """Measure until its gain is known to lie on one side of the threshold, or skip it."""

        def is_settled(gains: list[float]) -> bool:
            low, high = sequential.anytime_interval(gains, ALPHA)
            return not low <= threshold <= high

        if recipe is None:
            self.search.skipped.append("a set of versions that cannot be installed together")
            return None
        is_new = comparison_key(self.good, recipe) not in self.search.used
        paired, total = self.against_good(recipe, is_settled), self._total
        fails_alike = paired.failed == total.failed and paired.never_started == total.never_started
        if paired.failed and not fails_alike:
            if is_new:
                self.search.skipped.append(f"{self._describe(recipe)}: {paired.reason}")
            return None
        if is_new and not paired.failed and not is_settled(paired.gains):
            self._is_unsure = True
        return paired

    def _share(self, recipe: Recipe | None, level: float) -> float | None:
        """Return its share of the whole difference, known well enough to place it by `level`."""
        if recipe and not self._changes(recipe):
            return 0
        if self._total.failed:  # the bad one crashes, so a single pair tells
            paired = self._measured(recipe, float("nan"))
            return None if paired is None else float(bool(paired.failed))
        paired = self._measured(recipe, level * self._total.gain)
        return None if paired is None else paired.gain / self._total.gain

    def is_past(self, recipe: Recipe | None, level: float) -> bool | None:
        """Say whether it shows more than this share of the difference. None means a skip."""
        share = self._share(recipe, level)
        return None if share is None else share > level
