"""A server beside the jobs."""

import os
import signal
import socket
import sys

import pytest
from harness import wait_until

SERVER = """
    import http.server, os, sys, time
    began = time.monotonic()
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/die":
                sys.stderr.write("out of blocks\\n")
                os._exit(3)
            self.send_response(200 if time.monotonic() - began > float(sys.argv[2]) else 503)
            self.end_headers()
            self.wfile.write(b"pid %d" % os.getpid())
    server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print("listening with", os.environ.get("API_TOKEN"), flush=True)
    server.serve_forever()
    """
CLIENT = """
    import os, sys, time, urllib.request
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        print(opener.open(f"http://127.0.0.1:{os.environ['BENCHBASE_PORT']}/{sys.argv[1]}").read())
    except OSError:
        print("pid 1")  # as a load generator that reports its failures and exits 0
    open(os.environ["BENCHBASE_DIR_EXTRA"] + "/started", "w").close()
    time.sleep(float(sys.argv[2]))
    """
HEALTH = {"http": "http://127.0.0.1:{port}/health"}


def serve(project, path="", loading_s=0, job_s=0, **service):
    project.add(
        "a",
        CLIENT,
        {"server.py": SERVER},
        command=[sys.executable, "main.py", path or "x", job_s],
        service={"command": [sys.executable, "server.py", "{port}", loading_s], **service},
        metrics={"pid": {"stdout": r"pid (\d+)"}},
    )


@pytest.mark.parametrize(
    ("ready", "loading_s"), [(HEALTH, 0.5), ({"log": "^listening"}, 0), ({"port": True}, 0)]
)
def test_a_reused_server_is_kept_for_all_jobs_and_then_stopped(project, ready, loading_s):
    serve(project, loading_s=loading_s, ready=ready, reuse=True)
    project.set("a", env={"API_TOKEN": "hush-hush-hush"})
    project.set("b", command=["true"])
    jobs = project.results("--repeat", 3)["a"]["job_results"]
    [pid] = {job["value"] for job in jobs}
    assert len(jobs) == 3 and pid > 1 and not project.processes()
    log = project.file("a.service.0.log").read_text()
    assert "listening with" in log and "hush" not in log


def test_each_repeat_meets_its_own_server_in_its_turn(project):
    serve(project)
    project.set("b", command=["true"])
    results = project.results("--repeat", 3)
    assert len({job["value"] for job in results["a"]["job_results"]}) == 3
    assert project.file("a.service.2.log").exists() and not project.processes()
    assert project.events("b.0")[-1]["data"]["time"] < project.events("a.1")[-1]["data"]["time"]


@pytest.mark.parametrize(("jobs", "reuse"), [(1, False), (2, False), (1, True)])
def test_a_job_finds_its_server_s_files_and_a_server_finds_no_earlier_ones(project, jobs, reuse):
    server = "test ! -e address && test ! -e visited && echo 7 >address && echo up && exec sleep 60"
    project.set(
        "a",
        service={"command": ["sh", "-c", server], "ready": {"log": "up"}, "reuse": reuse},
        command=["sh", "-c", "test ! -e visited && touch visited && cat address"],
        metrics={"address": {"stdout": r"(\d+)"}},
        plan={"method": "njobs", "n": jobs},
    )
    result = project.results("--repeat", 2)["a"]
    assert [job["value"] for job in result["job_results"]] == [7] * 2 * jobs


def test_no_repeat_waits_for_a_server_that_has_never_started(project):
    serve(project, command=["false"])
    jobs = project.results("--repeat", 3, expect=1)["a"]["job_results"]
    assert [job["reason_code"] for job in jobs] == ["service"] * 3
    assert not project.file("a.service.1.log").exists()


def test_a_server_that_dies_fails_a_job_that_exits_zero(project):
    serve(project, "die")
    result = project.results("--repeat", 2, expect=1)["a"]
    assert result["value"] is None
    for job in result["job_results"]:
        assert job["reason_code"] == "service" and "out of blocks" in job["message"]


@pytest.mark.parametrize(
    ("service", "said"),
    [
        ({"ready": HEALTH, "timeout": 1}, "not ready within its timeout"),
        ({"command": ["sh", "-c", "echo no such model; exit 2"]}, "no such model"),
        ({"command": ["no-such-server"]}, "no-such-server"),
        ({"command": ["sh", "-c", "sleep 100 &"]}, "stay in the foreground"),
    ],
)
def test_a_server_that_never_gets_ready_fails_with_its_log(project, service, said):
    serve(project, loading_s=100, **service)
    project.set("b", command=["true"])
    results = project.results(expect=1)
    assert said in results["a"]["job_results"][0]["message"]
    assert results["b"]["status"] == "ok" and not project.processes()


def test_someone_else_s_server_is_not_measured(project):
    with socket.create_server(("127.0.0.1", 0)) as other:
        serve(project, ready={"port": other.getsockname()[1]})
        assert "another server" in project.results(expect=1)["a"]["job_results"][0]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_server_ends_with_bench(project, how):
    serve(project, job_s=100)
    command = project.start("run")
    project.await_job("a")
    os.kill(command.pid, how)
    wait_until(lambda: not project.processes(), "the server outlived bench")
