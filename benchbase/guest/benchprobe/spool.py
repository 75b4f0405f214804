"""Metric records leave a process through a file of its own, which the dispatcher follows.

A file crosses torchrun, srun and containers, where descriptors do not; a slow reader never stalls
the writer; and with one writer a file, records cannot interleave.
"""

from __future__ import annotations

import contextlib
import os


def _open_new() -> int:
    name = "{}.{}.jsonl".format(os.environ.get("RANK", "0"), os.urandom(6).hex())
    path = os.path.join(os.environ["BENCHBASE_SPOOL"], name)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


class Spool:
    def __init__(self) -> None:
        public = _open_new()
        os.set_inheritable(public, True)
        os.environ["DATA_FD"] = str(public)
        self._descriptors = [public]
        self._file = os.fstat(public)
        os.register_at_fork(after_in_child=self._switch_to_new_file)

    def duplicate(self) -> int:
        """A descriptor for a writer that may close it."""
        self._descriptors.append(os.dup(self._descriptors[0]))
        return self._descriptors[-1]

    def _switch_to_new_file(self) -> None:
        fresh = _open_new()
        for descriptor in self._descriptors:
            with contextlib.suppress(OSError):  # the program closed it
                if os.path.samestat(os.fstat(descriptor), self._file):
                    os.dup2(fresh, descriptor, inheritable=os.get_inheritable(descriptor))
        self._file = os.fstat(fresh)
        os.close(fresh)
