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
from benchbase.experiments.shares import OTHER_CHANGES, Shares
from benchbase.stats import sequential

EXPLAINED = 0.75


class Bisection(Shares):
    def _with(self, changes: list[str], fixed: dict[str, str] | None = None) -> Recipe | None:
        """The good recipe with these changes, and those that they force."""
        good, bad, key = self.good, self.bad, repr((sorted(changes), fixed))
        if key not in self._recipes:
            moved = set(changes) - OTHER_CHANGES.keys()
            others = {str(OTHER_CHANGES[c]) for c in changes if c in OTHER_CHANGES}
            options = list(dict.fromkeys(good.options + bad.options))
            others |= {"projects"} if Blame.CODE in others else set()
            start = replace(good, options=options, title="", **{n: getattr(bad, n) for n in others})
            chosen: dict[str, str] | None = good.packages
            if moved:
                target = replace(bad, python=start.python, options=options)
                chosen = packages.mixed(self._bench.workspace, good, target, moved, fixed)
            self._recipes[key] = None if chosen is None else replace(start, packages=chosen)
        return self._recipes[key]

    def _narrow(self) -> list[str]:
        """Add one needed change at a time, until they explain most of the difference."""
        found: list[str] = []
        candidates, explained = self._changes(self.bad), 0.0
        while candidates and explained < EXPLAINED:
            level = (1 + explained) / 2

            def is_bad(changes: list[str], level: float = level) -> bool | None:
                return self.is_past(self._with(found + changes), level)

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
            explained = max(0, self._share(self._with(found), EXPLAINED) or 0)
            later = [c for c in candidates if c not in before] if explained > 1 - EXPLAINED else []
            candidates = [change for change in before + later if change not in found]
        return self._without_bystanders(found)

    def _without_bystanders(self, found: list[str]) -> list[str]:
        """One misleading comparison lets an innocent change in."""
        whole = self._share(self._with(found), EXPLAINED) if found[1:] else None
        for change in list(found) if whole else ():
            rest = self._with([other for other in found if other != change])
            if (
                rest
                and change not in self._changes(rest)
                and self.is_past(rest, 0.85 * (whole or 1))
            ):
                found = [other for other in found if other != change]
        return found

    def _releases(self, found: list[str]) -> dict[str, tuple[str | None, str | None]]:
        """Each package's last good release and first bad one."""
        spans: dict[str, tuple[str | None, str | None]] = {}
        fixed: dict[str, str] = {}
        level = (self._share(self._with(found), EXPLAINED) or 1) * EXPLAINED
        for name in (change for change in found if change not in OTHER_CHANGES):
            spans[name] = old, new = self.good.packages.get(name), self.bad.packages.get(name)
            if old and new:
                between = packages.releases_between(self._bench.workspace, self.bad, name, old, new)
                versions = [old, *between, new]

                def is_bad(
                    at: int, name: str = name, versions: list[str] = versions
                ) -> bool | None:
                    return self.is_past(self._with(found, {**fixed, name: versions[at]}), level)

                low, high = boundary(len(versions) - 1, is_bad)
                spans[name], fixed[name] = (versions[low], versions[high]), versions[high]
        return spans

    def diagnose(self, find_cause: Callable[[], Diagnosis] | None = None) -> Diagnosis:
        """Once the difference is confirmed, `find_cause` may search in a way of its own."""

        def verdict(gains: list[float]) -> Verdict:
            return sequential.verdict(gains, ALPHA, self._budget.min_effect)

        name, nothing = self.good.name, "Nothing in the software is the cause"
        if not self._changes(self.bad):
            return Diagnosis(
                name, Blame.NONE, f"{nothing}: code, settings and packages are the same."
            )
        total = self._total = self.against_good(
            self.bad, lambda gains: verdict(gains) is not Verdict.INCONCLUSIVE
        )
        if total.failed in ("a", "both") or (total.failed and total.a):  # or it fails only at times
            message = f"They cannot be compared: {total.reason}."
            found = Diagnosis(name, Blame.UNDECIDED, message, Reason.NO_RESULT)
        elif total.failed or verdict(total.gains) in (Verdict.BETTER, Verdict.WORSE):
            found = (find_cause or self.cause)()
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
        return self.counted(replace(found, ratio=total.ratio))

    def cause(self, lead: str = "The cause is") -> Diagnosis:
        name, found = self.good.name, self._narrow()
        share, recipe = self._share(self._with(found), EXPLAINED), self._with(found)
        if share is None or recipe is None or share < 1 - EXPLAINED:
            message = (
                "The difference is real, but no part of the changes shows it reliably. "
                "Raise --max-pairs."
            )
            return Diagnosis(name, Blame.UNDECIDED, message, Reason.NOISE)
        ratio = self.against_good(recipe, lambda _: True).ratio
        self.culprit = self.good, recipe
        culprits = [Culprit(n, *span, ratio) for n, span in self._releases(found).items()]
        others = [OTHER_CHANGES[change] for change in found if change in OTHER_CHANGES]
        edited = [
            n for n, key in self.bad.code_key[1].items() if key != self.good.code_key[1].get(n)
        ]
        settings = changed_values(self.good.settings, self.bad.settings)
        wording = {
            Blame.CODE: f"the code of {' and '.join(edited)}" if edited else "the benchmark's code",
            Blame.SETTINGS: "its settings "
            f"({'; '.join(line.lstrip('@') for line in settings[:5])})",
            Blame.PYTHON: f"Python {self.good.python} -> {self.bad.python}",
        }
        parts = [wording[other] for other in others]
        added = (
            [c for c in culprits if not c.good] if others or any(c.good for c in culprits) else []
        )
        parts += [
            f"{c.package} {c.good or 'absent'} -> {c.bad or 'absent'}"
            for c in culprits
            if c not in added
        ]
        brought = f", with the new {', '.join(c.package for c in added)}" if added else ""
        message = f"{lead} {' together with '.join(parts)}{brought}."
        if share < EXPLAINED:
            message += f" That explains only {share:.0%} of the difference."
        if self._is_unsure:
            message += " Some steps ended on the budget, and went by their estimates."
        return Diagnosis(name, others[0] if others else Blame.PACKAGES, message, culprits=culprits)
