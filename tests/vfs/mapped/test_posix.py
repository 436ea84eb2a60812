"""The POSIX checks, on a plain directory and on each kind of view with each binding."""

import pytest

from spawnfs.vfs.tree import BASE, Content, Tree
from tests.posix_checks import CHECKS
from tests.vfs.mapped.server import serve

pytestmark = pytest.mark.user
each_check = pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
BEYOND_MFUSEPY = {
    "unlinked_file_leaves_no_name": "libfuse's path interface renames an open file to .fuse_hidden",
    "removed_directory_keeps_its_attributes": "libfuse's path interface has no path to ask about",
}


@pytest.fixture(scope="module", params=["pyfuse3", "mfusepy"])
def binding(request):
    return request.param


@pytest.fixture(scope="module")
def mount(binding, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("posix") / "mount", binding) as mount:
        yield mount


@each_check
def test_plain_directory(check, tmp_path):
    check(tmp_path)


@each_check
@pytest.mark.parametrize("kind", ["spawn", "lasting", "verbatim"])
def test_view(check, kind, binding, mount, tmp_path, request):
    if binding == "mfusepy" and (reason := BEYOND_MFUSEPY.get(check.__name__)):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    name = f"{kind}-{check.__name__}"
    if kind == "spawn":
        # A declared directory, which exists in scratch only from the first write.
        mount.add_spawn(name, {"top": {}, "input": Content(b"")}, tmp_path)
    else:
        getattr(mount, f"add_{kind}")(name, {"top": {BASE: Tree(str(tmp_path), writable=True)}})
    try:
        check(mount.path / name / "top")
    finally:
        report = mount.remove(name)
    assert report.faults == []
