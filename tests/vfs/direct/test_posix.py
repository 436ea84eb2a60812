"""The POSIX checks, in a directory of inputs."""

import pytest

from tests.posix_checks import CHECKS

pytestmark = pytest.mark.user


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_view(check, views):
    (views.project.root / "top").mkdir()
    with views.showing(["top"]) as view:
        check(view / "top")
