"""Real virtual environments, with wheels that the tests build."""

import base64
import functools
import http.server
import signal
import ssl
import subprocess
import sys
import threading

import pytest
import trustme
from harness import RATES, build_wheel, wait_until

from benchbase.envs.environment import HOST_PYTHON
from benchbase.envs.tools import make_venv
from benchbase.envs.venv import installed_packages

REPORTS_VERSION = (
    "import bbfixturealpha\nfrom giving import give\ngive(rate=float(bbfixturealpha.VERSION))"
)
COUNTS = "import os\nopen(os.environ['BENCHBASE_DIR_DATA'] + '/count', 'a').write('x')\n"


@pytest.fixture
def site(project):
    """A project whose pip settings point at a folder of wheels."""
    wheels = project.root / "wheels"
    for version in ("1.0", "2.0"):
        build_wheel(wheels, "bbfixturealpha", version)
    build_wheel(wheels, "bbfixturebeta", "1.0", requires=["bbfixturealpha<2"])
    project.env["PIP_FIND_LINKS"] = str(wheels)
    project.current_env = False
    return project


def packages(project, group):
    return installed_packages(project.base / "venv" / group)


def pinned(project, name):
    return (project.root / name / "requirements.cpu.txt").read_text()


def value(project, *words):
    return project.json("run", *words)["benchmarks"]["a"]["value"]


def test_a_group_is_pinned_jointly_and_holds_exactly_its_pins(site):
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturealpha"}, install_group="g")
    site.add("b", files={"requirements.in": "bbfixturebeta"}, install_group="g")
    assert "no pinned file" in site.bench("pin", "--check", expect=1).out
    site.bench("pin", "--select", "a")
    assert "bbfixturealpha==1.0" in pinned(site, "a") and "bbfixturebeta" not in pinned(site, "a")
    assert "voir==" in pinned(site, "a") and f"Python {HOST_PYTHON}" in pinned(site, "a")
    assert "/" not in pinned(site, "b")
    site.bench("pin", "--check")
    assert value(site, "--select", "a") == 1
    lines = [line for line in pinned(site, "b").splitlines() if "==" in line]
    assert packages(site, "g") == dict(line.split("==") for line in lines)
    assert list((site.base / "venv" / "g").rglob("bbfixturealpha*.pyc"))
    assert "up to date" in site.bench("install").err


@pytest.mark.slow
def test_pins_stay_until_an_upgrade_and_can_have_hashes(site):
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturealpha"})
    site.bench("pin", "--constraints", site.write("old.txt", "bbfixturealpha<2"))
    site.bench("pin")
    assert "bbfixturealpha==1.0\n" in pinned(site, "a")
    site.bench("pin", "--upgrade-package", "bbfixturealpha", "--hashes")
    assert "bbfixturealpha==2.0 \\\n    --hash=sha256:" in pinned(site, "a")
    assert value(site) == 2
    site.write("constraints/cpu.txt", "bbfixturealpha<2")
    assert "bbfixturealpha 2.0 -> 1.0" in site.bench("pin", "--check", expect=1).out


@pytest.mark.slow
def test_a_clash_names_both_benchmarks_and_leaves_the_pins(site):
    for name, wanted in {"a": "bbfixturealpha", "bystander": "", "c": "bbfixturebeta"}.items():
        site.add(name, files={"requirements.in": wanted}, install_group="g")
    site.bench("pin")
    before = pinned(site, "a")
    site.write("a/requirements.in", "bbfixturealpha>=2")
    error = site.bench("pin", expect=1).err
    assert "requirements of a and c clash" in error and "Traceback" not in error
    assert pinned(site, "a") == before


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.slow
def test_the_environment_follows_its_inputs(site, installer):
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturebeta"}, installer=installer)
    assert "not pinned" in site.bench("install").err
    site.bench("pin")
    site.write("a/requirements.in", "bbfixturealpha")
    assert value(site) == 1  # the stale pins are preferences
    assert "bbfixturebeta" not in packages(site, "a")
    site.write("constraints/cpu.txt", "bbfixturealpha>1")
    assert value(site) == 2


@pytest.mark.slow
def test_variant_site_constraints_and_meddling_each_update_it(site):
    site.add(
        "a",
        REPORTS_VERSION,
        {"requirements.in": "bbfixturealpha", "requirements.cuda.txt": "bbfixturealpha==1.0"},
    )
    site.env["PIP_CONSTRAINT"] = str(site.write("site.txt", ""))
    site.bench("install", "--variant", "cuda")  # with no GPU here
    assert packages(site, "a")["bbfixturealpha"] == "1.0"
    assert value(site) == 2
    site.write("site.txt", "bbfixturealpha<2")
    assert value(site) == 1
    pip = [sys.executable, "-m", "uv", "pip", "uninstall", "--python", site.base / "venv" / "a"]
    subprocess.run([*pip, "bbfixturealpha"], check=True)
    assert value(site) == 1


