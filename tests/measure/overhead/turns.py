"""Imported first by a training script, it makes each timed window wait for its turn.

A turn lasts until the next window asks for one, so it includes the giving of metrics.
"""

import json
import os
import resource
import socket
import time
from collections.abc import Callable

import torch
from torchkit import timing

_referee = socket.socket(socket.AF_UNIX)
_referee.connect(os.environ["REFEREE"])
_timed = timing.timed
_began, _faults, _steps = 0.0, 0, 0


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _timed_in_turn(step: Callable[[], object], count: int, device: torch.device) -> float:
    global _began, _faults, _steps
    turn = [_steps, time.perf_counter() - _began, _page_faults() - _faults]
    _referee.sendall(json.dumps(turn).encode() + b"\n")
    if not _referee.recv(1):
        raise SystemExit
    _began, _faults, _steps = time.perf_counter(), _page_faults(), count
    return _timed(step, count, device)


timing.timed = _timed_in_turn
