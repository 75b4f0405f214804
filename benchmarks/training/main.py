"""Train a model on synthetic batches that are already on the device. Under torchrun, with DDP."""

import benchtune
import torch
from giving import give
from models import ARCHITECTURES
from torch.nn.parallel import DistributedDataParallel
from torchkit.device import fast_dtype, rank, ranks, sized, this_device
from torchkit.timing import argument_parser, measure

BATCHES = 2


def main(device: torch.device) -> None:
    parser = argument_parser(__doc__, seconds=30)
    parser.add_argument("--model", choices=ARCHITECTURES, required=True)
    parser.add_argument("--batch-size", type=int, help="for each rank; the default fits the device")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    args = parser.parse_args()
    architecture, dtype = ARCHITECTURES[args.model], fast_dtype(device)
    size = args.batch_size or sized(device, architecture.cpu_batch, architecture.gpu_batch)
    give(sizes={"batch": size, "precision": str(dtype).removeprefix("torch."), "ranks": ranks()})

    torch.backends.cudnn.benchmark = True
    batches = [
        {name: tensor.to(device) for name, tensor in architecture.batch(size, number).items()}
        for number in range(rank() * BATCHES, (rank() + 1) * BATCHES)
    ]
    model = architecture.build().to(device).train()
    if torch.distributed.is_initialized():
        model = DistributedDataParallel(model)
    model = benchtune.tuned(model, batches[0], autocast=dtype)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.learning_rate, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    losses: list[torch.Tensor] = []

    def step() -> None:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            loss = model(**batches[len(losses) % BATCHES]).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        losses.append(loss.detach())

    def give_loss() -> None:
        give(loss=losses[-1].item())

    measure(step, size * ranks(), architecture.units, args.seconds, device, give_loss)

    history = torch.stack(losses)
    first, last = history[:BATCHES].mean(), history[-BATCHES:].mean()
    if not (history.isfinite().all() and last < 0.99 * first):
        raise SystemExit(f"The loss went from {first:.3f} to {last:.3f}: the model did not learn.")


if __name__ == "__main__":
    with this_device() as chosen:
        main(chosen)
