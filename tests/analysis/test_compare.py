import pytest
from harness import store_run


def around(level):
    return [level * factor for factor in (0.998, 0.999, 1, 1.001, 1.002)]


def test_verdicts_and_the_gate(project):
    names = ["slower", "faster", "steady", "noisy", "single", "broke", "mended", "dropped"]
    base = dict.fromkeys(names, around(100)) | {
        "noisy": [90, 100, 110],
        "single": [100],
        "mended": [None],
    }
    new = {
        "slower": around(95),
        "faster": around(110),
        "steady": around(100.1),
        "noisy": [88, 95, 104],
    }
    new |= {"single": [50], "broke": [100, None], "mended": around(1)}
    store_run(project, "base", base)
    store_run(project, "new", new, packages={"numpy": "2.0"})
    document = project.json("compare", "base", "new")
    changes = document["benchmarks"]
    expected = "worse better same inconclusive inconclusive worse not-comparable not-comparable"
    assert [changes[name]["verdict"] for name in names] == expected.split()
    assert changes["slower"]["ci"][0] < changes["slower"]["ratio"] == pytest.approx(0.95)
    assert changes["noisy"]["repeats_needed"] > 3 and changes["single"]["ci"] is None
    assert document["overall"]["left_out"] == ["broke", "mended", "dropped"]
    assert document["differences"] == ["packages.numpy: 1.0 -> 2.0"]
    assert (
        "newly fails: broke.1 raised Oops"
        in project.bench("compare", "base", "new", "--fail-on-regression", expect=1).out
    )
    assert (
        project.json("compare", "base", "new", "--min-effect", "20%")["benchmarks"]["slower"][
            "verdict"
        ]
        == "same"
    )
    reasons = {reason["benchmark"]: reason["kind"] for reason in document["gate"]["reasons"]}
    assert reasons == {
        "slower": "worse",
        "broke": "failed",
        "single": "undecided",
        "mended": "not-comparable",
        "dropped": "missing",
    }


@pytest.mark.parametrize("change", [{"arguments": ["--n", "2", "--m", "1"]}, {"units": "tokens/s"}])
def test_another_workload_is_not_comparable(project, change):
    store_run(project, "base", {"a": around(100)}, arguments=["--n", "1", "--m", "1"])
    store_run(project, "reordered", {"a": around(50)}, arguments=["--m", "1", "--n", "1"])
    store_run(
        project, "new", {"a": around(50)}, **{"arguments": ["--n", "1", "--m", "1"], **change}
    )
    document = project.json("compare", "base", "new", "--fail-on-regression", expect=1)
    assert (
        document["benchmarks"]["a"]["verdict"] == "not-comparable"
        and document["overall"]["ratio"] is None
    )
    assert project.json("compare", "base", "reordered")["benchmarks"]["a"]["verdict"] == "worse"


def test_lower_can_be_better(project):
    rule = {"latency": {"stdout": r"(\d+) ms", "better": "lower"}}
    project.set("a", command=["sh", "-c", "echo $LATENCY ms"], metrics=rule)
    for name, latency in (("base", "10"), ("new", "20")):
        project.env["LATENCY"] = latency
        project.bench("run", "--run", name, "--repeat", 2)
    document = project.json("compare", "base", "new")
    assert document["benchmarks"]["a"]["verdict"] == "worse"
    assert document["overall"]["ratio"] == pytest.approx(0.5)


def test_earlier_nights_on_the_same_hardware_widen_the_interval(project):
    for cpu in ("restless", "other"):
        for night, level in enumerate(
            [100, 104, 97, 103, 96, 102, 98] if cpu == "restless" else []
        ):
            store_run(project, f"night{night}", {"a": around(level)}, cpu=cpu)
        store_run(project, f"{cpu}-base", {"a": around(100)}, cpu=cpu)
        store_run(project, f"{cpu}-new", {"a": around(97)}, cpu=cpu)
    change = project.json("compare", "restless-base", "restless-new")["benchmarks"]["a"]
    assert change["verdict"] == "inconclusive" and "night to night" in change["reason"]
    assert (
        project.json("compare", "other-base", "other-new")["benchmarks"]["a"]["verdict"] == "worse"
    )


def test_machines_side_by_side(project):
    for name, level in (("x", 100), ("y", 200), ("z", 300)):
        store_run(project, name, {"a": around(level)}, cpu=f"CPU {name}")
    table = project.bench("compare", "x", "y", "z").out
    assert "300.0 (+200%, better)" in table and "y: 2 x CPU y" in table
    assert project.json("compare", "x", "y", "z")["benchmarks"]["a"]["values"] == pytest.approx(
        [100, 200, 300]
    )


def test_a_fall_to_zero_is_worse_and_a_flaky_base_hides_nothing(project):
    store_run(project, "base", {"zero": around(100), "flaky": [*around(100), None]})
    store_run(project, "new", {"zero": [[0], [0]], "flaky": around(50)})
    assert project.json("compare", "base", "new")["regressions"] == ["zero", "flaky"]
