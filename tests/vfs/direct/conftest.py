import sys

import pytest

from tests.vfs.direct.views import Views

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]


@pytest.fixture
def views(project):
    with Views(project) as views:
        yield views


@pytest.fixture
def own_views(alone):
    """On a daemon of their own, for a test that counts."""
    with Views(alone) as views:
        yield views
