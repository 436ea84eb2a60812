import pytest

from spawnfs.execution.remote.extra import find_engine, require_grpc
from spawnfs.vfs.errors import UnavailableError
from tests.host import unavailable
from tests.project import Project, processes_of


def pytest_pycollect_makemodule():
    try:
        require_grpc()
        find_engine()
    except UnavailableError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def server(tmp_path_factory, shared_home):
    """One `spawnfs serve` on loopback."""
    from tests.remote.servers import Served, free_port

    top = tmp_path_factory.mktemp("server").resolve()
    project = Project(top / "cwd", shared_home).needs("fuse-cached", "linux-sandbox")
    with Served(project, f"127.0.0.1:{free_port()}", top, "-j4") as served:
        yield served
    assert processes_of(top) == []


@pytest.fixture
def remote(project, server):
    """A project whose spawns run on the server."""
    project.defaults = {"remote_executor": server.url, "spawn_strategy": ["remote"]}
    return project


@pytest.fixture
def proxy(remote, server):
    """Puts itself between `remote` and the server."""
    from tests.remote.servers import Proxy

    with Proxy(server.url) as proxy:
        remote.defaults["remote_executor"] = proxy.url
        yield proxy


@pytest.fixture
def sockets():
    from tests.remote.servers import short_directory

    with short_directory() as directory:
        yield directory
