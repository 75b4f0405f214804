import shutil

from harness import reference_data, store_run


def test_a_change_comes_with_what_differed_and_series_are_kept_apart(project):
    for night in range(16):
        level = (100 if night < 9 else 80) + night % 3 / 2
        packages = {"numpy": "1.0" if night < 9 else "2.0"}
        store_run(project, f"other{night}", {"a": [7]}, cpu="Other")
        store_run(project, f"large{night}", {"a": [3]}, arguments=["--large"])
        store_run(
            project, f"n{night}", {"a": [{3: 40, 5: None}.get(night, level)]}, packages=packages
        )
    series = project.json("history")["series"]
    [change] = series["a"]["changes"]
    assert (change["index"], change["run"], round(change["ratio"], 1)) == (9, "n9", 0.8)
    assert (change["differences"], change["verdict"]) == (["packages.numpy: 1.0 -> 2.0"], "worse")
    assert series["a"]["outliers"] == [3] and series["a"]["values"][5] is None
    assert [set(series[name]["values"]) for name in ("a #2", "a #3")] == [{3}, {7}]


def test_the_cache_follows_the_runs_and_can_be_lost(project):
    run = store_run(project, "r", {"a": [100]})
    assert project.json("history")["series"]["a"]["values"] == [100]
    data = run / "a.0.data"
    data.write_text(data.read_text().replace("100", "7"))
    assert project.json("history")["series"]["a"]["values"] == [7]
    [cached] = (project.base / "cache" / "summaries").iterdir()
    cached.write_text("{")
    assert project.json("history")["series"]["a"]["values"] == [7]
    shutil.rmtree(project.base / "cache")
    assert project.json("history")["series"]["a"]["values"] == [7]


def test_tigerbeetle(project):
    series = project.json("history", "--csv", reference_data("history/tigerbeetle.csv"))["series"][
        "throughput"
    ]
    indices = [change["index"] for change in series["changes"]]
    assert {15, 71} <= set(indices) and len(indices) <= 12 and 10 in series["outliers"]
