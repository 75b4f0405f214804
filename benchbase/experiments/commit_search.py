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
        """Return the span, or raise unless the good commit can come before the bad one."""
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
    """Return the last good commit, and those after it that could be the first slow one."""
    repository = span.commits.repository

    def is_slow(commit: str) -> bool | None:
        try:
            recipe = span.commits.at(commit)
        except BenchError as error:
            bisection.search.skipped.append(str(error).splitlines()[0])
            return None
        return bisection.is_past(recipe, _SLOW)

    def narrowed(line: Sequence[str]) -> tuple[str, list[str]]:
        low, high = boundary(len(line) - 1, lambda position: is_slow(line[position]), _MOST_SKIPPED)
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


def to_the_commit(bisection: Bisection, span: Span, diagnosis: Diagnosis) -> Diagnosis:
    """Search the span for the commit that brought the difference."""
    commits, repository = span.commits, span.commits.repository
    last = commits.at(span.bad)
    if bisection.is_past(last, _SLOW) is False:
        return _step(bisection, last, bisection.bad, diagnosis, "changes that are not committed")
    good, slow = _first_slow(bisection, span) if span.good != span.bad else (span.good, [])
    if len(slow) > 1:
        message = (
            f"The cause is one of {counted(len(slow), 'commit')} that cannot be told apart, since all "
            f"but the last were skipped: {slow[0][:10]} to {slow[-1][:10]}."
        )
        return replace(diagnosis, cause=Blame.CODE, message=message, suspects=slow)
    if not slow or bisection.is_past(commits.at(good), _SLOW):
        message = (
            f"{good[:10]}, before any commit between the two, is slow already. So the good "
            "end has a gain that the bad one lacks: from another branch, or from changes that "
            "were not committed."
        )
        return replace(
            diagnosis, cause=Blame.UNDECIDED, reason_code=Reason.NOT_REBUILT, message=message
        )
    [commit] = slow
    what = f'the commit {commit[:10]}, "{shorten(repository.subject(commit), 200)}"'
    diagnosis = _step(bisection, commits.at(good), commits.at(commit), diagnosis, what)
    return (
        diagnosis if diagnosis.cause is Blame.UNDECIDED else _naming(diagnosis, span, good, commit)
    )


def _step(
    bisection: Bisection, before: Recipe, after: Recipe, diagnosis: Diagnosis, what: str
) -> Diagnosis:
    """Measure culprit step by itself, since culprit misleading comparison sends a search the wrong way."""
    step = Bisection(bisection.search, before, after)
    of_step = step.diagnose(lambda: step.cause("In that, it is"))
    if of_step.cause in (Blame.NONE, Blame.UNDECIDED) or (share := bisection.share_of(step)) <= 0:
        message = (
            f"The search led to {what}, which by itself shows no such change. Raise --max-pairs."
        )
        return replace(diagnosis, cause=Blame.UNDECIDED, reason_code=Reason.NOISE, message=message)
    bisection.culprit = step.culprit
    known = {culprit.package for culprit in of_step.culprits}
    others = [culprit for culprit in diagnosis.culprits if culprit.package not in known]
    message = (
        f"{diagnosis.message} In the code, it is {what}." if others else f"The cause is {what}."
    )
    if of_step.cause is not Blame.CODE or of_step.culprits:
        message += f" {of_step.message}"
    if share < EXPLAINED:
        message += f" That explains about {share:.0%} of the difference; bisect on either side for the rest."
    return replace(
        diagnosis, cause=of_step.cause, message=message, culprits=[*of_step.culprits, *others]
    )


def _naming(diagnosis: Diagnosis, span: Span, parent: str, commit: str) -> Diagnosis:
    repository = span.commits.repository
    files = repository.changed_files(parent, commit)
    return replace(diagnosis, commit=commit, subject=repository.subject(commit), files=files)


def with_the_commit_of(culprit: Culprit, span: Span, diagnosis: Diagnosis) -> Diagnosis:
    """Name the commit whose pins brought a guilty package, if one did."""
    chain = [span.good, *span.commits.repository.line_between(span.good, span.bad)[1:]]

    def has_it(position: int) -> bool | None:
        with suppress(BenchError, InvalidVersion):
            version = span.commits.at(chain[position]).packages.get(culprit.package)
            if not (version and culprit.good and culprit.bad):
                return bool(version) == bool(culprit.bad)
            good, bad = Version(culprit.good), Version(culprit.bad)
            return Version(version) > good if good < bad else Version(version) < good
        return None

    if has_it(0) is not False or not has_it(len(chain) - 1):
        return diagnosis
    low, high = boundary(len(chain) - 1, has_it, _MOST_SKIPPED)
    if high > low + 1:
        return replace(diagnosis, suspects=chain[low + 1 : high + 1])
    diagnosis = _naming(diagnosis, span, chain[low], chain[high])
    came = f'It came with the commit {chain[high][:10]}, "{shorten(diagnosis.subject or "", 200)}".'
    return replace(diagnosis, message=f"{diagnosis.message} {came}")