@pytest.mark.slow
def test_another_python_is_used_and_treats_pins_as_preferences(site):
    def exists(version):
        command = make_venv(site.root / "probe", version).argv
        return version != HOST_PYTHON and not subprocess.run(command).returncode

    others = filter(exists, ("3.12", "3.10", "3.13", "3.11"))
    other = next(others, None) or pytest.skip("this machine has one Python version")
    site.add(
        "a",
        REPORTS_VERSION + "\nimport sys\nprint(sys.version)",
        {"requirements.in": "bbfixturealpha"},
    )
    site.bench("pin", "--constraints", site.write("old.txt", "bbfixturealpha<2"))
    site.bench("install")
    site.set("a", python=other)
    assert f"made for Python {HOST_PYTHON}, not {other}" in site.bench("run", "--run", "r").err
    assert site.file("a.0.stdout").read_text().startswith(other)
    assert packages(site, "a")["bbfixturealpha"] == "1.0"
    site.bench("pin")
    assert f"for Python {other}" in pinned(site, "a")


@pytest.mark.slow
def test_requirements_as_people_save_them_and_local_wheels(site):
    build_wheel(site.root / "a" / "vendored", "bblocal", "1.0", requires=["bbfixturebeta"])
    saved = "# dépendances\r\n\r\nBBFixtureAlpha >= 1  # café \r\n-r more.in\r\n".encode(
        "utf-8-sig"
    )
    more = "# é\n./vendored/bblocal-1.0-py3-none-any.whl\n".encode("cp1252")
    site.add("a", REPORTS_VERSION + "\nimport bblocal", {"requirements.in": saved, "more.in": more})
    site.write("constraints/cpu.txt", "bbfixturealpha<3\r\n".encode("utf-16"))
    site.bench("pin")
    assert "bbfixturebeta==1.0" in pinned(site, "a") and "/" not in pinned(site, "a")
    assert value(site) == 1
    site.write("a/requirements.in", "ok\nnumpy 2.0 please")
    assert "requirements.in:2:" in site.bench("run", expect=2).err


@pytest.mark.slow
def test_a_failed_install_stops_only_its_benchmark_and_is_tried_again(site):
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturealpha==3.0"})
    site.add("b")
    assert "bbfixturealpha" in site.bench("install", expect=1).err
    results = site.results(expect=1)
    assert [result["status"] for result in results.values()] == ["failed", "ok"]
    assert "cannot be satisfied" in results["a"]["job_results"][0]["message"]
    build_wheel(site.root / "wheels", "bbfixturealpha", "3.0")
    assert value(site, "--resume") == 3


@pytest.mark.slow
def test_two_commands_wait_for_each_other(site):
    site.add("a", files={"prepare.py": COUNTS + "import time\ntime.sleep(2)"})
    site.add("b", dirs={"venv": "venv/a"})
    commands = [site.start("run") for _ in range(2)]
    errors = [command.communicate()[1] for command in commands]
    assert [command.returncode for command in commands] == [0, 0], errors
    assert "Waiting for another bench command" in "".join(errors)
    assert "".join(errors).count("install a: done") == 1
    assert (site.base / "data" / "count").read_text() == "x"
    assert [path.name for path in (site.base / "venv").iterdir()] == ["a"]


