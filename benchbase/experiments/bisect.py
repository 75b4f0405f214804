"""From a good recipe and a bad one to the changes between them that cause the difference."""

from collections.abc import Callable

from benchbase.analysis.differences import changed_values
from benchbase.core.records import replace
from benchbase.core.verdicts import Reason, Verdict
from benchbase.experiments import packages
from benchbase.experiments.ab import ALPHA
from benchbase.experiments.diagnosis import Blame, Culprit, Diagnosis
from benchbase.experiments.narrowing import boundary, last_needed
from benchbase.experiments.recipes import Recipe
from benchbase.experiments.shares import OTHER_CHANGES, Search, Shares
from benchbase.stats import sequential

EXPLAINED = 0.75  # the share of the difference at which a search has found enough
_KEPT_WITHOUT_A_BYSTANDER = 0.85
_MOST_NAMED_SETTINGS = 5
_NOT_THE_SOFTWARE = "Nothing in the software is the cause"

_Releases = tuple[str | None, str | None]  # the last good one and the first bad one


class Bisection(Shares):
    def __init__(self, search: Search, good: Recipe, bad: Recipe) -> None:
        super().__init__(search, good, bad)
        self._mixtures: dict[str, Recipe | None] = {}

    def diagnose(self, find_cause: Callable[[], Diagnosis] | None = None) -> Diagnosis:
        """Confirm the difference, and then look for its cause, with `find_cause` if it is given."""

        def verdict(gains: list[float]) -> Verdict:
            return sequential.verdict(gains, ALPHA, self.search.budget.min_effect)

        name = self.good.name
        if not self._changes(self.bad):
            message = f"{_NOT_THE_SOFTWARE}: code, settings and packages are the same."
            return Diagnosis(name, Blame.NONE, message)
        total = self._total = self.against_good(
            self.bad, lambda gains: verdict(gains) is not Verdict.INCONCLUSIVE
        )
        fails_only_at_times = bool(total.failed and total.a)
        if total.failed in ("a", "both") or fails_only_at_times:
            message = f"They cannot be compared: {total.reason}."
            diagnosis = Diagnosis(name, Blame.UNDECIDED, message, Reason.NO_RESULT)
        elif total.failed or verdict(total.gains) in (Verdict.BETTER, Verdict.WORSE):
            diagnosis = find_cause() if find_cause else self.cause()
        elif verdict(total.gains) is Verdict.SAME:
            message = f"{_NOT_THE_SOFTWARE}: rebuilt and run in pairs, they are the same."
            diagnosis = Diagnosis(name, Blame.NONE, message)
        else:
            low, high = total.ratio_interval() or (0, float("inf"))
            message = (
                f"The difference did not show again in {len(total.a)} pairs "
                f"(ratio {low:.3f} to {high:.3f}), so the software may not be the cause. "
                "Raise --max-pairs or --min-effect to settle it."
            )
            diagnosis = Diagnosis(name, Blame.UNDECIDED, message, Reason.NOISE)
        return self.counted(replace(diagnosis, ratio=total.ratio))

    def cause(self, lead: str = "The cause is") -> Diagnosis:
        """Find the changes that explain a confirmed difference. The message begins with `lead`."""
        name, guilty = self.good.name, self._narrow()
        recipe = self._with(guilty)
        share = self._share(recipe, EXPLAINED)
        if share is None or recipe is None or share < 1 - EXPLAINED:
            message = (
                "The difference is real, but no part of the changes shows it reliably. "
                "Raise --max-pairs."
            )
            return Diagnosis(name, Blame.UNDECIDED, message, Reason.NOISE)
        ratio = self.against_good(recipe, lambda _: True).ratio
        self.culprit = self.good, recipe
        culprits = [
            Culprit(package, good, bad, ratio)
            for package, (good, bad) in self._releases(guilty).items()
        ]
        blamed = [OTHER_CHANGES[change] for change in guilty if change in OTHER_CHANGES]
        message = f"{lead} {self._in_words(blamed, culprits)}."
        if share < EXPLAINED:
            message += f" That explains only {share:.0%} of the difference."
        if self._is_unsure:
            message += " Some steps ended on the budget, and went by their estimates."
        return Diagnosis(name, blamed[0] if blamed else Blame.PACKAGES, message, culprits=culprits)

    def _in_words(self, blamed: list[Blame], culprits: list[Culprit]) -> str:
        good, bad = self.good, self.bad
        old_projects, new_projects = good.code_key[1], bad.code_key[1]
        edited = [name for name, key in new_projects.items() if key != old_projects.get(name)]
        settings = changed_values(good.settings, bad.settings)[:_MOST_NAMED_SETTINGS]
        wording = {
            Blame.CODE: f"the code of {' and '.join(edited)}" if edited else "the benchmark's code",
            Blame.SETTINGS: f"its settings ({'; '.join(line.lstrip('@') for line in settings)})",
            Blame.PYTHON: f"Python {good.python} -> {bad.python}",
        }
        parts = [wording[blame] for blame in blamed]
        # A new package that came along with another change is not named as a cause of its own.
        has_another_cause = bool(blamed) or any(culprit.good for culprit in culprits)
        brought_along = []
        for culprit in culprits:
            if has_another_cause and not culprit.good:
                brought_along.append(culprit.package)
            else:
                versions = f"{culprit.good or 'absent'} -> {culprit.bad or 'absent'}"
                parts.append(f"{culprit.package} {versions}")
        text = " together with ".join(parts)
        return f"{text}, with the new {', '.join(brought_along)}" if brought_along else text

    def _with(self, changes: list[str], fixed: dict[str, str] | None = None) -> Recipe | None:
        """Return the good recipe with these changes and those that they force, if that exists."""
        key = repr((sorted(changes), fixed))
        if key not in self._mixtures:
            self._mixtures[key] = self._mixed(changes, fixed)
        return self._mixtures[key]

    def _mixed(self, changes: list[str], fixed: dict[str, str] | None) -> Recipe | None:
        good, bad = self.good, self.bad
        blamed = {OTHER_CHANGES[change] for change in changes if change in OTHER_CHANGES}
        options = list(dict.fromkeys(good.options + bad.options))
        recipe = replace(good, options=options, title="")
        if Blame.CODE in blamed:
            recipe = replace(recipe, code=bad.code, projects=bad.projects)
        if Blame.SETTINGS in blamed:
            recipe = replace(recipe, settings=bad.settings)
        if Blame.PYTHON in blamed:
            recipe = replace(recipe, python=bad.python)
        if not (moved := set(changes) - OTHER_CHANGES.keys()):
            return recipe
        target = replace(bad, python=recipe.python, options=options)
        versions = packages.mixed(self.search.bench.workspace, good, target, moved, fixed)
        return None if versions is None else replace(recipe, packages=versions)

    def _narrow(self) -> list[str]:
        """Add one needed change at a time, until they explain most of the difference."""
        guilty: list[str] = []
        candidates = self._changes(self.bad)
        explained = 0.0
        while candidates and explained < EXPLAINED:
            needed, before = self._next_needed(guilty, candidates, level=(1 + explained) / 2)
            guilty += needed
            explained = max(0, self._share(self._with(guilty), EXPLAINED) or 0)
            remaining = list(before)
            if explained > 1 - EXPLAINED:  # this is one cause of several, so any other may be next
                remaining += [change for change in candidates if change not in before]
            candidates = [change for change in remaining if change not in guilty]
        return self._without_bystanders(guilty)

    def _next_needed(
        self, guilty: list[str], candidates: list[str], level: float
    ) -> tuple[list[str], list[str]]:
        """Return a change that is needed to pass the level, and those that it may need besides."""

        def is_bad(changes: list[str]) -> bool | None:
            return self.is_past(self._with(guilty + changes), level)

        needed, before = last_needed(candidates, is_bad)
        # What it forces to move may be the real cause, and able to move alone.
        while recipe := self._with(guilty + needed):
            forced = [change for change in self._changes(recipe) if change not in guilty + needed]
            if not forced:
                break
            alone = self._with(guilty + forced)
            if not alone or set(needed) <= set(self._changes(alone)) or not is_bad(forced):
                return needed + forced, before
            needed, _ = last_needed(forced, is_bad)
        return needed, before

    def _without_bystanders(self, guilty: list[str]) -> list[str]:
        """Drop each change that adds little, since one misleading comparison lets such a one in."""
        if len(guilty) < 2 or not (whole := self._share(self._with(guilty), EXPLAINED)):
            return guilty
        for change in list(guilty):
            others = [other for other in guilty if other != change]
            rest = self._with(others)
            can_be_left_out = rest is not None and change not in self._changes(rest)
            if can_be_left_out and self.is_past(rest, _KEPT_WITHOUT_A_BYSTANDER * whole):
                guilty = others
        return guilty

    def _releases(self, guilty: list[str]) -> dict[str, _Releases]:
        """Narrow each guilty package down to two neighbouring releases."""
        releases: dict[str, _Releases] = {}
        first_bad: dict[str, str] = {}
        level = (self._share(self._with(guilty), EXPLAINED) or 1) * EXPLAINED

        def narrowed(name: str, old: str, new: str) -> tuple[str, str]:
            home = self.search.bench.workspace
            versions = [old, *packages.releases_between(home, self.bad, name, old, new), new]

            def is_bad(position: int) -> bool | None:
                recipe = self._with(guilty, {**first_bad, name: versions[position]})
                return self.is_past(recipe, level)

            low, high = boundary(len(versions) - 1, is_bad)
            return versions[low], versions[high]

        for name in guilty:
            if name in OTHER_CHANGES:
                continue
            old, new = self.good.packages.get(name), self.bad.packages.get(name)
            if old and new:
                old, new = narrowed(name, old, new)
                first_bad[name] = new
            releases[name] = old, new
        return releases
