"""Carrying a suite to a machine without a network."""

import os
import shlex
from pathlib import Path

from benchbase.api.upkeep import runs_on_slurm
from benchbase.bundles.packing import pack
from benchbase.bundles.unpacking import unpack
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.records import replace
from benchbase.core.text import counted
from benchbase.engine.opening import Asked, open_workspace, request_of
from benchbase.engine.prepare import Preparation
from benchbase.engine.setup import Setup, set_up_all
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.store.bundle import OWN_WHEELS, SUITE
from benchbase.store.request import Request


def bundle(context: Context, asked: Asked, output: Path) -> str:
    """Returns what to do with it."""
    request = request_of(context, asked)
    if request.use_current_env:
        raise BenchError(
            "A bundle holds the suite's own environments. Leave out --use-current-env."
        )
    if output.is_dir() or not os.access(output.absolute().parent, os.W_OK):
        raise BenchError(f"Cannot write the file {output}. Choose another --output.")
    if request.variant in ("cpu", "cuda", "cuda12", "rocm"):  # that machine's, whatever this has
        request = replace(request, arch=request.variant.removesuffix("12"))
    workspace, selected = open_workspace(context, request)
    context.base.create(context.progress)
    if set_up_all([Candidate(workspace, benchmark) for benchmark in selected]):
        raise PhaseError("Nothing was packed, since the suite cannot be set up.")
    pack(workspace, selected, output)
    name, size = shlex.quote(output.name), f"{output.stat().st_size / 1e6:,.0f} MB"
    return (
        f"Wrote {output} ({size}), with {counted(len(selected), 'benchmark')}. On the other machine:\n"
        f"  tar xf {name} {OWN_WHEELS} && sh {OWN_WHEELS}/install.sh tools\n"
        f"  tools/bin/bench install --from {name}"
    )


def install_from(context: Context, asked: Asked, file: Path, dry_run: bool) -> str:
    """The bundle's suite becomes the base's default. Returns what was done."""
    if unusable := asked.keys() & {"variant", "override", "use_current_env"}:
        flag = min(unusable).replace("_", "-")
        raise BenchError(f"A bundle is installed as it was made. Leave out --{flag}.")
    # A queued job holds no lock, and would measure this bundle's code and data under its own name.
    if not dry_run and (queued := runs_on_slurm(context)):
        raise BenchError(
            f"The run {queued[0]} is still on Slurm and needs this base's code and data. "
            f"Wait for it, stop it with `bench cancel {queued[0]}`, or choose another --base."
        )
    unpack(context, file, dry_run)
    if dry_run:
        return f"{file} is whole, and fits this machine."
    suite = str(context.base.root / SUITE)
    request = Request(suite, asked.get("select", []), asked.get("exclude", []))
    workspace, selected = open_workspace(context, request)
    setup = Setup(workspace, redo_install=True)
    for benchmark in (benchmark for benchmark in selected if benchmark.definition):
        with setup.ready(benchmark, prepare=False) as ready:
            Preparation(
                workspace, benchmark, ready.code, ready.software.packages, ready.build
            ).adopt()
    is_overridden = request_of(context, {}).config != os.path.realpath(suite)
    words = ["bench", "run", *(["--config", suite] if is_overridden else []), *context.base.option]
    return f"Installed {counted(len(selected), 'benchmark')}. To run: {shlex.join(words)}"
