"""`bench import`, and readers in a run."""

import os
from datetime import datetime, timezone

import pytest
from outputs import FIO, NCCL, OSU, STREAM, hyperfine, pytest_benchmark

from benchbase.store.import_dates import Dates


def outcomes(project, reader, *words, expect=0):
    files = project.json("import", "--reader", reader, *words, expect=expect)["files"]
    return [one["outcome"] for one in files]


def test_old_files_make_a_history_by_their_own_dates(project):
    for day in range(1, 25):
        tests = {"test_new": 9.0} if day > 20 else {}
        tests["test_a"] = (1 if day <= 12 else 2) + day % 3 / 100
        text = pytest_benchmark(tests, f"2025-03-{day:02}T10:00:00", commit=f"c{day}")
        project.write(f"old/{99 - day}.json", text)
    files = sorted(project.root.glob("old/*"))
    assert set(outcomes(project, "pytest-benchmark", *files)) == {"imported"}
    [series] = project.json("history")["series"].values()
    assert len(series["values"]) == 24
    assert [change["index"] for change in series["changes"]] == [12]
    report = project.json("report", "98")
    assert report["machine"]["host"] == "ci1"
    assert report["started"] == datetime(2025, 3, 1, 10, tzinfo=timezone.utc).timestamp()
    assert "c24" in project.bench("compare", "98", "75").out


def test_a_file_is_imported_once_however_it_was_saved(project):
    project.write("a.txt", STREAM)
    project.write("copy.txt", STREAM.replace("\n", "\r\n").encode("utf-16"))
    project.write("next/a.txt", STREAM.replace("14000.4", "15000.4"))
    assert outcomes(project, "stream", "a.txt", "copy.txt") == ["imported", "known"]
    assert outcomes(project, "stream", "a.txt", "next/a.txt") == ["known", "imported"]
    assert len(os.listdir(project.base / "runs")) == 2


def test_a_log_of_several_results_becomes_as_many_runs_even_as_it_grows(project):
    launches = [f"round {n}\n" + OSU.replace("9000.75", f"900{n}.00") for n in range(4)]
    launches[1] = launches[1][: launches[1].index("1048576")]
    project.write("loop.log", "".join(launches[:3]) + "done\n")
    assert outcomes(project, "osu", "loop.log", expect=2) == ["imported", "refused", "imported"]
    project.write("loop.log", "".join(launches) + launches[3])
    again = outcomes(project, "osu", "loop.log", expect=2)
    assert again == ["known", "refused", "known", "imported", "imported"]
    assert project.json("history")["series"]["osu"]["values"] == [9000, 9002, 9003, 9003]
    assert project.json("report", "loop.3")["benchmarks"]["osu"]["value"] == 9002


WRITTEN = datetime(2024, 6, 1, 12)


def dates_of(folder, names, written_s=lambda position: 0):
    files = [folder / name for name in names]
    for position, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file, (0, WRITTEN.timestamp() + written_s(position)))
    dates = Dates(files, taken=[])
    return [dates.next(file, None) for file in files]


@pytest.mark.parametrize(
    ("names", "date"),
    [
        (["slurm-20240117.out"], WRITTEN),
        (["slurm-20240117_1015.log"], WRITTEN),
        (["stream-20240117.out"], WRITTEN),
        (["stream.o20240117"], WRITTEN),
        (["jobs/20240117/stream.txt"], WRITTEN),
        (["fio_20610512.json"], WRITTEN),
        (["fio_20030117.json"], WRITTEN),
        (["fio_20240117.json", "fio_20240188.json"], WRITTEN),
        (["fio_20240117.json", "fio_20240118.json"], datetime(2024, 1, 17)),
        (["20240117/slurm-20230301.out"], datetime(2024, 1, 17)),
        (["stream-2024-01-17.out"], datetime(2024, 1, 17)),
        (["stream-20240117-101500.out"], datetime(2024, 1, 17, 10, 15)),
    ],
)
def test_a_job_s_number_is_no_date(tmp_path, names, date):
    assert dates_of(tmp_path, names)[0] == date.timestamp()


def test_files_keep_the_order_in_which_they_were_named_unless_something_dates_them(tmp_path):
    copied = dates_of(tmp_path, ["c", "a", "b"], written_s=lambda position: -0.01 * position)
    assert copied[0] < copied[1] < copied[2]
    one_day = dates_of(tmp_path, ["2024-01-17/b", "2024-01-17/a"])
    assert one_day[0] < one_day[1]
    hourly = dates_of(tmp_path, ["c", "a", "b"], written_s=lambda position: -3600 * position)
    assert hourly[0] > hourly[1] > hourly[2]


