"""Pretrained weights from the model hub or a folder, and greedy decoding with them."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def model_folder(name: str) -> Path:
    given = Path(name).expanduser()
    return given if given.is_absolute() else Path(os.environ["BENCHBASE_DIR_DATA"], "models", name)


def fetch(name: str) -> None:
    """`name` is a model on the hub, or the absolute path of a folder."""
    if not Path(name).expanduser().is_absolute():
        from huggingface_hub import snapshot_download

        files = ["*.json", "*.txt", "model*.safetensors"]
        snapshot_download(
            name, local_dir=model_folder(name), allow_patterns=files, ignore_patterns="*/*"
        )
    if not (model_folder(name) / "config.json").exists():
        raise SystemExit(f"{model_folder(name)} has no config.json: it is not a model's folder.")


def decode(
    forward: Callable[..., Any], prompt: torch.Tensor, count: int
) -> tuple[torch.Tensor, list[float]]:
    """`count` greedy tokens, and the time at which each reached the host, as a server streams them."""
    tokens, times = [], []
    newest, cache = prompt, None
    for _ in range(count):
        output = forward(newest, past_key_values=cache, use_cache=True)
        newest, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
        tokens.append(newest.cpu())
        times.append(time.perf_counter())
    return torch.cat(tokens, dim=1), times


def check_greedy(reference: Callable[..., Any], prompt: torch.Tensor, tokens: torch.Tensor) -> None:
    """One uncached pass of an fp32 CPU model over the first sequence must choose the same tokens."""
    sequence = torch.cat([prompt[:1].cpu(), tokens[:1, :-1]], dim=1)
    logits = reference(sequence, use_cache=False).logits[0, -tokens.shape[1] :]
    # Half precision may flip a near tie.
    shortfall = logits.max(-1).values - logits.gather(1, tokens[0, :, None])[:, 0]
    if not (shortfall < 0.5).all():
        raise SystemExit(
            f"The output differs from the reference by {shortfall.max():.2f} in a logit."
        )
