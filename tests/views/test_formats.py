import csv
import os
import shutil
from xml.etree import ElementTree

import pytest
from harness import RATES, store_run
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from benchbase.views.page import Page, as_terminal

NAME = '=<img src=x onerror="window.hit=1">|[red]'
LOG = "</script></pre><script>window.hit=1</script>]]>"


@pytest.fixture
def hostile(project):
    project.add("good", RATES.replace("items/s", "<a href=//localhost>u</a>"), plan={"n": 2})
    project.entries[NAME] = project.entries.pop("good")
    project.add("bad", f"import sys\nsys.exit({LOG!r} + chr(27) + chr(0))")
    project.bench("run", "--run", "r", expect=1)
    return project


@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium") and shutil.which("chromedriver"), "install Chromium"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = (
        "headless disable-gpu disable-quic disable-background-networking disable-component-update"
    )
    for flag in [
        *quiet.split(),
        "disable-sync",
        "no-first-run",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.mark.parametrize(
    "words", [["report"], ["history"], ["compare", "r", "r"]], ids=lambda w: w[0]
)
def test_pages_work_offline_and_keep_hostile_text_as_text(hostile, browser, words):
    hostile.bench(*words, "--output", "page.html")
    browser.get((hostile.root / "page.html").as_uri())

    def count(selector):
        return len(browser.find_elements("css selector", selector))

    WebDriverWait(browser, 60).until(lambda _: count(".chart svg.marks") == count(".chart") > 0)
    text = browser.find_element("tag name", "body").text
    assert NAME in text and (words != ["report"] or LOG in text)
    assert count(".chart .role-mark path") > 0 and count("img, a") == 0
    assert browser.execute_script(
        "return [window.hit, performance.getEntriesByType('resource')]"
    ) == [None, []]
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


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
