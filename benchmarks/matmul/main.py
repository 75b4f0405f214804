"""Dense matrix multiplication of synthetic matrices, in TFLOP/s."""

import torch
from giving import give
from torchkit.device import has_bf16, sized, skip, this_device
from torchkit.timing import argument_parser, measure

# Each precision's type, and the relative error that it may show.
PRECISIONS = {
    "fp32": (torch.float32, 1e-4),
    "tf32": (torch.float32, 3e-3),
    "bf16": (torch.bfloat16, 2e-2),
    "fp16": (torch.float16, 5e-3),
}


def main(device: torch.device) -> None:
    parser = argument_parser(__doc__, seconds=10)
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument("--size", type=int, default=sized(device, cpu=2048, gpu=16384))
    args = parser.parse_args()
    if args.precision == "tf32" and (
        device.type == "cpu" or torch.cuda.get_device_capability() < (8, 0)
    ):
        skip("this device has no TF32 units")
    if args.precision == "bf16" and not has_bf16(device):
        skip("this device does not support bf16")
    give(sizes={"size": args.size})

    dtype, tolerance = PRECISIONS[args.precision]
    torch.set_float32_matmul_precision("high" if args.precision == "tf32" else "highest")
    left, right = torch.randn(2, args.size, args.size, dtype=dtype, device=device)
    product = torch.empty_like(left)
    work = 2 * args.size**3 / 1e12
    measure(lambda: torch.mm(left, right, out=product), work, "TFLOP/s", args.seconds, device)

    every = max(1, args.size // 64)
    reference = left[::every].cpu().double() @ right[:, ::every].cpu().double()
    error = (product[::every, ::every].cpu() - reference).norm() / reference.norm()
    if not error < tolerance:
        raise SystemExit(f"The product is off by {error:.1e}, more than {args.precision} allows.")


if __name__ == "__main__":
    with this_device() as chosen:
        main(chosen)
