"""Start voir so that the script sees what it would see under plain Python."""

from __future__ import annotations

import json
import os
import resource
import sys
from typing import Any, Iterator

from benchprobe.spool import Spool


def run_under_voir(words: list[str]) -> None:
    settings = {}
    if words[0] == "--settings":
        settings = json.loads(words[1])
        words = words[2:]
    target = words[:2] if words[0] == "-m" else [os.path.abspath(words[0])]
    script = os.path.abspath(target[-1])
    arguments = words[len(target) :]

    # A benchmark's own yaml.py or rich.py must not stand in for what voir imports.
    folder = os.getcwd()
    sys.path[:] = [path for path in sys.path if path not in ("", folder)]
    from voir.cli import collect_contrib_instruments, collect_instruments
    from voir.overseer import Overseer

    from benchprobe.instruments import default_instrument

    sys.path[:0] = dict.fromkeys([os.path.dirname(script), folder])

    def hand_over_arguments(overseer: Any) -> Iterator[Any]:
        # voir never sees them: it would take a --config among them for its own, and it runs
        # the top of the script before it sets sys.argv.
        yield overseer.phases.parse_args(priority=1)
        overseer.options.ARGV = arguments
        if overseer.options.MODULE:
            overseer.options.MODULE = [target[1], *arguments]
        sys.argv = [script, *arguments]

    spool = Spool()
    if voirfiles := _voirfiles(folder):
        instruments = collect_instruments(voirfiles)
    else:
        instruments = [default_instrument(settings.get("options") or {})]
    if traces := os.environ.get("BENCHBASE_TRACES"):
        from benchprobe.operators import trace_operators

        instruments = [*instruments, trace_operators(traces)]
    overseer = Overseer(
        instruments=[
            hand_over_arguments,
            _report_usage,
            *instruments,
            *collect_contrib_instruments(),
        ],
        logfile=spool.duplicate(),
    )
    if voirfiles and settings:
        overseer.argparser.merge_base_config(settings)
    sys.excepthook = _print_without_launcher
    overseer(target)


def _report_usage(overseer: Any) -> Iterator[Any]:
    """Log the CPU time and memory, since under srun or Docker the dispatcher sees only a client."""
    yield overseer.phases.finalize
    process = resource.getrusage(resource.RUSAGE_SELF)
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage = {
        "cpu_time": process.ru_utime + process.ru_stime + children.ru_utime + children.ru_stime,
        "peak_memory": 1024 * max(process.ru_maxrss, children.ru_maxrss),
    }
    overseer.log({"$event": "usage", "$data": usage})


def _voirfiles(folder: str) -> list[str]:
    """Return the benchmark's own voirfiles, and none that lies in a folder above the base."""
    code = os.path.realpath(os.environ.get("BENCHBASE_DIR_CODE", folder))
    places = [folder, code] if folder.startswith(f"{code}/") else [folder]
    paths = [os.path.join(place, "voirfile.py") for place in places]
    return [path for path in paths if os.path.exists(path)]


def _print_without_launcher(kind: Any, error: BaseException, trace: Any) -> None:
    frames = trace
    while frames and frames.tb_frame.f_globals.get("__package__") in ("", "benchprobe", "voir"):
        frames = frames.tb_next
    sys.__excepthook__(kind, error.with_traceback(frames or trace), frames or trace)
