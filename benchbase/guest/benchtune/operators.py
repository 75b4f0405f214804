"""Operator mode: profile the operators, and measure the alternatives of each at its real shapes."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import Any, Mapping

from torch import nn

from benchtune import winograd
from benchtune.applying import apply_choices, apply_plans, keep_memory
from benchtune.choices import ATTENTION_KERNELS, BACKENDS, CONVOLUTIONS, layout_of
from benchtune.contest import SearchEffort, announce, contest
from benchtune.steps import Call, ModulePass, typical_seconds
from benchtune.tracing import ScaledDotProductAttention, Traced, is_inside, trace

_WITH_LAYOUT = (nn.Conv2d, nn.BatchNorm2d, nn.GroupNorm, nn.MaxPool2d, nn.AvgPool2d)


@dataclass
class _Operator:
    """One operator; or a compiled subgraph, which has fused its members."""

    traced: Traced
    members: list[Traced]
    graph_choice: str

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(member.kind for member in self.members))

    @property
    def is_fused(self) -> bool:
        return "compile" in self.graph_choice

    def change(self, module: nn.Module, choices: Mapping[str, str]) -> None:
        """Apply choices, which go by the names that the members' owners have in the whole model."""
        prefix = len(self.traced.owner)
        relative = {name[prefix:].lstrip("."): choice for name, choice in choices.items()}
        apply_choices(module, relative)
        apply_choices(module, {"": self.graph_choice})


def alternatives(operator: Traced, features: list[str]) -> list[str]:
    """Return the other ways in which an operator can be run."""
    module = operator.module
    is_deeper = "deeper_opat" in features
    with_layouts = "op_format" in features
    ways = []
    if isinstance(module, (ScaledDotProductAttention, nn.MultiheadAttention)):
        kernels = list(ATTENTION_KERNELS)
        ways += kernels if operator.call.device.type == "cuda" else kernels[:2]
    if type(module) in CONVOLUTIONS:
        ways += _ways_to_convolve(operator, is_deeper)
    if type(module) is nn.Linear:
        ways.append("as-convolution")
        if module.bias is not None:
            ways.append("bias-apart")
        if with_layouts:
            ways.append("transposed-weight")
    if with_layouts and isinstance(module, _WITH_LAYOUT) and operator.call.args[0].dim() == 4:
        is_last = layout_of(operator.call.args[0]) == "channels-last"
        ways.append("channels-first:inside" if is_last else "channels-last:inside")
    if is_deeper and operator.is_a_module:
        ways.append("compile")
    return ways


def _ways_to_convolve(operator: Traced, is_deeper: bool) -> list[str]:
    conv = operator.module
    if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
        return []
    is_cuda = operator.call.device.type == "cuda"
    ways = [name for name in BACKENDS if ("cudnn" in name) == is_cuda]
    if isinstance(conv, nn.Conv2d) and conv.groups == 1:
        if conv.kernel_size == (1, 1) and conv.padding == (0, 0):
            ways.append("as-matmul")
        elif is_deeper:
            ways.append("im2col")
        if winograd.suits(conv) and not operator.call.autocast:
            ways.append("winograd")
    return ways


def _is_a_leaf(part: Traced, traced: Mapping[str, Traced]) -> bool:
    inside = [other for other in traced.values() if is_inside(other.name, part.name)]
    if part.is_a_module:
        return not inside
    return not any(other.is_a_module for other in inside)


def _operators(model: nn.Module, call: Call, graph: Mapping[str, str]) -> list[_Operator]:
    layouts = {name: "channels-last" for name, choice in graph.items() if "channels-last" in choice}
    traced = trace(model, call, functools.partial(apply_choices, choices=layouts))
    leaves = [part for part in traced.values() if _is_a_leaf(part, traced)]

    def layout_around(name: str) -> str:
        is_last = any(name == outer or is_inside(name, outer) for outer in layouts)
        return "channels-last" if is_last else "eager"

    operators = []
    for name, choice in graph.items():
        if "compile" in choice:
            members = [leaf for leaf in leaves if leaf.name == name or is_inside(leaf.name, name)]
            fused = {member.name for member in members}
            leaves = [leaf for leaf in leaves if leaf.name not in fused]
            operators.append(_Operator(traced[name], members, f"{layout_around(name)}+{choice}"))
    for leaf in leaves:
        layout = layout_around(leaf.name) if isinstance(leaf.module, nn.Conv2d) else "eager"
        operators.append(_Operator(leaf, [leaf], layout))
    return operators


def _plans(operator: _Operator, features: list[str]) -> dict[str, dict[str, str]]:
    """Return each alternative for all the members that have it. A compiler picks its back ends."""
    plans: dict[str, dict[str, str]] = {}
    for member in operator.members:
        for name in alternatives(member, features):
            if not (operator.is_fused and (name in BACKENDS or name == "compile")):
                plans.setdefault(name, {})[member.owner] = name
    return plans


