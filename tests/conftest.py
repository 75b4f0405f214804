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
