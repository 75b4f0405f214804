"""Candidates against the original: those whose results match it are timed."""

from __future__ import annotations

import copy
import statistics
import sys
import time
from dataclasses import dataclass
from typing import Any, Callable, Mapping

import torch
from benchprobe.spool import send
from torch import nn

from benchtune.steps import Call, ModulePass, time_ratios, typical_seconds

Change = Callable[[nn.Module], Any]
_SMALLEST_GAIN = 0.03
# Relative error of outputs and of gradients. A rounding that tips one ReLU moves a whole gradient.
_FULL_PRECISION = (1e-3, 3e-2)
_LOW_PRECISION = (3e-2, 2e-1)


@dataclass(frozen=True)
class SearchEffort:
    thorough: bool
    deadline: float

    @property
    def rounds(self) -> int:
        return 15 if self.thorough else 7


def announce(stage: str) -> None:
    """Tell whoever watches the search, and its log, which stage it has reached."""
    send({"$event": "stage", "$data": {"message": stage}})
    print(stage, file=sys.stderr)


def contest(
    title: str,
    module: nn.Module,
    call: Call,
    candidates: Mapping[str, Change],
    effort: SearchEffort,
    *,
    original: Change = lambda _: None,
) -> dict[str, Any]:
    """Time each candidate on a copy of `module`. `choice` is None if none is clearly faster."""

    def step_with(change: Change, dropout: bool = True) -> ModulePass:
        twin = copy.deepcopy(module)
        if not dropout:
            for part in twin.modules():
                _stop_dropout(part)
        change(twin)
        return ModulePass(twin, call)

    announce(f"{title}: timing it as it is")
    base = step_with(original)
    expected = base.results()
    before = typical_seconds(base, effort.rounds)
    timed: dict[str, float] = {}
    dropped: dict[str, str] = {}
    clear = []
    for number, (name, change) in enumerate(candidates.items(), start=1):
        if time.monotonic() > effort.deadline:
            dropped[name] = "the budget ended"
            continue
        announce(f"{title}: candidate {number} of {len(candidates)}, {name}")
        try:
            step = step_with(change)
            problem = mismatch(expected, step.results(), call)
            if problem and any(map(_drops_out, module.modules())):  # it may draw other masks
                steady = step_with(original, dropout=False).results()
                problem = mismatch(steady, step_with(change, dropout=False).results(), call)
            ratios = [] if problem else sorted(time_ratios(base, step, effort.rounds))
        except Exception as error:  # whatever a kernel or a compiler refuses is not a candidate
            problem = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0][:200]
        if problem:
            dropped[name] = problem
        else:
            timed[name] = before * statistics.median(ratios)
            upper_quartile = ratios[-1 - len(ratios) // 4]
            if timed[name] < (1 - _SMALLEST_GAIN) * before and upper_quartile < 1:
                clear.append(name)
        print(f"  {name}: {problem or f'{timed[name] / before:.2f} of the time'}", file=sys.stderr)
    choice = min(clear, key=timed.__getitem__, default=None)
    after = timed[choice] if choice else before
    return {"before": before, "after": after, "choice": choice, "timed": timed, "dropped": dropped}


def _drops_out(module: nn.Module) -> bool:
    rate = module.p if isinstance(module, nn.modules.dropout._DropoutNd) else None
    rate = rate or getattr(module, "dropout", None)
    return isinstance(rate, float) and rate > 0


def _stop_dropout(module: nn.Module) -> None:
    if _drops_out(module):
        setattr(module, "p" if hasattr(module, "p") else "dropout", 0.0)


def mismatch(expected: Any, actual: Any, call: Call) -> str | None:
    """Return how two results of `ModulePass.results` differ beyond rounding, if they do."""
    # GPUs convolve in TF32 by default.
    is_low = call.autocast or call.device.type != "cpu"
    is_low = is_low or any(
        output.is_floating_point() and output.element_size() < 4 for output in expected[0]
    )
    tolerances = _LOW_PRECISION if is_low else _FULL_PRECISION
    for what, wanted, got, limit in zip(("outputs", "gradients"), expected, actual, tolerances):
        if _shapes(wanted) != _shapes(got):
            return f"its {what} have other shapes"
        pairs = [
            (a.double(), b.double()) for a, b in zip(wanted, got) if a is not None and a.numel()
        ]
        # A gradient that is zero in theory, as of a bias before a normalization, is only rounding.
        floor = max((_size(a) for a, _ in pairs), default=0) * (1e-3 if what == "gradients" else 0)
        for a, b in pairs:
            error = _size(torch.where(a == b, 0, a - b)) / (_size(a) + floor + 1e-30)
            if not error <= limit:
                return f"its {what} differ by {error:.2g}, over the tolerance of {limit:g}"
    return None


def _shapes(tensors: list[Any]) -> list[Any]:
    return [getattr(tensor, "shape", None) for tensor in tensors]


def _size(tensor: torch.Tensor) -> float:
    return float(tensor.nan_to_num(float("nan"), 0, 0).square().mean().sqrt())
