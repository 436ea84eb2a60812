import pytest

from tests.support.host import require_engine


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
