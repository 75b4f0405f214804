"""What each module of a model is called with, and how long it takes."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, Callable

import torch
from torch import nn
from torch.nn import functional

from benchtune.steps import Call, detached

_ATTENTION = "scaled_dot_product_attention"


@dataclass
class Traced:
    name: str
    module: nn.Module
    call: Call  # its first
    calls: int = 0
    forward_seconds: float = 0.0
    owner: str = field(default="")  # the module that a choice for it is applied to

    @property
    def kind(self) -> str:
        return type(self.module).__name__

    @property
    def is_a_module(self) -> bool:
        """Tell whether it is one of the model's modules, and not a function that one calls."""
        return self.owner == self.name

    def signature(self) -> str:
        """Return a text that is equal for modules that do the same work."""
        shapes = [
            (*parameter.shape, parameter.requires_grad) for parameter in self.module.parameters()
        ]
        return repr(
            (type(self.module), self.module, self.module.training, shapes, self.call.shapes())
        )


class ScaledDotProductAttention(nn.Module):
    """Stands in for a call of that function, so that it can be measured alone."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return functional.scaled_dot_product_attention(*args, dropout_p=self.dropout, **kwargs)

    def extra_repr(self) -> str:
        return f"dropout={self.dropout}"


class _AttentionWatch(torch.overrides.TorchFunctionMode):
    def __init__(self, seen: Callable[[float, Any, Any], None]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") == _ATTENTION:
            options = {
                **dict(zip(("attn_mask", "dropout_p", "is_causal"), args[3:])),
                **(kwargs or {}),
            }
            self._seen(float(options.pop("dropout_p", 0)), args[:3], options)
        return function(*args, **(kwargs or {}))


def trace(model: nn.Module, call: Call, change: Callable[[nn.Module], Any]) -> dict[str, Traced]:
    """Return what a model calls, by name and in the order of the first calls.

    The inputs are those seen after `change`, and the modules are unchanged.
    """
    twin = copy.deepcopy(model)
    change(twin)
    call.forward(twin)  # the first pass is slow in ways that later ones are not
    by_name: dict[str, Traced] = {}
    running: list[tuple[str, float]] = []
    spent: dict[str, float] = defaultdict(float)

    def note(name: str, module: nn.Module, owner: str, args: Any, kwargs: Any) -> None:
        if name not in by_name:
            first_call = replace(call, args=detached(tuple(args)), kwargs=detached(dict(kwargs)))
            by_name[name] = Traced(name, module, first_call, owner=owner)
        by_name[name].calls += 1

    def watch(name: str, module: nn.Module) -> None:
        def enter(_: Any, args: Any, kwargs: Any) -> None:
            note(name, model.get_submodule(name), name, args, kwargs)
            running.append((name, call.now()))

        def leave(*_: Any) -> None:
            spent[name] += call.now() - running.pop()[1]

        module.register_forward_pre_hook(enter, with_kwargs=True)
        module.register_forward_hook(leave)

    def attention(dropout: float, args: Any, kwargs: Any) -> None:
        owner = running[-1][0]
        stand_in = ScaledDotProductAttention(dropout)
        note(f"{owner}.{_ATTENTION}".lstrip("."), stand_in, owner, args, kwargs)

    for name, module in twin.named_modules():
        watch(name, module)
    with _AttentionWatch(attention):
        call.forward(twin)
    for name, traced in by_name.items():
        traced.forward_seconds = spent[name]
    return by_name


def is_inside(name: str, outer: str) -> bool:
    return name != outer and (not outer or name.startswith(f"{outer}."))
