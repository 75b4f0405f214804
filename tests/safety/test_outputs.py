"""An --output replaces last time's report, and never what a benchmark reads."""

import pytest

RATE = {"v": {"stdout": r"v=(\d+)"}}


@pytest.fixture
def benchmark(project):
    project.write("p/run.sh", "cat prompts.txt inputs/* >/dev/null; echo v=1")
    for name in ("p/prompts.txt", "p/inputs/a.csv", "p/config.json", "list.txt", "tool.sh"):
        project.write(name, "true")
    project.write("set/train.csv", bytes(2_000_000))
    (project.root / "p" / "data").symlink_to("../set")
    project.set("a", definition="./p", command=["sh", "run.sh"], metrics=RATE)
    project.set("a", argv=[f"--list={project.root}/list.txt"])
    project.set("b", command=["sh", f"{project.root}/tool.sh"], metrics=RATE)


@pytest.mark.parametrize(
    "name",
    [
        "p/run.sh",
        "p/config.json",
        "p/prompts.txt",
        "p/inputs/a.csv",
        "set/train.csv",
        "list.txt",
        "tool.sh",
    ],
)
def test_an_output_that_a_job_reads_is_refused_before_any_work(project, benchmark, name):
    before = (project.root / name).read_bytes()
    refused = project.bench("run", "--select", "a", "--format", "json", "--output", name, expect=2)
    assert "another --output" in refused.err and not (project.base / "runs").exists()
    assert (project.root / name).read_bytes() == before


@pytest.mark.parametrize("name", ["report.md", "report.json", "report.xml", "report.html"])
def test_a_report_in_the_definition_is_written_again_from_any_base(project, benchmark, name):
    for run in ("first", "second"):
        project.env["BENCHBASE_BASE"] = str(project.root / run)
        project.bench("run", "--select", "a", "--output", f"p/{name}")


def test_a_report_among_inputs_is_written_again_until_it_is_edited(project, benchmark):
    words = ["run", "--select", "a", "--output", "p/inputs/report.md"]
    project.bench(*words)
    project.bench(*words)
    project.write("p/inputs/report.md", "an input")
    project.bench(*words, expect=2)
