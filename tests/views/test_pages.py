"""The pages in a real browser."""

import base64
import functools
import http.server
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import LOG, NAME, store_run
from selenium.webdriver import ActionChains, Keys

GPUS = [("n1", device) for device in range(4)]


def page_of(project, *words):
    project.bench(*words, "--output", "page.html")
    return project.root / "page.html"


def copied(browser, box):
    """Press a box's button, and return what a paste then gives."""
    box.find_element("css selector", "button").send_keys(Keys.ENTER)
    field = browser.execute_script(
        "return document.body.appendChild(document.createElement('textarea'))"
    )
    field.send_keys(Keys.CONTROL, "v")
    return field.get_property("value")


def store_nights(project, values, days_ago=0, **entry):
    for age, value in zip(reversed(range(len(values))), values, strict=True):
        own = {"started": time.time() - (age + days_ago) * 86400, "request": {"kind": "night"}}
        jobs = [value and value * share for share in (1, 1.001, 0.999)]
        store_run(project, f"night{len(values) - age}", {"a": jobs}, own=own, **entry)


def test_pages_work_offline_and_keep_hostile_text_as_text(hostile, browser):
    def check(needs_log):
        browser.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
        browser.drawn()
        text = browser.one("body").text
        assert NAME in text and (not needs_log or LOG in text)
        assert not browser.all("img, a[href^='//']")
        assert browser.execute_script("return window.hit") is None

    for words in (["report"], ["history"], ["compare", "r", "r"]):
        browser.open(page_of(hostile, *words))
        check(words == ["report"])
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert words[0] == "compare" or browser.all(".chart .role-mark path")
    hostile.bench("dashboard", "--output", "site")
    for page in ("index.html", "pages/logs-r.html", "pages/run-r.html"):
        browser.open(hostile.root / "site" / page)
        check(True)


def test_a_report_on_a_phone_by_keyboard_in_the_dark_and_on_paper(project, browser):
    rates = {f"b{n}": [[100.0 * n] * 4] * 4 for n in range(1, 16)}
    store_run(project, "r", rates | {"slow": [100, 101, 80, 100]}, places=GPUS)
    browser.open(page := page_of(project, "report"), width=390, scheme="dark")
    assert browser.one("h1").text == "GPU 2 is 20% slower than its peers in slow."
    assert browser.texts(".grid tbody tr:first-child td")[1] == "\N{MINUS SIGN}20%"
    assert browser.texts(".grid th")[1] == "GPU 2"
    assert browser.one("body").value_of_css_property("background-color") == "rgba(15, 18, 23, 1)"
    browser.find_element("link text", "b3").send_keys(Keys.ENTER)
    browser.drawn()
    chart = browser.box(browser.one("#b-b3 .chart"))
    assert 0 < chart["top"] < 600
    assert browser.execute_script("return document.documentElement.scrollWidth") == 390
    before = browser.execute_script("return scrollY")
    for step, kind in enumerate(["touchStart", *["touchMove"] * 4, "touchEnd"]):
        finger = [{"x": 200, "y": chart["top"] + 20 + 40 * step}] * (kind != "touchEnd")
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    browser.until(lambda: browser.execute_script("return scrollY") < before - 50)
    assert 0 <= browser.box(browser.one("#brief"))["top"] < 40
    assert browser.box(browser.one("td .chip"))["right"] < 390

    browser.open(page)
    names = "section:nth-of-type(3) tbody td:first-child"
    for _ in range(2):
        browser.all("th button")[3].send_keys(Keys.ENTER)
    assert browser.texts(names)[:2] == ["b15", "b14"]  # by number, though 1,500 has a comma
    browser.one("input").send_keys("B1 1,")
    assert browser.texts(names) == [f"b{n}" for n in range(15, 9, -1)]
    browser.get("about:blank")
    browser.back()
    browser.until(lambda: len(browser.texts(names)) == 6)
    browser.find_element("link text", "b12").click()
    browser.until(lambda: browser.execute_script("return scrollY") > 1000)
    browser.back()
    browser.until(lambda: browser.execute_script("return scrollY") < 1000)
    assert base64.b64decode(browser.print_page()).startswith(b"%PDF")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert not browser.one("input").is_displayed() and browser.one("h1").is_displayed()


def test_worse_is_down_left_and_first_also_for_a_time(project, browser):
    for run in range(12):
        times = {"slower": 10 if run < 6 else 15, "a_little": 10 if run < 6 else 11, "flat": 10}
        times["faster"] = 10 if run < 6 else 5
        jobs = {n: [t * (1 + 0.002 * (run % 3 + j)) for j in range(3)] for n, t in times.items()}
        own = {"started": 1.7e9 + run * 86400}
        store_run(project, f"r{run}", jobs, units="ms", own=own)
    browser.open(page_of(project, "compare", "r0", "r9"))
    assert browser.texts("td .toned") == ["+50.0%", "+10.0%", "-50.0%"]
    assert browser.texts("td .chip") == ["worse", "worse", "better"]
    worse, zero = (browser.box(browser.one(f".bar {part}")) for part in "ib")
    assert worse["left"] < zero["left"] - 20

    browser.open(page_of(project, "history"))

    def heights(name):
        return [browser.box(p)["top"] for p in browser.all(f"#s-{name} .mark-symbol path")]

    assert heights("slower")[-1] > heights("slower")[0] + 100
    assert max(heights("flat")) - min(heights("flat")) < 15  # a spread of 0.4%
    assert any(
        text.startswith("2023-11-") for text in browser.texts("#s-flat .role-axis-label text")
    )


