"""What a view costs, what it leaves for the next one, and what becomes of its writes."""

import ctypes
import errno
import mmap
import os
import resource
import subprocess
import time

import pytest

from spawnfs.base.errors import InputError
from spawnfs.daemon import wire
from tests.posix_checks import fails_with, mode
from tests.support.host import counts_reads, expect_reads, mounts_under
from tests.support.kernels import require_linux
from tests.support.project import eventually, processes_of
from tests.vfs.direct.views import described

pytestmark = pytest.mark.user
NAMES = [f"inc/d{n % 5}/f{n}" for n in range(50)]


def shell(script, cwd):
    return subprocess.check_output(["sh", "-ec", script], cwd=cwd, text=True)


@counts_reads
def test_a_warm_view_costs_only_what_the_last_command_touched(own_views):
    own_views.project.write(dict.fromkeys(NAMES, "text"))
    time.sleep(0.05)  # A file that is read in the clock tick of its last change is not trusted.

    def spent(script=":"):
        with own_views.showing(NAMES, as_set=True) as view:
            with own_views.counting() as requests:
                assert shell("cat inc/*/*; test ! -e inc/d0/missing", view) == "text" * len(NAMES)
            shell(script, view)
        return requests

    expect_reads(spent()["read"], len(NAMES))
    spent()  # A read from the daemon made the kernel forget the file's time of access.
    warm = spent("echo more >> inc/d1/f1; rm inc/d2/f2; mv inc/d3/f3 inc/d1/moved; : > new")
    expect_reads(warm["read"], 0)
    assert {op: warm[op] for op in ("lookup", "open", "flush", "opendir") if warm[op]} == {}
    assert warm["getattr"] + warm["readdirplus"] < 5
    after = spent()
    expect_reads(after["read"], 3)
    assert after["lookup"] == 0
    assert after["readdirplus"] <= 2 * 5  # Two for each directory that was changed, or is above.


def test_an_edit_is_seen_in_a_tree_that_was_a_spawns_own_before_it_was_a_sets(own_views):
    own_views.project.write({"t/d/f": "old"})
    for text, as_set in (("old", False), ("old", True), ("new", True)):
        if text == "new":
            own_views.project.write({"t/d/f": text})
        time.sleep(0.03)
        with own_views.showing(["t"], as_set=as_set) as view:
            assert (view / "t/d/f").read_text() == text


def test_a_write_costs_one_request_and_a_close_none(own_views):
    require_linux("5.11", "writing without asking for the file's capabilities")
    with own_views.showing({}) as view:
        (view / "first").touch()
        with own_views.counting() as spent, (view / "f").open("wb", 0) as file:
            for _ in range(100):
                file.write(bytes(1 << 17))
    assert spent.pop("write") == 100
    assert spent.total() < 8


def test_views_that_show_one_input_do_not_share_its_changes(views):
    views.project.write({"f": "source"})
    with views.showing(["f"]) as first, views.showing(["f"]) as second:
        with (first / "f").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            assert (second / "f").read_text() == "source"
            memory[:] = b"change"
            assert [(each / "f").read_text() for each in (first, second)] == ["change", "source"]
        for move in (os.link, os.rename):
            with fails_with(errno.EXDEV):
                move(first / "f", second / "g")
    assert views.project.read("f") == "source"


def test_stores_that_no_process_waited_for_are_in_the_scratch_after_the_check(views):
    """Python's own `mmap` keeps a descriptor, and closing that would wait for the stores."""
    data, libc = os.urandom(1 << 20) * 16, ctypes.CDLL(None)
    size, libc.mmap.restype = ctypes.c_size_t(len(data)), ctypes.c_void_p
    with views.showing({}) as view:
        with (view / "f").open("w+b") as file:
            file.truncate(len(data))
            how = (mmap.PROT_WRITE, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0))
            address = ctypes.c_void_p(libc.mmap(None, size, *how))
        libc.memcpy(address, data, size)
        assert libc.munmap(address, size) == 0
    is_whole = (views.scratch / "f").read_bytes() == data
    assert is_whole


@pytest.mark.parametrize("how", ["write", "mapping"])
def test_a_write_that_the_command_cannot_hear_fail_is_a_fault(own_views, how):
    with own_views.showing({}, faults=1) as view, (view / "f").open("w+b", 0) as file:
        file.truncate(1 << 20)
        # The daemon's writes past this offset now fail, though the disk has room.
        limits = (1 << 19, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
        for daemon in processes_of(own_views.project.home):
            daemon.rlimit(resource.RLIMIT_FSIZE, limits)
        if how == "mapping":
            with mmap.mmap(file.fileno(), 0) as memory:
                memory[-1] = 1
        elif os.statvfs(view).f_bavail * os.statvfs(view).f_frsize < 2 << 30:
            pytest.skip("on a disk this full, each write waits for its result")
        else:
            os.pwrite(file.fileno(), b"x", 1 << 19)
    assert "writes was lost: File too large" in own_views.report["faults"][0]


def test_modes_hold_for_the_command_and_reach_the_scratch(views):
    with views.showing({}) as view:
        (view / "d").mkdir()
        with open(os.open(view / "d/f", os.O_WRONLY | os.O_CREAT, 0), "wb", 0) as file:
            for number in range(50):  # More files than the daemon keeps open.
                (view / "d" / str(number)).touch()
            (view / "d").chmod(0)
            file.write(b"late")
            assert (mode(view / "d"), os.fstat(file.fileno()).st_mode & 0o777) == (0, 0)
    for path in (views.scratch / "d", views.scratch / "d/f"):
        assert mode(path) == 0
        path.chmod(0o700)
    assert (views.scratch / "d/f").read_text() == "late"


@pytest.mark.parametrize("checked", [True, False])
def test_a_process_that_outlives_its_view_changes_no_other(views, checked):
    views.project.write({"d/f": "source"})
    with views.showing(["d"], checked=checked) as view:
        held = [os.open(view / name, os.O_RDWR | os.O_CREAT) for name in ("d/f", "d/own")]
        assert os.read(held[0], 99) == b"source"
    try:
        for descriptor in held:
            with fails_with(errno.EROFS):
                os.pwrite(descriptor, b"late", 0)
        with views.showing(["d"]) as later:
            assert described(later) == described(views.project.root)
            assert checked or later != view
    finally:
        for descriptor in held:
            os.close(descriptor)


@pytest.mark.root
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_mount_that_a_command_left_goes_with_its_view(own_views):
    own_views.project.write({"d/f": "source"})
    with own_views.showing(["d"]) as view:
        shell("mount -t tmpfs none d; echo left > d/undeclared", view)
    assert mounts_under(view) == []
    with own_views.showing(["d"]) as view:
        assert os.listdir(view / "d") == ["f"]


def test_descriptors_and_inodes_are_given_back(own_views):
    def held():
        status = own_views.status()
        return status["descriptors"], status["inodes"]

    with own_views.showing({}) as view:
        descriptors, inodes = held()
        for number in range(300):
            (view / str(number)).write_text("kept")
            (view / "passing").write_text("removed")
            (view / "passing").unlink()
        eventually(lambda: held()[0] < descriptors + 40)
    eventually(lambda: held()[0] <= descriptors and held()[1] <= inodes + 1)


def test_a_view_needs_a_scratch(views):
    for scratch in (None, "relative"):
        with pytest.raises(InputError, match="absolute path of a scratch"):
            views.client.call(wire.CreateView("fuse-direct", {}, scratch=scratch))
