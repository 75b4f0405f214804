"""What is installed is what a lock or an index says, or nothing."""

import base64
import functools
import hashlib
import http.server
import threading

import pytest
from harness import build_wheel
from tinylib import PYPROJECT, Library

from benchbase.envs.indexes import indexes_among, options_for_named_indexes
from benchbase.envs.venv import installed_packages

LOGIN = "Basic " + base64.b64encode(b"me:Sesame/123").decode()


class Index(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.wants_login and self.headers["Authorization"] != LOGIN:
            return self.send_error(401)
        return super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def index(project):
    build_wheel(project.root / "index" / "bbown", "bbown", "1.0+fast")
    build_wheel(project.root / "elsewhere", "bbown", "1.0")
    project.current_env = False
    project.env.update(PIP_FIND_LINKS=str(project.root / "elsewhere"), UV_HTTP_RETRIES="0")
    project.write("a/job.py", "import bbown")
    project.set("a", definition="./a", command=["job.py"], install_variant="cpu")
    handler = functools.partial(Index, directory=project.root / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.wants_login, server.address = False, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def installed(project, name="a"):
    return installed_packages(project.base / "venv" / name)


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_an_index_that_is_down_fails_the_install_unless_it_is_optional(project, index, installer):
    project.write("a/requirements.in", "bbown==1.0")
    project.set("a", indexes={"cpu": index.address}, installer=installer)
    index.shutdown()
    index.server_close()
    error = project.bench("install", expect=1).err
    assert "cannot be reached" in error and "BENCHBASE_INDEX_CPU" in error
    assert not installed(project)
    if installer == "uv":
        project.set("a", optional_indexes=["cpu"])
        assert "left out" in project.bench("install").err
        assert installed(project) == {"bbown": "1.0"}


def test_an_index_that_refuses_the_login_is_not_passed_over(project, index):
    project.write("a/requirements.in", f"--extra-index-url {index.address}\nbbown==1.0")
    index.wants_login = True
    assert "refuses the login" in project.bench("install", expect=1).err
    index.wants_login = False
    project.bench("install")
    assert installed(project) == {"bbown": "1.0+fast"}


def test_a_lock_is_installed_from_a_private_index_with_the_login_that_uv_uses(project, index):
    text = f"""
        [project]
        name = "a"
        version = "1"
        requires-python = ">=3.10"
        dependencies = ["bbown"]
        [[tool.uv.index]]
        name = "our-own"
        url = "{index.address}"
        default = true
    """
    project.write("a/pyproject.toml", text)
    library = Library(project)
    library.uv("lock", "--project", project.root / "a")
    index.wants_login = True
    project.env.update(UV_INDEX_OUR_OWN_USERNAME="me", UV_INDEX_OUR_OWN_PASSWORD="Sesame/123")
    project.bench("install", "--select", "a")
    assert installed(project) == {"bbown": "1.0+fast"}


def test_the_indexes_that_settings_and_options_name(project, monkeypatch):
    monkeypatch.setenv("UV_INDEX", "mine=https://me:pw@variable.example/simple/")
    project.write("uv.toml", 'find-links = ["https://flat.example/wheels"]')
    project.write("pyproject.toml", '[[tool.pdm.source]]\nurl = "https://pdm.example/simple"')
    assert options_for_named_indexes([project.root]).items() >= {
        (
            "https://variable.example/simple",
            "--extra-index-url https://me:pw@variable.example/simple/",
        ),
        ("https://flat.example/wheels", "--find-links https://flat.example/wheels"),
        ("https://pdm.example/simple", "--extra-index-url https://pdm.example/simple"),
    }
    options = ["-i https://a.example", "--extra-index-url=https://b.example", "--find-links c"]
    assert [index.address for index in indexes_among(options)] == [
        "https://a.example",
        "https://b.example",
    ]
    assert indexes_among([*options, "--no-index"]) == []


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.parametrize("kind", ["archive", "wheels"])
def test_a_file_that_is_not_the_one_in_the_lock_is_refused(project, installer, kind):
    wheel = build_wheel(project.root / "a" / "wheels", "bbown", "1.0")
    digest = hashlib.sha512(wheel.read_bytes()).hexdigest()
    file = f'{{path = "wheels/{wheel.name}", hashes = {{sha512 = "{digest}"}}}}'
    text = 'lock-version = "1.0"\ncreated-by = "hand"\n[[packages]]\nname = "bbown"\n'
    text += f'version = "1.0"\n{kind} = {file if kind == "archive" else f"[{file}]"}\n'
    project.write("a/pylock.toml", text)
    project.write("a/job.py", "import bbown")
    project.current_env = False
    project.set("a", definition="./a", command=["job.py"], installer=installer)
    if installer == "uv":
        project.bench("install")
    build_wheel(wheel.parent, "bbown", "1.0", "SPEED = 2")
    assert "hash" in project.bench("install", "--force", expect=1).err.lower()


@pytest.fixture
def overriding(project):
    """A library whose lock holds a pair of packages that no resolver would put together."""
    library = Library(project)
    build_wheel(library.wheels, "bbold", "1.0", requires=["bbfixture<2", "bbunwanted"])
    text = PYPROJECT.replace('["bbfixture"]', '["bbfixture", "bbold"]')
    overrides = '["bbfixture>=2", "bbunwanted; sys_platform == \'never\'"]'
    project.write("lib/pyproject.toml", f"{text}[tool.uv]\noverride-dependencies = {overrides}")
    library.lock("2.0")
    return library


def test_a_lock_with_overrides_is_installed_as_it_stands(project, overriding):
    assert project.results()["lib"]["value"] == pytest.approx(200, rel=0.01)
    packages = installed(project, "lib")
    assert (packages["bbfixture"], packages["bbold"]) == ("2.0", "1.0")
    assert "voir" in packages and "bbunwanted" not in packages


@pytest.mark.slow
def test_commits_are_installed_by_their_lock_s_overrides_and_hashes(project, overriding):
    overriding.uv("export", "--no-default-groups", "--frozen", "-o", "pylock.toml")
    (overriding.root / "uv.lock").unlink()  # it has no hashes of local files
    overriding.commit("first")
    overriding.set_rate(100)
    words = ["ab", "git:HEAD", "current", "--max-pairs", 6]
    assert project.json(*words)["benchmarks"]["lib"]["verdict"] == "worse"
    build_wheel(overriding.wheels, "bbold", "1.0", "OTHER = True")
    project.env["UV_CACHE_DIR"] = str(project.root / "empty-cache")
    refused = project.bench("ab", "git:HEAD", "git:HEAD", "--max-pairs", 6, expect=1)
    assert "hash" in (refused.out + refused.err).lower()
