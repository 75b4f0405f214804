"""All-reduce between the ranks: bus bandwidth by message size. The largest is the headline.

Bus bandwidth is bytes / time x 2(n - 1)/n, which is what each link carries whatever n is.
"""

import functools
import math

import torch
import torch.distributed as dist
from giving import give
from torchkit.device import rank, ranks, sized, skip, this_device
from torchkit.timing import argument_parser, measure, timed, warm_up


def bus_gigabytes(message: torch.Tensor) -> float:
    return message.nbytes * 2 * (ranks() - 1) / ranks() / 1e9


def main(device: torch.device) -> None:
    parser = argument_parser(__doc__, seconds=5)
    parser.add_argument("--mebibytes", type=int, default=sized(device, cpu=64, gpu=1024))
    args = parser.parse_args()
    if ranks() < 2:
        skip("all-reduce needs two devices")
    give(sizes={"mebibytes": args.mebibytes, "ranks": ranks()})

    largest = torch.zeros(args.mebibytes * 2**18, device=device)  # zeros stay finite when summed
    for kibibytes in (4**power for power in range(1, 11) if 4**power < args.mebibytes * 1024):
        message = largest[: kibibytes * 256]
        step = functools.partial(dist.all_reduce, message)
        count = math.ceil(0.5 / warm_up(step, device))
        bandwidth = count * bus_gigabytes(message) / timed(step, count, device)
        give(**{f"bandwidth_{kibibytes}KiB": bandwidth}, units="GB/s")
    measure(lambda: dist.all_reduce(largest), bus_gigabytes(largest), "GB/s", args.seconds, device)

    dist.all_reduce(largest.fill_(rank() + 1))
    if not (largest == ranks() * (ranks() + 1) / 2).all():
        raise SystemExit("The sums are wrong.")


if __name__ == "__main__":
    with this_device() as chosen:
        main(chosen)
