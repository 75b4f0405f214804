import json
import math
import random
import signal

import pytest
import yaml
from harness import reference_data, wait_until
from hypothesis import given
from hypothesis import strategies as st

from benchbase.core.errors import BenchError
from benchbase.core.tables import read_table
from benchbase.suite.load import load_suite
from benchbase.suite.sweep import Sweep
from benchbase.tuning.importance import importance
from benchbase.tuning.replay import Recorded
from benchbase.tuning.search import make_search
from benchbase.tuning.space import space_of
from benchbase.tuning.trials import TrialOutcome, TrialStatus, ranked, search_loop

APP = """
    import argparse, os, sys, time
    from giving import give
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--mapping", choices=["section", "spatial"])
    parser.add_argument("--amp", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    open(os.environ["BENCHBASE_DIR_EXTRA"] + "/launches", "a").write(" ".join(sys.argv[1:]) + "\\n")
    if args.batch_size == 64:
        raise MemoryError
    time.sleep(300 * (args.batch_size == 32))
    for step in range(10_000 if args.batch_size == 1 else 8):
        rate = args.batch_size * (1 + args.fast) * int(os.environ.get("BOOST", 1))
        rate = 10_000 * (step % 2) + 1 if args.batch_size == 16 else rate
        give(task="train", work=rate / 1000, seconds=0.001, latency=args.batch_size)
        time.sleep(0.02 * (args.batch_size == 1))
    """
QUICK = ("--confirm", 2)


def search(space, method, cost, iterations, seed=0):
    trials = []

    def evaluate(batch):
        return [TrialOutcome(p, TrialStatus.OK, cost(p), better="lower") for p in batch]

    search_loop(space, make_search(method, space, seed), evaluate, trials, iterations, batch=2)
    return trials


@pytest.mark.slow
def test_bad_trials_are_discarded_and_the_winner_is_stored_applied_and_goes_stale(project):
    sweep = {
        "method": "grid",
        "parameters": {"--batch-size": [4, 1, 12, 16, 32, 64]},
        "limits": {"latency": {"max": 10}},
    }
    sweep["parameters"]["BOOST"] = [3]
    project.add("a", APP, argv=["--batch-size", "2", "--fast"], sweep=sweep, max_duration=8)
    tuned = project.json("tune", *QUICK)
    statuses = "ok stopped over-limit over-limit timeout out-of-memory"
    assert [trial["status"] for trial in tuned["trials"]] == statuses.split()
    assert (tuned["best"]["parameters"], tuned["best"]["value"], tuned["stored"]) == (
        {"--batch-size": 4, "BOOST": 3},
        24,
        True,
    )
    assert project.json("run")["benchmarks"]["a"]["value"] == 4
    assert project.json("report", "--key-metrics")["benchmarks"]["a"]["max_batch_size"] == 16
    result = project.json("run", "--tuned")["benchmarks"]["a"]
    assert result["value"] == 24 and result["tuned"]["parameters"]["run"] == tuned["run"]
    assert (
        project.json("run", "--tuned", "--override", "a.env.BOOST=2")["benchmarks"]["a"]["value"]
        == 16
    )
    assert set(project.json("history")["series"]) == {"a", "a #2"}
    project.bench("tune", "--export", "best.json")
    assert len(project.json("tune", "--import", "best.json", "--base", "other")["entries"]) == 2
    project.bench("tune", "--export", "a/best.json")
    project.write("a/other.yaml", "b: {definition: .}")
    assert "stale" not in project.bench("run", "--tuned", "--dry-run").err
    project.write("a/main.py", APP + "# edited")
    ran = project.bench("run", "--tuned")
    assert "stale" in ran.err and "4.000" in ran.out


@pytest.mark.slow
def test_no_gain_is_not_stored_and_an_unstable_trial_never_wins(project):
    project.add("a", APP, sweep={"parameters": {"--batch-size": [4, 8, 16]}})
    shown = project.bench("tune", *QUICK).out
    assert "not an ordinary run" in project.bench("run", "--resume", expect=2).err
    assert "unstable" in shown and "Not stored: no finalist is better than the default" in shown
    settings = shown[shown.index("# Trial ") :].partition("\n\n")[0]
    assert yaml.safe_load(settings) == {"a": {"argv": {"--batch-size": 8}}}


@pytest.mark.slow
def test_a_default_that_fails_once_must_still_be_beaten(project):
    main = """
        import os, sys
        from giving import give
        os.chdir(os.environ["BENCHBASE_DIR_EXTRA"])
        if "confirm-default" in os.environ["BENCHBASE_JOB"] and not os.path.exists("failed"):
            sys.exit(open("failed", "w"))
        give(rate=10)
        """
    project.add("a", main, sweep={"parameters": {"--n": [1, 2]}})
    assert not project.json("tune", "--confirm", "3")["stored"]
    assert (project.base / "extra" / "a" / "failed").exists()


