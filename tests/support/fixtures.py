"""The fixtures that any test may use. Those for remote execution are in `reapi/fixtures.py`."""

import socket
import sys
import tempfile
from pathlib import Path

import pytest

import spawnfs
from spawnfs.staging.removal import remove
from tests.support.host import mounts_under
from tests.support.kernels import FASTEST
from tests.support.project import Project, processes_of
from tests.support.routes import ROUTES, Route


def _home(directory):
    home = Path(directory).resolve() / "home"
    yield home
    spawnfs.stop_daemon(home=home)
    assert mounts_under(home) == []
    assert processes_of(home, patience=5) == []


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    """One daemon for many tests, as users have it."""
    yield from _home(tmp_path_factory.mktemp("shared"))


@pytest.fixture
def own_home(tmp_path):
    """For tests that count, kill or stop."""
    yield from _home(tmp_path)


@pytest.fixture
def project(tmp_path, shared_home):
    """An execroot, and the ways to run spawns or the command line in it. Its daemon is shared."""
    return Project(tmp_path.resolve() / "execroot", shared_home)


@pytest.fixture
def alone(tmp_path, own_home):
    """A project with a daemon of its own."""
    return Project(tmp_path.resolve() / "execroot", own_home)


@pytest.fixture
def host():
    """A directory that no private /tmp hides."""
    path = Path(tempfile.mkdtemp(dir="/var/tmp")).resolve()
    (path / "file").write_text("host")
    yield path
    remove(str(path))


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture(params=ROUTES)
def route(request, project):
    """Each stager and each strategy in turn. `only` narrows them."""
    if sys.platform != "linux":
        pytest.skip("most of these need Linux")
    return Route(project, request.param, request)


@pytest.fixture
def room(tmp_path):
    """A directory outside the execroot, through which commands and the test signal."""
    path = tmp_path.resolve() / "room"
    path.mkdir()
    return path


@pytest.fixture(params=["linux-sandbox", "processwrapper-sandbox", "local"])
def each(request, project):
    """A project under `linux-sandbox`, `processwrapper-sandbox` and `local` in turn."""
    return project.using(FASTEST, request.param)


@pytest.fixture
def sandbox(project):
    return project.using(FASTEST, "linux-sandbox")
