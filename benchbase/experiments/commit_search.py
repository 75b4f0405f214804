"""From a difference between two commits to the first slow one, and to what in it is the cause."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.text import counted, shorten
from benchbase.core.verdicts import Reason
from benchbase.experiments.bisect import EXPLAINED, Bisection
from benchbase.experiments.commits import Commits
from benchbase.experiments.diagnosis import Blame, Culprit, Diagnosis
from benchbase.experiments.narrowing import boundary
from benchbase.experiments.recipes import Recipe

_MOST_SKIPPED = 30
_SLOW = 0.5  # of the whole difference


class Span(NamedTuple):
    """The commits that a bisection's two recipes are, or are modifications of."""

    commits: Commits
    good: str
    bad: str

    def checked(self) -> "Span":
        repository = self.commits.repository
        if not (fork := repository.fork_point(self.good, self.bad)):
            remedy = (
                "Run `git fetch --unshallow`." if repository.is_shallow else "Name two that do."
            )
            raise BenchError(
                f"{self.good[:10]} and {self.bad[:10]} share no history here. {remedy}"
            )
        if fork == self.bad != self.good:
            raise BenchError(
                f"{self.bad[:10]} comes before {self.good[:10]}. Name the older one first."
            )
        return self


def _first_slow(bisection: Bisection, span: Span) -> tuple[str, list[str]]:
    """The last good commit, and those after it that cannot be told apart, the last of them slow."""
    repository = span.commits.repository

    def is_slow(commit: str) -> bool | None:
        try:
            recipe = span.commits.at(commit)
        except BenchError as error:
            bisection.skipped.append(str(error).splitlines()[0])
            return None
        return bisection.is_past(recipe, _SLOW)

    def narrowed(line: Sequence[str]) -> tuple[str, list[str]]:
        low, high = boundary(len(line) - 1, lambda at: is_slow(line[at]), _MOST_SKIPPED)
        return line[low], list(line[low + 1 : high + 1])

    def slow_branch(good: str, merge: str) -> list[str] | None:
        """Return the line of the merged branch that brought the slowdown, if one did."""
        for tip in repository.parents(merge):
            line = repository.line_between(good, tip)
            # One that is slow from its start only lacks a gain, which the merge then lost.
            if len(line) > 1 and is_slow(tip) and (line[0] == good or not is_slow(line[0])):
                return line
        return None

    good, slow = narrowed(repository.line_between(span.good, span.bad))
    while len(slow) == 1 and (branch := slow_branch(good, slow[0])):
        good, slow = narrowed(branch)
    return good, slow


def to_the_commit(bisection: Bisection, span: Span, found: Diagnosis) -> Diagnosis:
    commits, repository = span.commits, span.commits.repository
    if bisection.is_past(last := commits.at(span.bad), _SLOW) is False:
        return _step(bisection, last, bisection.bad, found, "changes that are not committed")
    good, slow = _first_slow(bisection, span) if span.good != span.bad else (span.good, [])
    if len(slow) > 1:
        message = (
            f"The cause is one of {counted(len(slow), 'commit')} that cannot be told apart, since all "
            f"but the last were skipped: {slow[0][:10]} to {slow[-1][:10]}."
        )
        return replace(found, cause=Blame.CODE, message=message, suspects=slow)
    if not slow or bisection.is_past(commits.at(good), _SLOW):
        message = (
            f"{good[:10]}, before any commit between the two, is slow already. So the good "
            "end has a gain that the bad one lacks: from another branch, or from changes that "
            "were not committed."
        )
        return replace(
            found, cause=Blame.UNDECIDED, reason_code=Reason.NOT_REBUILT, message=message
        )
    [commit] = slow
    what = f'the commit {commit[:10]}, "{shorten(repository.subject(commit), 200)}"'
    found = _step(bisection, commits.at(good), commits.at(commit), found, what)
    return found if found.cause is Blame.UNDECIDED else _naming(found, span, good, commit)


def _step(
    bisection: Bisection, before: Recipe, after: Recipe, found: Diagnosis, what: str
) -> Diagnosis:
    """Measures it by itself, since one misleading comparison sends a search the wrong way."""
    step = bisection.within(before, after)
    own = step.diagnose(lambda: step.cause("In that, it is"))
    if own.cause in (Blame.NONE, Blame.UNDECIDED) or (share := bisection.share_of(step)) <= 0:
        message = (
            f"The search led to {what}, which by itself shows no such change. Raise --max-pairs."
        )
        return replace(found, cause=Blame.UNDECIDED, reason_code=Reason.NOISE, message=message)
    bisection.culprit = step.culprit
    known = {one.package for one in own.culprits}
    others = [one for one in found.culprits if one.package not in known]
    message = f"{found.message} In the code, it is {what}." if others else f"The cause is {what}."
    if own.cause is not Blame.CODE or own.culprits:
        message += f" {own.message}"
    if share < EXPLAINED:
        message += f" That explains about {share:.0%} of the difference; bisect on either side for the rest."
    return replace(found, cause=own.cause, message=message, culprits=[*own.culprits, *others])


def _naming(found: Diagnosis, span: Span, parent: str, commit: str) -> Diagnosis:
    repository = span.commits.repository
    files = repository.changed_files(parent, commit)
    return replace(found, commit=commit, subject=repository.subject(commit), files=files)


def with_the_commit_of(culprit: Culprit, span: Span, found: Diagnosis) -> Diagnosis:
    """Of a package that was found by itself: the commit whose pins brought it, if one did."""
    chain = [span.good, *span.commits.repository.line_between(span.good, span.bad)[1:]]

    def has_it(at: int) -> bool | None:
        with suppress(BenchError, InvalidVersion):
            own = span.commits.at(chain[at]).packages.get(culprit.package)
            if not (own and culprit.good and culprit.bad):
                return bool(own) == bool(culprit.bad)
            good, bad = Version(culprit.good), Version(culprit.bad)
            return Version(own) > good if good < bad else Version(own) < good
        return None

    if has_it(0) is not False or not has_it(len(chain) - 1):
        return found
    low, high = boundary(len(chain) - 1, has_it, _MOST_SKIPPED)
    if high > low + 1:
        return replace(found, suspects=chain[low + 1 : high + 1])
    found = _naming(found, span, chain[low], chain[high])
    came = f'It came with the commit {chain[high][:10]}, "{shorten(found.subject or "", 200)}".'
    return replace(found, message=f"{found.message} {came}")
