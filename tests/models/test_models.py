import itertools

import numpy as np
import pytest
from harness import IN_EXTRA, reference_data

from benchbase.models.data import Measurements
from benchbase.models.diagnoses import diagnose
from benchbase.models.model import build_model
from benchbase.models.predictions import predict
from benchbase.models.terms import written

GRID = np.array(list(itertools.product([2, 4, 8, 16, 32, 64], repeat=2)), dtype=float)
LINE = 2.0 ** np.arange(4, 13)[:, None]


def two_terms(sizes):
    m, n = sizes.T
    return 0.001 * m**2 * n + 0.01 * m * n + 0.3


def measured(sizes, cost, seed=0, repeats=5, noise=0.03, **others):
    rows = np.repeat(sizes, repeats, axis=0)
    values = cost(rows) * np.exp(np.random.default_rng(seed).normal(0, noise, len(rows)))
    return Measurements(["M", "N"][-sizes.shape[1] :], rows, values, others)


def kinds(model, **peers):
    return [diagnosis.kind for diagnosis in diagnose(model, {"it": model, **peers})]


@pytest.mark.slow
def test_both_terms_are_recovered_and_predictions_hold_beyond_the_range():
    recovered = close = covered = clean = 0
    far, runs = np.array([[256.0, 256.0]]), 20
    for seed in range(runs):
        model = build_model(measured(GRID, two_terms, seed))
        value, (low, high) = model.predict(far[0])
        recovered += {written(term, "MN") for term in model.fit.terms} == {"M^2*N", "M*N"}
        close += abs(value / two_terms(far)[0] - 1) < 0.05
        fresh = measured(far, two_terms, 1000 + seed, repeats=50).values
        covered += ((low <= fresh) & (fresh <= high)).mean()
        clean += not kinds(model)
    print(
        f"of {runs}: {recovered} recovered, {close} within 5%, {clean} clean; coverage {covered / runs:.1%}"
    )
    assert recovered == close == clean == runs and covered / runs >= 0.9


def test_a_power_law_with_overhead_resists_outliers():
    data = measured(LINE, lambda n: 1e-6 * n[:, 0] ** 2.3 + 0.05)
    data.values[[3, 20, 21, 22, 23, 24]] *= 8  # one stray, and one whole size
    model = build_model(data)
    assert (model.kind, kinds(model)) == ("non-linear", [])
    assert model.fit.terms[0][0][0] == pytest.approx(2.3, abs=0.05)


def test_each_diagnosis():
    def linear(n):
        return n[:, 0]

    layout = np.resize(["rows", "columns"], 54)
    hidden = build_model(
        measured(
            LINE, lambda n: linear(n) * np.where(layout == "rows", 1, 10), repeats=6, layout=layout
        )
    )
    [found] = diagnose(hidden, {})
    assert found.kind == "missing-parameter" and "'layout' explains" in found.message
    assert kinds(build_model(measured(LINE, lambda n: n[:, 0] ** 0))) == ["no-size-dependence"]
    whole = build_model(measured(LINE, linear))
    assert (kinds(whole), kinds(build_model(measured(LINE[-4:], linear)), cpu=whole)) == (
        [],
        ["narrow-range"],
    )
    assert "narrow-range" in kinds(build_model(measured(np.hstack([LINE, LINE]), two_terms)))
    assert kinds(build_model(measured(LINE, lambda n: linear(n) ** 2 + 1e5), "linear")) == [
        "poor-fit"
    ]


def test_a_parameter_that_counts_only_at_some_sizes_is_named():
    depth = np.resize([1.0, 2, 4, 8], 4 * len(GRID))
    data = measured(GRID, lambda s: two_terms(s) + 2e-5 * s[:, 1] ** 3 * depth, repeats=4, K=depth)
    found = diagnose(build_model(data), {})[0]
    assert found.kind == "missing-parameter" and "'K' explains" in found.message


def test_a_prediction_beside_an_ignored_size_is_warned_of():
    model = build_model(measured(LINE, lambda n: n[:, 0] * np.where(n[:, 0] == 4096, 20, 1)))
    [warning] = predict(model, {"N": 4096}).warnings
    assert warning.kind == "poor-fit" and "N=4096" in warning.message
    assert not predict(model, {"N": 100}).warnings


