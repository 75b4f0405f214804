"""Graph mode: split the model into subgraphs, and choose how to run each."""

from __future__ import annotations

import functools
import platform
from typing import Any

from torch import nn

from benchtune.applying import apply_choices, keep_memory
from benchtune.choices import apply_choice
from benchtune.contest import SearchEffort, announce, contest
from benchtune.steps import Call, ModulePass, typical_seconds
from benchtune.tracing import Traced, is_inside, trace

_SMALLEST_SHARE = 0.02
_LAST = "channels-last"
_KEEPING = "keeping freed memory"


def split(traced: dict[str, Traced], largest_share: float) -> list[Traced]:
    """Return the outermost modules that take at most that share of the time, or hold only leaves."""
    modules = [part for part in traced.values() if part.is_a_module]

    def parts_of(outer: Traced) -> list[Traced]:
        inside = [part for part in modules if is_inside(part.name, outer.name)]
        parts = [
            part for part in inside if not any(is_inside(part.name, other.name) for other in inside)
        ]
        is_small = outer.forward_seconds <= largest_share * traced[""].forward_seconds
        if is_small or len(parts) == len(inside):
            return [outer]
        return [subgraph for part in parts for subgraph in parts_of(part)]

    return parts_of(traced[""])


def _candidates(module: nn.Module, call: Call, effort: SearchEffort) -> list[str]:
    modes = ["compile"]
    if call.device.type == "cuda":
        modes.append("compile:reduce-overhead")
    if effort.thorough:
        modes.append("compile:max-autotune")
    if not any(isinstance(part, nn.Conv2d) for part in module.modules()):
        return modes
    # The compiler picks layouts for itself, so the normal search does not compile both.
    in_layout = [_LAST, *(f"{_LAST}+{mode}" for mode in modes)]
    return in_layout + modes if effort.thorough else in_layout


def _seconds_before_keeping_memory(
    model: nn.Module, call: Call, effort: SearchEffort
) -> float | None:
    """Start keeping freed memory. Return a pass's time before that, or None if nothing is gained.

    It cannot be undone, and shows only on a fresh heap.
    """
    if call.device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        return None
    step = ModulePass(model, call)
    returning = typical_seconds(step, effort.rounds)
    keep_memory()
    return returning if typical_seconds(step, effort.rounds) < 0.97 * returning else None


def search_graph(model: nn.Module, call: Call, effort: SearchEffort) -> dict[str, Any]:
    announce("splitting the model into subgraphs")
    returning_s = _seconds_before_keeping_memory(model, call, effort)
    traced = trace(model, call, lambda _: None)
    subgraphs = [
        part
        for part in split(traced, 0.125 if effort.thorough else 0.34)
        if part.name and part.forward_seconds >= _SMALLEST_SHARE * traced[""].forward_seconds
    ]
    measured: dict[str, dict[str, Any]] = {}
    rows = []
    distinct = len({part.signature() for part in subgraphs})
    for part in subgraphs:
        if (signature := part.signature()) not in measured:
            title = f"subgraph {len(measured) + 1} of {distinct}, {part.name}"
            names = _candidates(part.module, part.call, effort)
            changes = {name: functools.partial(apply_choice, choice=name) for name in names}
            result = contest(title, part.module, part.call, changes, effort)
            measured[signature] = {**result, "measured_as": part.name}
        rows.append(
            {"name": part.name, "type": part.kind, "calls": part.calls, **measured[signature]}
        )
    chosen = {row["name"]: row["choice"] for row in rows if row["choice"]}
    # What wins alone can lose together, where layouts alternate or fusion stops at a boundary.
    plans = {"per subgraph": chosen} if chosen else {}
    whole = _candidates(model, call, effort)
    if chosen and _LAST in whole:
        plans["per subgraph, all channels-last"] = {"": _LAST, **chosen}
    plans.update({f"whole: {name}": {"": name} for name in dict.fromkeys([*whole, "compile"])})
    wholes = {name: functools.partial(apply_choices, choices=plan) for name, plan in plans.items()}
    total = contest("the whole model", model, call, wholes, effort)
    settings = {"choices": plans.get(total["choice"], {}), "keep_memory": bool(returning_s)}
    if returning_s:
        timed = {"eager": total["before"], **total["timed"]}
        total["timed"] = {f"{name}, {_KEEPING}": seconds for name, seconds in timed.items()}
        total.update(before=returning_s, choice=f"{total['choice'] or 'eager'}, {_KEEPING}")
    return {"settings": settings if total["choice"] else None, "step": total, "parts": rows}
