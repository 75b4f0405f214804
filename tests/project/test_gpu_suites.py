"""The health and llm suites, on CPUs and on fake tensors. tests/gpu runs them on a GPU."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

from benchbase.envs.venv import installed_packages

BRIEF = ["--override", "*.argv.--seconds=0.3"]


def in_its_environment(llm, folder, *words):
    path = ":".join(str(ROOT / "benchmarks" / name) for name in ("", folder))
    argv = [f"{llm.env['VIRTUAL_ENV']}/bin/python", "-B", *map(str, words)]
    done = subprocess.run(argv, env=llm.env | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def test_health_runs_or_says_why_not(llm):
    anywhere = [
        "--override",
        "{host-copy: {requires: {gpus: 0}}, launch-latency: {requires: {gpus: 0}}}",
    ]
    words = ["--config", "health", "--use-current-env", *BRIEF, *anywhere]
    results = llm.json("run", *words)["benchmarks"]
    ran = {name for name, result in results.items() if result["status"] == "ok"}
    assert ran >= {"matmul-peak-fp32", "device-memory", "host-copy", "launch-latency", "burn"}
    assert all(results[name]["job_results"][0]["message"] for name in results.keys() - ran)
    assert results["collectives"]["curves"].keys() <= results["collectives"]["metrics"].keys()
    assert len(results["collectives"]["curves"]) == 4 and "drop" in results["burn"]["metrics"]
    assert results["launch-latency"]["better"] == "lower" and results["burn"]["of_peak"] is None


def test_llm_runs(llm):
    results = llm.json("run", "--exclude", "llama-train", *BRIEF)["benchmarks"]
    assert [name for name, one in results.items() if one["status"] != "ok"] == ["llama-fsdp-nodes"]
    assert results["llama-fsdp"]["sizes"]["ranks"] == 2
    assert results["llama-lora"]["metrics"]["model_flops"]["units"] == "TFLOP/s"
    assert [x for x, _ in results["llama-decode"]["curves"]["bandwidth"]["points"]] == [1, 2, 4, 8]
    assert not list((llm.base / "data").glob("checkpoint-*"))


def test_gpu_sizes_fit_and_count_their_work_as_pytorch_does(llm):
    names = ["train", "fsdp-8", "lora", "diffusion", "serve", "attention"]
    lines = in_its_environment(llm, "llm", Path(__file__).with_name("llm_accounts.py"), *names)
    accounts = list(map(json.loads, lines.splitlines()))
    assert {(one["name"], one["class"]) for one in accounts} >= {(n, 24) for n in names}
    for one in accounts:
        assert one["ours"] == pytest.approx(one["counted"], rel=1e-3), one
        assert (0 if one["name"] == "attention" else 0.4) < one["share"] < 0.9, one


def test_a_wrong_result_fails_each_benchmark(llm):
    script = Path(__file__).with_name("planted_faults.py")
    caught = in_its_environment(llm, f"llm:{ROOT}/benchmarks/health", script, llm.root)
    assert caught.count("caught: ") == 10, caught


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pins are for Python 3.11")
@pytest.mark.slow
def test_every_embedded_suite_has_current_pins(project):
    project.current_env = False
    for suite in ("standard", "health", "llm"):
        for variant in ("cpu", "cuda", "cuda12"):
            checks = project.json("doctor", "--config", suite, "--variant", variant, expect=None)
            pins = {one["detail"] for one in checks["checks"] if one["check"].startswith("pins")}
            assert pins == {"current"}, (suite, variant)


def test_the_gpu_command_fails_without_a_gpu():
    argv = [sys.executable, ROOT / "tests" / "gpu"]
    done = subprocess.run(argv, env={"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 1 and "no NVIDIA GPU" in done.stderr


def test_an_environment_has_the_packages_that_it_inherits(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    assert not installed_packages(tmp_path)
    [own], [ours] = (Path(p).glob("lib/*/site-packages") for p in (tmp_path, sys.prefix))
    (own / "more.pth").write_text(f"{ours}\n")
    (own / "voir-0.1.dist-info").mkdir()
    assert installed_packages(tmp_path) == installed_packages(Path(sys.prefix)) | {"voir": "0.1"}
