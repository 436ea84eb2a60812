import pytest

from tests.support.host import mounts_under
from tests.support.project import processes_of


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
