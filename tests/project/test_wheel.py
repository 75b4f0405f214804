import json
import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.slow
def test_a_wheel_installed_elsewhere_runs_an_embedded_benchmark(project):
    def run(*words):
        done = subprocess.run(
            words, cwd=project.root, env=project.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    del project.env["BENCHBASE_CONFIG"]
    elsewhere = project.root / "elsewhere"
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    [wheel] = project.root.glob("dist/*.whl")
    run(sys.executable, "-m", "virtualenv", "--no-seed", elsewhere)
    run(sys.executable, "-m", "pip", "--python", elsewhere, "install", "--no-compile", wheel)
    [package] = elsewhere.glob("lib/*/site-packages/benchbase")

    def contents():
        files = (path for path in package.rglob("*") if path.is_file())
        return {f: f.read_bytes() for f in files if f.suffix != ".pyc" or "embedded" in f.parts}

    before = contents()
    report = json.loads(
        run(elsewhere / "bin" / "bench", "run", "--select", "gemm", "--format", "json")
    )
    assert report["benchmarks"]["gemm"]["units"] == "GFLOP/s" and report["score"] > 0

    assert not list(package.glob("embedded/benchmarks/*_quality"))
    assert not list(package.parent.glob("vl_convert*"))
    (project.root / "times.csv").write_text("n,seconds\n1,2\n2,4\n4,8\n8,16\n16,32\n")
    model = [
        elsewhere / "bin" / "bench",
        "model",
        "fit",
        "--csv",
        "times.csv",
        "--target",
        "seconds",
    ]
    run(*model, "--output", "fit.html")
    page = (project.root / "fit.html").read_text()
    assert 'class="chart"' in page and "window.vegaEmbed=" in page
    refused = subprocess.run(
        [*model, "--image", "fit.png"],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert (refused.returncode, refused.stdout) == (2, "")
    assert f"{elsewhere}/bin/python -m pip install 'vl-convert-python" in refused.stderr
    assert contents() == before
