import pytest

from tests.execution.workers.spawns import install


@pytest.fixture
def project(project):
    return install(project)


@pytest.fixture
def alone(alone):
    return install(alone)
