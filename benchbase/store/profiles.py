"""Where a benchmark spent its time, as a run keeps it."""

import glob
from pathlib import Path

from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.store import documents

FOLDER = "profiles"
RECORD = "profile.json"
SPEEDSCOPE = "profile.speedscope.json"
TORCH_TRACE = "torch.trace.json.gz"


class Frame(Struct, frozen=True):
    name: str
    file: str = ""
    line: int | None = None  # where it is defined


class Stacks(Struct, frozen=True):
    seconds: float  # that were observed, in each job
    interval_s: float  # between samples; 0 if it was traced
    frames: list[Frame]
    stacks: list[tuple[list[int], float]]  # each one's frames, outermost first, and its seconds

    def __post_init__(self) -> None:
        frames = len(self.frames)
        do_fit = all(stack and min(stack) >= 0 and max(stack) < frames for stack, _ in self.stacks)
        if self.seconds <= 0 or not do_fit:
            raise ValueError("its stacks do not fit its frames")


class Profile(Struct):
    functions: Stacks | None = None
    operators: Stacks | None = None
    problems: list[str] = []  # why it lacks either


def profile_folder(run: Path, label: str) -> Path | None:
    """Return the folder of a benchmark's profile. With --each-node, it is that of the first node."""
    name = glob.escape(label)
    for pattern in (f"{name}/{RECORD}", f"{name}/*/{RECORD}"):
        if records := sorted((run / FOLDER).glob(pattern)):
            return records[0].parent
    return None


def load_profile(run: Path, label: str) -> Profile | None:
    """Return a benchmark's profile, if it has one. A damaged one holds only its problem."""
    if not (folder := profile_folder(run, label)):
        return None
    try:
        return documents.load(folder / RECORD, Profile, "The results are not affected.")
    except BenchError as error:
        return Profile(problems=[str(error)])
