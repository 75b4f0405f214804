"""The one benchmark that a tuning or modelling command is about."""

from contextlib import AbstractContextManager

from benchbase.backends.choice import open_candidates
from benchbase.core.errors import BenchError, suggest
from benchbase.core.records import replace
from benchbase.engine.opening import Asked, open_workspace, request_of
from benchbase.engine.workspace import Workspace
from benchbase.experiments.bench import Bench, open_bench
from benchbase.store.base import Context
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


def the_benchmark(
    context: Context, request: Request, name: str | None, having: str | None = None
) -> tuple[Workspace, Benchmark, Request]:
    """`having` is a key that narrows the choice."""
    request = replace(request, select=[name]) if name else request
    selected = open_workspace(context, request)[1]
    named = [benchmark for benchmark in selected if benchmark.name == ",".join(request.select)]
    fitting = named or [b for b in selected if having and getattr(b, having)] or selected
    if len(fitting) > 1:
        raise BenchError(f"Name one benchmark.{suggest('', [b.name for b in fitting])}")
    [candidate], request = open_candidates(context, replace(request, only=[fitting[0].name]))
    return *candidate, request


def open_benchmark(
    context: Context, asked: Asked, names: list[str], run: str | None
) -> tuple[Benchmark, AbstractContextManager[Bench]]:
    if len(names) > 1:
        raise BenchError("Name one benchmark.")
    workspace, benchmark, request = the_benchmark(
        context, request_of(context, asked), next(iter(names), None)
    )
    return benchmark, open_bench(workspace, unused_run_path(context.base.runs, run), request)
