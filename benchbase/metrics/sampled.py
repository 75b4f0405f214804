"""The samples of py-spy, joined into one file for speedscope and cut to the measured time."""

import bisect
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchbase.core.records import Struct
from benchbase.metrics.tally import Tally
from benchbase.metrics.values import JobValues

_FEWEST_SAMPLES = 20
_LIBRARIES = (r".*/(site|dist)-packages", r".*/lib(64)?/python[\d.]+")
_LAUNCHER = re.compile(r"<frozen runpy>|runpy\.py|(.*/)?(benchprobe|voir)/.*")
_OUR_PARENT = "benchprobe/sampling.py"
# Where the standard library waits for another thread or process.
_WAITS = re.compile(
    r"(threading|selectors|subprocess|queue|socket|concurrent/.*|multiprocessing/.*)\.py"
)
_WAITING = re.compile(
    r"wait|join|select|poll|accept|recv|_worker|get$|acquire|__enter__|communicate|main$"
)
Window = tuple[float, float]


class SourceLine(NamedTuple):
    name: str
    file: str
    line: int | None


Stack = tuple[SourceLine, ...]


class _Frame(Struct):
    name: str
    file: str | None = None
    line: int | None = None


class _Shared(Struct):
    frames: list[_Frame]


class _Thread(Struct):
    name: str
    samples: list[tuple[int, ...]]


class _File(Struct):
    shared: _Shared
    profiles: list[_Thread]


class Sampled(NamedTuple):
    """The samples of one rank, with all its processes."""

    threads: dict[str, list[Stack]]
    interval_s: float
    times: list[float]  # of each round of sampling


def read_sampled(content: bytes, began: float, ended: float, roots: Iterable[Path]) -> Sampled:
    """Read py-spy's file. Source files are named from their roots, which differ between runs."""
    file = msgspec.json.decode(content, type=_File)
    lines = _source_lines(file.shared.frames, roots)
    threads = {}
    times: list[float] = []
    known: dict[tuple[int, ...], Stack] = {}
    for thread in file.profiles:
        for sample in set(thread.samples) - known.keys():
            known[sample] = tuple(line for frame in sample if (line := lines[frame]))
        stacks = [known[sample] for sample in thread.samples]
        if any(line.file.endswith(_OUR_PARENT) for stack in set(stacks) for line in stack):
            times = max(times, _clock_readings(stacks, began), key=len)
        else:
            threads[thread.name] = stacks
    count = max(len(times), *map(len, threads.values()), 1)
    return Sampled(threads, (ended - began) / count, [began] * (count - len(times)) + times)


def _source_lines(frames: list[_Frame], roots: Iterable[Path]) -> list[SourceLine | None]:
    """Return each frame's line. One without a file stands for a process, and gets None."""
    folders = {str(folder) for root in roots for folder in (root, root.resolve())}
    longest_first = sorted(folders, key=len, reverse=True)
    any_root = "|".join([*_LIBRARIES, *map(re.escape, longest_first)])
    above = re.compile(rf"^({any_root})/(\./)?(src/)?")
    lines: list[SourceLine | None] = []
    for frame in frames:
        if frame.file:
            function = frame.name.rpartition("<locals>.")[2]
            lines.append(SourceLine(function, above.sub("", frame.file), frame.line))
        else:
            lines.append(None)
    return lines


def _clock_readings(stacks: Iterable[Stack], began: float) -> list[float]:
    """Return the time of each sample of our parent process, which sleeps in files named after it."""
    times = []
    for stack in stacks:
        if stack and (reading := re.fullmatch(r"<at ([\d.]+)>", stack[-1].file)):
            began = max(began, float(reading[1]))
        times.append(began)
    return times


def measured_window(tally: Tally, values: JobValues) -> Window | None:
    """Return the time from the end of a job's warm-up to its last rate, if its rates tell that."""
    stream = tally.main_stream()
    if values.headline != "rate" or not stream:
        return None
    series = tally.rates[stream]
    first = min(values.warmup_samples // series.width, len(series.times) - 1)
    start = series.times[first]
    end = series.times[-1]
    if not math.isnan(timed_s := sum(series.seconds[first:])):
        start -= series.seconds[first]
    is_shorter_than_its_steps = end - start < timed_s / 2  # false if their times are NaN
    return (start, end) if start < end and not is_shorter_than_its_steps else None


def while_measuring(
    sampled: Sampled, window: Window | None, with_imports: bool
) -> tuple[Counter[Stack], int]:
    """Return how often each stack was seen, and in how many rounds of sampling."""
    threads, rounds = _measured_stacks(sampled, window, with_imports)
    seen_by_thread = [Counter(filter(None, map(_without_launcher, stacks))) for stacks in threads]
    working: Counter[Stack] = Counter()
    busy_threads = []
    for seen in seen_by_thread:
        at_work = {stack: count for stack, count in seen.items() if not _waits(stack[-1])}
        working.update(at_work)
        if at_work:
            busy_threads.append(seen)
    # Waiting for another thread is that one's time again. Where there is none, it is all that shows.
    return (busy_threads[0] if len(busy_threads) == 1 else working), rounds


def _measured_stacks(
    sampled: Sampled, window: Window | None, with_imports: bool
) -> tuple[list[list[Stack]], int]:
    """Return each thread's stacks within the window, and the number of rounds that it lasted.

    A thread's samples have no times, so one that outlasts the window is taken to end with the job.
    Without a window that is long enough, only the start-up is left out.
    """
    threads = list(sampled.threads.values())
    if window:
        start, end = window
        since_start = len(sampled.times) - bisect.bisect(sampled.times, start)
        since_end = len(sampled.times) - bisect.bisect(sampled.times, end)
        rounds = since_start - since_end

        def cut(stacks: list[Stack]) -> list[Stack]:
            if len(stacks) <= rounds:
                return stacks
            return stacks[max(0, len(stacks) - since_start) : len(stacks) - since_end]

        if rounds >= _FEWEST_SAMPLES:
            return list(map(cut, threads)), rounds
    if not with_imports:
        threads = [list(itertools.filterfalse(_is_start_up, stacks)) for stacks in threads]
    return threads, max(map(len, threads), default=0)


def _is_start_up(stack: Stack) -> bool:
    return not _without_launcher(stack) or any(line.name == "_find_and_load" for line in stack)


def _without_launcher(stack: Stack) -> Stack:
    return tuple(itertools.dropwhile(lambda line: _LAUNCHER.fullmatch(line.file), stack))


def _waits(line: SourceLine) -> bool:
    return bool(_WAITS.fullmatch(line.file) and _WAITING.search(line.name))


def as_speedscope(title: str, ranks: dict[str, Sampled]) -> dict[str, Any]:
    frames: dict[SourceLine, int] = {}
    profiles = []
    for rank, sampled in ranks.items():
        for name, stacks in sorted(sampled.threads.items(), key=lambda item: -len(item[1])):
            runs = [(stack, len(list(same))) for stack, same in itertools.groupby(stacks)]
            profile: dict[str, Any] = {
                "type": "sampled",
                "name": f"{rank}: {name}",
                "unit": "seconds",
            }
            profile["samples"] = [
                [frames.setdefault(line, len(frames)) for line in stack] for stack, _ in runs
            ]
            profile["weights"] = [round(count * sampled.interval_s, 6) for _, count in runs]
            profiles.append({**profile, "startValue": 0, "endValue": sum(profile["weights"])})
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": title,
        "shared": {"frames": [line._asdict() for line in frames]},
        "profiles": profiles,
    }
