"""The one gate: what should have been measured, ticked off against the evidence.

Every command that passes or fails does so by a `Gate`, and a gate is made only by closing a
`Checklist`. An item that was required and that nothing cleared stops the gate by itself, so a case
that nobody thought of ends as "not judged" and never as a pass.
"""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from benchbase.core.errors import BenchError
from benchbase.core.hostlists import matches
from benchbase.core.records import Struct
from benchbase.core.verdicts import Word

_MOST_COMMAS = 50
DeviceId = int | str | None


class ObjectionKind(Word):
    """Why a gate does not pass."""

    # A fault was found.
    WORSE = "worse"
    SLOW = "slow"
    FAILED = "failed"
    MISSED_LIMIT = "missed-limit"
    HARDWARE = "hardware"
    # Something could not be judged.
    MISSING = "missing"
    SKIPPED = "skipped"
    UNTESTED = "untested"
    NOT_COMPARABLE = "not-comparable"
    UNDECIDED = "undecided"
    NO_LIMIT = "no-limit"

    @property
    def is_fault(self) -> bool:
        return self in (
            ObjectionKind.WORSE,
            ObjectionKind.SLOW,
            ObjectionKind.FAILED,
            ObjectionKind.MISSED_LIMIT,
            ObjectionKind.HARDWARE,
        )

    @property
    def is_absence(self) -> bool:
        """Tell whether a user can say that this was meant, with --allow-missing."""
        return self in (
            ObjectionKind.MISSING,
            ObjectionKind.SKIPPED,
            ObjectionKind.UNTESTED,
            ObjectionKind.NOT_COMPARABLE,
        )


class Item(Struct, frozen=True):
    """Something that should have been measured. A field that is None does not narrow it."""

    benchmark: str | None = None
    metric: str | None = None
    node: str | None = None
    device: DeviceId = None


class Objection(Struct, frozen=True):
    """One reason why a gate does not pass. The message goes on from the name of its subject."""

    NEVER_SECRET = ("benchmark", "metric", "node")

    kind: ObjectionKind
    message: str
    benchmark: str | None = None
    metric: str | None = None
    node: str | None = None
    device: DeviceId = None

    @property
    def item(self) -> Item:
        return Item(self.benchmark, self.metric, self.node, self.device)


class Gate(Struct, frozen=True):
    """Whether a command passes, with every reason why it does not. Faults come first."""

    passed: bool
    reasons: list[Objection]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def faults(self) -> list[Objection]:
        return [reason for reason in self.reasons if reason.kind.is_fault]

    @property
    def not_judged(self) -> list[Objection]:
        return [reason for reason in self.reasons if not reason.kind.is_fault]

    def stopped_by(self, objections: Sequence[Objection]) -> "Gate":
        return Gate(self.passed and not objections, [*self.reasons, *objections])


def passed_over(run: str) -> Objection:
    """Return the objection to judging older runs in the place of one that cannot be read."""
    return Objection(
        ObjectionKind.UNTESTED, f"the run {run} cannot be read. Name the runs that you mean"
    )


NOT_CHECKED = Gate(passed=False, reasons=[Objection(ObjectionKind.UNTESTED, "was not checked")])


class Checklist:
    """The items that a command requires, and what became of each."""

    def __init__(self, allow_missing: Sequence[str] = ()) -> None:
        self._allowed = _patterns(allow_missing)
        self._open: dict[Item, Objection] = {}
        self._objections: list[Objection] = []
        self._has_evidence = False
        self._has_new_results = False

    def require(
        self, item: Item, message: str, kind: ObjectionKind = ObjectionKind.MISSING
    ) -> None:
        """Add an item, with what is to be said if nothing becomes of it."""
        self._open[item] = _objection(item, kind, message)

    def clear(self, item: Item) -> None:
        """Record that the item was measured, and that its result passes."""
        self._open.pop(item, None)
        self._has_evidence = True

    def note_new_result(self) -> None:
        """Record a result that has no baseline. It is evidence where the old ones may be missing."""
        self._has_new_results = True

    def excuse(self, item: Item) -> None:
        """Record that the item has no result, and that the user has said so beforehand."""
        self._open.pop(item, None)

    def object_to(self, item: Item, kind: ObjectionKind, message: str) -> None:
        self.add([_objection(item, kind, message)])

    def add(self, objections: Iterable[Objection]) -> None:
        for objection in objections:
            self._open.pop(objection.item, None)
            self._objections.append(objection)

    def close(self, if_empty: str) -> Gate:
        """Return the gate. Without any evidence it does not pass, and says `if_empty`."""
        objections = dict.fromkeys([*self._objections, *self._open.values()])
        reasons = [objection for objection in objections if not self._is_allowed(objection)]
        is_replaced = self._has_new_results and bool(objections)
        if not reasons and not self._has_evidence and not is_replaced:
            reasons.append(Objection(ObjectionKind.UNTESTED, if_empty))
        reasons.sort(key=lambda reason: not reason.kind.is_fault)
        return Gate(passed=not reasons, reasons=reasons)

    def _is_allowed(self, objection: Objection) -> bool:
        if not objection.kind.is_absence:
            return False
        return any(_is_named_by(pattern, objection) for pattern in self._allowed)


def _is_named_by(pattern: str, objection: Objection) -> bool:
    """Say whether a pattern names the objection's benchmark, its metric, both, or its node."""
    benchmark, metric, node = objection.benchmark, objection.metric, objection.node
    names = [name for name in (benchmark, metric) if name]
    if benchmark and metric:
        names += [f"{benchmark}:{metric}", f"{benchmark}: {metric}"]
    if any(fnmatchcase(name, pattern) or _unspaced(name) == _unspaced(pattern) for name in names):
        return True
    if not node:
        return False
    try:
        return pattern == node or matches(pattern, node)
    except BenchError:  # it is no list of hosts
        return False


def _patterns(pieces: Sequence[str]) -> list[str]:
    """Join each run of pieces again, since names such as `n[1,3]` were split at their commas."""
    return [
        ",".join(pieces[start:end])
        for start in range(len(pieces))
        for end in range(start + 1, min(start + _MOST_COMMAS, len(pieces)) + 1)
    ]


def _unspaced(name: str) -> str:
    return name.replace(" ", "")


def _objection(item: Item, kind: ObjectionKind, message: str) -> Objection:
    return Objection(kind, message, item.benchmark, item.metric, item.node, item.device)
