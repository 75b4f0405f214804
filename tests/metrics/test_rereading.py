"""What an earlier release stored is read again by today's rules, where the run kept the output."""

import json

from outputs import FIO, hyperfine

from benchbase.analysis.summary import summarize

STEPS = "echo step 0 took 900 ms; for i in 1 2 3 4 5 6 7 8; do echo step $i took 20 ms; done"


def as_an_earlier_release_stored_it(run):
    """Its values are others, and it knew neither identities nor all the sizes."""
    for file in run.glob("*.data"):
        events = [json.loads(line) for line in file.read_text().splitlines()]
        for event in events:
            data = event["data"]
            if event["event"] == "metric":
                del data["version"]
                data["value"] = 1.0
            if event["event"] == "reading":
                del data["version"], data["sizes_are_partial"]
                data["metrics"] = {name: {"value": 1.0} for name in data["metrics"]}
                data["sizes"] = {"old": 1}
        file.write_text("".join(json.dumps(event) + "\n" for event in events))


def measured(run):
    benchmarks = summarize(run).benchmarks
    return {
        name: [(job.values, job.tally.sizes) for job in benchmarks[name].jobs]
        for name in benchmarks
    }


def test_an_upgrade_changes_no_value_and_no_size(project):
    report = project.write("report.json", hyperfine([1.0, 1.2, 1.1]))
    project.write("a/stale.json", hyperfine([7.0]))
    copies = {"definition": "./a", "command": ["cp", str(report), "new.json"]}
    project.set("in_a_file", **copies, reader="hyperfine")
    project.set("by_a_key", **copies, metrics={"mean": {"file": "*.json", "reduce": "max"}})
    project.set("printed", command=["cat", str(project.write("fio.txt", FIO))], reader="fio")
    rules = {"step": {"stdout": r"took (\d+)", "reduce": "mean"}}
    project.set("steps", command=["sh", "-c", STEPS], metrics=rules)
    project.results()
    project.bench("import", "--reader", "hyperfine", "--run", "imported", report)
    for run in (project.file("", "r"), project.file("", "imported")):
        today = measured(run)
        as_an_earlier_release_stored_it(run)
        assert measured(run) == today
    for log in project.file("").glob("*.stdout"):
        log.unlink()
    without_logs = summarize(project.file("")).benchmarks
    assert (without_logs["printed"].value, without_logs["steps"].value) == (1, 1)
    assert without_logs["printed"].jobs[0].values.sizes_are_partial
