import sys

import pytest

from tests.safety.ways import WAYS, Way

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(params=WAYS)
def way(request, project):
    """Each stager and each strategy in turn. `only` narrows them."""
    return Way(project, request.param, request)


@pytest.fixture
def room(tmp_path):
    """A directory outside the execroot, through which commands and the test signal."""
    path = tmp_path.resolve() / "room"
    path.mkdir()
    return path
