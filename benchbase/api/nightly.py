"""Running, accepting and scheduling the nightly. Its steps are in `benchbase.nightly`."""

from benchbase.nightly.accepting import AcceptedRun, accept
from benchbase.nightly.night import run_night
from benchbase.nightly.scheduling import schedule
from benchbase.nightly.steps import NightlyOptions

__all__ = ["AcceptedRun", "NightlyOptions", "accept", "run_night", "schedule"]
