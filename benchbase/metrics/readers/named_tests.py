"""What readers share whose tools run several tests: each is known by name, never by position."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchbase.core.records import replace
from benchbase.metrics.reading import Quantity, Reading, Sizes


class NamedTest(NamedTuple):
    name: str  # as short as the other tests allow
    identity: str  # the same whatever other tests there are
    metrics: dict[str, Quantity]  # by what follows the test's name in theirs
    sizes: Sizes = {}


def reading_of_tests(tests: Sequence[NamedTest]) -> Reading:
    metrics = {}
    names = _numbered(test.name for test in tests)
    for test, name, identity in zip(tests, names, _identities(tests), strict=True):
        for suffix, quantity in test.metrics.items():
            metrics[name + suffix] = replace(quantity, identity=identity + suffix)
    sizes, some_differ = shared_sizes(test.sizes for test in tests)
    return Reading(
        metrics, sizes=sizes, headline_is_arbitrary=len(tests) > 1, sizes_are_partial=some_differ
    )


def shared_sizes(of_each: Iterable[Sizes]) -> tuple[Sizes, bool]:
    """Return the sizes on which all agree, and whether there are others.

    So another test can take a size away from a result, but cannot change one.
    """
    values: dict[str, set[str | int]] = defaultdict(set)
    for sizes in of_each:
        for name, value in sizes.items():
            values[name].add(value)
    shared = {name: min(seen) for name, seen in values.items() if len(seen) == 1}
    return shared, len(shared) < len(values)


def described(sizes: Sizes) -> str:
    return " ".join(f"{name}={value}" for name, value in sizes.items())


def _numbered(names: Iterable[str]) -> list[str]:
    """Give a number to each name that comes again."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} #{seen[name]}" if seen[name] > 1 else name)
    return numbered


def _identities(tests: Sequence[NamedTest]) -> list[str]:
    """Rank by value the tests that nothing else tells apart, so that their order plays no part.

    Their count is in each identity, since a new twin could otherwise pass for an old one.
    """
    twins = defaultdict(list)
    for position, test in enumerate(tests):
        twins[test.identity].append(position)
    identities = [test.identity for test in tests]
    for identity, positions in twins.items():
        if len(positions) > 1:
            positions.sort(key=lambda position: next(iter(tests[position].metrics.values())).value)
            for rank, position in enumerate(positions, start=1):
                identities[position] = f"{identity} ({rank} of {len(positions)} by value)"
    return identities
