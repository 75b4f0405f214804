"""Launchers. Each wraps a command line in another, from the inside out."""

from benchbase.planning.trials import Slot

_CPU_RANKS = 2


def rank_count(slot: Slot) -> int:
    return len(slot.devices) or _CPU_RANKS


def torchrun(argv: list[str], python: str, ranks: int) -> list[str]:
    # --standalone picks a free port. `--` keeps torchrun from reading the script's options.
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [python, "-m", "torch.distributed.run", *options, "--no-python", "--", *argv]
