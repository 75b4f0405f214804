"""The reader of `vllm bench serve`, and of benchmark_serving.py before it."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from benchbase.core.records import replace
from benchbase.metrics.readers.embedded_json import json_with, split_json
from benchbase.metrics.readers.parsing import NotItsOutput, cut_at, cut_short, seconds_of
from benchbase.metrics.readers.serving import UNLIMITED, Load, reading_of, request_sizes
from benchbase.metrics.reading import Reading

WANTS = "what `vllm bench serve` prints, or the file of its --save-result"
_TITLE = "= Serving Benchmark Result ="
_CLOSING = re.compile(r"(?<!=)={20,}[ \t]*$", re.MULTILINE)
_WIDTH = 50
_KEY_OF_LABEL = {
    "successful requests": "completed",
    "failed requests": "failed",
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "request rate configured (rps)": "request_rate",
    "traffic request rate": "request_rate",
    "request throughput (req/s)": "request_throughput",
    "output token throughput (tok/s)": "output_throughput",
    "total token throughput (tok/s)": "total_token_throughput",
    "total generated tokens": "total_output_tokens",
}
# Older tables lack the load and the failures, so these come from the lines above a table.
_ABOVE = {
    "num_prompts": r"\bnum_prompts=(\d+)",
    "request_rate": r"Traffic request rate: (\d\S*|inf)",
    "max_concurrency": r"Maximum request concurrency: (\d+)",
}
_TIME = re.compile(r"(mean|median|p[\d.]+)_(ttft|tpot|itl|e2el)_ms")
_Result = dict[str, Any]  # by the keys that the saved file has


def split(text: str) -> list[str]:
    """Cut a log into results. Launches on one model at different loads are one, which has a curve.

    The second launch at each load belongs to the second result, however the loops were nested.
    """
    results: dict[tuple[Any, int], str] = defaultdict(str)
    launches: Counter[tuple[Any, str]] = Counter()
    for position, piece in enumerate(_tables(text) if _TITLE in text else split_json(text)):
        key: tuple[Any, int] = (None, -1 - position)  # what cannot be read stands alone
        with suppress(LookupError, TypeError, ValueError):
            [load] = map(_load, _results(piece))
            model = load.sizes.get("model")
            key = (model, launches[model, load.name])
            launches[model, load.name] += 1
        results[key] += f"{piece}\n"
    return list(results.values())


def _tables(text: str) -> list[str]:
    """Cut a log after each table, so that a table keeps the lines above it."""
    titles = [title.start() for title in re.finditer(_TITLE, text)]
    ends = []
    for title, following in zip(titles, [*titles[1:], len(text)], strict=True):
        rules = list(_CLOSING.finditer(text, title, following))
        if rules:  # another program's rule is rarely as wide as vLLM's
            ends.append(min(rules, key=lambda rule: abs(len(rule[0]) - _WIDTH)).end())
        elif following < len(text):
            ends.append(text.rfind("\n", 0, following) + 1)
    return cut_at(text, ends)


def read(text: str) -> Reading:
    results = _results(text)
    if not results:
        raise NotItsOutput
    reading = reading_of([_load(result) for result in results])
    return replace(reading, date=seconds_of(results[0].get("date")))


def _results(text: str) -> list[_Result]:
    if _TITLE in text:
        return [_of_table(piece) for piece in _tables(text) if _TITLE in piece]
    return json_with(text, "completed", "output_throughput")


def _of_table(piece: str) -> _Result:
    above, _, table = piece.partition(_TITLE)
    result: _Result = {}
    for key, pattern in _ABOVE.items():
        if numbers := re.findall(pattern, above):
            result[key] = float(numbers[-1])
    if models := re.findall(r"[( ]model='([^']+)'", above):
        result["model_id"] = models[-1]
    for label, value in re.findall(r"(?m)([A-Z][\w .()/-]{0,60}): +([\d.]+|inf|nan) *$", table):
        key = _KEY_OF_LABEL.get(label.lower()) or "_".join(re.findall(r"[\w.]+", label.lower()))
        result[key] = float(value)
    if not _CLOSING.search(table) and result.get("completed") != 0:
        raise cut_short("its closing line")
    return result


def _load(result: _Result) -> Load:
    values = {name: result[name] for name in ("output_throughput", "request_throughput")}
    if "total_token_throughput" in result:
        values["total_throughput"] = result["total_token_throughput"]
    for key, value in result.items():
        if (time := _TIME.fullmatch(key)) and value:  # zero where there was nothing to time
            values[f"{time[2]}_{time[1].replace('median', 'p50')}"] = value
    completed = int(result["completed"])
    limit = result.get("max_concurrency")
    failed = int(result.get("failed", result.get("num_prompts", completed) - completed))
    rate = float(result.get("request_rate") or "inf")
    parts = [f"{limit:g}" if limit else "", f"{rate:g}rps" if rate < float("inf") else ""]
    name = "-".join(filter(None, parts))
    sizes = request_sizes(
        result.get("model_id"),
        prompt_tokens=result.get("total_input_tokens", 0) / (completed or 1),
        output_tokens=result.get("total_output_tokens", 0) / (completed or 1),
    )
    return Load(name or UNLIMITED, limit, completed, failed, values, sizes)
