"""Put stored plans into effect."""

from __future__ import annotations

import ctypes
from typing import Any, Mapping

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from benchtune.choices import apply_choice

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_DDP_OPTIONS = (
    "device_ids",
    "output_device",
    "dim",
    "process_group",
    "find_unused_parameters",
    "gradient_as_bucket_view",
    "static_graph",
    "mixed_precision",
)


def inner(model: nn.Module) -> nn.Module:
    return model.module if isinstance(model, DistributedDataParallel) else model


def apply_choices(root: nn.Module, choices: Mapping[str, str]) -> nn.Module:
    """Apply each choice to the module of that name. The root's name is empty."""
    for name, choice in choices.items():
        apply_choice(root.get_submodule(name), choice)
    return root


def keep_memory() -> None:
    """Reuse freed tensors' pages, as GPU allocators do, where glibc would hand them back."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)


def apply_plans(model: nn.Module, plans: Mapping[str, Any]) -> nn.Module:
    if plans.get("graph", {}).get("keep_memory"):
        keep_memory()
    # Operators first: a rewrite replaces `forward`, and a subgraph's layout goes around that.
    for scope in ("operator", "graph"):
        apply_choices(inner(model), plans.get(scope, {}).get("choices", {}))
    if not isinstance(model, DistributedDataParallel):
        return model
    # DDP lays out its buckets when it is built, after the parameters' strides.
    return rewrapped(model, plans.get("gradient", {}).get("bucket_bytes"))


def rewrapped(ddp: DistributedDataParallel, bucket_bytes: list[int] | None) -> nn.Module:
    """Return a new DDP around the same module. The old one stops working."""
    options = {name: getattr(ddp, name) for name in _DDP_OPTIONS}
    if not ddp.broadcast_buffers:  # from PyTorch 2.13, naming it at all gets a warning
        options["broadcast_buffers"] = False
    if caps := bucket_bytes or getattr(ddp, "bucket_bytes_cap_list", None):
        options["bucket_cap_mb_list"] = [size / 2**20 for size in caps]
    elif not ddp.bucket_bytes_cap_default:
        options["bucket_cap_mb"] = ddp.bucket_bytes_cap / 2**20
    ddp._remove_autograd_hooks()
    fresh = DistributedDataParallel(ddp.module, **options)
    for hook, state in ddp._comm_hooks:
        fresh.register_comm_hook(state, hook)
    return fresh
