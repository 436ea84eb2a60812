"""Inode numbers outlast the kernel's memory of a file, but not the file."""

import os

import pytest

from spawnfs.base import limits
from spawnfs.vfs.inodes import Inode
from spawnfs.vfs.mapped.numbers import Claims, InodeNumbers
from spawnfs.vfs.tree import BASE, Tree
from tests.support.project import eventually

pytestmark = pytest.mark.user


@pytest.fixture(params=["spawn", "lasting", "verbatim"])
def view(request, mount, tmp_path):
    """An empty, writable view."""
    name = tmp_path.name
    if request.param == "spawn":
        mount.add_spawn(name, {}, tmp_path)
    else:
        getattr(mount, f"add_{request.param}")(name, {BASE: Tree(str(tmp_path), writable=True)})
    (mount.path / name).stat()
    yield mount.path / name
    mount.remove(name)


def numbers(top):
    return {path.name: path.lstat().st_ino for path in top.rglob("*")}


def forget_all(mount, view):
    for name in os.listdir(view):
        mount.forget(view.name, name)
    eventually(lambda: mount.inodes_below(view.name) == 0)


def test_numbers_stay_when_the_kernel_forgets(mount, view):
    (view / "dir/sub").mkdir(parents=True)
    (view / "dir/sub/deep").touch()
    (view / "file").touch()
    (view / "link").symlink_to("file")
    before = numbers(view)
    assert len(set(before.values())) == 5
    forget_all(mount, view)
    assert numbers(view) == before

    (view / "dir/sub").rename(view / "sub")
    os.link(view / "file", view / "dir/alias")
    (view / "file").unlink()
    before["alias"] = before.pop("file")
    forget_all(mount, view)
    assert numbers(view) == before


def test_a_name_that_is_made_again_gets_a_new_number(mount, view):
    seen = []
    for _ in range(3):
        (view / "dir").mkdir()
        (view / "file").touch()
        forget_all(mount, view)
        seen += numbers(view).values()
        (view / "dir").rmdir()
        (view / "file").unlink()
    assert len(set(seen)) == 6


def test_the_numbers_kept_are_bounded_and_end_with_their_view(monkeypatch):
    monkeypatch.setattr(limits, "INODE_NUMBERS", 16)
    claims = Claims()
    kept = InodeNumbers(claims)
    given = [kept.restore(key, Inode()).number for key in range(100)]
    assert len(claims) <= 16
    assert kept.restore(99, Inode()).number == given[99]
    kept.clear()
    assert not claims
