import csv
import pkgutil
from xml.etree import ElementTree

import pytest
from harness import LOG, NAME, store_run

from benchbase.views.document import Code, Table, listing
from benchbase.views.render.markdown import as_markdown
from benchbase.views.render.terminal import as_text
from benchbase.views.shapes.fields import PUBLIC_FIELDS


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
    table = Table(["benchmark", "status", "value", "95% interval", "range", "units"], [row])
    shown = as_text(listing("", table), is_terminal=True)
    assert max(map(len, shown.splitlines())) <= width and "\x1b" not in shown
    assert set(" ".join(row).split()) <= set(shown.split())


def test_every_public_field_is_one_that_its_record_has():
    for name, fields in PUBLIC_FIELDS.items():
        assert set(fields.split()) <= set(
            pkgutil.resolve_name(f"benchbase.{name}").__struct_fields__
        )


def test_markdown_keeps_to_a_limit_and_says_what_it_left_out():
    table = Table(["test"], [[f"{number} {'x' * 500}"] for number in range(3000)])
    text = as_markdown(listing("", table, *map(str, range(3000))), most_characters=65_000)
    assert 20_000 < len(text) < 65_000
    assert "| 0 xxx" in text and "rows are left out" in text


def test_nothing_closes_a_block_of_code_in_markdown():
    text = as_markdown(listing("", Code("Copy", "a\n```\n<b>")))
    assert "````\na\n```\n<b>\n````" in text


def test_a_file_holds_the_format_that_its_name_promises(project):
    project.write("space.csv", "--size,ms\n1,\n2,5\n")
    project.bench("tune", "--replay", "space.csv", "--method", "grid", "--output", "trials.csv")
    rows = list(csv.DictReader((project.root / "trials.csv").read_text().splitlines()))
    assert [(row["size"], row["value"]) for row in rows] == [("1", ""), ("2", "5.0")]
    store_run(project, "r", {"a": [1]})
    assert "formats" in project.bench("history", "--output", "history.csv", expect=2).err
    assert not (project.root / "history.csv").exists()
