"""One forward and backward pass of a module on fixed inputs: its results, and its time."""

from __future__ import annotations

import math
import resource
import statistics
import time
from dataclasses import dataclass
from typing import Any, Callable, Mapping

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

_SAMPLE_S = 0.02
_MOST_WARM_UPS = 8


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def detached(value: Any) -> Any:
    """Return copies that are fresh leaves, and want gradients where the originals did."""

    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        return leaf.detach().clone().requires_grad_(leaf.requires_grad)

    return tree_map(copy, value)


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    device: torch.device
    autocast: torch.dtype | None
    trains: bool

    def forward(self, module: nn.Module) -> Any:
        casting = torch.autocast(self.device.type, self.autocast, self.autocast is not None)
        with casting, torch.set_grad_enabled(self.trains):
            return module(*self.args, **self.kwargs)

    def now(self) -> float:
        if self.device.type != "cpu":
            getattr(torch, self.device.type).synchronize(self.device)
        return time.perf_counter()

    def shapes(self) -> list[Any]:
        return [
            (*leaf.shape, str(leaf.dtype), leaf.stride(), leaf.requires_grad)
            if isinstance(leaf, torch.Tensor)
            else repr(leaf)
            for leaf in tree_leaves((self.args, self.kwargs))
        ]


def call_of(model: nn.Module, batch: Any, autocast: Any) -> Call:
    args: tuple[Any, ...] = ()
    kwargs = {}
    if isinstance(batch, Mapping):
        kwargs = dict(batch)
    else:
        args = batch if isinstance(batch, tuple) else (batch,)
    device = [*model.parameters(), *tensors_in((args, kwargs))][0].device
    trains = model.training and any(parameter.requires_grad for parameter in model.parameters())
    return Call(args, kwargs, device, None if autocast == torch.float32 else autocast, trains)


class ModulePass:
    """One forward and backward pass of a module, which can be repeated."""

    def __init__(self, module: nn.Module, call: Call) -> None:
        self.module = module
        self.call = call
        self._inputs = detached((call.args, call.kwargs))
        self._upstream: list[torch.Tensor] = []

    def __call__(self, before_backward: Callable[[], None] = lambda: None) -> list[torch.Tensor]:
        """Return the outputs. A loss among them is differentiated, or else all of them are."""
        call = self.call
        for tensor in (*self.module.parameters(), *tensors_in(self._inputs)):
            tensor.grad = None
        args, kwargs = self._inputs
        modules = (self.module, *self.module.children())
        if any(getattr(module, "inplace", False) for module in modules):
            args = tree_map(
                lambda leaf: leaf.clone() if isinstance(leaf, torch.Tensor) else leaf, args
            )
        output = Call(args, kwargs, call.device, call.autocast, call.trains).forward(self.module)
        outputs = tensors_in(output)
        has_loss = isinstance(output, Mapping) and output.get("loss") is not None
        ends = [output["loss"]] if has_loss else outputs
        roots = [tensor for tensor in ends if tensor.requires_grad]
        if not self._upstream:
            chance = torch.Generator().manual_seed(0)
            self._upstream = [
                torch.empty_like(root).copy_(torch.randn(root.shape, generator=chance))
                for root in roots
            ]
        if roots:
            before_backward()
            torch.autograd.backward(roots, self._upstream)
        return outputs

    def results(self) -> tuple[list[Any], list[Any]]:
        """Return the outputs and the gradients, under a fixed seed."""
        torch.manual_seed(0)
        outputs = [output.detach().clone() for output in self()]
        leaves = (*self.module.parameters(), *tensors_in(self._inputs))
        return outputs, [None if leaf.grad is None else leaf.grad.clone() for leaf in leaves]

    def seconds(self, count: int = 1) -> float:
        began = self.call.now()
        for _ in range(count):
            self()
        return (self.call.now() - began) / count


def typical_seconds(step: ModulePass, rounds: int) -> float:
    count = _calls_per_sample(step)
    return statistics.median(step.seconds(count) for _ in range(rounds))


def time_ratios(original: ModulePass, candidate: ModulePass, rounds: int) -> list[float]:
    """Return the candidate's time over the original's, alternating so that drift hits both."""
    count = max(_calls_per_sample(original), _calls_per_sample(candidate) // 4)
    ratios = []
    for number in range(rounds):
        order = [original, candidate] if number % 2 else [candidate, original]
        seconds = {step: step.seconds(count) for step in order}
        ratios.append(seconds[candidate] / seconds[original])
    return ratios


def _calls_per_sample(step: ModulePass) -> int:
    step.seconds(3 if step.call.device.type != "cpu" else 1)  # autotuning and CUDA graphs
    for _ in range(_MOST_WARM_UPS):  # a heap that keeps its memory grows for a few slow passes
        peak_kb = _peak_kb()
        seconds = step.seconds()
        if _peak_kb() < peak_kb + 4096:
            break
    return math.ceil(_SAMPLE_S / seconds)


def _peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
