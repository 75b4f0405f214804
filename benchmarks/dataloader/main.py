"""Read, decode, crop and batch synthetic JPEG files on the CPUs, as fast as a DataLoader can."""

import os

import torch
from giving import give
from torchkit.images import CLASS_COLOURS, Images
from torchkit.timing import argument_parser, measure


def main() -> None:
    parser = argument_parser(__doc__, seconds=15)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int, default=min(32, len(os.sched_getaffinity(0))))
    args = parser.parse_args()
    give(sizes={"batch": args.batch_size, "workers": args.workers})

    endless = torch.utils.data.RandomSampler(Images(), replacement=True, num_samples=2**40)
    loader = torch.utils.data.DataLoader(
        Images(), args.batch_size, sampler=endless, num_workers=args.workers
    )
    batches, turn = iter(loader), max(1, args.workers)

    def one_batch_from_each_worker() -> None:
        for _ in range(turn):
            next(batches)

    measure(
        one_batch_from_each_worker,
        turn * args.batch_size,
        "images/s",
        args.seconds,
        torch.device("cpu"),
    )

    pixels, labels = next(batches)
    nearest = torch.cdist(pixels.float().mean((2, 3)), CLASS_COLOURS).argmin(1)
    if not (nearest == labels).all():
        raise SystemExit("The decoded images do not have the colours of their classes.")


if __name__ == "__main__":
    main()
