"""Flags, exit codes, signals and the life of the mount."""

import errno
import functools
import json
import os
import pstats
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spawnfs.vfs.mounting import is_dead, unmount
from tests.frontends.sandboxfs.process import mapping, run
from tests.posix_checks import fails_with
from tests.support.host import mounts_under
from tests.support.project import eventually

user = pytest.mark.user


def test_version_is_what_bazel_expects():
    done = run("--ttl=1s", "--version", "/nowhere", "extra")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "sandboxfs 0.2.0")


def test_version_loads_no_filesystem():
    code = "import sys, spawnfs.frontends.sandboxfs.flags; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"trio", "pyfuse3", "msgspec"} & set(loaded)


def test_help_wins_over_version():
    done = run("--version", "--help")
    assert done.returncode == 0 and done.stdout.startswith("Usage: sandboxfs")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "invalid number of arguments"),
        ("a b", "invalid number of arguments"),
        ("--help --xatrs", "Unrecognized option: 'xatrs'; did you mean --xattrs"),
        ("-h", "Unrecognized option: 'h'"),
        ("--allow=all", "all must be one of other, root, or self"),
        ("--ttl=60 a", "invalid time specification 60: "),
        ("--reconfig_threads=0 a", "invalid thread count 0: "),
        ("--reconfig_threads=x", "invalid thread count x: invalid digit"),
        ("--mapping=ro:/a", "bad mapping ro:/a: expected three colon-separated fields"),
        ("--mapping=rx:/a:/b a", "bad mapping rx:/a:/b: type was rx but should be ro or rw"),
        ("--mapping=ro:a:/b a", 'bad mapping ro:a:/b: path "a" is not absolute'),
        ("--mapping=ro:/a/../b:/b a", 'path "/a/../b" is not normalized'),
    ],
)
def test_usage_errors_exit_with_2(arguments, said):
    done = run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr and "--help" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("@/missing", "Failed to mount @/missing: No such file"),
        ("@/file", "Failed to mount @/file: Not a directory"),
        ("--mapping=ro:/a:@/scratch @/scratch", "own mounts"),
        # With a mount point that is missing too, these show what is checked first.
        ("--mapping=ro:/a:@/missing @/none", 'Stat failed for "@/missing": No such file'),
        ("--mapping=ro:/:@/missing @/none", 'Failed to map root: stat failed for "@/missing"'),
        ("--mapping=ro:/:@/file @/none", 'Failed to map root: "@/file" is not a directory'),
        (
            "--mapping=ro:/a:@/dir --mapping=rw:/a:@/missing @/none",
            "Cannot map '/a -> @/missing (read/write)': Already mapped",
        ),
        (
            "--mapping=ro:/:@/file --input=@/missing @/none",
            "Failed to open reconfiguration input '@/missing': No such file",
        ),
        ("--output=@/no/out @/none", "Failed to open reconfiguration output '@/no/out': No such"),
        ("--cpu_profile=@/missing/out @/none", "Failed to start CPU profile"),
    ],
)
def test_other_errors_exit_with_1(arguments, said, source):
    done = run(*(word.replace("@", str(source)) for word in arguments.split()))
    [line] = done.stderr.replace(str(source), "@").splitlines()
    assert done.returncode == 1 and line.startswith("sandboxfs: ") and said in line
    assert mounts_under(source) == []


@user
@pytest.mark.parametrize("binding", ["pyfuse3", "mfusepy"])
def test_end_of_input_keeps_serving_until_an_unmount(start, source, binding):
    fs = start("--node_cache", "--reconfig_threads=3", env={"SPAWNFS_FUSE_BINDING": binding})
    box = fs.create("box", mapping("/f", source / "file"))
    fs.stdin.close()
    assert (box / "f").read_text() == "text"
    eventually(lambda: unmount(str(fs.path), force=False))
    assert (fs.wait(), fs.stdout.read(), fs.stderr.read()) == (0, b"", b"")


def test_the_log_tells_of_the_mount_the_end_of_input_and_a_signal(start):
    fs = start(env={"RUST_LOG": "info"})
    fs.stdin.close()
    assert b"Mounting file system onto" in fs.stderr.readline()
    assert any(b"Reached end of reconfiguration input" in line for line in fs.stderr)
    fs.terminate()
    assert b"Caught signal 15; unmounting" in fs.stderr.readline()
    assert fs.wait() == 1


@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"])
def test_a_signal_unmounts_and_exits_with_1(start, name):
    fs = start()
    fs.send_signal(signal.Signals[name])
    assert fs.wait() == 1
    assert f"Caught signal {signal.Signals[name].value} ({name})" in fs.stderr.read().decode()
    assert not fs.is_mounted()


@user
def test_a_signal_waits_until_the_mount_is_idle(start, source):
    fs = start(f"--mapping=ro:/:{source}")
    with open(fs.path / "file") as busy:
        fs.terminate()
        assert re.search(rb"Unmounting file system failed.*busy.*will retry", fs.stderr.readline())
        fs.terminate()
        assert (busy.read(), (fs.path / "dir/sub/leaf").read_text()) == ("text", "leaf")
    assert fs.wait() == 1 and not fs.is_mounted()


