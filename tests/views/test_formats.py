import csv
from xml.etree import ElementTree

import pytest
from benchbase.views.page import Page, as_terminal
from harness import LOG, NAME, store_run


def test_csv_markdown_junit_and_the_table(hostile):
    rows = list(csv.DictReader(hostile.bench("report", "--format", "csv").out.splitlines()))
    assert [(row["benchmark"], row["total"]) for row in rows] == [
        (f"'{NAME}", "200.0"),
        ("bad", ""),
    ]
    markdown = hostile.bench("report", "--format", "markdown").out
    assert "<img" not in markdown and r"\|\[red\] | ok | 2 | 100.0 |" in markdown
    root = ElementTree.fromstring(hostile.bench("report", "--format", "junit").out.encode())
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert LOG in root.find(".//failure").text and root.find(".//testcase").get("name") == NAME
    assert NAME in hostile.bench("report").out


def test_warm_up_and_failed_jobs_never_count_and_a_laggard_is_named(project):
    store_run(project, "r", {"a": [[5, 50] + [100] * 18, [100] * 20, [100] * 20, [60] * 20, None]})
    result = project.json("report")["benchmarks"]["a"]
    assert (result["value"], result["failed"], result["samples"]) == (90, 1, 80)
    assert "job a.3 lags its peers by 40%" in project.bench("report").out


@pytest.mark.parametrize("width", [24, 40, 50, 60])
def test_a_narrow_terminal_splits_no_number(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("NO_COLOR", "1")
    row = ["resnet18-ddp", "ok", "1,002", "±0.3%", "0.768 to 0.912", "items/s"]
    page = Page(["benchmark", "status", "value", "95% interval", "range", "units"], [row])
    shown = as_terminal(page, is_terminal=True)
    assert max(map(len, shown.splitlines())) <= width and "\x1b" not in shown
    assert set(" ".join(row).split()) <= set(shown.split())
