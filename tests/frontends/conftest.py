import pytest


@pytest.fixture
def views(project):
    """For a test whose verdict takes a replay."""
    project.needs("fuse-cached", "linux-sandbox")
