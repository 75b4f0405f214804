"""Definitions that are projects, and their lock files."""

import pytest
from harness import build_wheel, git
from tinylib import PYPROJECT, Library

from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.envs.code import InstalledCode
from benchbase.envs.lockfiles import read_lock
from benchbase.envs.project_copies import from_a_copy
from benchbase.envs.projects import digest_of, digest_of_every_file, local_path
from benchbase.envs.pyproject import project_requirements
from benchbase.envs.venv import installed_packages


@pytest.fixture
def lib(project):
    return Library(project)


def ours(project):
    packages = installed_packages(project.base / "venv" / "lib")
    return {name: version for name, version in packages.items() if name[:2] == "bb"}


def test_a_uv_lock_is_installed_with_the_named_extras_and_groups_until_it_is_stale(project, lib):
    lib.lock("2.0")
    project.set("lib", pip={"extras": "all", "groups": ["bench"]})
    files = sorted(lib.root.rglob("*"))
    assert project.results()["lib"]["value"] == pytest.approx(200, rel=0.01)
    assert ours(project) == {"bbfixture": "2.0", "bbextra": "1.0", "bbgroup": "1.0"}
    assert "the tool that wrote it" in project.bench("pin").out
    assert sorted(lib.root.rglob("*")) == files
    project.write("lib/pyproject.toml", PYPROJECT.replace('["bbfixture"]', '["bbfixture>2"]'))
    assert "`uv lock`" in project.bench("run", expect=2).err


@pytest.mark.slow
def test_a_pylock_is_installed_checked_and_written(project, lib):
    lib.lock("1.0")
    lib.uv("export", "--no-default-groups", "--frozen", "-o", "pylock.toml")
    (lib.root / "uv.lock").unlink()
    project.bench("install")
    assert ours(project) == {"bbfixture": "1.0"}
    build_wheel(lib.wheels, "bbfixture", "1.0", "SPEED = 9")
    assert "ash mismatch" in project.bench("install", "--force", expect=1).err
    project.set("lib", pip={"extras": ["fast"]})
    assert (
        "pylock.toml is stale: its pinned file lacks bbextra" in project.bench("run", expect=2).err
    )

    (lib.root / "pylock.toml").unlink()
    project.env["PIP_FIND_LINKS"] = str(lib.wheels)
    project.write("limits.txt", "bbfixture<3")
    project.bench("pin", "--pylock", "--constraints", "limits.txt")
    (lib.root / "requirements.cpu.txt").unlink()
    assert "not used" not in project.bench("run").err
    assert ours(project) == {"bbfixture": "2.0", "bbextra": "1.0"}


def test_a_lock_that_is_not_used_is_pointed_out(project, lib):
    lib.lock("1.0")
    assert "not used" not in project.bench("run", "--dry-run").err
    assert (
        "uv.lock is not used, since --use"
        in project.bench("run", "--dry-run", "--use-current-env").err
    )
    project.write("lib/requirements.in", ".")
    assert "set pip: {project: true}" in project.bench("run", "--dry-run").err
    project.set("lib", pip={"project": True})
    assert "not used" not in project.bench("run", "--dry-run").err


@pytest.mark.parametrize(
    ("text", "extras", "groups", "message"),
    [
        (PYPROJECT, ["fats"], [], "no extra 'fats'. Did you mean 'fast'"),
        (PYPROJECT, [], ["test"], "no dependency group 'test'"),
        ('[project]\ndependencies = "numpy"', [], [], "'numpy' is not a list"),
        ("[project\n", [], [], "not valid TOML.*line 1"),
        ('[project]\ndependencies = ["a b"]', [], [], "List dependencies as texts"),
        ('[dependency-groups]\na = [{include-group = "a"}]', [], ["a"], "Cyclic"),
    ],
)
def test_a_wrong_project_is_named(project, text, extras, groups, message):
    with pytest.raises(BenchError, match=message):
        project_requirements(project.write("pyproject.toml", text).parent, extras, groups)


