import pytest

from tests.execution.workers.spawns import install


@pytest.fixture
def project(project):
    return install(project)


@pytest.fixture
def alone(alone):
    return install(alone)


@pytest.fixture
def room(tmp_path):
    """A directory outside the execroot, in which requests signal to each other and to the test."""
    path = tmp_path.resolve() / "room"
    path.mkdir()
    return path