def test_from_a_point_of_a_served_trend_to_its_night(project, browser):
    store_nights(project, [100, 100, 100, 100, 70, 70, 70, None])
    project.bench("dashboard", "--output", "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.open(f"http://127.0.0.1:{server.server_port}/site/index.html")
        assert "just now" in browser.one("time").text or "minute" in browser.one("time").text
        assert "failed" in browser.one(".tile").text
        browser.one(".spark").send_keys(Keys.LEFT * 3)
        assert browser.one(".tile .span").text.endswith(": 70.00 items/s")
        browser.one(".spark").send_keys(Keys.ENTER)
        browser.until(lambda: browser.title.startswith("Run night5"))
        browser.find_element("link text", "Comparison").click()
        assert browser.one("h1").text == "Worse in a by 30.0%."
        browser.find_element("link text", "Logs").click()
        assert browser.current_url.endswith("logs-night5.html")
        browser.open(f"http://127.0.0.1:{server.server_port}/site/pages/trend-a.html")
        ActionChains(browser).click(browser.all(".mark-symbol path")[1]).perform()
        browser.until(lambda: browser.title.startswith("Run night2"))
        server.shutdown()


def test_a_copy_that_has_grown_old_stops_saying_ok(project, browser):
    store_nights(project, [100, 100, 100])
    project.bench("dashboard")
    browser.open(front := project.base / "nightly" / "index.html")
    assert browser.one("#brief").text == "No alarm"
    later = {"source": "const now = Date.now(); Date.now = () => now + 3 * 86400e3"}
    added = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", later)
    browser.open(front)
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)
    assert browser.one("#brief").text == "Overdue" and "3 days ago" in browser.one("time").text
    assert "overdue" in browser.one(".answer.bad h1").text


def test_a_tuning_page_marks_its_choice_and_copies_it(project, browser):
    project.write("space.csv", "x,ms\n1,\n2,5\n3,2\n4,7\n")
    browser.open(page_of(project, "tune", "--replay", "space.csv", "--method", "grid"))
    assert browser.one("tbody tr").text.split() == ["3", "3", "2.000", "◆", "chosen"]
    assert "◆ chosen" in browser.one(".legend").text
    assert copied(browser, browser.one(".to-copy")) == "x: 3"


def test_the_yaml_of_a_tuning_page_runs_when_it_is_copied(project, browser):
    rules = {"speed": {"stdout": r"speed (\d+)", "units": "items/s"}}
    sweep = {"method": "grid", "parameters": {"SIZE": [4, 16]}}
    command = ["bash", "-c", 'echo "speed $SIZE"']
    project.set("a", command=command, env={"SIZE": 8}, metrics=rules, sweep=sweep)
    browser.open(page_of(project, "tune", "--confirm", 2))
    project.write(
        "tuned.yaml", f"include: [suite.yaml]\n{copied(browser, browser.one('.to-copy'))}"
    )
    assert project.json("run", "--config", "tuned.yaml")["benchmarks"]["a"]["value"] == 16


def test_the_front_page_in_each_state_of_a_night(project, browser):
    rules = {"v": {"stdout": r"v=(\S+)", "units": "items/s"}}
    project.set("a b", command=["cat", str(project.write("a", "v=100"))], metrics=rules)
    front = project.base / "nightly" / "index.html"

    def state_after(*words, expect):
        project.bench("nightly", "--repeat", 2, *words, expect=expect)
        browser.open(front)
        return browser.one("#brief").text

    assert state_after(expect=0) == "No baseline yet"
    assert state_after(expect=0) == "No alarm"
    assert state_after("--system", "absent.yaml", expect=2) == "Not judged"
    project.write("a", "v=70")
    assert state_after(expect=1) == "1 open alarm"
    bisect, accept = (copied(browser, box) for box in browser.all(".notice .to-copy"))
    assert bisect.startswith("bench bisect nightly.")
    elsewhere = {key: value for key, value in project.env.items() if "BENCHBASE" not in key}
    elsewhere["PATH"] = f"{Path(sys.executable).parent}:{elsewhere['PATH']}"
    subprocess.run(accept, shell=True, check=True, env=elsewhere, cwd="/")
    browser.open(front)
    assert browser.one("#brief").text == "No open alarm"
    (project.root / "a").unlink()
    assert state_after(expect=1) == "1 open alarm"
    assert "No such file" in browser.one(".notice").text


def test_a_sorted_fleet_keeps_each_fault_under_its_node_and_fits_a_phone(project, browser):
    rows = [f"n{node},{151.2 + node / 10},{50 + node / 10}" for node in range(12)]
    project.write("fleet.csv", "\n".join(["node,flops,copy", *rows, "x,75,10", "y,30,25"]))
    project.bench("nodes", "--csv", "fleet.csv", "--output", "page.html", expect=1)
    browser.open(project.root / "page.html", width=320)
    reasons = browser.one("table")
    reasons.find_elements("css selector", "th button")[3].click()
    cells = [row.text.split() for row in reasons.find_elements("css selector", "tbody tr")]
    assert [(row[0], row[3]) for row in cells] == [
        ("x", "10.00"),
        ("y", "25.00"),
        ("y", "30.00"),
        ("x", "75.00"),
    ]
    assert max(browser.box(cell)["right"] for cell in browser.all(".wraps td")) <= 320


def test_open_all_opens_and_draws_everything(project, browser):
    store_run(project, "r", {f"b{n}": [[1.0, 2.0, 3.0]] * 2 for n in range(6)})
    browser.open(page_of(project, "report"))
    for button in browser.all("h2 button"):
        browser.execute_script("arguments[0].click()", button)
    browser.until(lambda: set(browser.texts("h2 button")) == {"Close all"})
    assert not browser.all("details:not([open]), .chart:not(:has(svg))")