@user
def test_a_dead_mount_is_cleared_and_a_live_one_left(start, source, tmp_path):
    at = tmp_path / "a b,c:d\\é"
    first = start(f"--mapping=ro:/old:{source}", at=at)
    (tmp_path / "replies").write_text("of the first")
    second = run(f"--output={tmp_path}/replies", at)
    assert (tmp_path / "replies").read_text() == "of the first"
    assert second.returncode == 1 and "another process" in second.stderr
    assert os.listdir(at) == ["old"]
    first.kill()
    first.wait()
    assert is_dead(str(at))
    start(at=at).create("new")
    assert (os.listdir(at), mounts_under(at)) == (["new"], [str(at)])


def test_a_client_that_stops_reading_leaves_the_mount_serving(start):
    fs = start()
    fs.stdout.close()
    fs.send({"C": {"i": "box"}})
    fs.stdin.close()
    assert b"Broken pipe" in fs.stderr.readline()
    assert os.listdir(fs.path) == ["box"]


def test_files_for_input_and_output(start, tmp_path):
    requests, replies = tmp_path / "in", tmp_path / "out"
    requests.write_text('\ufeff{"C":{"i":"a"}}\r\n{"C":{"i":"b"}}\r\n{"D":"a"}\r\n')
    replies.write_text("from an earlier run\n" * 20)
    fs = start("--input", requests, "--output", replies)
    eventually(lambda: replies.read_text().count("\n") == 3)
    assert [json.loads(line)["id"] for line in replies.read_text().splitlines()] == ["a", "b", "a"]
    assert os.listdir(fs.path) == ["b"]


@pytest.mark.parametrize("order", [("in", "out"), ("out", "in")])
def test_fifos_open_in_either_order_and_after_the_mount(start, source, tmp_path, order):
    for name in order:
        os.mkfifo(tmp_path / name)
    fs = start(f"--input={tmp_path}/in", f"--output={tmp_path}/out", f"--mapping=ro:/s:{source}")
    assert (fs.path / "s/file").read_text() == "text"
    ends = {name: (tmp_path / name).open("w" if name == "in" else "r") for name in order}
    with ends["in"] as requests:
        requests.write('{"C":{"i":"box"}}')
    with ends["out"] as replies:
        assert json.loads(replies.read()) == {"id": "box", "error": None}
    assert sorted(os.listdir(fs.path)) == ["box", "s"]


def test_profile_and_log(start, source, tmp_path):
    fs = start(f"--cpu_profile={tmp_path}/profile", env={"RUST_LOG": "sandboxfs=debug"})
    assert os.listdir(fs.create("box", mapping("/f", source / "file"))) == ["f"]
    fs.terminate()
    assert fs.wait() == 1 and b"Create 'box'" in fs.stderr.read()
    functions = pstats.Stats(f"{tmp_path}/profile").get_stats_profile().func_profiles
    assert {"readdir", "build_tree"} <= functions.keys()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("who", ["self", "root", "other"])
def test_who_is_allowed_in(start, source, who):
    (source / "file").chmod(0o644)
    fs = start(f"--allow={who}", f"--mapping=ro:/f:{source}/file")
    assert (fs.path / "f").read_text() == "text"
    # Starting in the mount spares the other user our private directories above it.
    script = "import os; os.setgid(65534); os.setuid(65534); print(open('f').read())"
    done = subprocess.run([sys.executable, "-Ic", script], cwd=fs.path, capture_output=True)
    assert done.stdout == b"text\n" if who == "other" else b"PermissionError" in done.stderr


@user
@pytest.mark.usefixtures("fs")
def test_a_user_who_may_not_let_others_in_is_told_how(tmp_path):
    if os.geteuid() == 0 or "user_allow_other" in Path("/etc/fuse.conf").read_text().splitlines():
        pytest.skip("this user may let others in")
    done = run("--allow=other", tmp_path)
    assert done.returncode == 1
    assert "Remedy: add user_allow_other to /etc/fuse.conf, or use --allow self" in done.stderr


@user
@pytest.mark.parametrize("binding", ["pyfuse3", "mfusepy"])
def test_extended_attributes(start, source, tmp_path, binding):
    start = functools.partial(start, env={"SPAWNFS_FUSE_BINDING": binding})
    try:
        os.setxattr(source / "file", "user.a", b"1")
    except OSError as error:
        pytest.skip(f"the temporary directory has no extended attributes: {error}")
    mappings = f"--mapping=rw:/rw:{source}", f"--mapping=ro:/ro:{source}"
    with fails_with(errno.ENOTSUP):
        os.getxattr(start(*mappings).path / "rw/file", "user.a")
    top = start("--xattrs", *mappings, at=tmp_path / "with").path
    os.setxattr(top / "rw/file", "user.b", b"\0\xff")
    os.removexattr(top / "rw/file", "user.a")
    assert os.listxattr(top / "ro/file") == os.listxattr(source / "file") == ["user.b"]
    assert os.listxattr(top) == []
    with fails_with(errno.EPERM):
        os.setxattr(top / "ro/file", "user.c", b"")
    with fails_with(errno.ENODATA):
        os.getxattr(top / "ro/file", "user.a")
    with fails_with(errno.EEXIST):
        os.setxattr(top / "rw/file", "user.b", b"", os.XATTR_CREATE)
    with open(top / "rw/file") as deleted:
        (top / "rw/file").unlink()
        assert os.getxattr(deleted.fileno(), "user.b") == b"\0\xff"
