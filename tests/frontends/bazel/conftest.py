import pytest

from tests.frontends.bazel import example_workspace
from tests.support.project import Project


@pytest.fixture(scope="module", params=[7, 9])
def major(request):
    return request.param


@pytest.fixture(scope="module")
def bazel(request, major):
    """With the module's FILES in its workspace."""
    with example_workspace(major) as bazel:
        files = request.module.FILES
        Project(bazel.workspace, None).write(
            {name: text.replace("%scratch%", str(bazel.scratch)) for name, text in files.items()}
        )
        yield bazel
