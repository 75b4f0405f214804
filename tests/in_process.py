"""Calls `main()` in the test's own process, and undoes all that a command does to a process."""

import gc
import io
import os
import signal
import sys
import time
from types import SimpleNamespace
from unittest import mock

from benchbase.cli.main import main
from benchbase.core import caches

CAUGHT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def call_main(words, folder, environment):
    """Return the exit status as `returncode`, and what the command printed as `out` and `err`."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8") for _ in range(2))
    handlers = {number: signal.getsignal(number) for number in CAUGHT_SIGNALS}
    thresholds, earlier_folder = gc.get_threshold(), os.getcwd()
    try:
        with (
            mock.patch.dict(os.environ, environment, clear=True),
            mock.patch.multiple(sys, stdout=out, stderr=err),
        ):
            os.chdir(folder)
            time.tzset()
            caches.forget()
            status = main(words)
    except SystemExit as leaving:  # as argparse does
        status = leaving.code
    finally:
        os.chdir(earlier_folder)
        time.tzset()
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return SimpleNamespace(returncode=status, out=text_of(out), err=text_of(err))


def text_of(stream):
    stream.seek(0)
    return stream.read()
