"""Runs that have no manifest, as milabench writes them: each file's first events say what it is."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchbase.core.machine import Device, Machine
from benchbase.core.secrets import Secrets
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.verdicts import Status
from benchbase.store.events import parse_events
from benchbase.store.manifest import CodeRecord, State
from benchbase.store.runs import StoredBenchmark, StoredJob, StoredRun

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def data_files(path: Path) -> list[Path]:
    """Return the .data files of a run's jobs, without those of its install and preparation."""

    def is_of_a_job(file: Path) -> bool:
        folders = file.relative_to(path).parts[:-1]
        return not any(name.startswith(("install", "prepare", "work")) for name in folders)

    return [file for file in sorted(path.rglob("*.data")) if file.is_file() and is_of_a_job(file)]


def open_without_manifest(path: Path, files: list[Path]) -> StoredRun:
    benchmarks: dict[str, StoredBenchmark] = {}
    jobs = []
    start_times = []
    machine = Machine()
    for file in files:
        head = _head(file)
        config, meta, start = (head.get(kind, {}) for kind in ("config", "meta", "start"))
        name = str(config.get("name") or re.sub(r"(\.[RD]?\d+)*$", "", file.stem))
        if name not in benchmarks or not benchmarks[name].entry:
            benchmarks[name] = _benchmark(config, meta, start)
        if not machine.cpu:
            with suppress(*_MALFORMED):
                machine = _machine(meta)
        if isinstance(start.get("time"), int | float):
            start_times.append(start["time"])
        jobs.append(_job(path, file, name, config, machine.host))
    return StoredRun(
        name=path.name,
        path=path,
        state=State.UNKNOWN,
        started=min(start_times, default=None),
        machine=machine,
        benchmarks=benchmarks,
        jobs=jobs,
    )


def _job(run: Path, file: Path, benchmark: str, config: dict[str, Any], host: str) -> StoredJob:
    tag = config["tag"] if isinstance(config.get("tag"), list) else []
    repeats = [word[1:] for word in map(str, tag[1:]) if re.fullmatch(r"R\d+", word)]
    device: Any = config.get("device")
    if str(device).isdecimal():
        device = int(device)
    elif device:
        device = str(device)
    return StoredJob(
        Status.PENDING,  # only its events can tell
        id=str(file.relative_to(run).with_suffix("")),
        benchmark=benchmark,
        repeat=int(repeats[0]) if repeats else config.get("repeat", 0),
        data=file,
        device=device,
        host=host,
        is_worker="nolog" in tag,
    )


def _head(file: Path) -> dict[str, dict[str, Any]]:
    """Return the data of a file's first events by their kind, with secrets masked."""
    with suppress(OSError), file.open("rb") as stream:
        lines = [stream.readline(2**20) for _ in range(4)]
        batches = parse_events(lines, str(file), warn=lambda _: None)  # the full read warns
        events = [event for batch in batches for event in batch]
        head = {event.event: event.data for event in events if isinstance(event.data, dict)}
        secrets = Secrets()
        secrets.learn(head)  # milabench masks nothing
        return dict(secrets.hide(head, keep=["meta"]))
    return {}


def _benchmark(
    config: dict[str, Any], meta: dict[str, Any], start: dict[str, Any]
) -> StoredBenchmark:
    benchmark = StoredBenchmark(StoredEntry(config), _arguments(config, start))
    with suppress(*_MALFORMED):
        benchmark.code = CodeRecord(commit=str(meta["milabench"]["commit"]))
    with suppress(*_MALFORMED):
        benchmark.packages = {"torch": str(meta["pytorch"]["torch"])}
    return benchmark


def _arguments(config: dict[str, Any], start: dict[str, Any]) -> list[str]:
    argv = config.get("argv") or []
    items = [word for pair in argv.items() for word in pair] if isinstance(argv, dict) else argv
    arguments = [word if isinstance(word, str) else json.dumps(word) for word in items]
    with suppress(*_MALFORMED):
        # The sizer chooses a batch size at launch, which only the command shows.
        command = [str(word) for word in start["command"]]
        for position, word in enumerate(arguments):
            if word.startswith("auto") and position and arguments[position - 1] in command[:-1]:
                arguments[position] = command[command.index(arguments[position - 1]) + 1]
            elif "=auto" in word:
                prefix = word.partition("=")[0] + "="
                given = (launched for launched in command if launched.startswith(prefix))
                arguments[position] = next(given, word)
    return arguments


def _machine(meta: dict[str, Any]) -> Machine:
    accelerators, system = meta.get("accelerators") or {}, meta["os"]
    devices = tuple(
        Device(index, "", gpu["product"], int(gpu["memory"]["total"] * 2**20), str(key))
        for index, (key, gpu) in enumerate((accelerators.get("gpus") or {}).items())
    )
    return Machine(
        host=system["nodename"],
        cpu=meta["cpu"]["brand"],
        cpu_count=meta["cpu"]["count"],
        system=f"{system['sysname']} {system['release']} {system['machine']}",
        arch=accelerators.get("arch") or "cpu",
        driver=(accelerators.get("system") or {}).get("DRIVER_VERSION"),
        devices=devices,
    )


def meta_event_data(machine: Machine, now: float) -> dict[str, Any]:
    """Return the machine as milabench's reader expects it at the top of each .data file."""
    sysname, release, processor = machine.system.split()
    gpus = {
        str(device.index): {
            "device": device.index,
            "product": device.name,
            "memory": {"total": (device.memory_bytes or 0) / 2**20},
        }
        for device in machine.devices
    }
    return {
        "cpu": {"count": machine.cpu_count, "brand": machine.cpu},
        "os": {
            "sysname": sysname,
            "nodename": machine.host,
            "release": release,
            "machine": processor,
        },
        "accelerators": {
            "arch": machine.arch,
            "gpus": gpus,
            "system": {"DRIVER_VERSION": machine.driver},
        },
        "date": now,
    }
