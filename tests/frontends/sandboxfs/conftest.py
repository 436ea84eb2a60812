import contextlib
import os

import pytest

from spawnfs.base.errors import UnavailableError
from spawnfs.vfs.mounting import require_fuse, unmount
from tests.frontends.sandboxfs.process import Sandboxfs
from tests.support.host import unavailable


@contextlib.contextmanager
def _running(path, *flags, **options):
    try:
        require_fuse()
    except UnavailableError as error:
        unavailable(str(error))
    with contextlib.suppress(FileExistsError):
        path.mkdir()
    with Sandboxfs(path, *flags, **options) as process:
        try:
            process.wait_until_mounted()
            yield process
        finally:
            process.kill()
            unmount(str(path))


@pytest.fixture
def start(tmp_path):
    """Starts a `sandboxfs` of the test's own, with these flags."""
    with contextlib.ExitStack() as stack:

        def start(*flags, at=tmp_path / "mount", **options):
            return stack.enter_context(_running(at, *flags, **options))

        yield start


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with _running(tmp_path_factory.mktemp("sandboxfs") / "mount") as process:
        yield process


@pytest.fixture
def fs(_shared):
    """A running `sandboxfs` with no sandboxes."""
    yield _shared
    for name in os.listdir(_shared.path):
        _shared.destroy(name)


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    (source / "dir/sub").mkdir(parents=True)
    (source / "dir/sub/leaf").write_text("leaf")
    (source / "scratch").mkdir()
    (source / "file").write_text("text")
    (source / "link").symlink_to("dir")
    return source
