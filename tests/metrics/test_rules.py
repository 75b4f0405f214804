import csv
import shutil

import pytest
from harness import ROOT

from benchbase.metrics.rules import Output, apply_rule
from benchbase.metrics.sources import RuleError, in_file
from benchbase.metrics.tally import Tally
from benchbase.suite.model import MetricRule

COMPILER = """
    import json, os, sys
    if "--compile_only" in sys.argv:
        os.makedirs("model_dir/cs_1")
        json.dump({"plan": [{"total_utilization": 0.07}]}, open("model_dir/cs_1/plan.json", "w"))
        json.dump({"estimated_deltat": 2261}, open("model_dir/cs_1/deltat_estimate.json", "w"))
    """
DATASET = """
    import os, pathlib
    folder = pathlib.Path(os.environ["BENCHBASE_DIR_DATA"], "mnist")
    folder.mkdir()
    for name in "abc":
        (folder / name).write_bytes(bytes(40_000))
    """


def test_the_cerebras_example_fills_in_its_sheet(project):
    shutil.copy(ROOT / "config" / "examples" / "cerebras.yaml", project.config)
    project.write("mnist/run.py", COMPILER)
    project.write("mnist/prepare.py", DATASET)
    project.write("mnist/model_dir/stale/plan.json", '{"total_utilization": 0.9}')
    assert "matched nothing" in project.bench("run", "--mode", "validate").out
    assert "Did you mean 'compile'" in project.bench("run", "--mode", "compil", expect=2).err
    project.bench("run", "--mode", "compile", "--override", "*.plan.n=2")
    project.bench("report", "--key-metrics", "--output", "sheet.csv")
    [row] = csv.DictReader((project.root / "sheet.csv").read_text().splitlines())
    columns = [
        "utilization",
        "cycles (cycles)",
        "dataset_bytes",
        "dataset_files",
        "bytes_per_sample",
        "max_batch_size",
    ]
    assert [float(row[name]) for name in columns] == [0.07, 2261, 120_000, 3, 2, 256]
    missed = project.bench(
        "run", "--mode", "compile", "--override", "*.expect.utilization.min=0.5", expect=1
    )
    assert "utilization 0.07; expected at least 0.5" in missed.out
    project.write("mnist/run.py", "")
    assert "matched nothing" in project.bench("run", "--mode", "compile", expect=1).err


@pytest.mark.parametrize(
    ("script", "rule", "expected"),
    [
        (r"printf 'latency: 9\033[0m ms\r\n'", {"stdout": r"latency: (\S+) ms$"}, 9),
        ("echo took 1.5e-3. >&2", {"stderr": r"took ([0-9.eE+-]+)"}, 0.0015),
        ("echo x=1; echo x=3", {"stdout": r"x=(\d)", "reduce": "mean"}, 2),
        ("echo x=1; echo x=3", {"stdout": r"x=(\d)"}, "is ambiguous"),
        ("echo x=nan", {"stdout": r"x=(\w+)"}, "not a finite number"),
        ("echo x=; echo 4", {"stdout": r"x=\s*(\d)"}, "matched nothing"),
        ("echo x=1,234", {"stdout": r"x=(\S+)"}, "is ambiguous"),
        (r"printf 'x\n1\nNaN\n' > o.csv", {"file": "o.csv", "key": "x"}, "not a finite number"),
        (r"printf 'stat,50\nmean,3\n' > o.csv", {"file": "o.csv", "key": "50"}, 3),
        (r"printf 'x\r3\r' > o.csv", {"file": "o.csv", "key": "x"}, 3),
        ("echo y=1", {"stdout": r"x=(\d)"}, "matched nothing"),
        (
            """echo '{"a": {"x": 1}, "b": [{"x": 2}]}' > o.json""",
            {"file": "*.json", "key": "b.0.x"},
            2,
        ),
        (
            """echo '{"a": {"x": 1}, "b": [{"x": 2}]}' > o.json""",
            {"file": "*.json", "key": "x"},
            "is ambiguous",
        ),
        ("echo '{' > o.json", {"file": "*.json", "key": "x"}, "is not JSON"),
        (r"printf 'Title\nstep;Time\n1;2,5\n' > o.csv", {"file": "**/*.csv", "key": "time"}, 2.5),
        ("""echo '{"score": 4}' >&$DATA_FD""", {"given": "score"}, 4),
        (
            """echo '{"t": 2, "units": "ms"}{"t": 4000, "units": "us"}' >&$DATA_FD""",
            {"given": "t", "units": "s"},
            0.003,
        ),
        (
            """echo '{"speed": 10}{"speed": 40}' >&$DATA_FD""",
            {"given": "speed", "units": "req/s"},
            16,
        ),
        ("echo 1.25 ms", {"stdout": r"\d+", "units": "us"}, 1250),
        ("echo 1,234", {"stdout": r"\d+", "decimal": "."}, 1234),
        ("echo 950 us; echo 1.25 ms", {"stdout": r"[\d.]+", "reduce": "max"}, 1250),
        ("echo 9 ms; echo 1 MB", {"stdout": r"\d+", "reduce": "max"}, "cannot be converted"),
        ("""echo '{"m": "1.25 ms"}' > o.json""", {"file": "o.json", "units": "us"}, 1250),
        (r"printf 'm,n\n1.25 ms,1\n' > o.csv", {"file": "o.csv", "units": "us"}, 1250),
        ("seq 101", {"stdout": r"\d+", "reduce": "Median"}, 51),
        ("seq 0 1000", {"stdout": r"\d+", "reduce": "p99.5"}, 995),
        ("echo 10; echo 40", {"stdout": r"\d+", "reduce": "harmonic"}, 16),
        (
            """echo '{"m": 1}' > a.json; : > b.json""",
            {"file": "*.json", "reduce": "sum"},
            "b.json is empty",
        ),
        ("echo m > a.csv", {"file": "*.csv"}, "a.csv is empty"),
        ("echo 0.00", {"stdout": r"\S+", "units": "ms"}, "a time of zero"),
        ("echo -3 MB/s", {"stdout": r"\d+"}, "a rate of -3"),
        ("echo 0", {"stdout": r"\d+", "units": "errors", "better": "lower"}, 0),
    ],
)
def test_rules(project, script, rule, expected):
    project.set("a", command=["bash", "-c", script], metrics={"m": rule})
    result = project.results(expect=int(isinstance(expected, str)))["a"]
    if isinstance(expected, str):
        assert expected in result["job_results"][0]["message"] and result["value"] is None
    else:
        assert result["value"] == expected


