"""Ledgers of each format, beside runs that are named as the first release named them."""

import json
import shutil
from pathlib import Path

from harness import store_run

from benchbase.analysis.snapshots import load_snapshot
from benchbase.api.context import open_context
from benchbase.core.secrets import Secrets
from benchbase.experiments.nightly.judge import judge
from benchbase.nightly.contents import read_base


class Progress(list):
    warn = list.append


def store(project, **runs):
    for name, level in runs.items():
        store_run(project, name.replace("_", "."), {"a": [level - 0.1, level, level + 0.1]})


def tonight(project, level):
    context = open_context(str(project.base), None, Progress(), Secrets())
    ledger, runs, _ = read_base(context)
    store(project, **{f"nightly_at{level}": level})
    run = load_snapshot(project.file("", f"nightly.at{level}"), context.base.cache)
    shutil.rmtree(run.path)
    return judge(run, runs, ledger, 0.01)["a"]


def first_format(project, alarms, accepted=()):
    content = {
        "format": 1,
        "alarms": {night: ["a"] for night in alarms},
        "accepted": list(accepted),
    }
    project.write("base/nightly/ledger.json", json.dumps(content))


def test_an_open_alarm_survives_the_upgrade_and_the_runs_by_hand(project):
    store(project, nightly_1=100, nightly_2=50, nightly_2_recheck=50, hand1=50, hand2=50)
    first_format(project, ["nightly.2"])
    [alarm] = project.json("status")["nights"]["alarms"]
    assert (alarm["kind"], alarm["night"]) == ("worse", "nightly.2")
    project.bench("prune", "--older-than", "0s")
    assert tonight(project, 50).open_since == "nightly.2"
    assert tonight(project, 100).verdict == "same"


def test_a_blip_is_no_alarm_and_an_acceptance_holds(project):
    store(project, nightly_1=100, nightly_2=50, nightly_3=20, nightly_3_recheck=50)
    entry = {"run": "nightly.2", "started": 1e9 + 2, "hardware": "2 x Test CPU"}
    entry |= {"benchmarks": ["a"], "note": "new driver", "time": 1e9}
    first_format(project, ["nightly.3"], [entry])
    assert project.json("status")["nights"]["alarms"] == []
    assert (tonight(project, 50).verdict, tonight(project, 20).verdict) == ("same", "worse")
    project.bench("nightly", "--accept", "nightly.1", "--note", "back")
    saved = json.loads((project.base / "nightly" / "ledger.json").read_text())
    assert (saved["format"], saved["accepted"][0]) == (2, entry | {"user": None})


def test_nights_without_a_ledger_are_the_baseline(project):
    store(project, nightly_1=100, hand1=50, hand2=50)
    assert tonight(project, 50).verdict == "worse"


def test_format_2_opens(project):
    store(project, nightly_1=100, nightly_2=50, nightly_3=50)
    project.write(
        "base/nightly/ledger.json", Path(__file__).with_name("ledger-2.json").read_bytes()
    )
    found = tonight(project, 50)
    assert (found.baseline, found.open_since) == ("nightly.1", "nightly.2")


def test_an_alarm_is_found_again_without_its_ledger(project):
    store(project, nightly_1=100, nightly_2=50, nightly_2_recheck=50, nightly_3=50, nightly_4=50)
    assert tonight(project, 50).open_since == "nightly.2"