@pytest.mark.slow
def test_an_interrupted_search_resumes_and_concurrent_ones_keep_the_best(project):
    project.add(
        "a",
        APP,
        sweep={"method": "grid", "parameters": {"--batch-size": [9, 32, 10]}},
        max_duration=5,
    )
    project.add("b", APP, sweep={"parameters": {"--fast": "bool"}})
    command, other = (
        project.start("tune", "a", "--run", "r", *QUICK),
        project.start("tune", "b", *QUICK),
    )
    launches = project.base / "extra" / "a" / "launches"
    wait_until(lambda: launches.exists() and "32" in launches.read_text())
    command.send_signal(signal.SIGINT)
    assert command.wait() == 130
    resumed = project.json("tune", "--resume", "r")
    assert (len(resumed["trials"]), len(resumed["confirmation"]["values"]["default"])) == (3, 2)
    assert launches.read_text().splitlines()[:4] == [f"--batch-size {n}" for n in (9, 32, 32, 10)]
    assert other.wait() == 0, other.communicate()
    stored = {e["benchmark"]: e["settings"] for e in project.json("tune", "--list")["entries"]}
    assert stored == {"a": {"--batch-size": "10"}, "b": {"--fast": True}}


@pytest.mark.slow
def test_a_batch_gives_each_trial_its_own_device(project):
    project.env.update(SLURM_JOB_GPUS="0,1", CUDA_VISIBLE_DEVICES="0,1")
    project.add("a", APP, sweep={"parameters": {"--batch-size": [2, 3, 4, 5]}, "batch": 8})
    assert "Running 2 at a time" in project.bench("tune", "--run", "r", *QUICK).err
    assert [project.events(f"a@t{n}.0")[0]["data"]["devices"] for n in (1, 2, 3, 4)] == [
        [0],
        [1],
        [0],
        [1],
    ]


HYPERTUNER = """
    app: app/train.py
    compile-args: --seed '1'
    model-args: --batch-size 2\xa0--fast
    parameter-sweep-batch: 2
    samba-sweep-parameters:
      batch-size: [3, 4, 10]
      mapping: [section, spatial]
    """


@pytest.mark.slow
def test_a_hypertuner_file_works(project):
    project.write("app/train.py", APP)
    project.write("suite.yaml", HYPERTUNER)
    tuned = project.json("tune", *QUICK)
    assert (
        len({json.dumps(trial["parameters"]) for trial in tuned["trials"]})
        == len(tuned["trials"])
        == 6
    )
    assert tuned["best"]["value"] == 20


@pytest.mark.parametrize(
    "line",
    [
        "batch-size: [70000]",
        "microbatch-size: [0]",
        "fp32-params: [2]",
        "tensor-parallel: [rows]",
        "mapping: x",
    ],
)
def test_hypertuners_known_parameters_are_checked(project, line):
    project.write("train.py", "")
    with pytest.raises(BenchError, match=rf"suite.yaml:3: {line.partition(':')[0]} must be"):
        load_suite(project.write("suite.yaml", f"app: train.py\nsamba-sweep-parameters:\n  {line}"))


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"parameters": {"size": [1]}}, "write --size"),
        ({"parameters": {"--n": {"min": 0, "max": 9, "log": True}}}, "min above 0"),
        ({"parameters": {"--n": [1]}, "constraints": "m > 1"}, "unknown name 'm'"),
        ({"parameters": {"--n": [1]}, "constraints": "__import__('os').x"}, "may hold only"),
        ({"parameters": {"--n": [1, 2]}, "constraints": "--n > 2"}, "No combination"),
    ],
)
def test_a_bad_space_is_refused_before_anything_runs(project, sweep, message):
    project.add("a", APP, sweep=sweep)
    assert message in project.bench("tune", expect=2).err and not project.base.exists()


def test_suggest(project):
    project.add("a", APP)
    suggested = yaml.safe_load(project.bench("tune", "--suggest").out)["a"]["sweep"]["parameters"]
    assert suggested == {
        "--batch-size": [2, 4, 8, 16, 32],
        "--fast": [False, True],
        "--mapping": ["section", "spatial"],
        "--no-amp": [False, True],
    }


