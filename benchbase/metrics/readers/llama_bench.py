"""llama.cpp's llama-bench. Tests are named as it names them, with any setting that it varied."""

import re
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.core.tables import table_of
from benchbase.metrics.readers.parsing import (
    Unreadable,
    cut_short,
    distinct,
    fail_on,
    first,
    json_documents,
    recognize,
    seconds_of,
)
from benchbase.metrics.reading import Quantity, Reading

WANTS = "llama-bench's table, or its CSV or JSON"
_MARKDOWN = r"^\|.*\| *test *\| *t/s *\|"
_NOT_SETTINGS = re.compile(
    r"test(_time)?|t/s|n_(prompt|gen|depth)|(avg|stddev|samples)_.s|size|params|model_(size|n_params)"
)


def read(text: str) -> Reading:
    rows = _rows(text)
    fail_on(r"^\w+: error: .*", text)
    if not rows:
        raise cut_short("any test's row")
    varied = [
        key
        for key in rows[0]
        if not _NOT_SETTINGS.fullmatch(key) and any(row[key] != rows[0][key] for row in rows)
    ]
    names = (" ".join([_test(row), *(f"{key}={row[key]}" for key in varied)]) for row in rows)
    metrics = {}
    for name, row in zip(distinct(names), rows, strict=True):
        rate = row["avg_ts"] if "avg_ts" in row else row["t/s"].split()[0]
        metrics[name] = Quantity(float(rate), "tokens/s", samples=len(row.get("samples_ts", [0])))
    about = rows[0]
    return Reading(
        metrics,
        sizes={"model": about.get("model_type") or about["model"]},
        date=seconds_of(about.get("test_time")),
        cpu=", ".join(filter(None, [about.get("gpu_info"), about.get("cpu_info")])) or None,
        commit=about.get("build_commit") or first(r"^build: (\w+) \(", text),
        headline_is_arbitrary=len(metrics) > 1,
    )


def _rows(text: str) -> list[dict[str, Any]]:
    if '"build_commit":' in text:
        return [
            row for one in json_documents(text) for row in (one if type(one) is list else [one])
        ]
    if header := re.search(r"(?im)^.*\bavg_ts\b", text):
        try:
            table = table_of(text[header.start() :], Path("its table"), a_title="avg_ts")
            rates = table.numbers(table.find("avg_ts"))
        except BenchError as error:
            raise Unreadable(str(error).rstrip(".")) from None
        titles = [title.lower() for title in table.header]
        if not all(row[-1] for row in table.rows):
            raise cut_short("a part of a row")
        pairs = zip(table.rows, rates, strict=True)
        return [dict(zip(titles, row, strict=True)) | {"avg_ts": rate} for row, rate in pairs]
    recognize(_MARKDOWN, text)
    only = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    head, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in only)
    if any(len(line) != len(head) for line in lines):
        raise cut_short("a part of a row")
    return [dict(zip(head, line, strict=True)) for line in lines if line != head]


def _test(row: dict[str, Any]) -> str:
    if "test" in row:
        return str(row["test"]).replace(" ", "")
    counts = (("pp", row["n_prompt"]), ("tg", row["n_gen"]))
    depth = int(row.get("n_depth", 0))
    name = "+".join(f"{kind}{count}" for kind, count in counts if int(count))
    return f"{name}@d{depth}" if depth else name