def printed(line, values):
    return "".join(line.format(number, value) + "\n" for number, value in enumerate(values))


COLD = [2600, 900] + [20, 22] * 15
TOOK = {"stdout": r"took (\S+)"}


@pytest.mark.parametrize(
    ("text", "rule", "expected"),
    [
        (printed("{} took {} ms", COLD), TOOK | {"reduce": "mean"}, 21),
        (printed("{} took {} ms", COLD), TOOK | {"reduce": "p99"}, 22),
        (printed("{} took {} ms", COLD), TOOK | {"reduce": "first"}, 2600),
        (printed("{} took {} ms", COLD), TOOK | {"reduce": "sum"}, sum(COLD)),
        (printed("{} took {} ms", [900] * 5 + [20] * 5000), TOOK | {"reduce": "mean"}, 20),
        (printed("step {} took {} ms", COLD[:8]), TOOK | {"reduce": "max"}, 22),
        (printed("{} took {} it/s", [1, 5] + [50] * 8), TOOK | {"reduce": "harmonic"}, 50),
        ("m\n" + printed("{1} ms", COLD), {"file": "o.csv", "reduce": "mean"}, 21),
        # None of these is a warm-up.
        (printed("GPU {} took {} ms", [100] + [20] * 7), TOOK | {"reduce": "mean"}, 30),
        (printed("node {} took {} ms", COLD), TOOK | {"reduce": "max"}, 2600),
        (printed("step {} took {} ms", ([120] + [20] * 9) * 4), TOOK | {"reduce": "mean"}, 30),
        (printed("step {} loss {}", [9] + [1] * 7), {"stdout": r"loss (.)", "reduce": "mean"}, 2),
        ("took 9±1 ms\ntook 11±1 ms", {"stdout": r"\d+", "reduce": "mean"}, 10),
    ],
)
def test_warm_up_is_cut_from_printed_steps_only(tmp_path, text, rule, expected):
    for name in ("a.stdout", "o.csv"):
        (tmp_path / name).write_text(text)
    output = Output(Tally(), tmp_path / "a.stdout", tmp_path / "a.stderr", tmp_path, {}, list)
    assert apply_rule("m", MetricRule(**rule), output).value == expected


def test_any_rule_that_cannot_be_true_fails_the_job(project):
    rules = {"speed": {"stdout": r"speed (\S+)"}, "other": {"stdout": r"other (\S+)"}}
    for name, other in {"idle": "0 MB/s", "backwards": "-3 ms", "rounded": "0 ms"}.items():
        project.set(name, command=["echo", f"speed 5 MB/s, other {other}"], metrics=rules)
    statuses = [result["status"] for result in project.results(expect=1).values()]
    assert statuses == ["failed", "failed", "ok"]


def test_an_expectation_on_a_metric_that_is_not_there_fails(project):
    project.add("a", expect={"rate": {"min": 1}, "wall_tme": {"max": 99}})
    assert "Did you mean 'wall_time'" in project.bench("run", expect=1).out


