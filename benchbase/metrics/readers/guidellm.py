"""The reader of guidellm's report, in vLLM's terms."""

from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import split_json, the_json_with
from benchbase.metrics.readers.parsing import NotItsOutput
from benchbase.metrics.readers.serving import Load, reading_of, request_sizes
from benchbase.metrics.reading import Reading

WANTS = "guidellm's JSON report"
FILES = ("**/*.json",)
_RATES = {
    "output_throughput": "output_tokens_per_second",
    "total_throughput": "tokens_per_second",
    "request_throughput": "requests_per_second",
}
# guidellm's own time per output token includes the first. Its inter-token latency is one figure
# a request, which is vLLM's time per output token.
_TIMES = {
    "ttft": ("time_to_first_token_ms", 1),
    "tpot": ("inter_token_latency_ms", 1),
    "e2el": ("request_latency", 1000),
}

split = split_json


def read(text: str) -> Reading:
    benchmarks = the_json_with(text, "benchmarks")["benchmarks"]
    if not benchmarks or "requests" not in benchmarks[0]:
        raise NotItsOutput
    strategies = [_config(benchmark)["strategy"] for benchmark in benchmarks]
    # A sweep finds its rates as it goes, so they differ from run to run.
    is_sweep = [strategy["type_"] for strategy in strategies[:2]] == ["synchronous", "throughput"]
    loads = [
        _load(benchmark, strategy, f"step{position}" if is_sweep else "")
        for position, (benchmark, strategy) in enumerate(zip(benchmarks, strategies, strict=True))
    ]
    return replace(reading_of(loads), date=benchmarks[0].get("start_time"))


def _config(benchmark: dict[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = benchmark.get("config") or benchmark["args"]
    return config


def _load(benchmark: dict[str, Any], strategy: dict[str, Any], step: str) -> Load:
    metrics = benchmark["metrics"]
    totals = metrics.get("request_totals") or benchmark["request_totals"]
    values = {name: metrics[key]["successful"]["mean"] for name, key in _RATES.items()}
    for name, (key, scale) in _TIMES.items():
        if (times := metrics[key]["successful"])["mean"]:
            tail = times["percentiles"]
            figures = {"mean": times["mean"], "p50": times["median"], "p99": tail["p99"]}
            values |= {f"{name}_{which}": scale * value for which, value in figures.items()}
    streams = strategy.get("streams")
    if streams:
        name = str(streams)
    elif rate := strategy.get("rate"):
        name = step or f"{rate:g}rps"
    else:
        name = strategy["type_"]
    concurrency = streams or metrics["request_concurrency"]["successful"]["mean"]
    backend = _config(benchmark).get("backend") or {}
    worker = benchmark.get("worker") or {}
    sizes = request_sizes(
        backend.get("model") or worker.get("backend_model"),
        prompt_tokens=_mean_count(metrics, "prompt_token_count"),
        output_tokens=_mean_count(metrics, "output_token_count"),
    )
    return Load(name, concurrency, totals["successful"], totals["errored"], values, sizes)


def _mean_count(metrics: dict[str, Any], key: str) -> float:
    return float(metrics[key]["successful"]["mean"]) if key in metrics else 0
