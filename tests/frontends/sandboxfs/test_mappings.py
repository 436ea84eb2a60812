"""What mappings show, and what they let through."""

import contextlib
import errno
import os
import shutil

import psutil
import pytest

from tests.frontends.sandboxfs.process import mapping
from tests.posix_checks import CHECKS, ODD_NAMES, fails_with, mode
from tests.support.project import eventually

pytestmark = pytest.mark.user


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_posix_on_a_writable_mapping(check, fs, tmp_path):
    check(fs.create("box", mapping("/", tmp_path, writable=True)))


def test_static_mappings_nest_under_a_mapped_root(start, source):
    fs = start(
        f"--mapping=ro:/:{source}",
        f"--mapping=rw:/dir/sub:{source}/scratch",
        f"--mapping=ro:/dir/sub/new/deep:{source}/file",
    )
    assert sorted(os.listdir(fs.path)) == sorted(os.listdir(source))
    (fs.path / "dir/sub/out").write_text((fs.path / "dir/sub/new/deep").read_text())
    assert sorted(os.listdir(fs.path / "dir/sub")) == ["new", "out"]
    assert (source / "scratch/out").read_text() == "text"
    assert mode(fs.path / "dir/sub/new") == 0o555
    assert fs.create("box").is_dir() and not (source / "box").exists()
    assert "Already mapped" in fs.ask({"C": {"i": "dir"}})["error"]
    assert "no sandbox" in fs.ask({"D": "dir"})["error"]


def test_a_mapping_above_the_mount_point_leaves_it_out(start, source, tmp_path):
    inside = start("--mapping=ro:/:/").path / tmp_path.relative_to("/")
    assert os.listdir(inside) == ["source"]
    assert (inside / "source/file").read_text() == "text"


def test_a_directory_swapped_for_a_link_into_the_mount_hangs_nothing(fs, source):
    box = fs.create("box", mapping("/", source, writable=True))
    assert (box / "dir/sub").is_dir()
    shutil.rmtree(source / "dir")
    (source / "dir").symlink_to(box)
    with fails_with(errno.ENOENT, errno.ENOTDIR):
        (box / "dir/sub/leaf").write_text("x")
    assert (box / "file").read_text() == "text"


def test_running_out_of_descriptors_fails_only_the_open(start, source):
    fs = start(f"--mapping=rw:/:{source}")
    fs.create("ready")
    process = psutil.Process(fs.pid)
    process.rlimit(psutil.RLIMIT_NOFILE, (process.num_fds() + 5,) * 2)
    with contextlib.ExitStack() as files, fails_with(errno.EMFILE):
        for _ in range(50):
            files.enter_context(open(fs.path / "file"))
    assert (fs.path / "file").read_text() == "text"


def test_inputs_merge_with_scratch_as_bazel_lays_them_out(fs, source):
    (source / "scratch/out").mkdir()
    box = fs.create(
        "box",
        mapping("/ws", source / "scratch", writable=True),
        mapping("/ws/out/input", source / "file"),
        mapping("/ws/link", source / "link"),
    )
    shutil.copy(box / "ws/out/input", box / "ws/out/made")
    assert sorted(os.listdir(box / "ws/out")) == ["input", "made"]
    assert os.listdir(source / "scratch/out") == ["made"]
    assert os.readlink(box / "ws/link") == "dir"
    assert mode(box / "ws/out/input") == mode(source / "file")


def test_read_only_mappings_refuse_every_change(fs, source):
    box = fs.create(
        "box",
        mapping("/", source / "scratch", writable=True),
        mapping("/ro", source / "dir"),
        mapping("/file", source / "file"),
    )
    (box / "own").touch()
    for change in (
        lambda: (box / "file").write_text("x"),
        lambda: os.truncate(box / "file", 0),
        lambda: (box / "file").chmod(0o600),
        lambda: os.utime(box / "ro"),
        lambda: os.link(box / "file", box / "alias"),
        lambda: (box / "own").rename(box / "file"),
        lambda: (box / "own").rename(box / "ro/own"),
        lambda: (box / "ro/sub/leaf").rename(box / "leaf"),
        lambda: (box / "ro/l").symlink_to("x"),
        (box / "file").unlink,
        (box / "ro").rmdir,
        (box / "ro/new").touch,
        (box / "ro/new").mkdir,
        (box / "ro/sub/leaf").unlink,
    ):
        with fails_with(errno.EPERM):
            change()
    assert ((source / "file").read_text(), os.listdir(source / "dir/sub")) == ("text", ["leaf"])


