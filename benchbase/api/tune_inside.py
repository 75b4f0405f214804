"""`bench tune --scope`: gathering AOE's settings, and writing the result file."""

import os
import tempfile
from pathlib import Path
from typing import Any

from benchbase.backends.choice import backend_of
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.records import Struct, replace
from benchbase.core.users import expanded
from benchbase.engine.workspace import Workspace
from benchbase.experiments.bench import open_bench
from benchbase.hardware.inventory import detect
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.aoe import Aoe, SearchOptions, checked_options, read_config_file, scope_of
from benchbase.suite.model import Benchmark
from benchbase.tuning.inside import InsideTuning, tune_inside
from benchbase.tuning.remembering import Effort, Intent
from benchbase.views.shapes.encoding import as_json


class InsideFlags(Struct, frozen=True):
    run: str | None
    dry_run: bool
    scope: str | None
    aoe_mode: str | None
    work_path: Path | None
    config_file: Path | None
    tune_ops_name: list[str] | None
    tune_ops_type: list[str] | None
    feature: list[str] | None
    tune_optimization_level: str | None


def scope_for(flags: InsideFlags, benchmark: Benchmark) -> str:
    """The command line, then the suite, then AOE_MODE."""
    if flags.scope == "parameters":
        return "parameters"
    sources = {
        "--aoe-mode": flags.scope or flags.aoe_mode,
        "aoe.mode": benchmark.aoe and benchmark.aoe.mode,
        "AOE_MODE": os.environ.get("AOE_MODE"),
    }
    for source, mode in sources.items():
        try:
            if mode:
                return scope_of(mode)
        except ValueError as error:
            raise BenchError(f"{source} {error}.") from None
    return "parameters"


def _options(workspace: Workspace, flags: InsideFlags, aoe: Aoe, scope: str) -> SearchOptions:
    """Flags win over the config file, and that over the suite's keys."""
    keys = set(SearchOptions.model_fields)
    file = flags.config_file or aoe.config_file
    given = {key: value for key in keys if (value := getattr(flags, key))}
    options = SearchOptions(
        **aoe.model_dump(include=keys)
        | (read_config_file(file) if file else {})
        | checked_options(given, "The command line")
    )
    if scope != "operator" and options.feature:
        raise BenchError(
            f"The feature {options.feature[0]} works only in mode 2 (operator), and this is "
            f"{scope} mode. Remove it from {file or 'the settings'}, or use --aoe-mode 2."
        )
    if scope != "operator" and (options.tune_ops_name or options.tune_ops_type):
        workspace.progress.warn("tune_ops_name and tune_ops_type count only in mode 2 (operator).")
    return options


def _refuse_unwritable(folder: Path, create: bool) -> None:
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise BenchError(
            f"Cannot write to the work_path {folder}: {error.strerror}. Choose another folder."
        ) from None


def _with_device(
    workspace: Workspace, benchmark: Benchmark, request: Request
) -> tuple[Workspace, int]:
    """The machine stays whole, since the result is stored for it. Also the device's position."""
    if not backend_of(request).is_this_machine or benchmark.torchrun:
        return workspace, 0
    wanted = request.device or [os.environ.get("ASCEND_DEVICE_ID", "").strip() or "0"]
    try:
        chosen = detect(wanted).machine.devices
    except BenchError as error:
        source = "--device" if request.device else "ASCEND_DEVICE_ID"
        raise BenchError(str(error).replace("--device", source)) from None
    if len(chosen) > 1:
        raise BenchError("A model is tuned on one device. Give one --device.")
    return (replace(workspace, hardware=detect()), chosen[0].index) if chosen else (workspace, 0)


def tune_model(
    workspace: Workspace,
    benchmark: Benchmark,
    request: Request,
    flags: InsideFlags,
    scope: str,
    effort: Effort,
) -> InsideTuning | Intent:
    aoe = benchmark.aoe or Aoe()
    options = _options(workspace, flags, aoe, scope)
    workspace, device = _with_device(workspace, benchmark, request)
    if work_path := flags.work_path or aoe.work_path:
        work_path = expanded(work_path).absolute()
        _refuse_unwritable(work_path, create=not flags.dry_run)
    if flags.dry_run:
        plan: dict[str, Any] = {"benchmark": benchmark.name, "scope": scope, "device": device}
        plan |= {"work_path": work_path and str(work_path), **options.model_dump()}
        return Intent(f"Would tune {benchmark.name} in {scope} mode on device {device}.", plan)
    path = unused_run_path(workspace.base.runs, flags.run)
    with open_bench(workspace, path, request) as bench:
        bench.first_device = device
        tuning = tune_inside(bench, benchmark, scope, options, effort)
    file = (work_path or path) / f"aoe_result.{benchmark.name}.{scope}.{path.name}.json"
    hidden: InsideTuning = workspace.secrets.hide(
        replace(tuning, run=path.name, result_file=str(file))
    )
    for target in {file, path / file.name}:
        replace_file(target, as_json(hidden))
    workspace.progress.note(f"Wrote {file}")
    return hidden