def test_a_project_without_a_build_is_only_its_dependencies_however_it_was_saved(project):
    text = '\ufeff[project]\r\nname = "a"\r\ndependencies = ["B>1"]\r\n'
    found = project_requirements(project.write("pyproject.toml", text.encode()).parent, [], [])
    assert (found.named, found.direct) == (["B>1"], [])


def test_markers_and_indexes_of_a_lock(project):
    def package(name, version, more):
        url = f"https://host.example/{name}-{version}-py3-none-any.whl"
        wheel = f'{{url = "{url}", hashes = {{sha256 = "ab"}}}}'
        return f'[[packages]]\nname = "{name}"\nversion = "{version}"\n{more}\nwheels = [{wheel}]\n'

    project.write("pyproject.toml", '[[tool.uv.index]]\nurl = "https://host.example/x"')
    text = 'lock-version = "1.0"\ncreated-by = "pdm"\n'
    text += package("a", "1", """marker = "python_version < '3'" """)
    text += package(
        "a", "2", """marker = "python_version >= '3'"\nindex = "https://host.example/x" """
    )
    text += package(
        "b", "1", """marker = "'bench' in dependency_groups"\nindex = "https://usual.example" """
    )
    text += package("c", "1", """marker = "'docs' in extras" """)
    pinned = read_lock(project.write("pylock.toml", text), project.root, (), ("bench",), None)
    assert [pin.line for pin in pinned.pins.values()] == ["a==2", "b==1"]
    assert pinned.content.options == ["--extra-index-url https://host.example/x"]


def test_a_package_at_the_top_of_the_code_gets_what_its_build_made(project):
    for name in (
        "lib/flat/__init__.py",
        "lib/flat/_fast.so",
        "site/flat/_fast.so",
        "site/flat/_version.py",
        "site/x/a.py",
    ):
        project.write(name, name)
    code = InstalledCode(
        project.root / "code", project.root / "lib", (), project.base, is_built=False
    )
    ownership.claim(code.path)
    code.update()
    site = project.root / "site"
    code.add_built({str(file.relative_to(site)): file for file in site.glob("*/*")})
    assert {file.read_text() for file in code.path.glob("*/*")} == {
        "lib/flat/__init__.py",
        "site/flat/_fast.so",
        "site/flat/_version.py",
    }


def test_a_member_of_a_workspace_gets_its_sibling_and_only_through_the_lock(project, lib):
    project.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["lib", "app"]')
    app = '[project]\nname = "app"\nversion = "1"\ndependencies = ["tinylib"]\n'
    files = {"pyproject.toml": app + "[tool.uv.sources]\ntinylib = {workspace = true}"}
    project.entries = {}
    project.add("app", "import tinylib", files, command=["python", "main.py"])
    assert "only through a lock" in project.bench("run", expect=2).err
    lib.lock("1.0")
    project.bench("run")


@pytest.mark.parametrize("file", ["shared/__init__.py", "lib/src/tinylib/libvendored.so"])
def test_linked_packages_and_vendored_libraries_are_sources(project, lib, file):
    project.write("shared/__init__.py", "")
    (lib.root / "shared").symlink_to(project.root / "shared")
    (project.root / "shared" / "again").symlink_to(project.root / "shared")
    before = digest_of(lib.root), digest_of_every_file(lib.root)
    project.write(file, "changed")
    assert digest_of(lib.root) != before[0] and digest_of_every_file(lib.root) != before[1]


@pytest.mark.parametrize("folder", ["lib", "worktree"])
def test_a_build_that_asks_git_leaves_the_index_alone(project, lib, folder):
    commit = lib.commit("first")
    git(lib.root, "worktree", "add", "-q", "--detach", project.root / "worktree")
    indexes = {path: path.read_bytes() for path in (lib.root / ".git").rglob("index")}
    copy = local_path(from_a_copy((project.root / folder).as_uri(), project.root / "work"))
    assert commit.startswith(git(copy, "describe", "--always", "--dirty"))
    assert indexes == {path: path.read_bytes() for path in indexes}
