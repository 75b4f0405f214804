"""Whatever a benchmark does, the others run and no bad result passes."""

import os
import subprocess
import sys
import textwrap

import pytest
from harness import RATES


def run_beside_a_healthy_one(project, main, expect, **entry):
    project.add("a", RATES * entry.pop("measured", 0) + textwrap.dedent(main), **entry)
    project.add("healthy")
    ran = project.bench("run", "--run", "r", expect=expect)
    assert not project.processes()
    report = project.json("report")
    assert report["benchmarks"]["healthy"]["value"] == 100
    assert (report["score"] is None) == bool(expect)
    return report["benchmarks"]["a"], ran


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("raise ValueError('boom')", "raised ValueError: boom"),
        ("sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 11)", "SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("give(loss=float('nan'))", "NaN or infinite loss"),
        ("give(**{'$event': 'stop'}); os._exit(4)", "exited with status 4"),
    ],
)
def test_a_crash_fails_even_after_good_samples(project, fault, named):
    main = f"import os, sys\nprint('last words', file=sys.stderr)\n{fault}"
    result, ran = run_beside_a_healthy_one(project, main, 1, measured=1)
    assert (result["status"], result["failed"], result["value"]) == ("failed", 1, None)
    assert named in ran.err and named in ran.out
    assert "last words" in ran.err and str(project.file("a.0.stderr")) in ran.err


@pytest.mark.parametrize(
    ("main", "named"),
    [
        ("print('done')", "gave no metric. Call give("),
        ("give(rate=float('nan'))", "invalid rate"),
        ("give(rate=float('inf')); give(rate=-1); give(rate='fast')", "3 invalid rates"),
        (
            "give(task='train', rate=-1); [give(task='eval', rate=7) for _ in 'abc']",
            "1 invalid rate",
        ),
        ("give(rate=9, units='MB/s'); give(rate=1, units='GB/s')", "both MB/s and GB/s"),
        ("give(rate=9, train_loss=float('nan'))", "NaN or infinite loss"),
        ("give(rate=0)", "rate of zero"),
    ],
)
def test_a_job_without_a_usable_rate_fails(project, main, named):
    result, ran = run_beside_a_healthy_one(project, f"from giving import give\n{main}", 1)
    assert result["status"] == "failed" and named in ran.out


def test_a_stray_invalid_rate_is_left_out_and_reported(project):
    result, ran = run_beside_a_healthy_one(project, "give(task='train', rate=-5)", 0, measured=1)
    assert (result["value"], result["samples"]) == (100, 5) and "1 invalid rate" in ran.out


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "signal.SIG_IGN", "lambda *_: os._exit(0)"])
def test_a_job_past_its_limit_is_a_timeout(project, handler):
    main = f"import os, signal, time\nsignal.signal(signal.SIGTERM, {handler})\ntime.sleep(300)"
    result, _ = run_beside_a_healthy_one(project, main, 1, measured=1, max_duration=3)
    assert (result["status"], result["value"]) == ("timeout", None)


ENDLESS = """
    import time
    from giving import give
    while True:
        give(task="train", rate=7)
        time.sleep(0.01)
    """


def test_the_suite_can_stop_a_job_early(project):
    result, _ = run_beside_a_healthy_one(
        project, ENDLESS, 0, voir={"options": {"stop": 6, "skip": 2}}
    )
    assert (result["status"], result["samples"]) == ("ok", 6)


def test_a_job_that_asks_to_stop_and_keeps_running_is_ended_and_ok(project):
    voirfile = """
        from voir.instruments import early_stop, log
        def instrument_main(ov):
            yield ov.phases.init
            ov.require(log("rate", context="task"), early_stop(key="rate", n=5, signal="stop"))
        """
    result, _ = run_beside_a_healthy_one(project, ENDLESS, 0, files={"voirfile.py": voirfile})
    assert (result["status"], result["value"]) == ("ok", 7)


def test_children_that_escape_and_hold_the_pipes_end_with_the_job(project):
    main = """
        import subprocess
        subprocess.Popen(["sh", "-c", "trap '' TERM; (setsid sleep 2000 &); sleep 2000"],
                         start_new_session=True)
        """
    assert run_beside_a_healthy_one(project, main, 0, measured=1)[0]["status"] == "ok"


def test_hostile_output_is_stored_exactly_and_not_shown(project):
    output = r"b'\xff\xfe\r 1%\r 2%\x1b[2J\x1b]0;title\x07' + b'x' * 50_000_000"
    main = (
        f"import sys\nsys.stdout.buffer.write({output})\nsys.stderr.buffer.write({output})\nexit(1)"
    )
    _, ran = run_beside_a_healthy_one(project, main, 1, measured=1)
    assert (
        project.file("a.0.stdout").read_bytes()
        == project.file("a.0.stderr").read_bytes()
        == eval(output)
    )
    assert len(ran.err) < 5000 and "\x1b" not in ran.err + ran.out
    assert project.events("a.0")[-1]["event"] == "end"