def test_deleting_an_open_file_changes_only_its_link_count(fs, source):
    box = fs.create("box", mapping("/", source, writable=True))
    with open(box / "file") as held:
        before = os.fstat(held.fileno())
        (box / "file").unlink()
        after = os.fstat(held.fileno())
    fields = [name for name in dir(before) if name.startswith("st_")]
    assert [f for f in fields if getattr(before, f) != getattr(after, f)] == ["st_nlink"]


def test_odd_names(fs, source):
    for name in ODD_NAMES:
        (source / name).write_bytes(os.fsencode(name))
        box = fs.create(name, mapping(f"/./{name}//{name}/", source / name))
        assert (box / name / name).read_bytes() == os.fsencode(name)
    assert sorted(os.listdir(fs.path)) == sorted(ODD_NAMES)


def test_a_file_mapped_twice_stays_coherent(fs, source):
    box = fs.create(
        "box",
        mapping("/a", source / "file", writable=True),
        mapping("/b", source, writable=True),
        mapping("/c", source),
    )
    paths = [box / "a", box / "b/file", box / "c/file"]
    with open(paths[2], "rb", 0) as held:
        for turn, text in enumerate(["one", "two", "a longer one", "", "end"]):
            paths[turn % 2].write_text(text)
            assert [path.stat().st_size for path in paths] == [len(text)] * 3
            eventually(lambda text=text: os.pread(held.fileno(), 100, 0).decode() == text)
            assert [path.read_text() for path in paths] == [text] * 3


def test_a_directory_mapped_twice_stays_coherent(fs, source):
    one = fs.create("one", mapping("/", source / "dir", writable=True))
    two = fs.create("two", mapping("/", source / "dir"))
    for old, new in ("sub", "moved"), ("moved", "sub"):
        assert (two / old / "leaf").read_text() == "leaf"
        (one / old).rename(one / new)
        assert not (two / old).exists()
        assert (two / new / "leaf").read_text() == "leaf"
    (one / "sub/leaf").unlink()
    assert not (two / "sub/leaf").exists()


def test_with_no_ttl_changes_on_disk_show_at_once(start, source):
    top = start("--ttl=0s", f"--mapping=ro:/:{source}").path
    assert (top / "dir/sub/leaf").exists() and not (top / "new").exists()
    (source / "new").write_text("new")
    shutil.rmtree(source / "dir")
    (source / "dir").write_text("now a file")
    (source / "file").chmod(0o400)
    assert ((top / "new").read_text(), (top / "dir").read_text()) == ("new", "now a file")
    assert mode(top / "file") == 0o400


def test_attributes_are_cached_for_the_ttl_but_open_sees_the_disk(start, source):
    top = start("--ttl=3600s", f"--mapping=ro:/f:{source}/file").path
    assert (top / "f").stat().st_size == 4
    (source / "file").write_text("edited in place")
    assert (top / "f").stat().st_size == 4
    assert (top / "f").read_text() == "edited in place"
    (source / "next").write_text("replaced")
    (source / "next").rename(source / "file")
    assert (top / "f").read_text() == "replaced"


def test_a_destroyed_sandbox_vanishes_at_once(fs, source):
    box = fs.create("box", mapping("/", source), mapping("/x/y", source / "file"))
    inside = os.open(box / "dir", os.O_RDONLY)
    try:
        with open(box / "x/y") as held:
            assert (box / "dir/sub/leaf").exists()
            fs.destroy("box")
            assert not (box / "dir/sub/leaf").exists() and os.listdir(fs.path) == []
            assert not os.access("sub/leaf", os.F_OK, dir_fd=inside)
            assert held.read() == "text"
    finally:
        os.close(inside)
    assert (fs.create("box", mapping("/x", source / "file")) / "x").read_text() == "text"


def test_memory_and_descriptors_level_off(start, source):
    fs = start()
    process = psutil.Process(fs.pid)

    def churn(turns):
        for turn in turns:
            paths = [f"/{turn}/{n % 20}/{n}" for n in range(5000)]
            mappings = [{"p": path, "u": f"{source}/file"} for path in paths]
            assert fs.ask({"C": {"i": str(turn), "m": mappings}})["error"] is None
            assert {(fs.path / f"{turn}{path}").read_text() for path in paths[:20]} == {"text"}
            fs.destroy(str(turn))
        return process.memory_info().rss

    descriptors = process.num_fds()
    early = churn(range(5))
    # Keeping the mappings would take over 20 MB.
    assert churn(range(5, 35)) - early < 6 << 20
    eventually(lambda: process.num_fds() <= descriptors)
