"""Running, accepting and scheduling the nightly. Its steps are in `benchbase.nightly`."""

from functools import partial

from benchbase.api.bisect import bisect
from benchbase.nightly.accepting import AcceptedRun, accept
from benchbase.nightly.night import run_night
from benchbase.nightly.scheduling import schedule
from benchbase.nightly.steps import NightlyOptions

__all__ = ["AcceptedRun", "NightlyOptions", "accept", "schedule", "tonight"]

# A night searches for causes exactly as `bench bisect` does.
tonight = partial(run_night, bisect=bisect)
