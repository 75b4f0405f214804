"""Finding the cause of a difference. The search is in `benchbase.experiments`."""

from benchbase.experiments.ab import Budget
from benchbase.experiments.investigation import bisect

__all__ = ["Budget", "bisect"]
