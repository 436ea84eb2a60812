import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest

import spawnfs
from spawnfs.staging.removal import remove
from tests.support.host import mounts_under, require_engine
from tests.support.kernels import SLOWNESS, markers_of
from tests.support.project import Project, processes_of
from tests.support.routes import ROUTES, Route

pytest_plugins = ["tests.support.reapi.fixtures"]

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(hypothesis.HealthCheck)}
_FEW = 100 // SLOWNESS
hypothesis.settings.register_profile("quick", derandomize=True, max_examples=_FEW, **_QUIET)
hypothesis.settings.register_profile("long", derandomize=False, max_examples=10_000, **_QUIET)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    # pytest would keep its last few temporary directories, and hypothesis would make its own.
    if not config.option.basetemp:
        holder = tempfile.mkdtemp(prefix="spawnfs-tests-")
        os.chmod(holder, 0o755)
        config.option.basetemp = f"{holder}/t"
        config.add_cleanup(lambda: remove(holder))
    storage = tempfile.mkdtemp(prefix="spawnfs-hypothesis-")
    hypothesis.configuration.set_hypothesis_home_dir(storage)
    config.add_cleanup(lambda: shutil.rmtree(storage, ignore_errors=True))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for marker in markers_of(item):
            item.add_marker(marker)
        if "bazel" in item.path.name:  # Each worker would otherwise repeat the module's build.
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    # Each of these is a whole suite. Started last, it would leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_ordinary_user.py")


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
