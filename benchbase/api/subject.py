"""The one benchmark that a tuning or modelling command is about."""

from contextlib import AbstractContextManager

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, suggest
from benchbase.core.records import replace
from benchbase.engine.opening import open_workspace, request_of
from benchbase.engine.workspace import Workspace
from benchbase.experiments.bench import Bench, open_bench
from benchbase.store.base import Context
from benchbase.store.request import Request, RunOptions
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


def the_benchmark(
    context: Context, request: Request, name: str | None, with_key: str | None = None
) -> tuple[Workspace, Benchmark, Request]:
    """Return the one benchmark that is meant, with its workspace and a request for it alone.

    Among several selected ones, those whose entries have `with_key` are preferred.
    """
    if name:
        request = replace(request, select=[name])
    _, selected = open_workspace(context, request)
    fitting = [benchmark for benchmark in selected if benchmark.name == ",".join(request.select)]
    if not fitting and with_key:
        fitting = [benchmark for benchmark in selected if getattr(benchmark, with_key)]
    names = [benchmark.name for benchmark in fitting or selected]
    if len(names) > 1:
        raise BenchError(f"Name one benchmark.{suggest('', names)}")
    [candidate], request = open_candidates(context, replace(request, only=names))
    return candidate.workspace, candidate.benchmark, request


def open_benchmark(
    context: Context, options: RunOptions, names: list[str], run_name: str | None
) -> tuple[Benchmark, AbstractContextManager[Bench]]:
    """Return the one benchmark that is meant, and a bench that measures it once it is entered."""
    if len(names) > 1:
        raise BenchError("Name one benchmark.")
    name = names[0] if names else None
    workspace, benchmark, request = the_benchmark(context, request_of(context, options), name)
    return benchmark, open_bench(workspace, unused_run_path(context.base.runs, run_name), request)
