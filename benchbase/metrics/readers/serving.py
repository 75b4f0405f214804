"""What the readers of load tests share, so that both tools come out in vLLM's terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchbase.metrics.readers.named_tests import shared_sizes
from benchbase.metrics.readers.parsing import Failed, only_one
from benchbase.metrics.reading import Curve, Quantity, Reading, Sizes

UNLIMITED = "unlimited"
_TOLERATED_FAILURES = 0.01
_RATES = {
    "output_throughput": "tokens/s",
    "total_throughput": "tokens/s",
    "request_throughput": "requests/s",
}
_CURVES = ("output_throughput", "ttft_p50", "ttft_p99", "tpot_p50", "tpot_p99")


class Load(NamedTuple):
    """One level of load."""

    name: str
    concurrency: float | None
    completed: int
    failed: int
    values: dict[str, float]  # the rates above, and times in ms such as ttft_p99
    sizes: Sizes


def request_sizes(model: str | None, prompt_tokens: float, output_tokens: float) -> Sizes:
    """Describe the requests by their model and their mean lengths, which are 0 if unknown.

    Lengths differ a little between like runs, so each is taken to the nearest power of two.
    """
    sizes: Sizes = {"model": model} if model else {}
    for name, tokens in (("prompt_tokens", prompt_tokens), ("output_tokens", output_tokens)):
        if tokens >= 1:
            sizes[f"{name}_about"] = 2 ** round(math.log2(tokens))
    return sizes


def reading_of(loads: Sequence[Load]) -> Reading:
    """Join loads into a reading. With several, the best throughput leads and names end in @LOAD."""
    if len({load.name for load in loads}) < len(loads):  # a load came twice, so these are repeats
        only_one(len(loads))
    best = max(loads, key=lambda load: load.values["output_throughput"])
    metrics = {"output_throughput": _quantity("output_throughput", best)}
    warnings = []
    for load in loads:
        suffix = f"@{load.name}" if len(loads) > 1 else ""
        total = load.completed + load.failed
        failures = f"{load.failed} of {total} requests failed"
        if len(loads) > 1:
            failures += f" at load {load.name}"
        if not load.completed or load.failed > _TOLERATED_FAILURES * total:
            raise Failed(failures if load.failed else "no request was completed")
        if load.failed:
            warnings.append(failures)
        metrics |= {name + suffix: _quantity(name, load) for name in load.values}
    curves = {}
    for name in _CURVES:
        known = (load for load in loads if name in load.values)
        points = [(load.concurrency, load.values[name]) for load in known if load.concurrency]
        if len(points) > 1:
            curves[name] = Curve("concurrency", "", _RATES.get(name, "ms"), sorted(points))
    sizes, some_differ = shared_sizes(load.sizes for load in loads)
    names = sorted((load.name for load in loads), key=lambda name: (len(name), name))
    if names == [UNLIMITED]:  # all requests are sent at once, so their number is the load
        sizes["requests"] = best.completed + best.failed
    return Reading(
        metrics,
        curves,
        {"load": ",".join(names), **sizes},
        warnings,
        sizes_are_partial=some_differ or "model" not in sizes,
    )


def _quantity(name: str, load: Load) -> Quantity:
    units = _RATES.get(name, "ms")
    return Quantity(load.values[name], units, gates=name in _CURVES, samples=load.completed)
