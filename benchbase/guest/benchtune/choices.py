"""The ways in which a module can be run. Each changes a module in place, and keeps its parameters."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_map

from benchtune import winograd

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
ATTENTION_KERNELS = {
    "math-attention": "MATH",
    "flash-attention": "FLASH_ATTENTION",
    "efficient-attention": "EFFICIENT_ATTENTION",
    "cudnn-attention": "CUDNN_ATTENTION",
}
# The library, its switch, and the setting.
BACKENDS = {
    "without-onednn": ("mkldnn", "enabled", False),
    "without-cudnn": ("cudnn", "enabled", False),
    "cudnn-autotuned": ("cudnn", "benchmark", True),
    "cudnn-heuristic": ("cudnn", "benchmark", False),
}
_LAYOUTS = {"channels-last": torch.channels_last, "channels-first": torch.contiguous_format}


def apply_choice(module: nn.Module, choice: str) -> None:
    """Apply a choice, which is one or more steps such as `channels-last+compile`."""
    for step in choice.split("+"):
        name, _, mode = step.partition(":")
        if name == "compile":
            _compile(module, mode or None)
        elif name in _LAYOUTS:
            _lay_out(module, _LAYOUTS[name], restore=mode == "inside")
        elif name in ATTENTION_KERNELS:
            _choose_attention(module, ATTENTION_KERNELS[name])
        elif name in BACKENDS:
            module.forward = functools.partial(_convolve_with, module, BACKENDS[name])
        elif name == "transposed-weight":
            module.weight.data = module.weight.data.t().contiguous().t()
        elif name != "eager":
            module.forward = functools.partial(_REWRITES[name], module)


def _compile(module: nn.Module, mode: str | None) -> None:
    from torch._dynamo import config as dynamo
    from torch._inductor import config as inductor

    # Modules of one class share a cache, and past its limit they silently run uncompiled.
    dynamo.cache_size_limit = dynamo.accumulated_cache_size_limit = 1024
    inductor.fallback_random = True  # the same dropout masks, so that results can be compared
    module.compile(mode=mode, dynamic=False)


def _lay_out(module: nn.Module, layout: Any, restore: bool) -> None:
    """Make a module work in a layout. With `restore`, its neighbours see no change."""

    def converted(value: Any, to: Any = layout) -> Any:
        is_image = isinstance(value, torch.Tensor) and value.dim() == 4
        return value.contiguous(memory_format=to) if is_image else value

    for parameter in module.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=layout)
    forward = module.forward

    @functools.wraps(forward)
    def laid_out(*args: Any, **kwargs: Any) -> Any:
        inputs, options = tree_map(converted, (args, kwargs))
        output = forward(*inputs, **options)
        if not restore:
            return output
        return converted(output, _LAYOUTS[layout_of(args[0])])

    module.forward = laid_out


def layout_of(image: torch.Tensor) -> str:
    is_last = image.is_contiguous(memory_format=torch.channels_last) and not image.is_contiguous()
    return "channels-last" if is_last else "channels-first"


def _choose_attention(module: nn.Module, kernel: str) -> None:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    forward, backend = module.forward, getattr(SDPBackend, kernel)

    @functools.wraps(forward)
    def with_kernel(*args: Any, **kwargs: Any) -> Any:
        with sdpa_kernel(backend):
            return forward(*args, **kwargs)

    module.forward = with_kernel


def _switched(backend: tuple[str, str, bool], work: Callable[[], Any]) -> Any:
    """Do some work with one switch of a back end set, and return its result."""
    name, switch, setting = backend
    library = getattr(torch.backends, name)
    before = getattr(library, switch)
    setattr(library, switch, setting)
    try:
        return work()
    finally:
        setattr(library, switch, before)


class _Convolution(torch.autograd.Function):
    """PyTorch picks a back end again in the backward pass, which runs outside any `with`."""

    @staticmethod
    def forward(ctx: Any, x: Any, weight: Any, bias: Any, settings: Any) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.settings = settings
        geometry, backend = settings
        return _switched(backend, lambda: torch.convolution(x, weight, bias, *geometry))

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        x, weight = ctx.saved_tensors
        geometry, backend = ctx.settings
        words = (gradient, x, weight, weight.shape[:1], *geometry, ctx.needs_input_grad[:3])
        gradients = _switched(backend, lambda: torch.ops.aten.convolution_backward(*words))
        return (*gradients, None)


def _convolve_with(conv: nn.Module, backend: tuple[str, str, bool], x: Any) -> Any:
    tensors = [x, conv.weight, conv.bias]
    kind = x.device.type
    if torch.is_autocast_enabled(kind):
        dtype = torch.get_autocast_dtype(kind)
        tensors = [None if tensor is None else tensor.to(dtype) for tensor in tensors]
    geometry = (conv.stride, conv.padding, conv.dilation, False, conv.output_padding, conv.groups)
    return _Convolution.apply(*tensors, (geometry, backend))


def _pointwise_as_product(conv: nn.Module, x: Any) -> Any:
    x = x[:, :, :: conv.stride[0], :: conv.stride[1]]
    weight = conv.weight.flatten(1)
    if x.stride(1) == 1:
        return functional.linear(x.permute(0, 2, 3, 1), weight, conv.bias).permute(0, 3, 1, 2)
    return _with_bias(conv, weight.expand(len(x), -1, -1) @ x.flatten(2), x.shape[2:])


def _unfolded(conv: nn.Module, x: Any) -> Any:
    geometry = conv.kernel_size, conv.dilation, conv.padding, conv.stride
    extent = [
        (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, d, p, s in zip(x.shape[2:], *geometry)
    ]
    weight = conv.weight.flatten(1).expand(len(x), -1, -1)
    return _with_bias(conv, weight @ functional.unfold(x, *geometry), extent)


def _with_bias(conv: nn.Module, product: Any, extent: Any) -> Any:
    summed = product if conv.bias is None else product + conv.bias[:, None].to(product.dtype)
    return summed.unflatten(2, tuple(extent))


def _linear_as_convolution(linear: nn.Module, x: Any) -> Any:
    pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    output = functional.conv2d(pixels, linear.weight[:, :, None, None], linear.bias)
    return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def _bias_apart(linear: nn.Module, x: Any) -> Any:
    product = x @ linear.weight.t()
    return product + linear.bias.to(product.dtype)


_REWRITES = {
    "as-matmul": _pointwise_as_product,
    "im2col": _unfolded,
    "winograd": winograd.convolve,
    "as-convolution": _linear_as_convolution,
    "bias-apart": _bias_apart,
}
