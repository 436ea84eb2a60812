import os
import signal

import pytest

from tests.support.host import mounts_under
from tests.support.project import eventually, processes_of


@pytest.fixture
def scratch(tmp_path):
    """Where the lab works. It must leave nothing there, whatever happened."""
    path = tmp_path.resolve() / "scratch"
    path.mkdir()
    yield path
    assert mounts_under(path) == []
    assert processes_of(path, patience=5) == []
    assert list(path.iterdir()) == []


@pytest.fixture
def bench(project, scratch):
    """`spawnfs bench`, in a project's execroot."""
    return lambda *words, **how: project.cli("bench", "--scratch", scratch, *words, **how)


@pytest.fixture
def interrupt(project, scratch):
    """Starts `spawnfs bench`, presses Ctrl-C once `when()` holds, and expects an orderly end."""

    def run(*words, when):
        with project.start(
            "bench", "--scratch", scratch, *words, start_new_session=True
        ) as process:
            try:
                eventually(when)
            finally:
                os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate()
        assert (process.returncode, errors.splitlines()[-1]) == (130, "spawnfs: interrupted")

    return run