@pytest.mark.slow
def test_a_password_in_the_index_address_is_stored_nowhere(site):
    class Index(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if (
                self.headers["Authorization"]
                == "Basic " + base64.b64encode(b"me:s3cr@t-pw").decode()
            ):
                return super().do_GET()
            return self.send_error(401)

    (site.root / "index").mkdir()
    build_wheel(site.root / "index" / "bbfixtureprivate", "bbfixtureprivate", "1.0+cpu")
    handler = functools.partial(Index, directory=site.root / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.env["ADDRESS"] = f"http://me:s3cr%40t-pw@127.0.0.1:{server.server_port}/"
        main = (
            RATES
            + "import bbfixtureprivate, os\nprint(os.environ)\ngive(note=os.environ['HF_TOKEN'])"
        )
        settings = {"indexes": {"cpu": "${oc.env:ADDRESS}"}, "env": {"HF_TOKEN": "s3cr3t-token"}}
        site.add("a", main, {"requirements.in": "bbfixtureprivate"}, **settings)
        shown = [site.bench(command) for command in ("pin", "run", "list")]
        server.shutdown()
    assert "bbfixtureprivate==1.0\n" in pinned(site, "a") and "127.0.0.1" not in pinned(site, "a")
    assert not any("s3cr" in command.out + command.err for command in shown)
    for folder in ("runs", "logs"):
        assert not any(
            b"s3cr" in f.read_bytes() for f in (site.base / folder).rglob("*") if f.is_file()
        )
    site.write("a/requirements.in", "bbfixturealpha")
    refused = site.bench("install", expect=1).err  # the index is gone now
    assert "cannot be reached" in refused and "s3cr" not in refused


def test_the_users_own_environment_is_never_deleted(site):
    mine = site.root / "mine"
    subprocess.run([sys.executable, "-m", "virtualenv", "--no-seed", mine], check=True)
    keepsake = site.write("mine/keepsake", "")
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturealpha"})
    site.env["VIRTUAL_ENV"] = str(mine)
    site.bench("install", "--force", "--use-current-env")
    assert value(site, "--use-current-env") == 2
    site.set("a", dirs={"venv": str(mine)})
    assert "left alone" in site.bench("install", "--force", expect=1).err
    assert keepsake.exists()


def test_prepare_runs_once_and_again_when_its_inputs_change(project):
    project.add("a", files={"prepare.py": COUNTS})  # with no run bit
    project.bench("prepare")
    project.write("a/main.py", RATES + "# edited")
    project.bench("run")
    assert (project.base / "data" / "count").read_text() == "x"
    project.write("a/prepare.py", COUNTS + "# edited")
    project.bench("run")
    project.bench("prepare", "--force")
    assert (project.base / "data" / "count").read_text() == "xxx"


def test_a_prepare_that_fails_or_is_interrupted_is_not_stamped(project):
    project.add("a", files={"prepare.py": COUNTS + "import time\ntime.sleep(60)"})
    project.add("b", files={"prepare.py": "raise PermissionError('no way')"})
    project.add("c")
    for count in ("x", "xx"):
        command = project.start("prepare")
        counter = project.base / "data" / "count"
        wait_until(lambda: counter.exists() and counter.read_text() == count)  # noqa: B023
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert "permission was denied" in project.bench("prepare", "--select", "b", expect=1).err
    results = project.results("--exclude", "a", expect=1)
    assert (results["b"]["status"], results["b"]["samples"], results["c"]["status"]) == (
        "failed",
        0,
        "ok",
    )
    assert "no way" in project.file("b.0.stderr").read_text()


@pytest.mark.slow
def test_an_edited_local_project_is_built_again(site):
    site.write("lib/pyproject.toml", '[project]\nname = "bbfixturealpha"\nversion = "1"')
    site.add("a", REPORTS_VERSION, {"requirements.in": "../lib"})
    for version in (100, 200):
        site.write("lib/bbfixturealpha.py", f"VERSION = {version}")
        assert value(site, "--run", version) == version
    assert len(list((site.root / "lib").iterdir())) == 2
    assert (site.root / "lib").as_uri() in site.file("manifest.json", "200").read_text()


@pytest.mark.slow
def test_a_rebuilt_wheel_is_picked_up_and_a_failed_install_loses_nothing(site):
    site.add("a", REPORTS_VERSION, {"requirements.in": "bbfixturealpha==1.0"})
    assert value(site) == 1
    build_wheel(site.root / "wheels", "bbfixturealpha", "1.0", "VERSION = 7")
    assert value(site) == 7
    assert site.json("compare")["differences"][0].startswith("builds.bbfixturealpha")
    site.env |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    site.bench("install", "--variant", "cuda", expect=1)
    assert value(site) == 7


@pytest.mark.slow
def test_uv_trusts_the_authority_that_pip_is_given(site):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    build_wheel(site.root / "index" / "bbfixtureprivate", "bbfixtureprivate", "1.0")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.root / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.add("a", files={"requirements.cpu.txt": "bbfixtureprivate==1.0\nvoir==0.0"})
        build_wheel(site.root / "index" / "voir", "voir", "0.0")
        site.env = {k: v for k, v in site.env.items() if not k.startswith(("PIP_", "SSL_"))}
        site.env["PIP_INDEX_URL"] = f"https://127.0.0.1:{server.server_port}/"
        site.env |= {"PIP_CONFIG_FILE": "/dev/null", "UV_HTTP_RETRIES": "0"}
        assert "certificate" in site.bench("install", expect=1).err
        site.env["REQUESTS_CA_BUNDLE"] = str(site.write("ca.pem", authority.cert_pem.bytes()))
        site.bench("install")
        server.shutdown()


def test_a_command_is_not_bound_by_what_voir_requires(site):
    build_wheel(site.root / "wheels", "omegaconf", "99.0")
    files = {"requirements.in": "omegaconf==99.0"}
    site.add(
        "a", "import omegaconf\nprint(omegaconf.VERSION)", files, command=["python", "main.py"]
    )
    site.set("a", metrics={"version": {"stdout": "(.+)"}})
    assert value(site) == 99 and "voir" not in packages(site, "a")
