"""Finding the changes that matter among many, by halving. It knows nothing of packages."""

import math
from collections.abc import Callable, Sequence

# True or False; None where that combination cannot be tried.
Test = Callable[[list[str]], bool | None]


def boundary(
    count: int, is_bad: Callable[[int], bool | None], most_skipped: float = math.inf
) -> tuple[int, int]:
    """Return the last good position and the first bad one, given that 0 is good and `count` bad.

    They are neighbours, unless everything between them had to be skipped.
    """
    low, high = 0, count
    skipped: set[int] = set()
    while (untried := set(range(low + 1, high)) - skipped) and len(skipped) < most_skipped:
        # A skipped position's neighbours probably fail alike.
        edges = {low, high, *(n for n in skipped if low < n < high)}
        middle = max(sorted(untried), key=lambda n: min(abs(n - edge) for edge in edges))
        if (bad := is_bad(middle)) is None:
            skipped.add(middle)
        else:
            low, high = (low, middle) if bad else (middle, high)
    return low, high


def last_needed(changes: Sequence[str], is_bad: Test) -> tuple[list[str], list[str]]:
    """Return a change that is needed, and the changes that it may need besides.

    With none of them the result must be good, and with all of them bad.
    Changes that cannot be tried apart are returned together.
    """
    before: list[str] = []
    groups = [[change] for change in changes]

    def with_first(count: int) -> list[str]:
        return before + [change for group in groups[:count] for change in group]

    while True:
        low, high = boundary(len(groups), lambda count: is_bad(with_first(count)))
        before, (first, *rest) = with_first(low), groups[low:high]
        if not rest:
            return first, before
        groups = [first + rest[-1], *rest[:-1]]  # the first broke something that the last mends
