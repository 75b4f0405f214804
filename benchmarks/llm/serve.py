"""The two phases of serving a Llama-style model, in tokens/s by batch size.

Prefill reads whole prompts into the cache. Decode makes one token for each, always at the place
after the prompt, so that every step moves the same bytes.
"""

import argparse
from collections.abc import Callable

import llama
import torch
from giving import give
from gpukit.results import give_curve
from gpukit.windows import give_rates, step_seconds
from sizing import Target, target_of
from torchkit.device import this_device
from torchkit.timing import argument_parser

# Rounding to bf16 in 32 layers moves the logits by a few percent; a wrong cache, by over 100%.
TOLERANCE = 0.25
Step = Callable[[], torch.Tensor]


class GraphedStep:
    """A step as servers run it. Launched one by one, its thousand kernels would measure the host."""

    def __init__(self, step: Step) -> None:
        # A graph holds only the addresses of its inputs. The step keeps them from being freed.
        self._step = step
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._result = step()

    def __call__(self) -> torch.Tensor:
        self._graph.replay()
        return self._result


class Server:
    def __init__(self, target: Target, args: argparse.Namespace) -> None:
        layers = args.layers or target.pick(2, {80: 32, 40: 32, 24: 32, 16: 16})
        self.target, self.shape = target, llama.shape_for(target, layers)
        self.length = args.length or (1024 if target.gigabytes else 64)
        self.usual_batch = args.batch_size or (16 if target.gigabytes else 4)
        self.model = llama.build(self.shape, target, target.dtype).eval()
        # With the token that follows it.
        self.text = llama.text(self.shape, 1, self.length + 1, target.device)
        self.expected = self._logits(self.text, keep=2)[0].float()

    def batches(self, phase: str) -> list[int]:
        most = self.target.pick(8, {80: 256, 40: 128, 24: 32, 16: 32}) if phase == "decode" else 0
        powers = (2**power for power in range(9) if 2**power <= max(most, self.usual_batch))
        return sorted({*powers, self.usual_batch})

    def _logits(self, tokens: torch.Tensor, keep: int = 1, **more: torch.Tensor) -> torch.Tensor:
        return self.model(tokens, logits_to_keep=keep, **more).logits

    def _new_cache(self, batch: int) -> None:
        shape, layers = self.shape, [layer.self_attn for layer in self.model.model.layers]
        size = (2, batch, shape.kv_heads, self.length + 1, shape.hidden // shape.heads)
        for layer in layers:
            layer.kv_cache = None
        for layer in layers:
            layer.kv_cache = torch.zeros(size, dtype=self.target.dtype, device=self.target.device)

    def prefill(self, batch: int) -> Step:
        self._new_cache(batch)
        prompts = self.text[:, :-1].repeat(batch, 1)
        return lambda: self._logits(prompts)

    def decode(self, batch: int) -> Step:
        self._new_cache(batch)
        self._logits(self.text[:, :-1])  # into every row of the cache
        tokens = self.text[:, -1:].repeat(batch, 1)
        place = torch.full((1, 1), self.length, device=self.target.device)

        def step() -> torch.Tensor:
            return self._logits(tokens, position_ids=place)

        return GraphedStep(step) if self.target.device.type == "cuda" else step

    def prefill_flop(self, batch: int) -> int:
        """Only a prompt's last token needs logits."""
        token = 2 * self.shape.layer_weights + self.shape.attention_flop(self.length)
        return batch * (self.length * token + 2 * self.shape.head_weights)

    def decode_bytes(self, batch: int) -> int:
        """The least that a step must read: every matrix, and the cache."""
        cache = 2 * batch * self.shape.layers * (self.length + 1) * self.shape.kv_width
        weights = self.shape.layer_weights + self.shape.head_weights
        return (weights + cache) * self.target.dtype.itemsize

    def check(self, logits: torch.Tensor, phase: str) -> None:
        """Every row, against one pass over the whole text without a cache."""
        expected = self.expected[-1 if phase == "decode" else 0]
        error = (logits[:, -1] - expected).norm(dim=1).max() / expected.norm()
        if not error < TOLERANCE:
            raise SystemExit(f"The logits of {phase} are off by {error:.0%}.")


def parser() -> argparse.ArgumentParser:
    made = argument_parser(__doc__, seconds=10)
    made.add_argument("--phase", choices=["prefill", "decode"], required=True)
    made.add_argument("--batch-size", type=int, help="of the headline")
    made.add_argument("--length", type=int, help="of a prompt")
    made.add_argument("--layers", type=int)
    return made


def main(target: Target) -> None:
    args = parser().parse_args()
    server, is_decode = Server(target, args), args.phase == "decode"
    make_step = server.decode if is_decode else server.prefill
    tokens, batch = 1 if is_decode else server.length, server.usual_batch
    sizes = {"batch": batch, "length": server.length, "precision": target.precision}
    give(sizes={**server.shape.sizes(), **sizes})

    def checked_seconds(size: int) -> float:
        seconds = step_seconds(step := make_step(size), target.device)
        server.check(step(), args.phase)
        return seconds

    times = {size: checked_seconds(size) for size in server.batches(args.phase)}
    speeds = {size: size * tokens / seconds for size, seconds in times.items()}
    give_curve("throughput", "batch size", "tokens/s", speeds)
    give_curve("latency", "batch size", "ms", {size: 1000 * s for size, s in times.items()})
    if is_decode:
        read = {size: server.decode_bytes(size) / 1e9 / s for size, s in times.items()}
        give_curve("bandwidth", "batch size", "GB/s", read)
        work = {"bandwidth": (server.decode_bytes(batch) / 1e9, "GB/s")}
    else:
        work = {"model_flops": (server.prefill_flop(batch) / 1e12, "TFLOP/s")}
    step = make_step(batch)
    give_rates(step, batch * tokens, "tokens/s", args.seconds, target.device, **work)
    server.check(step(), args.phase)


if __name__ == "__main__":
    with this_device() as chosen, torch.no_grad():
        main(target_of(chosen))
