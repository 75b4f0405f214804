"""From a good recipe and a bad one to the changes between them that cause the difference."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchbase.analysis.differences import changed_values
from benchbase.core.records import replace
from benchbase.core.verdicts import Reason, Verdict
from benchbase.experiments import packages
from benchbase.experiments.ab import ALPHA, Budget, Paired, measure_pairs
from benchbase.experiments.bench import Bench
from benchbase.experiments.diagnosis import BisectRecord, Blame, Culprit, Diagnosis
from benchbase.experiments.narrowing import boundary, last_needed
from benchbase.experiments.recipes import Recipe
from benchbase.experiments.staging import staged_recipe
from benchbase.stats import sequential

_OTHER_CHANGES = {f"<{blame}>": blame for blame in (Blame.CODE, Blame.SETTINGS, Blame.PYTHON)}
_EXPLAINED = 0.75


class Bisection:
    def __init__(
        self,
        bench: Bench,
        good: Recipe,
        bad: Recipe,
        budget: Budget,
        scratch: Path,
        search: BisectRecord,
        metric: str | None = None,
    ) -> None:
        """It follows `metric`, or else the headline."""
        self._bench, self._good, self._bad, self._budget = bench, good, bad, budget
        self._scratch, self._search, self._metric = scratch, search, metric
        search.save(bench.path, bench.workspace.secrets)
        self._used: dict[str, Paired] = {}
        self._recipes: dict[str, Recipe | None] = {}
        self._skipped: list[str] = []
        self._is_unsure = False

    def against_good(self, recipe: Recipe, is_settled: Callable[[list[float]], bool]) -> Paired:
        """Each is saved as it ends, and a resumed search reads it back."""
        known, key = self._search.comparisons, f"{self._good.key}-{recipe.key}"
        if key not in known:
            bench, scratch, number = self._bench, self._scratch, len(known) + 1
            bench.workspace.progress.note(f"Comparison {number}: {self._describe(recipe)}")
            sides = [
                staged_recipe(bench.workspace, side, scratch, self._budget.same_data)
                for side in (self._good, recipe)
            ]
            labels = ["good", f"c{number}-{recipe.key[:4]}"]
            known[key] = measure_pairs(
                bench,
                sides,
                labels,
                self._budget,
                lambda p: is_settled(p.followed.gains),
                self._metric,
            ).followed
            self._search.machine = bench.machine
            self._search.save(bench.path, bench.workspace.secrets)
            if recipe.software_key != self._good.software_key:
                shutil.rmtree(scratch / "venv" / recipe.software_key, ignore_errors=True)
        return self._used.setdefault(key, known[key])

    def _changes(self, recipe: Recipe) -> list[str]:
        good = self._good
        others = [
            c for c, key in _OTHER_CHANGES.items() if getattr(recipe, key) != getattr(good, key)
        ]
        names = good.packages.keys() | recipe.packages.keys()
        return others + sorted(n for n in names if recipe.packages.get(n) != good.packages.get(n))

    def _describe(self, recipe: Recipe) -> str:
        words = [
            _OTHER_CHANGES.get(change) or f"{change} {recipe.packages.get(change, 'removed')}"
            for change in self._changes(recipe)
        ]
        return ", ".join(words[:6]) + f" and {len(words) - 6} more" * (len(words) > 6)

    def _with(self, changes: list[str], fixed: dict[str, str] | None = None) -> Recipe | None:
        """The good recipe with these changes, and those that they force."""
        good, bad, key = self._good, self._bad, repr((sorted(changes), fixed))
        if key not in self._recipes:
            moved = set(changes) - _OTHER_CHANGES.keys()
            others = {str(_OTHER_CHANGES[c]) for c in changes if c in _OTHER_CHANGES}
            options = list(dict.fromkeys(good.options + bad.options))
            start = replace(good, options=options, **{n: getattr(bad, n) for n in others})
            chosen: dict[str, str] | None = good.packages
            if moved:
                target = replace(bad, python=start.python, options=options)
                chosen = packages.mixed(self._bench.workspace, good, target, moved, fixed)
            self._recipes[key] = None if chosen is None else replace(start, packages=chosen)
        return self._recipes[key]

    def _measured(self, recipe: Recipe | None, threshold: float) -> Paired | None:
        """None if it is to be skipped."""

        def is_settled(gains: list[float]) -> bool:
            low, high = sequential.anytime_interval(gains, ALPHA)
            return not low <= threshold <= high

        if recipe is None:
            self._skipped.append("a set of versions that cannot be installed together")
            return None
        is_new = f"{self._good.key}-{recipe.key}" not in self._used
        paired = self.against_good(recipe, is_settled)
        fails_alike = (paired.failed, paired.never_started) == (
            self._total.failed,
            self._total.never_started,
        )
        if paired.failed and not fails_alike:
            self._skipped += [f"{self._describe(recipe)}: {paired.reason}"] * is_new
            return None
        self._is_unsure |= is_new and not paired.failed and not is_settled(paired.gains)
        return paired

    def _share(self, recipe: Recipe | None, level: float) -> float | None:
        """How much of the whole difference it shows, known well enough to place it by `level`."""
        if recipe and not self._changes(recipe):
            return 0
        if self._total.failed:  # the bad one crashes, so a single pair tells
            paired = self._measured(recipe, float("nan"))
            return None if paired is None else float(bool(paired.failed))
        paired = self._measured(recipe, level * self._total.gain)
        return None if paired is None else paired.gain / self._total.gain

    def _is_past(self, recipe: Recipe | None, level: float) -> bool | None:
        share = self._share(recipe, level)
        return None if share is None else share > level

    def _narrow(self) -> list[str]:
        """Add one needed change at a time, until they explain most of the difference."""
        found: list[str] = []
        candidates, explained = self._changes(self._bad), 0.0
        while candidates and explained < _EXPLAINED:
            level = (1 + explained) / 2

            def is_bad(changes: list[str], level: float = level) -> bool | None:
                return self._is_past(self._with(found + changes), level)

            needed, before = last_needed(candidates, is_bad)
            # What it forces to move may be the real cause, and able to move alone.
            while (recipe := self._with(found + needed)) and (
                forced := [c for c in self._changes(recipe) if c not in found + needed]
            ):
                alone = self._with(found + forced)
                if not alone or set(needed) <= set(self._changes(alone)) or not is_bad(forced):
                    needed += forced
                    break
                needed = last_needed(forced, is_bad)[0]
            found.extend(needed)
            explained = max(0, self._share(self._with(found), _EXPLAINED) or 0)
            later = [c for c in candidates if c not in before] if explained > 1 - _EXPLAINED else []
            candidates = [change for change in before + later if change not in found]
        return self._without_bystanders(found)

    def _without_bystanders(self, found: list[str]) -> list[str]:
        """One misleading comparison lets an innocent change in."""
        whole = self._share(self._with(found), _EXPLAINED) if found[1:] else None
        for change in list(found) if whole else ():
            rest = self._with([other for other in found if other != change])
            if (
                rest
                and change not in self._changes(rest)
                and self._is_past(rest, 0.85 * (whole or 1))
            ):
                found = [other for other in found if other != change]
        return found

    def _releases(self, found: list[str]) -> dict[str, tuple[str | None, str | None]]:
        """Each package's last good release and first bad one."""
        spans: dict[str, tuple[str | None, str | None]] = {}
        fixed: dict[str, str] = {}
        level = (self._share(self._with(found), _EXPLAINED) or 1) * _EXPLAINED
        for name in (change for change in found if change not in _OTHER_CHANGES):
            spans[name] = old, new = self._good.packages.get(name), self._bad.packages.get(name)
            if old and new:
                between = packages.releases_between(
                    self._bench.workspace, self._bad, name, old, new
                )
                versions = [old, *between, new]

                def is_bad(
                    at: int, name: str = name, versions: list[str] = versions
                ) -> bool | None:
                    return self._is_past(self._with(found, {**fixed, name: versions[at]}), level)

                low, high = boundary(len(versions) - 1, is_bad)
                spans[name], fixed[name] = (versions[low], versions[high]), versions[high]
        return spans

    def diagnose(self) -> Diagnosis:
        def verdict(gains: list[float]) -> Verdict:
            return sequential.verdict(gains, ALPHA, self._budget.min_effect)

        name, nothing = self._good.name, "Nothing in the software is the cause"
        if not self._changes(self._bad):
            return Diagnosis(
                name, Blame.NONE, f"{nothing}: code, settings and packages are the same."
            )
        total = self._total = self.against_good(
            self._bad, lambda gains: verdict(gains) is not Verdict.INCONCLUSIVE
        )
        if total.failed in ("a", "both") or (total.failed and total.a):  # or it fails only at times
            message = f"They cannot be compared: {total.reason}."
            found = Diagnosis(name, Blame.UNDECIDED, message, Reason.NO_RESULT)
        elif total.failed or verdict(total.gains) in (Verdict.BETTER, Verdict.WORSE):
            found = self._cause()
        elif verdict(total.gains) is Verdict.SAME:
            message = f"{nothing}: rebuilt and run in pairs, they are the same."
            found = Diagnosis(name, Blame.NONE, message)
        else:
            low, high = total.ratio_interval() or (0, float("inf"))
            message = (
                f"The difference did not show again in {len(total.a)} pairs (ratio {low:.3f} to {high:.3f}), "
                "so the software may not be the cause. Raise --max-pairs or --min-effect to settle it."
            )
            found = Diagnosis(name, Blame.UNDECIDED, message, Reason.NOISE)
        return replace(found, ratio=total.ratio, comparisons=len(self._used), skipped=self._skipped)

    def _cause(self) -> Diagnosis:
        name, found = self._good.name, self._narrow()
        share, recipe = self._share(self._with(found), _EXPLAINED), self._with(found)
        if share is None or recipe is None or share < 1 - _EXPLAINED:
            message = (
                "The difference is real, but no part of the changes shows it reliably. "
                "Raise --max-pairs."
            )
            return Diagnosis(name, Blame.UNDECIDED, message, Reason.NOISE)
        ratio = self.against_good(recipe, lambda _: True).ratio
        culprits = [Culprit(n, *span, ratio) for n, span in self._releases(found).items()]
        others = [_OTHER_CHANGES[change] for change in found if change in _OTHER_CHANGES]
        wording = {
            Blame.CODE: "the benchmark's code",
            Blame.SETTINGS: "its settings "
            f"({'; '.join(changed_values(self._good.settings, self._bad.settings)[:5])})",
            Blame.PYTHON: f"Python {self._good.python} -> {self._bad.python}",
        }
        parts = [wording[other] for other in others]
        added = [c for c in culprits if not c.good] if any(c.good for c in culprits) else []
        parts += [
            f"{c.package} {c.good or 'absent'} -> {c.bad or 'absent'}"
            for c in culprits
            if c not in added
        ]
        brought = f", with the new {', '.join(c.package for c in added)}" if added else ""
        message = f"The cause is {' together with '.join(parts)}{brought}."
        if share < _EXPLAINED:
            message += f" That explains only {share:.0%} of the difference."
        if self._is_unsure:
            message += " Some steps ended on the budget, and went by their estimates."
        return Diagnosis(name, others[0] if others else Blame.PACKAGES, message, culprits=culprits)
