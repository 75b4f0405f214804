"""Metric records leave a process through a file of its own, which the dispatcher follows.

A file crosses torchrun, srun and containers, where descriptors do not; a slow reader never stalls
the writer; and with one writer a file, records cannot interleave.
"""

from __future__ import annotations

import contextlib
import json
import os


def open_new() -> int:
    rank = os.environ.get("RANK") or os.environ.get("PET_NODE_RANK", "0")
    name = f"{rank}.{os.urandom(6).hex()}.jsonl"
    path = os.path.join(os.environ["BENCHBASE_SPOOL"], name)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def send(record: object) -> None:
    with open(open_new(), "w") as file:
        file.write(json.dumps(record) + "\n")


class Spool:
    def __init__(self) -> None:
        public = open_new()
        os.set_inheritable(public, True)
        os.environ["DATA_FD"] = str(public)
        self._descriptors = [public]
        self._file = os.fstat(public)
        os.register_at_fork(after_in_child=self._switch_to_new_file)

    def duplicate(self) -> int:
        """Return a descriptor for a writer that may close it."""
        self._descriptors.append(os.dup(self._descriptors[0]))
        return self._descriptors[-1]

    def _switch_to_new_file(self) -> None:
        fresh = open_new()
        for descriptor in self._descriptors:
            with contextlib.suppress(OSError):  # the program closed it
                if os.path.samestat(os.fstat(descriptor), self._file):
                    os.dup2(fresh, descriptor, inheritable=os.get_inheritable(descriptor))
        self._file = os.fstat(fresh)
        os.close(fresh)
