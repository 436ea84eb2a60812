import pytest

from tests.support.host import require_engine
from tests.support.project import Project, processes_of


@pytest.fixture
def remote(project, server):
    """A project whose spawns run on the server."""
    project.defaults = {"remote_executor": server.url, "spawn_strategy": ["remote"]}
    return project


@pytest.fixture
def proxy(remote, server):
    """Puts itself between `remote` and the server."""
    from tests.support.reapi.servers import Proxy

    with Proxy(server.url) as proxy:
        remote.defaults["remote_executor"] = proxy.url
        yield proxy


@pytest.fixture
def sockets():
    from tests.support.reapi.servers import short_directory

    with short_directory() as directory:
        yield directory


@pytest.fixture(params=["embedded", "buildbox"])
def engine(request):
    if request.param == "buildbox":
        require_engine()
    return f"--engine={request.param}"


def _served(tmp_path_factory, home, *flags):
    from tests.support.reapi.servers import Served, free_port

    top, flags = tmp_path_factory.mktemp("server").resolve(), ("--cache_results", *flags)
    project = Project(top / "cwd", home).needs("fuse-cached", "linux-sandbox")
    with Served(project, f"127.0.0.1:{free_port()}", top, "-j4", *flags) as served:
        yield served
    assert processes_of(top) == []


@pytest.fixture(scope="session")
def server(tmp_path_factory, shared_home):
    """One `spawnfs serve` on loopback, which caches results."""
    yield from _served(tmp_path_factory, shared_home)


@pytest.fixture(scope="session")
def buildbox(tmp_path_factory, shared_home):
    """The same, with BuildBox's engine."""
    require_engine()
    yield from _served(tmp_path_factory, shared_home, "--engine=buildbox")
