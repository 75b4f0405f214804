"""The one benchmark that a tuning or modelling command is about."""

from argparse import Namespace
from contextlib import AbstractContextManager
from dataclasses import replace

from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.running import for_the_cluster
from benchbase.core.errors import BenchError, suggest
from benchbase.engine.workspace import Workspace
from benchbase.experiments.bench import Bench, open_bench
from benchbase.store.request import Request
from benchbase.store.writer import unused_run_path
from benchbase.suite.model import Benchmark


def the_benchmark(
    arguments: Namespace, request: Request, having: str | None = None
) -> tuple[Workspace, Benchmark, Request]:
    """`having` is a key that narrows the choice."""
    request = replace(request, select=[arguments.benchmark]) if arguments.benchmark else request
    workspace, selected = open_workspace(arguments, request)
    named = [benchmark for benchmark in selected if [benchmark.name] == request.select]
    fitting = (
        named
        or [benchmark for benchmark in selected if having and getattr(benchmark, having)]
        or selected
    )
    if len(fitting) > 1:
        raise BenchError(
            f"Name one benchmark.{suggest('', [benchmark.name for benchmark in fitting])}"
        )
    return (
        workspace,
        fitting[0],
        for_the_cluster(arguments, replace(request, only=[fitting[0].name])),
    )


def open_benchmark(arguments: Namespace) -> tuple[Benchmark, AbstractContextManager[Bench]]:
    if len(arguments.subjects) > 1:
        raise BenchError("Name one benchmark.")
    arguments.benchmark = next(iter(arguments.subjects), None)
    workspace, benchmark, request = the_benchmark(arguments, request_of(arguments))
    path = unused_run_path(workspace.base.runs, arguments.run)
    return benchmark, open_bench(workspace, path, request)