def test_an_entry_may_call_a_test_by_its_short_name_or_its_full_one(project):
    file = project.write("out.json", pytest_benchmark({"test_a": 1, "test_b": 2}))
    for entry, name in {"short": "test_b", "full": "t.py::test_b"}.items():
        reader = {"name": "pytest-benchmark", "headline": name}
        project.set(entry, command=["cat", str(file)], reader=reader, expect={name: {"min": 1.5}})
    assert [result["value"] for result in project.results().values()] == [2, 2]


def test_a_bad_file_costs_only_itself(project):
    texts = {"cut": STREAM[:200], "other": FIO, "good": STREAM, "empty": ""}
    texts["invalid"] = STREAM.replace("Solution Validates", "Failed Validation")
    for name, text in texts.items():
        project.write(name, text)
    found = outcomes(project, "stream", *texts, "absent", expect=2)
    assert found == ["refused", "refused", "imported", "refused", "failed", "refused"]
    assert project.json("report", "invalid", expect=None)["benchmarks"]["stream"]["value"] is None


def test_separate_processes_give_an_interval_and_keep_the_tool_s_mean(project):
    times = [1.0, 1.1, 0.9, 1.05, 0.95, 1.2, 1.0]
    project.write("fast.json", hyperfine(times, "get --token hush-hush-hush"))
    project.write("slow.json", hyperfine([2 * t for t in times], "get --token hush-hush-hush"))
    outcomes(project, "hyperfine", "fast.json", "slow.json")
    result = project.json("report", "fast")["benchmarks"]["hyperfine"]
    assert result["ci"][0] < result["value"] == pytest.approx(sum(times) / 7)
    assert project.json("compare", "fast", "slow")["benchmarks"]["hyperfine"]["verdict"] == "worse"
    assert not any(b"hush" in file.read_bytes() for file in project.base.glob("runs/*/*"))


def test_an_import_is_compared_with_a_run_of_the_same_work_only(project):
    today = project.write("today.txt", NCCL)
    reader = {"name": "nccl-tests", "headline": "busbw@1MiB"}
    project.set("ring", command=["cat", str(today)], argv=["-"], reader="nccl-tests")
    project.set("small", inherits="ring", reader=reader)
    results = project.results()
    assert (results["ring"]["value"], results["small"]["value"]) == (41, 52.43)
    assert results["ring"]["curves"]["busbw"]["points"][-1] == [2**30, 41]
    project.write("old.txt", NCCL.replace("41.00", "82.00"))
    project.write("alone.txt", NCCL.replace("gpu2", "gpu1"))
    outcomes(project, "nccl-tests", "--benchmark", "ring", "old.txt", "alone.txt")
    assert project.json("compare", "old", "r")["benchmarks"]["ring"]["ratio"] == pytest.approx(0.5)
    assert (
        project.json("compare", "alone", "r")["benchmarks"]["ring"]["verdict"] == "not-comparable"
    )


def test_a_job_whose_output_its_reader_refuses_has_failed(project):
    project.set("a", command=["cat", str(project.write("out", FIO))], reader="stream")
    [job] = project.results(expect=1)["a"]["job_results"]
    assert "not the output of stream, but of fio" in job["message"]
    project.set("a", reader="straem")
    assert "'stream'" in project.bench("run", expect=2).err


def test_someone_else_s_reader(project, monkeypatch):
    code = "def read(text): return {'metrics': {'laps': {'value': float(text), 'units': 'laps/s'}}}"
    project.write("site/laps.py", code)
    project.write("site/laps-1.dist-info/METADATA", "Name: laps\nVersion: 1\n")
    project.write("site/laps-1.dist-info/entry_points.txt", "[benchbase.readers]\nlaps = laps:read")
    project.env["PYTHONPATH"] = str(project.root / "site")
    monkeypatch.syspath_prepend(project.root / "site")  # `import` runs in this process
    project.set("a", command=["echo", "12"], reader="laps")
    result = project.results()["a"]
    assert (result["value"], result["units"], result["better"]) == (12, "laps/s", "higher")
    assert outcomes(project, "laps", project.write("x", "twelve"), expect=2) == ["refused"]