def test_devices_are_fitted_apart_and_their_crossing_is_found(project):
    rows = [
        f"{d},{m},{m + 1},{a * m * (m + 1) + c}"
        for d, a, c in (("cpu", 1, 0), ("gpu", 0.1, 900))
        for m in (2, 5, 9, 30, 99, 300)
    ]
    project.write("t.csv", "\n".join(["Device,M,N,time (ms)", *rows]))
    words = [
        "model",
        "predict",
        "--csv",
        "t.csv",
        "--target",
        "time (ms)",
        "--size",
        "M*N",
        "--at",
        "M=1000,N=1000",
    ]
    document = project.json(*words, "--image", "fit.png")
    assert document["models"]["gpu"]["value"] == pytest.approx(100_900, rel=0.01)
    assert "outside the measured range" in document["warnings"][0]["message"]
    assert [(c["faster"], c["at"]["size"]) for c in document["crossovers"]] == [
        ("gpu", pytest.approx(1000, rel=0.02))
    ]
    assert (project.root / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1\n2,2", "Too few sizes"),
        ("1,1\n2,0\n3,3\n4,4", "t.csv:3: t is 0"),
        ("1,1\n-2,2\n3,3\n4,4", "t.csv:3: n is -2"),
        ("1,1\nbig,2\n3,3\n4,4", "t.csv:3: 'big'"),
    ],
)
def test_bad_tables(project, rows, message):
    project.write("t.csv", f"n,t\n{rows}")
    assert message in project.bench("model", "fit", "--csv", "t.csv", "--target", "t", expect=2).err


@pytest.mark.slow
def test_calibration_shuffles_repeats_and_can_be_used_again(project):
    main = (
        IN_EXTRA + "import sys\nfrom giving import give\nopen('order', "
        "'a').write(sys.argv[2] + ' ')\ngive(rate=1 / int(sys.argv[2]) ** 3)"
    )
    project.add("a", main, argv={"--n": 1})
    document = project.json("model", "calibrate", "a", "--sizes", "n=2,4,8,16,32")
    order = list(map(int, (project.base / "extra" / "a" / "order").read_text().split()))
    assert sorted(order[:5]) == sorted(order[5:]) == [2, 4, 8, 16, 32] != order[:5]
    assert document["terms"][0]["exponents"]["n"] == pytest.approx(3)
    assert project.json("model", "predict", "--at", "n=10")["value"] == pytest.approx(1000)
    assert project.json("model", "predict", "--kind", "history", "--at", "n=4")[
        "value"
    ] == pytest.approx(64)


@pytest.mark.slow
def test_auto_batch_backs_off_when_memory_runs_out(project):
    main = """
        import sys
        from giving import give
        size = int(sys.argv[2])
        if size > 100:
            raise MemoryError
        data = b"x" * size * 2**21
        give(rate=size)
        """
    project.add("a", main, argv={"--batch": "auto_batch(32)"})
    assert project.json("run")["score"] == pytest.approx(32)
    assert "Going by earlier runs" in project.bench("run", "--dry-run").out
    assert "#SBATCH --time=11" in project.bench("run", "--dry-run", "--on", "slurm").out
    size = project.json("model", "batch", "a", "--capacity", "400MiB")["batch_size"]
    assert 64 <= size <= 100 and project.json("run")["score"] == pytest.approx(size)


def test_both_forms_of_a_scaling_file(project):
    seen = ", ".join(f"{{batch_size: {n}, memory: [{100 + 10 * n} MiB]}}" for n in (1, 2, 4))
    project.write(
        "s.yaml",
        f"version: 2.0\nold: {{arg: --b, model: {{1: 1Go, 2: 2GB, 8: 8000 MB}}}}\nnew: "
        f"{{observations: [{seen}]}}",
    )
    lines = project.json("model", "fit", "--scaling", "s.yaml")["benchmarks"]
    assert [line["mib_per_sample"] for line in lines.values()] == pytest.approx([1e9 / 2**20, 10])


def test_starpu(project):
    document = project.json(
        "model", "fit", "--csv", reference_data("models/starpu-mlr.csv"), "--target", "Duration"
    )
    assert {"N": 3, "K": 1} in [term["exponents"] for term in document["terms"]] and document[
        "error"
    ] <= 0.15
