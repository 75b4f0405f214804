"""Lets `bench tune --scope` tune a PyTorch model, and applies what it stored.

    model = benchtune.tuned(model, batch)

Runs inside the benchmark's environment. PyTorch is imported only when there is work to do.
"""

from __future__ import annotations

import json
import os
from typing import Any

__all__ = ["tuned"]


def tuned(model: Any, batch: Any, autocast: Any = None) -> Any:
    """Return the model to use from here on.

    Hand the model over on its device, and inside its DDP if it has one.

    `batch` is an example of what the model is called with: a tensor, a tuple of arguments or a
    mapping of keyword arguments. `autocast` is the dtype that the benchmark autocasts to.
    """
    entry = json.loads(os.environ.get("BENCHBASE_ENTRY", "{}"))
    plans = {scope: stored["settings"] for scope, stored in entry.get("tuned", {}).items()}
    if "@search" in entry:
        from benchtune.search import search_and_exit

        search_and_exit(model, batch, autocast, plans, entry["@search"])
    if plans.keys() & {"graph", "operator", "gradient"}:
        from benchtune.applying import apply_plans

        return apply_plans(model, plans)
    return model
