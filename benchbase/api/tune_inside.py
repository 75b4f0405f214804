"""`bench tune --scope`: gathering AOE's settings, and writing the result file."""

import os
import tempfile
from pathlib import Path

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
from benchbase.tuning.remembering import Effort
from benchbase.views.shapes.encoding import as_json


class InsideOptions(Struct, frozen=True):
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


class InsidePlan(Struct, frozen=True):
    """What tuning inside a model would do."""

    benchmark: str
    scope: str
    device: int
    work_path: Path | None
    search: SearchOptions


def scope_for(tuning_options: InsideOptions, benchmark: Benchmark) -> str:
    """Return the scope that the command line names, or else the suite, or else AOE_MODE."""
    if tuning_options.scope == "parameters":
        return "parameters"
    sources = {
        "--aoe-mode": tuning_options.scope or tuning_options.aoe_mode,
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


def _search_options(
    workspace: Workspace, tuning_options: InsideOptions, aoe: Aoe, scope: str
) -> SearchOptions:
    """Return the search's options. Flags win over the config file, and that over the suite."""
    keys = set(SearchOptions.model_fields)
    file = tuning_options.config_file or aoe.config_file
    given = {key: value for key in keys if (value := getattr(tuning_options, key))}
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


def _refuse_unwritable(folder: Path, *, create: bool) -> None:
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
    """Return the workspace to tune in, and the index of the device to tune on.

    The workspace has all of the machine's devices, since the result is stored for the machine.
    """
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
    if not chosen:
        return workspace, 0
    return replace(workspace, hardware=detect()), chosen[0].index


def tune_model(
    workspace: Workspace,
    benchmark: Benchmark,
    request: Request,
    tuning_options: InsideOptions,
    *,
    scope: str,
    effort: Effort,
) -> InsideTuning | InsidePlan:
    """Tune inside the benchmark's model, and write the result file."""
    aoe = benchmark.aoe or Aoe()
    options = _search_options(workspace, tuning_options, aoe, scope)
    workspace, device = _with_device(workspace, benchmark, request)
    if work_path := tuning_options.work_path or aoe.work_path:
        work_path = expanded(work_path).absolute()
        _refuse_unwritable(work_path, create=not tuning_options.dry_run)
    if tuning_options.dry_run:
        return InsidePlan(benchmark.name, scope, device, work_path, options)
    path = unused_run_path(workspace.base.runs, tuning_options.run)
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
