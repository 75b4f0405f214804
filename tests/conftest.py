import shutil
import signal
import subprocess

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")

from harness import ROOT, Project  # noqa: E402

from benchbase.envs.tracing import can_trace  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")

# A shell starts background commands with Ctrl-C ignored, and tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


# What needs root, system packages or PyTorch.
HEAVY_FIXTURES = {"sandbox", "rack", "root_folder", "browser", "torch_base"}
# One worker runs all the tests that share a costly fixture, so that it is set up only once.
GROUPS = {"torch_base": "torch", "sandbox": "slurm", "browser": "browser"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also the heavy and the slow tests")


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in this hook too
def pytest_collection_modifyitems(config, items):
    for item in items:
        if group := next((GROUPS[name] for name in GROUPS if name in item.fixturenames), None):
            item.add_marker(pytest.mark.xdist_group(group))
    if not config.getoption("--all"):
        heavy = [
            i for i in items if HEAVY_FIXTURES & {*i.fixturenames} or i.get_closest_marker("slow")
        ]
        config.hook.pytest_deselected(items=heavy)
        items[:] = [item for item in items if item not in heavy]


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def tracer():
    """Without one, every command builds again."""
    if not can_trace():
        pytest.skip("strace cannot trace here")


@pytest.fixture(scope="session")
def torch_base(tmp_path_factory):
    return tmp_path_factory.mktemp("torch") / "base"


@pytest.fixture
def standard(project, torch_base):
    """The standard suite, in a base that all its tests share: PyTorch installs once."""
    project.base, project.current_env = torch_base, False
    project.env.update(BENCHBASE_BASE=str(torch_base), BENCHBASE_CONFIG="standard")
    return project


@pytest.fixture
def nvidia(project):
    """A project on the machine that fake_nvml.c describes."""
    compiler = shutil.which("cc") or pytest.skip("building the fake NVML needs a C compiler")
    source, library = ROOT / "tests/hardware/fake_nvml.c", project.root / "libnvidia-ml.so.1"
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
    project.env["LD_LIBRARY_PATH"] = str(project.root)
    del project.env["CUDA_VISIBLE_DEVICES"]
    return project


@pytest.fixture
def llm(standard):
    """The llm suite, whose environment also runs the health suite."""
    standard.env["BENCHBASE_CONFIG"] = "llm"
    standard.bench("install")
    standard.env["VIRTUAL_ENV"] = str(standard.base / "venv" / "llm")
    return standard
