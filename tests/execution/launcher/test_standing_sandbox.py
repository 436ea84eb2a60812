"""A sandbox stands from one spawn to the next, and each spawn finds it as new."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import spawnfs
from spawnfs import Spawn
from spawnfs.staging.outputs.state import LandingState
from spawnfs.staging.removal import remove
from spawnfs.vfs.mounting import unmount
from tests.execution.launcher import standing_probe
from tests.support.host import PYTHON
from tests.support.project import SPAWNFS, eventually, has_ended, sh

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
NAMES = [each.__name__ for each in standing_probe.LEAVINGS]


@pytest.fixture
def host():
    path = Path(tempfile.mkdtemp(dir="/var/tmp")).resolve()
    yield path
    remove(str(path))


def mounts_of_launchers():
    tables = []
    for each in psutil.Process().children(True):
        with contextlib.suppress(OSError):  # One may just have retired.
            tables.append(Path(f"/proc/{each.pid}/mounts").read_text())
    return tables


@pytest.mark.xdist_group("keys")
@pytest.mark.parametrize("stager", ["fuse-cached", "copy"])
def test_nothing_that_a_spawn_leaves_reaches_the_next(project, host, stager):
    project.using(stager, "linux-sandbox")
    (host / "covered").mkdir()
    # Not under /tmp, whose mount would then be made anew for that reason alone.
    project.root = host / "execroot"
    project.write({"probe.py": Path(standing_probe.__file__).read_text()})

    def probe(*arguments):
        argv = [PYTHON, "-I", "probe.py", *arguments, host / "covered"]
        return Spawn(argv, inputs=["probe.py"], requirements={"block-network": ""})

    # Each alone as well: one that has the sandbox replaced would hide what the others left.
    spawns = [probe("describe", "")]
    for names in (*NAMES, ",".join(name for name in NAMES if name != "a_moved_view")):
        spawns += [probe("leave", names), probe("describe", names)]
    results = project.run(spawns, jobs=1, sandbox_tmpfs_path=[host / "covered"])
    assert [result for result in results if result.status != "ok"] == []
    first, *later = [json.loads(result.stdout) for result in results[::2]]
    assert (first["processes"], first["sockets"]) == ([2, "1", "2"], [True, True])
    assert first["launcher in reach"] == [False, False]
    assert dict(zip([*NAMES, "all"], later, strict=True)) == dict.fromkeys([*NAMES, "all"], first)


def in_own_mounts(script, *arguments, **how):
    """Where no other test's mounts come and go. An ordinary user is root in there."""
    flags = ["--mount"] if os.geteuid() == 0 else ["--mount", "--map-root-user"]
    command = ["unshare", *flags, "sh", "-ec", script, "sh", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **how)


@pytest.mark.xdist_group("keys")  # A new key of this user's has every sandbox replaced.
def test_bubblewrap_runs_once_for_each_job_and_policy(alone, tmp_path):
    alone.needs("copy", "linux-sandbox")
    counted = tmp_path / "bin/bwrap"
    counted.parent.mkdir()
    counted.write_text(f'#!/bin/sh\necho >> {tmp_path}/count\nexec {shutil.which("bwrap")} "$@"\n')
    counted.chmod(0o755)
    usual = {"argv": ["sh", "-c", "touch /tmp/a /dev/shm/b; sleep 9 &"]}
    alone.write(
        {"s.json": json.dumps([usual, {**usual, "requirements": {"block-network": ""}}] * 10)}
    )
    env = {**os.environ, "PATH": f"{counted.parent}:{os.environ['PATH']}"}
    done = in_own_mounts(
        '"$@" run -j1 --stager copy s.json', *SPAWNFS,
        cwd=alone.root, env={**env, "SPAWNFS_HOME": str(alone.home)},
    )  # fmt: skip
    assert "20 linux-sandbox" in done.stderr
    assert (tmp_path / "count").read_text() == "\n\n"


@pytest.mark.parametrize("backend", ["linux-sandbox", "processwrapper-sandbox"])
def test_the_overlay_is_gone_before_an_output_is_moved(project, monkeypatch, backend):
    project.using("fuse-cached", backend)
    install, tables = LandingState._install, []

    def look_first(*arguments):
        tables.append("".join(mounts_of_launchers()))
        install(*arguments)

    monkeypatch.setattr(LandingState, "_install", look_first)
    project.run([sh(f"echo > {n}; (sleep 60 < {n} &)", outputs=[n]) for n in "abcde"], jobs=1)
    assert [re.findall(r"(?m)^spawnfs \S+ overlay ", each) for each in tables] == [[]] * 5


# A copy of another test's mount goes when its directory does, which counts as a change too.
WITHOUT_OTHERS = """
findmnt -rno TARGET,SOURCE | awk '$2 == "spawnfs" {print $1}' | grep -vF "$4/" |
  xargs -r umount -lc 2>/dev/null || :
"$@"
"""
UNDER_TMP = """
import json, os, sys, time, spawnfs
home, above = sys.argv[1:]
execroot = f"{above}/x"
how = {"stager": "fuse-cached", "spawn_strategy": ["linux-sandbox"], "jobs": 1}
with spawnfs.Session(spawnfs.Options(home=home, execroot=execroot, **how)) as session:

    def show(then=""):
        # When its /tmp was made, and what is there of the execroot and beside it.
        script = f"stat -c %z /tmp; ls {above}; ls {execroot}; {then}"
        result = session.run(spawnfs.Spawn(["/bin/sh", "-ec", script]))
        print(json.dumps(result.stdout.decode().splitlines()))

    show()
    time.sleep(0.02)
    show(f"touch {above}/stray")
    show()
    os.rename(execroot, f"{above}/old")
    os.mkdir(execroot)
    show()
"""


