"""Queues a step's work and then loads the next batch, while the GPU is still busy with it."""

import time

import torch
import voir
from giving import give

device = "cuda" if torch.cuda.is_available() else "cpu"
side = 8192 if device == "cuda" else 512
matrix = torch.randn(side, side, device=device)


def step():
    for _ in range(3):
        matrix @ matrix


def seconds_of_a_step():
    getattr(torch, device).synchronize()
    began = time.perf_counter()
    for _ in range(5):
        step()
    getattr(torch, device).synchronize()
    return (time.perf_counter() - began) / 5


def batches(loading_s):
    for _ in range(50):
        time.sleep(loading_s)
        yield [0]


step()
step_s = seconds_of_a_step()
loader = batches(0.9 * step_s)
for _ in voir.iterate("train", loader, report_batch=True, batch_size=1, ignore_loading=True):
    step()
give(alone=1 / step_s, units="items/s")
