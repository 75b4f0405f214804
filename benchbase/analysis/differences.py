"""What differs between two descriptions of a run."""

from typing import Any

from benchbase.core.text import shorten


def changed_values(old: Any, new: Any, *, path: str = "") -> list[str]:
    """Lines such as `packages.numpy: 2.1.0 -> 2.2.0`."""
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        return [
            change
            for key in {**old, **new}
            for change in changed_values(
                old.get(key), new.get(key), path=f"{path}.{key}".lstrip(".")
            )
        ]
    return [] if old == new else [f"{path}: {_shown(old)} -> {_shown(new)}"]


def _shown(value: Any) -> str:
    text = (
        " ".join(map(str, value))
        if isinstance(value, list)
        else ""
        if value is None
        else str(value)
    )
    return shorten(text, 300) or "none"