def test_records_in_pieces_from_several_workers_arrive_whole(project):
    main = """
        import json, multiprocessing, os, time
        from giving import give

        def work(worker):
            for _ in range(20):
                line = json.dumps({"rate": worker, "padding": "x" * 20_000}).encode() + b"\\n"
                os.write(int(os.environ["DATA_FD"]), line[:9])
                time.sleep(0.02)
                os.write(int(os.environ["DATA_FD"]), line[9:])
                give(rate=worker, padding="y" * 20_000)

        workers = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in (1, 2, 3)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
        """
    result, _ = run_beside_a_healthy_one(project, main, 0)
    assert result["samples"] == 120
    assert "format_error" not in {event["event"] for event in project.events("a.0")}


def test_a_record_over_the_limit_is_reported_and_the_rest_kept(project):
    result, ran = run_beside_a_healthy_one(project, "give(x='x' * 5_000_000)", 0, measured=1)
    assert result["samples"] == 5 and "1 metric record could not be parsed" in ran.out


def test_a_broken_instrument_fails_the_job(project):
    voirfile = "def instrument_main(ov):\n    yield ov.phases.init\n    raise KeyError('dial')"
    main = "import voir\nvoir.log(task='train', rate=5)"
    result, ran = run_beside_a_healthy_one(project, main, 1, files={"voirfile.py": voirfile})
    assert result["status"] == "failed" and "instrument: KeyError: 'dial'" in ran.out


def test_a_script_sees_its_arguments_as_under_plain_python(project):
    main = """
        import argparse
        from giving import give
        parser = argparse.ArgumentParser()
        parser.add_argument("--config", type=int, required=True)
        args = parser.parse_args()

        def main():
            give(rate=args.config)

        if __name__ == "__main__":
            main()
        """
    files = {"yaml.py": "raise ImportError('not for voir')"}
    assert (
        run_beside_a_healthy_one(project, main, 0, files=files, argv=["--config", "9"])[0]["value"]
        == 9
    )


def test_failures_name_their_cause_and_remedy(project):
    logs = {
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB": "GPU is out of memory",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate": "host is out of memory",
        "ModuleNotFoundError: No module named 'timm'": "module timm is missing",
        "CUDA driver version is insufficient for CUDA runtime version": "version mismatch",
        "libfoo.so: undefined symbol: bar": "version mismatch",
        "OSError: [Errno 13] Permission denied: '/x'": "permission",
        "OSError: [Errno 28] No space left on device": "disk is full",
        "You are trying to access a gated repo.": "gated",
        "OSError: We couldn't connect to 'https://huggingface.co' to load": "unreachable",
        "FATAL: could not open image /x.sif": "container image",
        "sbatch: error: Invalid account or account/partition combination specified": "account",
        "sbatch: error: Invalid qos specification": "QOS",
        "licence E42 expired, Permission denied": "our licence 42",
    }
    own = [{"match": r"licence E(\d+)", "cause": r"our licence \1 ran out", "remedy": "Renew it."}]
    for number, log in enumerate(logs):
        project.set(
            f"e{number}", command=["sh", "-c", 'echo "$0" >&2; exit 1', log], known_errors=own
        )
    for result, cause in zip(project.results(expect=1).values(), logs.values(), strict=True):
        assert cause in result["job_results"][0]["cause"] and result["job_results"][0]["remedy"]


def test_a_missing_program_is_named(project):
    project.set("a", command=["no-such-program"])
    assert "Cannot start no-such-program" in project.bench("run", expect=1).err


def test_retries_keep_every_attempt_and_count_only_the_last(project):
    main = """
        import os
        from giving import give
        os.chdir(os.environ["BENCHBASE_DIR_EXTRA"])
        open("tries", "a").write("x")
        tries = os.path.getsize("tries")
        print("attempt", tries)
        give(rate=tries)
        exit(tries < 3)
        """
    result, ran = run_beside_a_healthy_one(project, main, 0, retries=5)
    assert (result["jobs"], result["value"]) == (1, 3) and "attempt 3" in ran.out
    logs = ["attempts/a.0.try1.stdout", "attempts/a.0.try2.stdout", "a.0.stdout"]
    assert [project.file(log).read_text() for log in logs] == [f"attempt {n}\n" for n in (1, 2, 3)]


def test_a_run_in_which_nothing_ran_is_no_success(project):
    project.add(
        "a", "from giving import give\ngive(**{'$event': 'skip', '$data': {'message': 'no TPU'}})"
    )
    assert "Nothing to do" in project.bench("run", "--exclude", "a", expect=2).err
    ran = project.bench("run", expect=1)
    assert "not judged: a was skipped" in ran.err and "skipped: no TPU" in ran.out


@pytest.mark.slow
def test_a_busy_machine_is_recorded_and_left_alone(project):
    project.add("a")
    spin = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        project.bench("run")
        doctor = project.bench("doctor", expect=None).out
        assert all(other.poll() is None for other in others)
    finally:
        for other in others:
            other.kill()
            other.wait()
    assert "the machine was busy" in project.bench("report").out and "of the CPUs" in doctor
