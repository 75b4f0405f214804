"""The architectures, at their published sizes and with random weights, and synthetic batches."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import transformers
from torchkit.images import COUNT, Images

Batch = dict[str, torch.Tensor]


def image_batch(size: int, number: int) -> Batch:
    samples = [Images()[(number * size + offset) % COUNT] for offset in range(size)]
    pixels, labels = torch.utils.data.default_collate(samples)
    return {"pixel_values": (pixels.contiguous() / 255 - 0.5) / 0.25, "labels": labels}


def masked_text_batch(size: int, number: int, length: int = 128) -> Batch:
    generator = torch.Generator().manual_seed(number)
    frequencies = 1 / torch.arange(1, 29_000)  # Zipf's law, as in real text
    draws = torch.multinomial(frequencies, size * length, replacement=True, generator=generator)
    tokens = 1000 + draws.view(size, length)
    masked = torch.rand(size, length, generator=generator) < 0.15
    return {
        "input_ids": tokens.masked_fill(masked, 103),
        "labels": tokens.masked_fill(~masked, -100),
    }


def resnet(**shape: object) -> torch.nn.Module:
    return transformers.ResNetForImageClassification(
        transformers.ResNetConfig(num_labels=1000, **shape)
    )


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], torch.nn.Module]
    batch: Callable[[int, int], Batch]
    units: str
    cpu_batch: int
    gpu_batch: int


ARCHITECTURES = {
    "resnet18": Architecture(
        lambda: resnet(layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512]),
        image_batch, "images/s", 16, 512,
    ),
    "resnet50": Architecture(resnet, image_batch, "images/s", 8, 256),
    "vit": Architecture(
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)),
        image_batch, "images/s", 4, 128,
    ),
    "bert": Architecture(
        lambda: transformers.BertForMaskedLM(transformers.BertConfig()),
        masked_text_batch, "sequences/s", 4, 128,
    ),
}  # fmt: skip
