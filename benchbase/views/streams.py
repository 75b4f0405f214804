"""Standard output and standard error, with a mask in front of each."""

import os
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from benchbase.core.secrets import Secrets


class _Masked:
    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        self.unmasked, self._secrets = stream, secrets

    def write(self, text: str) -> int:
        self.unmasked.write(self._secrets.without_words().hide(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unmasked, name)


def mask_standard_streams(words: Sequence[str]) -> Secrets:
    """Mask all that this process prints from now on, also the traceback of a crash.

    Return the command's secrets, which begin as those of its words and of its environment.
    """
    secrets = Secrets()
    secrets.learn(os.environ)
    secrets.learn_words(words)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            setattr(sys, name, _Masked(getattr(stream, "unmasked", stream), secrets))
    return secrets
