"""Owners, inode numbers and extended attributes are as they would be with no sandbox."""

import io
import os
import sys
import tarfile

import pytest

from spawnfs.staging.stagers.registry import STAGERS
from tests.support.project import python, sh

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


BACKENDS = ["linux-sandbox", "processwrapper-sandbox"]


as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.mark.root
@as_root
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stager", STAGERS)
def test_root_keeps_its_power_over_files_and_users(project, stager, backend):
    member, data = tarfile.TarInfo("theirs"), io.BytesIO()
    member.uid, member.gid, member.mode = 1234, 567, 0o600
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(member)
    project.using(stager, backend).write({"a.tar": data.getvalue()})
    script = """tar xf a.tar -C out; cat out/theirs; chmod 777 out
        setpriv --reuid 99 --regid 98 --clear-groups sh -c 'echo x > out/mine'"""
    project.output(sh(script, inputs=["a.tar"], output_dirs=["out"]))
    owners = [(project.root / "out" / name).stat()[4:6] for name in ("theirs", "mine")]
    assert owners == [(1234, 567), (99, 98)]


ONE_FILESYSTEM = """
import ctypes, os
libc = ctypes.CDLL(None)
libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
os.makedirs("in/both/new"), open("in/both/made", "w").close()
devices, numbers = set(), []
for top, _, _ in os.walk("."):
    listing = ctypes.c_void_p(libc.opendir(top.encode()))
    while entry := libc.readdir64(listing):
        name = ctypes.string_at(entry + 19).decode()
        if (top, name) != (".", ".."):
            status = os.lstat(f"{top}/{name}")
            assert ctypes.c_uint64.from_address(entry).value == status.st_ino, (top, name)
            devices.add(status.st_dev)
            numbers += [] if name in (".", "..") else [float(status.st_ino)]
print(len(devices), len(numbers), len(set(numbers)))
"""


@pytest.mark.parametrize("stager", STAGERS)
def test_a_view_looks_like_one_filesystem(project, stager):
    project.using(stager).write({"in/both/a": "", "in/only/deep/b": "", "in/only/c": ""})
    assert project.output(python(ONE_FILESYSTEM, inputs=["in"])) == "1 9 9\n"


GIVES_ATTRIBUTES = """
import os
os.makedirs("tree/below"), open("file", "w").close(), open("tree/inner", "w").close()
for path in ("file", "tree", "tree/inner"):
    os.setxattr(path, "user.own", b"1")
    assert os.getxattr(path, "user.own") == b"1"
os.chmod("file", 0o444), os.rename("a", "moved"), os.link("b", "tree/linked")
"""


@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize("stager", STAGERS)
def test_an_output_has_the_attributes_that_it_was_given_and_no_others(project, stager, far):
    project.using(stager).write({"a": "a", "b": "b"})
    spawn = python(GIVES_ATTRIBUTES, inputs=["a", "b"], outputs=["file", "moved", "tree"])
    project.output(spawn, sandbox_debug=far)  # A sandbox that is kept is copied from.
    paths = ["file", "tree", "tree/inner", "tree/below", "tree/linked", "moved"]
    found = [[n for n in os.listxattr(project.root / p) if n.startswith("user.")] for p in paths]
    assert found == [["user.own"]] * 3 + [[]] * 3


@pytest.mark.parametrize("stager", ["fuse", "fuse-direct", "fuse-cached"])
def test_a_mode_that_is_set_as_an_access_list_shows_at_once(project, stager):
    script = "echo 'echo ran' > a; chmod 755 a; cp -p a b; ./b"
    assert project.using(stager).output(sh(script)) == "ran\n"
