"""The reader of llama-bench. Tests are named as it names them, with any setting that it varied."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.tables import table_of
from benchbase.metrics.readers.embedded_json import json_with, scan, split_json
from benchbase.metrics.readers.named_tests import NamedTest, described, reading_of_tests
from benchbase.metrics.readers.parsing import (
    Invocation,
    NotItsOutput,
    Unreadable,
    command_lines,
    cut_at,
    cut_short,
    fail_on,
    first,
    seconds_of,
    split_by_stages,
)
from benchbase.metrics.reading import Quantity, Reading, Sizes

WANTS = "llama-bench's table, or its CSV or JSON"
_MARKDOWN_HEADER = r"^\|.*\| *test *\| *t/s *\|"
_CSV_HEADER = r"(?i)^.*[,;\t][ \"]*avg_ts\b.*"
_CLOSING = r"^build: (\w+) \("
_JSON_KEY = '"build_commit":'
_NOT_SETTINGS = re.compile(
    r"test(_time)?|t/s|n_(prompt|gen|depth)|(avg|stddev|samples)_.s|size|params|model_(size|n_params)"
)
# The settings that every form of the output shows, with their names in the table and elsewhere.
_MODEL = ("model_type", "model")
_THREADS = ("n_threads", "threads")
_GPU_LAYERS = ("n_gpu_layers", "ngl")
_ALL_LAYERS = 99  # later releases write -1
_Row = dict[str, Any]


def split(text: str) -> list[str]:
    if _JSON_KEY not in text:
        header = _MARKDOWN_HEADER if first(_MARKDOWN_HEADER, text) else _CSV_HEADER
        return split_by_stages(text, header)
    if not first(r'^\{"build_commit"', text):
        return split_json(text)
    # JSON Lines have no header, so a launch ends where a test comes again.
    starts = []
    seen: set[str] = set()
    for embedded in scan(text):
        row = embedded.document
        if isinstance(row, dict) and "build_commit" in row:
            settings = {key: row[key] for key in _settings([row]) if not key.startswith("build_")}
            test = f"{_test_name(row)} {described(settings)}"
            if test in seen:
                starts.append(embedded.start)
                seen.clear()
            seen.add(test)
    return cut_at(text, starts)


def read(text: str) -> Reading:
    rows = _rows(text)
    fail_on(r"^(?:main|llama\w*): error: .*", text)
    if not rows:
        raise cut_short("any test's row")
    varied = [key for key in _settings(rows) if any(row[key] != rows[0][key] for row in rows)]
    about = rows[0]
    return replace(
        reading_of_tests([_test(row, varied) for row in rows]),
        date=seconds_of(about.get("test_time")),
        cpu=", ".join(filter(None, [about.get("gpu_info"), about.get("cpu_info")])) or None,
        commit=about.get("build_commit") or first(_CLOSING, text),
    )


def check(text: str, launch: Invocation | None) -> None:
    """Refuse output that ends before its closing line or, where it has none, within a round.

    For each choice of settings, llama-bench tests its prompts and then its generation. A saved
    table is often copied without the line below it, but a job's own output never is.
    """
    if first(_CLOSING, text) or (_JSON_KEY in text and not first(r'^\{"build_commit"', text)):
        return
    is_markdown = bool(first(_MARKDOWN_HEADER, text))
    if is_markdown and launch:
        raise cut_short("its closing line")
    rows = _rows(text)
    keys = _settings(rows)
    rounds = defaultdict(set)
    for row in rows:
        test, _, depth = _test_name(row).partition("@")
        rounds[(depth, *(str(row[key]) for key in keys))].add(test)
    commands = command_lines("llama-bench", text, launch)
    generates = not re.search(r"\s(-n|--n-gen)[ =]0(?![\d,])", commands)
    is_uneven = len({frozenset(tests) for tests in rounds.values()}) > 1
    if is_uneven or (generates and "tg" not in _test_name(rows[-1])):
        raise cut_short(
            "its closing line"
            if is_markdown
            else "its last tests. If -n 0 asked for that, print the command above the table"
        )


def _settings(rows: list[_Row]) -> list[str]:
    return [key for key in rows[0] if not _NOT_SETTINGS.fullmatch(key)]


def _setting(row: _Row, keys: tuple[str, ...]) -> str | None:
    return next((str(row[key]) for key in keys if key in row), None)


def _sizes(row: _Row) -> Sizes:
    sizes: Sizes = {"model": row.get("model_type") or row["model"]}
    if re.search("CPU|BLAS|ZenDNN", _setting(row, ("backends", "backend")) or ""):
        if threads := _setting(row, _THREADS):
            sizes["threads"] = int(threads)
    elif layers := _setting(row, _GPU_LAYERS):
        sizes["gpu_layers"] = int(layers) if 0 <= int(layers) < _ALL_LAYERS else "all"
    return sizes


def _test(row: _Row, varied: list[str]) -> NamedTest:
    test = _test_name(row)
    sizes = _sizes(row)
    name = f"{test} {described({key: row[key] for key in varied})}".strip()
    in_sizes = [*_MODEL, "model_filename", *(_THREADS if "threads" in sizes else _GPU_LAYERS)]
    others = {key: row[key] for key in varied if key not in in_sizes}
    rate = row["avg_ts"] if "avg_ts" in row else row["t/s"].split()[0]
    quantity = Quantity(float(rate), "tokens/s", samples=len(row.get("samples_ts", [0])))
    return NamedTest(name, f"{test} {described(sizes | others)}", {"": quantity}, sizes)


def _test_name(row: _Row) -> str:
    if "test" in row:
        return str(row["test"]).replace(" ", "")
    counts = (("pp", row["n_prompt"]), ("tg", row["n_gen"]))
    depth = int(row.get("n_depth", 0))
    name = "+".join(f"{kind}{count}" for kind, count in counts if int(count))
    return f"{name}@d{depth}" if depth else name


def _rows(text: str) -> list[_Row]:
    if _JSON_KEY in text:
        return json_with(text, "build_commit")
    if header := re.search(_MARKDOWN_HEADER, text, re.MULTILINE):
        return _in_markdown(text[header.start() :].splitlines())
    if header := re.search(_CSV_HEADER, text, re.MULTILINE):
        return _in_csv(text[header.start() :].splitlines())
    raise NotItsOutput


def _in_markdown(lines: list[str]) -> list[_Row]:
    def cells_of(line: str) -> list[str]:
        return [cell.strip() for cell in line.split("|")[1:-1]]

    titles = cells_of(lines[0])
    rows = []
    for line in lines[1:]:
        cells = cells_of(line)
        if line.startswith("|") and len(cells) == len(titles) and cells[-1][:1].isdecimal():
            rows.append(dict(zip(titles, cells, strict=True)))
        elif line.startswith("|") and re.search(r"\.\d\d [GM]iB \|", line):
            raise cut_short("a part of a row")
    return rows


def _in_csv(lines: list[str]) -> list[_Row]:
    separator = max(",;\t", key=lines[0].count)
    # Other programs' lines have few separators, if any.
    table_lines = [line for line in lines if 2 * line.count(separator) >= lines[0].count(separator)]
    try:
        table = table_of("\n".join(table_lines), Path("its table"), a_title="avg_ts")
        rates = table.numbers(table.find("avg_ts"))
    except BenchError as error:
        raise Unreadable(str(error).rstrip(".")) from None
    if None in rates or not all(row[-1] for row in table.rows):
        raise cut_short("a part of a row")
    titles = [title.lower() for title in table.header]
    return [
        dict(zip(titles, row, strict=True)) | {"avg_ts": rate}
        for row, rate in zip(table.rows, rates, strict=True)
    ]