def test_until_precision_repeats_only_the_imprecise_within_the_budget(project):
    rule = {"m": {"stdout": r"(\d+)"}}
    project.set("steady", command=["echo", "100"], metrics=rule)
    project.set("wild", command=["sh", "-c", "cd {extra}; echo x >> n; wc -l < n"], metrics=rule)
    results = project.results("--until-precision", "2%", "--max-repeats", 8)
    assert (results["steady"]["jobs"], results["wild"]["jobs"]) == (5, 8)
    assert "budget ended" in results["wild"]["warnings"][0]


def test_text_fails_a_job_that_exits_0(project):
    project.set("out", command=["echo", "Failed Validation on a[]"], fail_on="Failed Validation")
    project.set(
        "err", command=["sh", "-c", "echo 3 errors >&2"], fail_on=["x", r"^[1-9]\d* errors"]
    )
    project.set("fine", command=["echo", "0 errors"], fail_on=[r"^[1-9]\d* errors"])
    results = project.results(expect=1)
    assert [results[name]["status"] for name in results] == ["failed", "failed", "ok"]
    assert "'Failed Validation on a[]'" in results["out"]["job_results"][0]["message"]


def test_doubtful_results_are_pointed_out(project):
    write = """echo '{"m": 1}' > a.json; echo '{}' > b.json"""
    project.set("empty", command=["sh", "-c", write], metrics={"m": {"file": "*.json"}})
    mean = {"m": {"stdout": r"\d+", "reduce": "mean", "units": "req/s"}}
    project.set("rates", command=["echo", "10 40"], metrics=mean, thresholds={"peak_memroy": "9%"})
    results = project.results()
    assert any("b.json is empty" in warning for warning in results["empty"]["warnings"])
    warnings = " ".join(results["rates"]["warnings"])
    assert "the speed was 16.00" in warnings and "Did you mean 'peak_memory'" in warnings


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"fail_on": ["error|"]}, "would fail every job"),
        ({"fail_on": ["("]}, "is not a regular expression"),
        ({"thresholds": {"p99": 10}}, "a share such as 10%"),
        ({"thresholds": ["10%"]}, "a mapping of metrics to shares"),
        ({"metrics": {"m": {"stdout": "x", "reduce": "p999"}}}, "a percentile such as p99.9"),
    ],
)
def test_mistakes_in_the_rules_are_placed(project, entry, message):
    project.set("a", command=["true"], **entry)
    error = project.bench("run", expect=2).err
    assert message in error and "suite.yaml:" in error


def test_a_benchmarks_own_key_may_resemble_a_later_one_of_ours(project):
    project.set("a", command=["true"], threshold=0.5, failon="x")
    warnings = project.bench("run").err
    assert "Did you mean 'fail_on'" in warnings and "thresholds" not in warnings


ROWS_AS_JSON = 'Starting\n{"rows": [{"size": 8, "rate": 1.5}, {"size": 64, "rate": 9.5}]}\nDone\n'


@pytest.mark.parametrize(
    ("printed", "key"),
    [
        (ROWS_AS_JSON, "rows[?size == `64`].rate"),
        (ROWS_AS_JSON, "rows.1.rate"),
        ('{"size": 8, "rate": 1.5}\n{"size": 64, "rate": 9.5}\n', "[?size == `64`].rate"),
        ("Results\nsize,rate\n8,1.5\n64,9.5\n", "[?size == `64`].rate"),
        ("size;rate\r\n8;1,5\r\n64;9,5\r\n", "[?size == '64'].rate"),
    ],
)
def test_a_query_picks_a_row_of_standard_output(tmp_path, printed, key):
    (stdout := tmp_path / "a.0.stdout").write_text(printed)
    assert [found.value for found in in_file(stdout, key, MetricRule(key=key))] == [9.5]


@pytest.mark.parametrize(
    ("name", "text", "key", "filtered"),
    [
        ("a.json", '{"gpus": [{"bw": 9.5}, {"bw": null}]}', "gpus[*].bw", "gpus[?bw > `0`].bw"),
        ("a.jsonl", '{"bw": 9.5}\n{"bw": null}\n', "[*].bw", "[?bw != null].bw"),
        ("a.csv", "gpu,bw\n0,9.5\n1,\n", "[*].bw", "[?bw].bw"),
    ],
)
def test_a_row_without_a_value_is_not_passed_over_for_a_minimum(
    tmp_path, name, text, key, filtered
):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(RuleError, match="lacks a part of its min"):
        in_file(path, key, MetricRule(key=key, reduce="min"))
    rule = MetricRule(key=filtered, reduce="min")
    assert [printed.value for printed in in_file(path, filtered, rule)] == [9.5]


def test_a_key_on_standard_output_must_mean_one_value(project):
    command = ["cat", str(project.write("out", ROWS_AS_JSON))]
    project.set("a", command=command, metrics={"rate": {"key": "rows[?size == `8`].rate"}})
    project.set("b", command=command, metrics={"rate": {"key": "rate"}})
    results = project.results(expect=1)
    assert results["a"]["value"] == 1.5 and "ambiguous" in results["b"]["job_results"][0]["message"]