def test_ranges():
    ranges = {
        "--a": {"min": 1, "max": 9, "log": True, "optional": True},
        "--b": {"min": 1e-4, "max": 1e-2, "log": True, "points": 3},
    }
    assert space_of(Sweep(parameters=ranges)).axes == {
        "--a": ["1", "2", "4", "8", None],
        "--b": ["0.0001", "0.001", "0.01"],
    }


@given(
    st.sampled_from(["grid", "random", "model"]),
    st.integers(2, 4),
    st.integers(2, 7),
    st.integers(0, 99),
)
def test_every_method_visits_each_allowed_point_once_and_then_ends(method, side, limit, seed):
    axis = {"min": 1, "max": side}
    space = space_of(
        Sweep(parameters={"--a": axis, "--b-c": axis}, constraints=[f"a + b-c <= {limit}"])
    )
    trials = search(space, method, lambda p: int(p["--a"]), 99, seed)
    allowed = [
        (str(a), str(b)) for a in range(1, side + 1) for b in range(1, side + 1) if a + b <= limit
    ]
    assert sorted(tuple(trial.parameters.values()) for trial in trials) == allowed


def test_the_model_beats_random_search_in_a_space_too_large_to_list():
    space = space_of(Sweep(parameters={f"--{name}": {"min": 0, "max": 999} for name in "abcd"}))

    def cost(parameters):
        return math.dist(map(int, parameters.values()), [700, 200, 500, 50])

    best = {
        method: ranked(search(space, method, cost, 60))[0].value for method in ("model", "random")
    }
    assert best["model"] < best["random"] / 2


def test_replay(project):
    chance = random.Random(0)
    rows = "".join(
        f"{x};{kind};{'' if x == 3 else str(x + chance.random()).replace('.', ',')}\n"
        for x in range(1, 9)
        for kind in "ab"
    )
    project.write("space.csv", "x;kind;ms\n" + rows)
    words = ["tune", "--replay", "space.csv", "--seed", 4]
    tuned = project.json(*words)
    assert tuned == project.json(*words) and tuned["best"]["parameters"]["x"] == 1
    assert [trial["status"] for trial in tuned["trials"]].count("failed") == 2 and len(
        tuned["trials"]
    ) == 16
    assert (
        project.json(*words, "--warm-start", "space.csv")["trials"][0]["value"]
        == tuned["best"]["value"]
    )


def test_the_answer_comes_first_and_is_among_the_good_trials(project):
    project.write("space.csv", "x,ms\n1,\n2,5\n3,7\n4,2\n")
    shown = project.bench("tune", "--replay", "space.csv", "--method", "grid").out
    assert shown.startswith("Trial 4 has the lowest cost of 4 trials: 2.000 ms.\n")


def test_importance_is_each_parameters_share_of_the_variance():
    space = space_of(Sweep(parameters={f"--{name}": [0, 1, 2, 3] for name in "abc"}))
    trials = search(space, "grid", lambda p: math.exp(2 * int(p["--a"]) + int(p["--b"])), 64)
    trials.append(TrialOutcome({"--a": "0", "--b": "0", "--c": "9"}, TrialStatus.FAILED, None))
    assert importance(trials) == pytest.approx({"--a": 0.8, "--b": 0.2, "--c": 0}, abs=0.02)


@pytest.mark.slow
def test_the_model_beats_random_search_on_a_recorded_kernel():
    recorded = Recorded(read_table(reference_data("tuning/convolution-A4000.csv")))

    def best(method, seed):
        trials = []
        search_loop(
            recorded.space, make_search(method, recorded.space, seed), recorded.evaluate, trials, 60
        )
        return ranked(trials)[0].value

    assert sum(best("model", seed) for seed in range(4)) < sum(
        best("random", seed) for seed in range(4)
    )


@pytest.mark.slow
def test_an_override_of_a_longer_name_leaves_tuned_settings_alone(project):
    project.add("gemm", APP, sweep={"parameters": {"--batch-size": [12]}})
    project.add("gemm_large", APP)
    project.bench("tune", "gemm", *QUICK)
    results = project.results("--tuned", "--override", "gemm_large.argv.--batch-size=4")
    assert [result["value"] for result in results.values()] == [12, 4]


def test_a_trial_that_takes_no_time_never_wins(project):
    rule = {"time": {"stdout": r"(\d+) ms", "units": "ms"}}
    sweep = {"method": "grid", "parameters": {"TOOK": [0, 5]}}
    command = ["sh", "-c", "echo $TOOK ms"]
    project.set("a", command=command, env={"TOOK": 9}, metrics=rule, sweep=sweep)
    tuned = project.json("tune", *QUICK)
    assert [trial["status"] for trial in tuned["trials"]] == ["failed", "ok"]
    assert tuned["best"]["value"] == 5
