"""A view that outlives any one command, with mappings that may write through."""

import errno
import os

import pytest

from spawnfs.vfs.manifest import build_tree
from tests.posix_checks import fails_with

pytestmark = pytest.mark.user


@pytest.fixture
def view(mount, source):
    inputs = {
        "ro": "a",
        "rw": {"file": "b", "writable": True},
        "seen": {"tree": "tree"},
        "work": {"tree": "tree", "writable": True},
        "work/sub/input": "a",
    }
    mount.add_lasting("view", build_tree(inputs, str(source), writable=True))
    yield mount.path / "view"
    mount.remove("view")
    assert not (mount.path / "view").exists()


def test_writes_reach_the_backing_paths(view, source):
    (view / "rw").write_text("written")
    (view / "work/sub/leaf").rename(view / "work/sub/moved")
    assert (source / "b").read_text() == "written"
    assert os.listdir(source / "tree/sub") == os.listdir(view / "seen/sub") == ["moved"]
    assert sorted(os.listdir(view / "work/sub")) == ["input", "moved"]


def test_the_rest_is_read_only(view, source):
    for change in (
        lambda: (view / "ro").write_text("x"),
        (view / "new").touch,
        (view / "rw").unlink,
        (view / "seen/new").mkdir,
        (view / "seen/sub/leaf").unlink,
        (view / "work/sub/input").unlink,
        lambda: (view / "work/sub/leaf").rename(view / "work/sub/input"),
        lambda: os.link(view / "ro", view / "work/alias"),
    ):
        with fails_with(errno.EPERM, errno.EACCES):
            change()
    assert ((source / "a").read_text(), os.listdir(source / "tree/sub")) == ("alpha", ["leaf"])


def test_changes_on_disk_show_at_once(view, source):
    for text in "first", "other", "a longer one":
        for name in "a", "b", "tree/new":
            (source / "next").write_text(text)
            (source / "next").rename(source / name)
        assert {(view / name).read_text() for name in ("ro", "rw", "seen/new", "work/new")} == {
            text
        }
    (source / "a").unlink()
    assert not (view / "ro").exists()
