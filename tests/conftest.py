import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")

from harness import Project  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def torch_base(tmp_path_factory):
    return tmp_path_factory.mktemp("torch") / "base"


@pytest.fixture
def standard(project, torch_base):
    """The standard suite, in a base that tests of the group "heavy" share: PyTorch installs once."""
    project.base, project.current_env = torch_base, False
    project.env.update(BENCHBASE_BASE=str(torch_base), BENCHBASE_CONFIG="standard")
    return project
