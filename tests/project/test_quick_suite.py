import pytest
from harness import ROOT


@pytest.mark.slow
def test_the_quick_suite_runs_from_its_pins(project):
    del project.env["BENCHBASE_CONFIG"]
    project.current_env = False
    results = project.results()
    assert {name: result["units"] for name, result in results.items()} == {
        "gemm": "GFLOP/s",
        "memory": "GB/s",
        "disk": "MB/s",
        "digits": "items/s",
    }
    assert results["digits"]["metrics"]["accuracy"]["value"] > 0.95
    assert sorted(path.name for path in (project.base / "venv").iterdir()) == ["numpy", "sklearn"]


def test_committed_pins_name_no_place_and_no_local_build():
    files = list(ROOT.glob("benchmarks/*/requirements.*.txt"))
    assert len(files) >= 4
    assert not [file for file in files if {"/", "+"} & set(file.read_text())]
