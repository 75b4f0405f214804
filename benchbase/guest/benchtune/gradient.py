"""Gradient mode: measure when gradients are ready and what all-reduce costs, then split them."""

from __future__ import annotations

import inspect
import itertools
import statistics
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from benchtune import buckets
from benchtune.applying import rewrapped
from benchtune.contest import SearchEffort, announce, mismatch
from benchtune.steps import Call, ModulePass

_DEFAULT = "default"


def unfit_because(model: Any) -> str | None:
    """Return why a model's gradients cannot be split, or None if they can."""
    if not isinstance(model, DistributedDataParallel) or dist.get_world_size() < 2:
        return (
            "it does not hand over a DistributedDataParallel model of two or more ranks. "
            "Set torchrun: true, and call benchtune.tuned after wrapping the model"
        )
    if "bucket_cap_mb_list" not in inspect.signature(DistributedDataParallel).parameters:
        return f"the DDP of PyTorch {torch.__version__} takes no bucket_cap_mb_list. Upgrade it"
    if model.find_unused_parameters and not model.static_graph:
        return "with find_unused_parameters, DDP does not order its buckets by readiness"
    return None


class _Clock:
    """Times within one backward pass. On a GPU it marks the stream, and does not wait for it."""

    def __init__(self, model: DistributedDataParallel, call: Call) -> None:
        self._call = call
        self._marks: dict[str, Any] = {}
        for name, parameter in model.module.named_parameters():
            if parameter.requires_grad:
                parameter.register_hook(lambda _, name=name: self._mark(name))

    def _mark(self, name: str) -> None:
        if self._call.device.type == "cuda":
            self._marks[name] = torch.cuda.Event(enable_timing=True)
            self._marks[name].record()
        else:
            self._marks[name] = self._call.now()

    def backward(self, step: ModulePass) -> tuple[dict[str, float], float]:
        """Return the seconds until each gradient was ready, in that order, and until the end."""
        self._marks = {}
        dist.barrier()
        step(lambda: self._mark("<start>"))
        self._mark("<end>")
        self._call.now()
        start = self._marks.pop("<start>")
        is_cuda = self._call.device.type == "cuda"
        times = {
            name: start.elapsed_time(mark) / 1000 if is_cuda else mark - start
            for name, mark in self._marks.items()
        }
        end = times.pop("<end>")
        return times, end


def _slowest(values: list[float], call: Call) -> list[float]:
    """Return the largest of each value over the ranks, so that they all decide alike."""
    tensor = torch.tensor(values, dtype=torch.float64, device=call.device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return list(tensor.tolist())


def _all_reduce_costs(total_bytes: int, call: Call, rounds: int) -> list[tuple[int, float]]:
    sizes = [*(4**n for n in range(4, 20) if 4**n < total_bytes), max(total_bytes, 1024)]
    costs = []
    for size in sorted({256, *sizes}):
        data = torch.zeros(size // 4, device=call.device)
        samples = []
        for _ in range(rounds):
            dist.barrier()
            began = call.now()
            dist.all_reduce(data)
            samples.append(call.now() - began)
        costs.append((size, _slowest([statistics.median(samples)], call)[0]))
    return costs


def _policy(ends: list[int], sizes: list[int]) -> dict[str, Any]:
    bucket_bytes = [sum(sizes[start:end]) for start, end in zip([0, *ends], ends)]
    shares = [round(100 * size / sum(sizes), 2) for size in bucket_bytes]
    return {"by_index": [end - 1 for end in ends], "by_size": shares, "bucket_bytes": bucket_bytes}


def _buckets_of(model: DistributedDataParallel) -> list[int]:
    data = model._get_ddp_logging_data()
    return [int(n) for n in (data.get("rebuilt_bucket_sizes") or data["bucket_sizes"]).split(",")]


def _distinct_splits(
    model: DistributedDataParallel, ready: list[float], sizes: list[int], cost: buckets.Cost
) -> dict[str, list[int]]:
    """Return where the buckets end: in DDP's own split, and in others that are worth timing."""
    totals = list(itertools.accumulate(sizes))
    default_totals = itertools.accumulate(_buckets_of(model))
    splits = {_DEFAULT: [totals.index(total) + 1 for total in default_totals if total in totals]}
    # Communication slows down while it shares the machine with the backward pass.
    costs: dict[str, buckets.Cost] = {
        "fastest by the measured costs": cost,
        "fastest if they triple under load": lambda size: 3 * cost(size),
    }
    for name, assumed in costs.items():
        ends = buckets.best_split(ready, sizes, assumed)
        if ends not in splits.values():
            splits[name] = ends
    return splits


def search_gradient(
    model: DistributedDataParallel, call: Call, effort: SearchEffort
) -> dict[str, Any]:
    clock = _Clock(model, call)
    step = ModulePass(model, call)
    for _ in range(3):  # DDP rebuilds its buckets in the order that it sees in the first pass
        step()
    expected = step.results()
    with model.no_sync():
        passes = [clock.backward(step)[0] for _ in range(effort.rounds)]
    names = list(passes[0])
    parameters = dict(model.module.named_parameters())
    medians = [statistics.median(times[name] for times in passes) for name in names]
    ready = list(itertools.accumulate(_slowest(medians, call), max))
    sizes = [parameters[name].numel() * parameters[name].element_size() for name in names]
    costs = _all_reduce_costs(sum(sizes), call, effort.rounds)
    cost = buckets.cost_curve(costs)
    splits = _distinct_splits(model, ready, sizes, cost)
    policies = {name: _policy(ends, sizes) for name, ends in splits.items()}
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in splits}
    dropped = {}
    for number, name in enumerate([*splits, *reversed(list(splits))], start=1):
        if dist.get_rank() == 0:
            announce(f"pass {number} of {2 * len(splits)}: {name}")
        wanted = policies[name]["bucket_bytes"]
        model = rewrapped(model, wanted)
        step = ModulePass(model, call)
        for _ in range(2):
            step()
        problem = mismatch(expected, step.results(), call)
        if not problem and _buckets_of(model) != wanted:
            problem = "DDP made other buckets"
        if _slowest([float(bool(problem))], call)[0] and name != _DEFAULT:
            dropped[name] = problem or "it failed on another rank"
            continue
        for _ in range(effort.rounds):
            times, end = clock.backward(step)
            samples[name].append((end - max(times.values()), end))
    for name, policy in policies.items():
        policy["predicted_tail"] = buckets.finish_time(splits[name], ready, sizes, cost) - ready[-1]
        if name not in dropped:
            typical = [statistics.median(column) for column in zip(*samples[name])]
            policy["tail"], policy["backward"] = _slowest(typical, call)
    usable = [name for name in splits if name not in dropped]
    best = min(usable, key=lambda name: policies[name]["tail"])
    is_new = best != _DEFAULT
    before = policies[_DEFAULT]
    after = policies[best]
    return {
        "settings": _policy(splits[best], sizes) if is_new else None,
        "tail": {"before": before["tail"], "after": after["tail"]},
        "policies": policies,
        "choice": best if is_new else None,
        "dropped": dropped,
        "gradients": [
            {"name": name, "bytes": size, "ready": seconds}
            for name, size, seconds in zip(names, sizes, ready)
        ],
        "all_reduce": [{"bytes": size, "seconds": seconds} for size, seconds in costs],
    }
