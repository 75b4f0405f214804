"""The size of a change in words."""

from benchbase.metrics.units import gain
from benchbase.views.cells import Cell, Tone


def size_of(share: float) -> str:
    decimals = 1 if abs(share) < 9.995 else 0
    return f"{abs(share):,.{decimals}%}"


def speed_in_words(speed: float) -> str:
    if abs(speed - 1) < 0.0005:
        return "as fast"
    return f"{size_of(speed - 1)} {'slower' if speed < 1 else 'faster'}"


def change_in_words(ratio: float, better: str | None) -> str:
    """Return such as `20.0% worse` or, for a value without a direction, `20.0% lower`."""
    share = gain(ratio, better)
    if better is None:
        return f"{size_of(share)} {'lower' if share < 0 else 'higher'}"
    return f"{size_of(share)} {'worse' if share < 0 else 'better'}"


def with_arrow(words: str, share: float, tone: Tone) -> Cell:
    """Put an arrow before the words for a change. It points down if the gain is below zero."""
    return Cell(f"{'▼' if share < 0 else '▲'} {words}", tone=tone, order=share)
