"""Carrying a suite to a machine without a network."""

import os
from pathlib import Path

from benchbase.api.upkeep import runs_on_slurm
from benchbase.bundles.packing import pack
from benchbase.bundles.unpacking import unpack
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import Struct, replace
from benchbase.engine.opening import open_workspace, request_of
from benchbase.engine.prepare import Preparation
from benchbase.engine.setup import Setup, set_up_all
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.store.bundle import SUITE
from benchbase.store.request import Request, RunOptions


class PackedBundle(Struct, frozen=True):
    path: Path
    size_bytes: int
    benchmarks: int


class InstalledBundle(Struct, frozen=True):
    benchmarks: int
    suite_to_name: str | None  # its suite, where a variable makes another one the default


def bundle(context: Context, options: RunOptions, output: Path) -> PackedBundle:
    """Set the selected benchmarks up, and pack them into `output`."""
    request = request_of(context, options)
    if request.use_current_env:
        raise BenchError(
            "A bundle holds the suite's own environments. Leave out --use-current-env."
        )
    if output.is_dir() or not os.access(output.absolute().parent, os.W_OK):
        raise BenchError(f"Cannot write the file {output}. Choose another --output.")
    if request.variant in ("cpu", "cuda", "cuda12", "rocm"):
        # The variant tells the devices of the machine that the bundle is for.
        request = replace(request, arch=request.variant.removesuffix("12"))
    workspace, selected = open_workspace(context, request)
    context.base.create(context.progress)
    if set_up_all([Candidate(workspace, benchmark) for benchmark in selected]):
        raise PhaseError("Nothing was packed, since the suite cannot be set up.")
    pack(workspace, selected, output)
    return PackedBundle(output, output.stat().st_size, len(selected))


def check_bundle(context: Context, options: RunOptions, file: Path) -> None:
    """Raise an error unless the bundle is whole and fits this machine."""
    _refuse_changes(options)
    unpack(context, file, dry_run=True)


def install_bundle(context: Context, options: RunOptions, file: Path) -> InstalledBundle:
    """Set the base up from a bundle, whose suite becomes the base's default."""
    _refuse_changes(options)
    # A queued job holds no lock, and would measure this bundle's code and data under its own name.
    if queued := runs_on_slurm(context):
        raise BenchError(
            f"The run {queued[0]} is still on Slurm and needs this base's code and data. "
            f"Wait for it, stop it with `bench cancel {queued[0]}`, or choose another --base."
        )
    unpack(context, file, dry_run=False)
    suite = str(context.base.root / SUITE)
    request = Request(config=suite, select=options.select or [], exclude=options.exclude or [])
    workspace, selected = open_workspace(context, request)
    setup = Setup(workspace, redo_install=True)
    for benchmark in selected:
        if not benchmark.definition:
            continue
        with setup.ready(benchmark, prepare=False) as ready:
            Preparation(
                workspace, benchmark, ready.code, ready.software.packages, ready.build
            ).adopt()
    is_the_default = request_of(context, RunOptions()).config == os.path.realpath(suite)
    return InstalledBundle(len(selected), suite_to_name=None if is_the_default else suite)


def _refuse_changes(options: RunOptions) -> None:
    changes = {
        "--override": options.override,
        "--use-current-env": options.use_current_env,
        "--variant": options.variant,
    }
    for flag, value in changes.items():
        if value is not None:
            raise BenchError(f"A bundle is installed as it was made. Leave out {flag}.")
