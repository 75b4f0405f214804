"""`import benchbase`, as a notebook uses it."""

import inspect
import logging
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
from harness import RATES, ROOT, SLEEPS, store_run

import benchbase
from benchbase.cli.main import command_parser

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.root)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    project.run = lambda **keywords: benchbase.run(use_current_env=True, **keywords)
    return project


def test_results_are_the_commands_json_and_nothing_is_printed(here, capfd, caplog):
    here.add("a", plan={"n": 2})
    here.add("broken", "exit(3)")
    handlers = list(map(signal.getsignal, SIGNALS))
    with caplog.at_level(logging.INFO, "benchbase"):
        before = here.run(name="before")
    here.write("a/main.py", RATES.replace("100.0", "50.0"))
    after = here.run(name="after", select={"a": 1}.keys())
    assert capfd.readouterr() == ("", "") and "run a: ok" in caplog.text
    assert list(map(signal.getsignal, SIGNALS)) == handlers
    assert (before.benchmarks["a"].value, before.benchmarks["broken"].status) == (100, "failed")
    assert before.benchmarks["broken"].job_results[0].reason_code == "crashed"
    assert repr(before) == "<Report of before: a 100.0 items/s, broken failed>"
    for given in ("before", here.file("", "before")):
        assert benchbase.load(given).to_dict() == before.to_dict()
    assert after.to_dict() == here.json("report")
    changed = benchbase.compare(before, after)
    assert changed.benchmarks["a"].verdict == "worse"
    assert changed.to_dict() == here.json("compare", "before", "after")
    assert benchbase.history().to_dict() == here.json("history")


def test_rows_make_a_data_frame(here):
    store_run(here, "r", {"a": [10, 30, None]})
    frame = pandas.DataFrame(benchbase.load().rows())
    assert {"run", "date", "host", "device"} <= set(frame) and frame.date[0].year == 2001
    rates = frame[frame.metric == "rate"]
    assert rates.value.mean() == 20 and list(rates.status) == ["ok", "ok", "failed"]


def test_runs_in_threads_at_once(here):
    here.add("a")
    here.add("b", RATES.replace("100.0", "7.0"))
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda name: here.run(select=[name], name=name), "ab"))
    assert [{n: b.value for n, b in r.benchmarks.items()} for r in reports] == [
        {"a": 100},
        {"b": 7},
    ]


def test_an_interrupt_stops_the_jobs_and_the_next_call_resumes(here):
    here.add("a", SLEEPS)

    def interrupt():
        here.await_job("a")
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        here.run(name="r")
    assert not here.processes() and benchbase.load().benchmarks["a"].status == "interrupted"
    here.write("a/main.py", RATES)
    assert here.run(resume=True).benchmarks["a"].value == 100
    assert here.run().complete


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"repeat": 0}, "repeat: "),
        ({"select": "b"}, "b matches no name"),
        ({"budget": "soon"}, "budget: "),
        ({"on": "cloud"}, "no backend 'cloud'"),
        ({"system": 3}, "Cannot read"),
        ({"mode": 3}, "the mode .3"),
        ({"gpus": 2}, "for Slurm"),
        ({"config": "none.yaml"}, "none.yaml"),
    ],
)
def test_bad_input_raises_before_anything_is_made(here, keywords, message):
    here.add("a")
    with pytest.raises(benchbase.BenchError, match=message):
        here.run(**keywords)
    assert not here.base.exists()


def test_the_keywords_of_run_are_its_flags():
    flags = {flag[2:].replace("-", "_") for flag in command_parser("run")._option_string_actions}
    of_printing = {"", "help", "format", "output", "dry_run", "fail_on_skip"}
    renamed = {"run", "run_name", "memory"}
    keywords = set(inspect.signature(benchbase.run).parameters)
    assert flags - of_printing - renamed == keywords - {"name"}
    assert dir(benchbase) == ["BenchError", "compare", "history", "load", "run"]


def test_the_manuals_examples_run(here):
    here.add("gemm")
    code = "".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/library.md").read_text()))
    names = {}
    exec(code.replace("repeat=3", "repeat=2, use_current_env=True"), names)
    assert names["rates"].to_dict() == {"after": 100, "before": 100}