@pytest.mark.xdist_group("keys")
def test_an_execroot_under_tmp_stays_mounted_until_it_is_replaced_or_its_parent_touched(alone):
    alone.needs("fuse-cached", "linux-sandbox")
    with tempfile.TemporaryDirectory(dir="/tmp") as above:
        Path(above, "x").mkdir()
        Path(above, "x/first").touch()
        done = in_own_mounts(WITHOUT_OTHERS, sys.executable, "-c", UNDER_TMP, alone.home, above)
    assert done.returncode == 0, done.stderr
    (made, *names), touching, touched, replaced = map(json.loads, done.stdout.splitlines())
    assert names == ["x", "first"]
    assert touching == [made, *names]
    assert touched[1:] == names
    assert replaced[1:] == ["x"]


def test_a_replaced_path_is_followed(project, host):
    project.using("fuse-cached", "linux-sandbox")
    (host / "cache").mkdir()
    paths = {"sandbox_writable_path": host / "cache", "sandbox_block_path": host / "secret"}
    with spawnfs.Session(project.options(**paths)) as session:
        for text in ("first", "second"):
            spawn = sh(f"echo {text} > {host}/cache/f; ! cat {host}/secret")
            assert session.run(spawn).status == "ok"
            assert (host / "cache/f").read_text() == f"{text}\n"
            (host / "new").write_text(text)
            (host / "new").rename(host / "secret")
            assert session.run(spawn).status == "ok"
            (host / "cache").rename(host / text)
            (host / "cache").mkdir()


@pytest.mark.parametrize("stager", ["fuse-cached", "fuse"])
def test_a_session_outlives_its_daemon(alone, stager):
    alone.using(stager, "linux-sandbox").write({"a": "a"})
    spawn = sh("cat a", inputs=["a"])
    with spawnfs.Session(alone.options()) as session:
        assert session.run(spawn).stdout == b"a"
        spawnfs.stop_daemon(home=alone.home)
        assert session.run(spawn).stdout == b"a"
        daemon = psutil.Process(alone.status()["pid"])
        daemon.kill()
        eventually(lambda: has_ended(daemon))
        assert session.run(spawn).stdout == b"a"


class Foreign:
    """A FUSE server that ends once nothing holds its filesystem."""

    def __init__(self, directory):
        (directory / "source").mkdir()
        (directory / "source/f").write_text("foreign")
        self.point = directory / "mnt"
        self.point.mkdir()
        command = [Path(sys.executable).parent / "sandboxfs", f"--mapping=ro:/:{directory}/source"]
        self.server = subprocess.Popen([*command, self.point], stdin=subprocess.PIPE)

    def __enter__(self):
        eventually((self.point / "f").exists)
        return self

    def __exit__(self, *_):
        unmount(str(self.point))
        self.server.kill()
        self.server.communicate()


@pytest.mark.parametrize("backend", ["linux-sandbox", "processwrapper-sandbox"])
def test_a_standing_sandbox_follows_the_hosts_mounts(project, host, backend):
    project.using("fuse-cached", backend)
    with spawnfs.Session(project.options()) as session:
        assert session.run(sh("true")).status == "ok"
        with Foreign(host) as foreign:
            assert session.run(sh(f"cat {foreign.point}/f")).stdout == b"foreign"
            assert unmount(str(foreign.point), force=False)
            eventually(lambda: not is_served(foreign), patience=120)
        assert session.run(sh(f"ls {foreign.point}")).stdout == b""


def is_served(foreign):
    """The server's end of /dev/fuse closes once the kernel has let go of the filesystem."""
    try:
        folder = f"/proc/{foreign.server.pid}/fd"
        return any(os.readlink(f"{folder}/{name}") == "/dev/fuse" for name in os.listdir(folder))
    except FileNotFoundError:
        return foreign.server.poll() is None


@pytest.mark.root
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can unmount where no unmount spreads")
@pytest.mark.parametrize("backend", ["linux-sandbox", "processwrapper-sandbox"])
def test_a_running_spawn_pins_no_foreign_mount(project, host, backend):
    project.using("fuse-cached", backend)
    script = f"cat {host}/mnt/f > {host}/seen; until test -e {host}/go; do sleep 0.05; done"
    with Foreign(host) as foreign, ThreadPoolExecutor() as pool:
        run = pool.submit(project.one, sh(script), sandbox_writable_path=[host])
        try:
            eventually(lambda: (host / "seen").exists() and (host / "seen").read_text())
            assert unmount(str(foreign.point), force=False)
            eventually(lambda: not is_served(foreign), patience=120)
        finally:
            (host / "go").touch()
        assert run.result().status == "ok"