def _is_named(operator: _Operator, names: list[str], kinds: list[str]) -> bool:
    its_names = {operator.traced.name, *(member.name for member in operator.members)}
    its_kinds = {kind.lower() for kind in operator.kinds}
    return any(name in its_names for name in names) or any(
        kind.lower() in its_kinds for kind in kinds
    )


def _first_unknown(
    operators: list[_Operator], names: list[str], kinds: list[str]
) -> dict[str, Any] | None:
    """Return a report on the first name or kind that matches no operator, if there is one."""
    members = [member for operator in operators for member in operator.members]
    for name in names:
        if not any(_is_named(operator, [name], []) for operator in operators):
            known = [member.name for member in members]
            return {"unknown": ("tune_ops_name", name), "known": known}
    for kind in kinds:
        if not any(_is_named(operator, [], [kind]) for operator in operators):
            known = [member.kind for member in members]
            return {"unknown": ("tune_ops_type", kind), "known": known}
    return None


def _contest_of(
    operator: _Operator, title: str, features: list[str], effort: SearchEffort
) -> dict[str, Any]:
    traced = operator.traced
    changes = {
        name: functools.partial(operator.change, choices=plan)
        for name, plan in _plans(operator, features).items()
    }
    unchanged = functools.partial(operator.change, choices={})
    result = contest(title, traced.module, traced.call, changes, effort, original=unchanged)
    return {**result, "measured_as": traced.name}


def search_operators(
    model: nn.Module,
    call: Call,
    effort: SearchEffort,
    plans: Mapping[str, Any],
    wanted: Mapping[str, Any],
) -> dict[str, Any]:
    graph = plans.get("graph", {}).get("choices", {})
    if plans.get("graph", {}).get("keep_memory"):
        keep_memory()
    operators = _operators(model, call, graph)
    names, kinds = wanted["tune_ops_name"], wanted["tune_ops_type"]
    if unknown := _first_unknown(operators, names, kinds):
        return unknown

    alike: dict[str, list[_Operator]] = {}
    for operator in operators:
        alike.setdefault(operator.traced.signature() + operator.graph_choice, []).append(operator)
    announce(f"timing {len(alike)} kinds of operator")
    seconds = {key: _profile(group[0], effort) for key, group in alike.items()}
    costs = {
        key: seconds[key] * sum(operator.traced.calls for operator in alike[key]) for key in alike
    }
    smallest = (0.001 if effort.thorough else 0.01) * sum(costs.values())
    selected = {
        key: [
            operator.traced.name
            for operator in alike[key]
            if (_is_named(operator, names, kinds) if names or kinds else costs[key] >= smallest)
        ]
        for key in sorted(alike, key=lambda key: -costs[key])
    }
    tried = [key for key in selected if selected[key] and _plans(alike[key][0], wanted["feature"])]
    rows = []
    choices = {}
    for key, chosen in selected.items():
        first = alike[key][0]
        result = {}
        if key in tried:
            title = f"operator {tried.index(key) + 1} of {len(tried)}, {first.traced.name}"
            result = _contest_of(first, title, wanted["feature"], effort)
        for operator in alike[key]:
            row = _row(operator, seconds[key], operator.traced.name in chosen, result)
            choices.update(_plans(operator, wanted["feature"]).get(row["choice"], {}))
            rows.append(row)

    def applying(operators: Mapping[str, str]) -> Any:
        both = {"graph": {"choices": graph}, "operator": {"choices": operators}}
        return functools.partial(apply_plans, plans=both)

    together = {"per operator": applying(choices)} if choices else {}
    total = contest("the whole model", model, call, together, effort, original=applying({}))
    rows.sort(key=lambda row: -row["before"] * row["calls"])
    settings = {"choices": choices} if total["choice"] else None
    return {"settings": settings, "step": total, "parts": rows}


def _profile(operator: _Operator, effort: SearchEffort) -> float:
    twin = copy.deepcopy(operator.traced.module)
    operator.change(twin, {})
    return typical_seconds(ModulePass(twin, operator.traced.call), effort.rounds // 2)


def _row(
    operator: _Operator, seconds: float, is_chosen: bool, result: Mapping[str, Any]
) -> dict[str, Any]:
    kind = f"Fused({', '.join(operator.kinds)})" if operator.is_fused else operator.traced.kind
    row = {"name": operator.traced.name, "type": kind, "calls": operator.traced.calls}
    untouched: dict[str, Any] = {
        "before": seconds,
        "after": seconds,
        "choice": None,
        "timed": {},
        "dropped": {},
    }
    return {**row, "chosen": is_chosen, **untouched, **(result if is_chosen else {})}
