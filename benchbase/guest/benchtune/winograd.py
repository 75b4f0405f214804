"""A 3x3 convolution by Winograd's F(4x4, 3x3), as matrix products: 36 multiplications for 144.

PyTorch has no such algorithm for training on CPUs. The matrices are those of Lavin and Gray (2015).
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import nn
from torch.nn import functional

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_WEIGHT_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_PIXELS_AT_ONCE = 12_800  # so that the tiles stay in a CPU's cache


def suits(conv: nn.Module) -> bool:
    geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation)
    return bool(geometry == ((3, 3), (1, 1), (1, 1), (1, 1)) and conv.weight.dtype == torch.float32)


@functools.lru_cache(maxsize=None)
def _transforms(device: torch.device) -> list[torch.Tensor]:
    """Return the matrices for flattened tiles, which act on rows and columns at once."""
    matrices = [torch.tensor(m, device=device).float() for m in (_INPUT, _WEIGHT_24THS, _OUTPUT)]
    return [torch.kron(m, m) / scale for m, scale in zip(matrices, (1, 24**2, 1))]


def _tiles(images: torch.Tensor, margin: int) -> torch.Tensor:
    """Return a row for each position within a tile, in which the channels vary fastest."""
    size = 4 + 2 * margin
    height, width = images.shape[2:]
    edges = (0, 0, margin, -width % 4 + margin, margin, -height % 4 + margin)
    padded = functional.pad(images.permute(0, 2, 3, 1), edges)
    return (
        padded.unfold(1, size, 4).unfold(2, size, 4).permute(4, 5, 0, 1, 2, 3).reshape(size**2, -1)
    )


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any) -> Any:
        count, channels, height, width = x.shape
        filters = len(weight)
        of_input, of_weight, of_output = _transforms(x.device)
        tiles = (of_input @ _tiles(x, 1)).view(36, -1, channels)
        kernels = (of_weight @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(
            36, filters, channels
        )
        ctx.save_for_backward(tiles, kernels)
        ctx.layout = torch.contiguous_format if x.is_contiguous() else torch.channels_last
        ctx.grid = rows, columns = (height + 3) // 4, (width + 3) // 4
        blocks = (of_output @ (tiles @ kernels.mT).view(36, -1)).view(
            4, 4, count, rows, columns, -1
        )
        whole = blocks.permute(2, 3, 0, 4, 1, 5).reshape(count, 4 * rows, 4 * columns, filters)
        return whole[:, :height, :width].permute(0, 3, 1, 2).clone(memory_format=ctx.layout)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        tiles, kernels = ctx.saved_tensors
        rows, columns = ctx.grid
        count, filters, height, width = gradient.shape
        channels = tiles.shape[2]
        of_input, of_weight, of_output = _transforms(gradient.device)
        products = (of_output.T @ _tiles(gradient, 0)).view(36, -1, filters)
        for_weight = (of_weight.T @ (products.mT @ tiles).view(36, -1)).view(
            3, 3, filters, channels
        )
        blocks = (of_input.T @ (products @ kernels).view(36, -1)).view(
            6, 6, count, rows, columns, -1
        )
        whole = gradient.new_zeros(count, 4 * rows + 2, 4 * columns + 2, channels)
        for i in range(6):  # the tiles overlap
            for j in range(6):
                whole[:, i : i + 4 * rows - 3 : 4, j : j + 4 * columns - 3 : 4] += blocks[i, j]
        for_input = whole[:, 1 : height + 1, 1 : width + 1].permute(0, 3, 1, 2)
        return for_input.contiguous(memory_format=ctx.layout), for_weight.permute(2, 3, 0, 1)


def convolve(conv: nn.Module, x: Any) -> Any:
    images = max(1, _PIXELS_AT_ONCE // (x.shape[2] * x.shape[3])) if x.is_cpu else len(x)
    parts = [_Winograd.apply(part, conv.weight) for part in x.split(images)]
    output = torch.cat(parts) if len(parts) > 1 else parts[0]
    return output if conv.bias is None else output + conv.bias[:, None, None]
