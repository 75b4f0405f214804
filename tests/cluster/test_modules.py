"""Against the real Environment Modules and Lmod."""

from pathlib import Path

import pytest
from harness import ROOT, build_wheel

from benchbase.envs.modules import with_modules

pytestmark = pytest.mark.slow
HOMES = {"modules": Path("/usr/share/modules"), "lmod": ROOT / ".venv/lmod/lmod/lmod"}
MAKEFILE = "a: a.txt\n\techo $(FACTOR) >a\n"


@pytest.fixture(params=HOMES)
def site(project, request):
    """As under cron: the variables of a module system are there, and its function is not."""
    if not (home := HOMES[request.param]).exists():
        pytest.skip(f"{request.param} is not installed")
    project.env = {k: v for k, v in project.env.items() if not k.startswith(("BASH_FUNC", "LMOD"))}
    project.env.update(MODULESHOME=str(home), MODULEPATH=str(project.root / "modules"))
    project.env["HOME"], project.current_env = str(project.root), False
    project.write("modules/blas/0.3", "#%Module\nsetenv BLAS yes\n")
    install(project, "1.0", 2)
    project.write("a/Makefile", MAKEFILE)
    project.write("a/a.txt", "")
    project.set(
        "a",
        definition="./a",
        modules=["solver"],
        build=["make"],
        command=["sh", "-c", "echo built $(cat a) ran $FACTOR"],
        metrics={name: {"stdout": rf"{name} (\d+)"} for name in ("built", "ran")},
    )
    return project


def install(project, version, factor):
    text = f"#%Module\nmodule load blas/0.3\nsetenv FACTOR {factor}\n"
    project.write(f"modules/solver/{version}", text)


def test_a_new_default_version_is_built_recorded_and_compared(site):
    first = site.results()["a"]
    assert first["modules"] == {"blas": "0.3", "solver": "1.0"}
    assert [first["metrics"][name]["value"] for name in ("built", "ran")] == [2, 2]
    install(site, "2.0", 3)
    assert site.json("run", "--run", "s")["benchmarks"]["a"]["value"] == 3
    [line] = [line for line in site.bench("compare", "r", "s").out.splitlines() if "solver" in line]
    assert "1.0" in line and "2.0" in line


def test_prepare_has_the_modules(site):
    site.current_env = True
    site.write("a/prepare.py", "import os\nassert os.environ['FACTOR'] == '2'")
    assert site.results()["a"]["status"] == "ok"


def test_a_missing_module_fails_only_its_entry(site):
    site.set("a", modules=["solver/9"])
    site.set("b", command=["true"])
    results = site.results(expect=1)
    assert "solver/9" in results["a"]["job_results"][0]["message"]
    assert results["b"]["status"] == "ok"


def test_bisect_loads_the_versions_that_the_runs_had(site):
    site.results()
    install(site, "2.0", 1)
    site.bench("run", "--run", "s")
    found = site.json("bisect", "r", "s", "--max-pairs", 6)
    assert found["cause"] == "settings" and "solver/2.0" in found["message"]


def test_an_entry_s_path_keeps_that_of_its_modules(site):
    site.write("solver/bin/solve", "#!/bin/sh\necho built 5 ran 5").chmod(0o755)
    site.write("modules/solver/3.0", f"#%Module\nprepend-path PATH {site.root}/solver/bin\n")
    site.set("a", command=["solve"], env={"PATH": "/opt/mine:${oc.env:PATH}"})
    assert site.results()["a"]["value"] == 5


def test_a_module_that_does_not_stay_loaded_fails_its_entry(site):
    if "lmod" not in site.env["MODULESHOME"]:
        pytest.skip("Environment Modules fails by itself")
    site.write("modules/picky/1.0.lua", 'LmodBreak("not for this node")')
    site.write("modules/cc/1.lua", f'prepend_path("MODULEPATH", "{site.root}/for-cc1")')
    site.write("modules/cc/2.lua", "")
    site.write("for-cc1/mpi/4.1.lua", "")
    site.set("a", modules=["solver", "picky"])
    site.set("b", command=["true"], modules=["cc/1", "mpi", "cc/2"])
    messages = [result["job_results"][0]["message"] for result in site.results(expect=1).values()]
    assert "left picky unloaded: not for this node" in messages[0]
    assert "left cc/1 mpi unloaded" in messages[1]


def test_an_alias_and_a_partial_version_count_as_loaded(site):
    site.write("modules/.modulerc", "#%Module\nmodule-alias linear solver/1.0\n")
    site.set("a", modules=["linear", "blas/0", "blas/default"])
    assert site.results()["a"]["status"] == "ok"


@pytest.mark.parametrize("is_loaded_already", [False, True])
def test_a_module_s_packages_are_found_behind_the_pinned_ones(site, is_loaded_already):
    build_wheel(site.root / "wheels", "bbpinned", "1.0")
    site.write("theirs/bbpinned.py", "VERSION = 'of the module'")
    site.write("theirs/fastmath.py", "")
    site.write("mine/shadow.py", "")
    modulefile = site.write("modules/py/1", f"#%Module\nprepend-path PYTHONPATH {site.root}/theirs")
    site.env["PYTHONPATH"] = str(site.root / "mine")
    if is_loaded_already:
        site.env = with_modules(["py/1"], site.env).variables
        assert str(modulefile) in site.env["_LMFILES_"]
    site.write("b/requirements.in", "--find-links ../wheels\nbbpinned")
    script = "import bbpinned, fastmath, importlib.util as util\n"
    site.write(
        "b/job.py", f"{script}assert bbpinned.VERSION == '1.0' and not util.find_spec('shadow')"
    )
    site.set("b", definition="./b", command=["job.py"], modules=["py/1"])
    assert site.results("--select", "b")["b"]["status"] == "ok"
