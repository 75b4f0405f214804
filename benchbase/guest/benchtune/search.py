"""The job that searches: it reports what it found to the dispatcher, and runs no further."""

from __future__ import annotations

import math
import sys
import time
from typing import Any, Mapping, NoReturn

import torch.distributed as dist
from benchprobe.spool import send

from benchtune import gradient
from benchtune.applying import apply_plans, inner
from benchtune.contest import SearchEffort
from benchtune.graph import search_graph
from benchtune.operators import search_operators
from benchtune.steps import call_of


def search_and_exit(
    model: Any, batch: Any, autocast: Any, plans: Mapping[str, Any], wanted: Mapping[str, Any]
) -> NoReturn:
    call = call_of(model, batch, autocast)
    scope = wanted["scope"]
    deadline = time.monotonic() + (wanted["budget_s"] or math.inf)
    effort = SearchEffort(wanted["tune_optimization_level"] == "O1", deadline)
    is_first = not dist.is_initialized() or dist.get_rank() == 0
    report: dict[str, Any] = {}
    if scope == "gradient":
        if unfit := gradient.unfit_because(model):
            report = {"unfit": unfit}
        else:
            report = gradient.search_gradient(apply_plans(model, plans), call, effort)
    elif is_first and scope == "graph":
        report = search_graph(inner(model), call, effort)
    elif is_first:
        report = search_operators(inner(model), call, effort, plans, wanted)
    if is_first:
        send({"$event": "tuning", "$data": report})
    if dist.is_initialized():
        dist.destroy_process_group()
    sys.exit(0)
