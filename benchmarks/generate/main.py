"""Greedy text generation with a pretrained language model, from synthetic prompts."""

import argparse
import copy
import time

import numpy as np
import torch
from giving import give
from torchkit.device import sized, this_device
from torchkit.pretrained import check_greedy, decode, model_folder
from torchkit.timing import argument_parser, measure
from transformers import AutoModelForCausalLM


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, seconds=30)
    parser.add_argument(
        "--model", required=True, help="a name on the model hub, or an absolute path"
    )
    parser.add_argument("--batch-size", type=int, help="the default fits the device")
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--new-tokens", type=int, default=64)
    return parser.parse_args()


def main(device: torch.device) -> None:
    args = parse_arguments()
    size = args.batch_size or sized(device, cpu=4, gpu=128)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    give(sizes={"batch": size, "precision": str(dtype).removeprefix("torch.")})
    reference = AutoModelForCausalLM.from_pretrained(
        model_folder(args.model), dtype=torch.float32
    ).eval()
    model = copy.deepcopy(reference).to(device, dtype)
    prompt = torch.randint(model.config.vocab_size, (size, args.prompt_tokens), device=device)
    requests = []

    def forward(tokens: torch.Tensor, **options: object) -> object:
        return model(tokens, logits_to_keep=1, **options)

    def request() -> None:
        began = time.perf_counter()
        tokens, times = decode(forward, prompt, args.new_tokens)
        requests.append((tokens, 1000 * np.diff([began, *times])))

    counted = measure(request, size * args.new_tokens, "tokens/s", args.seconds, device)
    gaps_ms = np.array([gaps for _, gaps in requests[-counted:]])
    give(time_to_first_token=np.median(gaps_ms[:, 0]), units="ms")
    for percent in (50, 90, 99):
        give(**{f"token_latency_p{percent}": np.percentile(gaps_ms[:, 1:], percent)}, units="ms")
    check_greedy(reference, prompt, requests[-1][0])


if __name__ == "__main__":
    with this_device() as chosen, torch.inference_mode():
        main(chosen)
