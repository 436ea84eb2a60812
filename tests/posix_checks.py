"""What programs expect of a directory that they may write to.

Each check takes an empty directory, on any filesystem, and passes on a plain one.
"""

import contextlib
import errno
import fcntl
import mmap
import os
import shutil
import socket
import sqlite3
import stat
import subprocess

import pytest

CHECKS = []
ODD_NAMES = ["sp ace", "a,b:c", "new\nline", 'q"\\', "日本語", "\udcff\udcfe", "-", "x" * 255]


def check(function):
    CHECKS.append(function)
    return function


@contextlib.contextmanager
def fails_with(*codes):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in codes, caught.value


def mode(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


@check
def write_and_read(top):
    data = os.urandom(700_001)
    (top / "f").write_bytes(data)
    assert (top / "f").read_bytes() == data
    (top / "f").write_bytes(b"short")
    assert (top / "f").read_bytes() == b"short"


@check
def exclusive_create(top):
    (top / "f").touch(exist_ok=False)
    with fails_with(errno.EEXIST):
        (top / "f").touch(exist_ok=False)


@check
def append_from_two_descriptors(top):
    with open(top / "f", "ab", 0) as first, open(top / "f", "ab", 0) as second:
        for file, data in (first, b"1"), (second, b"2"), (first, b"3"):
            file.write(data)
    assert (top / "f").read_bytes() == b"123"


@check
def holes_and_truncation(top):
    with open(top / "f", "w+b", 0) as file:
        os.pwrite(file.fileno(), b"end", 10_000)
        assert file.read() == bytes(10_000) + b"end"
        file.truncate(10_001)
        assert os.fstat(file.fileno()).st_size == 10_001
    os.truncate(top / "f", 10_003)
    assert (top / "f").read_bytes() == bytes(10_000) + b"e\0\0"


@check
def write_to_a_file_created_read_only(top):
    with open(os.open(top / "f", os.O_WRONLY | os.O_CREAT, 0o444), "wb", 0) as file:
        file.write(b"abcdef")
        file.truncate(3)
        os.fsync(file.fileno())
    assert ((top / "f").read_bytes(), mode(top / "f")) == (b"abc", 0o444)


@check
def shared_mmap(top):
    (top / "f").write_bytes(bytes(8192))
    with open(top / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[4094:4098] = b"edge"
        memory.flush()
    assert (top / "f").read_bytes() == bytes(4094) + b"edge" + bytes(4094)


@check
def private_mmap(top):
    (top / "f").write_bytes(b"kept")
    with open(top / "f") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as memory:
        memory[:] = b"lost"
    assert (top / "f").read_bytes() == b"kept"


@check
def rename_keeps_the_inode(top):
    (top / "a").write_text("a")
    (top / "d").mkdir()
    number = (top / "a").stat().st_ino
    (top / "a").rename(top / "d/b")
    assert os.listdir(top) == ["d"]
    assert ((top / "d/b").stat().st_ino, (top / "d/b").read_text()) == (number, "a")


@check
def rename_over_an_open_file(top):
    (top / "a").write_text("new")
    (top / "b").write_text("older")
    with open(top / "b") as old:
        (top / "a").rename(top / "b")
        assert ((top / "b").read_text(), old.read()) == ("new", "older")


@check
def renamed_directory_is_usable_at_once(top):
    (top / "a/deep").mkdir(parents=True)
    (top / "a/deep/f").write_text("f")
    held = os.open(top / "a/deep", os.O_RDONLY)
    try:
        (top / "a").rename(top / "b")
        assert (top / "b/deep/f").read_text() == "f"
        os.mkdir("made", dir_fd=held)
        assert sorted(os.listdir(held)) == sorted(os.listdir(top / "b/deep")) == ["f", "made"]
    finally:
        os.close(held)
    (top / "a").mkdir()
    assert os.listdir(top / "a") == []


@check
def rename_over_directories(top):
    for name in "a/x", "full/y", "empty":
        (top / name).mkdir(parents=True)
    with fails_with(errno.ENOTEMPTY, errno.EEXIST):
        (top / "a").rename(top / "full")
    with fails_with(errno.EINVAL):
        (top / "a").rename(top / "a/x/inside")
    (top / "a").rename(top / "empty")
    assert (os.listdir(top / "empty"), os.listdir(top / "full")) == (["x"], ["y"])


@check
def hard_links_share_contents(top):
    (top / "a").write_text("one")
    os.link(top / "a", top / "b")
    assert (top / "a").samefile(top / "b")
    assert (top / "a").stat().st_nlink == 2
    (top / "b").write_text("three")
    assert (top / "a").read_text() == "three"
    (top / "a").unlink()
    assert ((top / "b").read_text(), (top / "b").stat().st_nlink) == ("three", 1)


@check
def symbolic_links(top):
    (top / "l").symlink_to("é/target")
    assert (os.readlink(top / "l"), (top / "l").lstat().st_size) == ("é/target", 9)
    assert not (top / "l").exists()
    (top / "é").mkdir()
    (top / "l").write_text("through")
    assert (top / "é/target").read_text() == "through"
    os.utime(top / "l", ns=(5, 7), follow_symlinks=False)
    assert (top / "l").lstat().st_mtime_ns == 7 != (top / "l").stat().st_mtime_ns


@check
def unlinked_file_stays_usable(top):
    with open(top / "f", "w+b", 0) as file:
        (top / "f").unlink()
        (top / "f").write_text("another file")
        file.write(b"abcdef")
        file.truncate(4)
        os.fchmod(file.fileno(), 0o600)
        status = os.fstat(file.fileno())
        assert (status.st_size, stat.S_IMODE(status.st_mode)) == (4, 0o600)
        assert os.pread(file.fileno(), 10, 0) == b"abcd"
    assert (top / "f").read_text() == "another file"


@check
def unlinked_file_leaves_no_name(top):
    (top / "d").mkdir()
    with open(top / "d/f", "w") as file:
        (top / "d/f").unlink()
        assert (os.listdir(top / "d"), os.fstat(file.fileno()).st_nlink) == ([], 0)
        (top / "d").rmdir()


@check
def removed_directory_keeps_its_attributes(top):
    (top / "other").mkdir()
    for remove in (top / "d").rmdir, lambda: (top / "other").rename(top / "d"):
        (top / "d").mkdir()
        (top / "d").chmod(0o710)
        os.utime(top / "d", ns=(3, 4))
        number, held = (top / "d").stat().st_ino, os.open(top / "d", os.O_RDONLY)
        try:
            remove()
            status = os.fstat(held)
            assert (status.st_ino, status.st_mode) == (number, stat.S_IFDIR | 0o710)
            assert (status.st_nlink, status.st_mtime_ns) == (0, 4)
            owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
            os.fchmod(held, 0o500)
            os.utime(held, ns=(5, 6))
            os.fchown(held, *owner)
            status = os.fstat(held)
            assert (status.st_mode, status.st_uid, status.st_gid) == (stat.S_IFDIR | 0o500, *owner)
            assert (status.st_nlink, status.st_atime_ns, status.st_mtime_ns) == (0, 5, 6)
        finally:
            os.close(held)
    assert mode(top / "d") != 0o500


@check
def a_name_changes_kind(top):
    for turn in range(3):
        (top / "x").write_text(str(turn) * turn)
        assert (top / "x").read_text() == str(turn) * turn
        (top / "x").unlink()
        (top / "x/y").mkdir(parents=True)
        shutil.rmtree(top / "x")
        (top / "x").symlink_to(str(turn))
        assert os.readlink(top / "x") == str(turn)
        (top / "x").unlink()


@check
def modes_follow_the_callers_umask(top):
    for mask in 0, 0o027:
        subprocess.run(["sh", "-ec", f": >f{mask}; mkdir d{mask}"], cwd=top, umask=mask, check=True)
        assert (mode(top / f"f{mask}"), mode(top / f"d{mask}")) == (0o666 & ~mask, 0o777 & ~mask)


@check
def modes_are_enforced(top):
    (top / "d").mkdir()
    (top / "d/f").write_text("f")
    (top / "d/f").chmod(0o400)
    (top / "d").chmod(0o1500)
    assert (mode(top / "d"), mode(top / "d/f")) == (0o1500, 0o400)
    assert not os.access(top / "d/f", os.X_OK)
    if os.geteuid() != 0:
        for name in "d/f", "d/new":
            with fails_with(errno.EACCES):
                (top / name).write_text("no")
    (top / "d").chmod(0o700)


@check
def owners(top):
    (top / "f").touch()
    assert (top / "f").stat().st_uid == os.geteuid()
    if os.geteuid() == 0:
        os.chown(top / "f", 12, 34)
        os.chown(top / "f", -1, 56)
        assert ((top / "f").stat().st_uid, (top / "f").stat().st_gid) == (12, 56)
    else:
        with fails_with(errno.EPERM):
            os.chown(top / "f", 0, 0)


@check
def times(top):
    (top / "f").touch()
    then = (1_000_000_000_123_456_789, 1_100_000_000_987_654_321)
    for path in top / "f", top:
        os.utime(path, ns=then)
        assert (path.stat().st_atime_ns, path.stat().st_mtime_ns) == then
    subprocess.run(["touch", "-a", top / "f"], check=True)
    assert (top / "f").stat().st_atime_ns > then[1] == (top / "f").stat().st_mtime_ns
    with open(top / "f", "a") as file:
        file.write("x")
    (top / "g").touch()
    assert min((top / "f").stat().st_mtime_ns, top.stat().st_mtime_ns) > then[1]


@check
def long_listing_while_deleting(top):
    names = {f"{number:0100}" for number in range(400)}
    for name in names:
        (top / name).touch()
    seen = []
    with os.scandir(top) as entries:
        for entry in entries:
            assert entry.is_file() and entry.inode() == entry.stat().st_ino
            seen.append(entry.name)
            os.unlink(entry)
    assert (sorted(seen), os.listdir(top)) == (sorted(names), [])


@check
def odd_names(top):
    for name in ODD_NAMES:
        (top / name).write_bytes(os.fsencode(name))
    assert {p.name: os.fsdecode(p.read_bytes()) for p in top.iterdir()} == {n: n for n in ODD_NAMES}
    with fails_with(errno.ENAMETOOLONG):
        (top / ("x" * 256)).touch()


@check
def errors_name_the_cause(top):
    (top / "d").mkdir()
    (top / "d/f").touch()
    for code, action in [
        (errno.ENOTEMPTY, (top / "d").rmdir),
        (errno.EEXIST, (top / "d").mkdir),
        (errno.ENOTDIR, (top / "d/f").rmdir),
        (errno.ENOTDIR, (top / "d/f/g").touch),
        (errno.EISDIR, (top / "d").read_text),
        (errno.ENOENT, (top / "missing").unlink),
    ]:
        with fails_with(code):
            action()


@check
def pipes_and_sockets(top):
    os.mkfifo(top / "pipe")
    with open(top / "pipe", "r+b", 0) as pipe:
        pipe.write(b"x")
        assert pipe.read(1) == b"x"
    with contextlib.chdir(top), socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("socket")
    assert (top / "pipe").is_fifo() and (top / "socket").is_socket()


@check
def locks(top):
    with open(top / "f", "w") as first, open(top / "f") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        with fails_with(errno.EWOULDBLOCK):
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)


@check
def programs_run(top):
    shutil.copy(shutil.which("sh"), top / "sh")
    assert subprocess.check_output([top / "sh", "-c", "pwd -P"], cwd=top, text=True) == f"{top}\n"


@check
def a_database_works(top):
    with contextlib.closing(sqlite3.connect(top / "db")) as database:
        database.executescript(
            "pragma journal_mode=wal; create table t(x); insert into t values(7)"
        )
    with contextlib.closing(sqlite3.connect(top / "db")) as database:
        assert database.execute("select x from t").fetchall() == [(7,)]


@check
def free_space_is_reported(top):
    assert shutil.disk_usage(top).free > 0
