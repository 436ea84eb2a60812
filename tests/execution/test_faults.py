"""After each fault: no hang, no `ok` on wrong bytes, no harm, and a next run that just works."""

import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import time
import uuid

import psutil
import pytest

import spawnfs
from spawnfs.staging.removal import remove
from tests.support.host import require_overlay_on_tmpfs
from tests.support.project import SPAWNFS, eventually, has_ended, processes_of, sh, snapshot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

FUSE = ["fuse-cached", "fuse"]
SIZE = 8 << 20
# The command line, made to wait for a file each time that it comes to one of its steps.
PAUSED = """
import importlib, os, sys, time
module, owner, name, gate = sys.argv[1:5]
module = importlib.import_module(module)
owner = getattr(module, owner) if owner else module
step = getattr(owner, name)
def paused(*arguments):
    layout = getattr(arguments[0], "layout", None)
    if layout is None or layout.outputs.all:
        open(gate + "/reached", "w").close()
        while not os.path.exists(gate + "/go"):
            time.sleep(0.01)
    return step(*arguments)
setattr(owner, name, paused)
sys.argv[1:] = sys.argv[8:]
from spawnfs.cli import main
main()
"""
STEPS = {
    "staging": ["spawnfs.staging.view", "View", "_prepare_places"],
    "checking": ["spawnfs.staging.stagers.virtual", "VirtualView", "check"],
    "collecting": ["spawnfs.staging.outputs.state", "LandingState", "_install"],
}


class Scene:
    """A spawn that copies a large input, stopped partway.

    It needs a daemon of its own: on a shared one, other tests' warm workers hold views.
    """

    def __init__(self, project, tmp_path, stager, *flags):
        self.project = project.needs(stager, "linux-sandbox")
        self.gate = tmp_path / "gate"
        self.gate.mkdir()
        self.data = os.urandom(SIZE)
        self.mark = uuid.uuid4().hex
        project.write({"in": self.data, "out": "earlier"})
        self.flags = ["--stager", stager, "--json", "--sandbox_writable_path", self.gate, *flags]

    def start(self, step):
        wait = f"touch {self.gate}/reached; until [ -e {self.gate}/go ]; do sleep 0.01; done"
        # It ignores errors, so only spawnfs can tell that the output is wrong.
        script = f"{{ head -c 4096; {wait if step == 'running' else ':'}; cat; }} < in > out"
        self.arguments = ["run", *self.flags, "-i", "in", "-o", "out", "--"]
        self.arguments += ["sh", "-c", f"{script}; : {self.mark}"]
        prefix = [sys.executable, "-c", PAUSED, *STEPS[step], self.gate] if step in STEPS else []
        self.run = self.project.start(*self.arguments, prefix=prefix)
        eventually((self.gate / "reached").exists)
        return self

    def finish(self):
        """The spawn's result, if the client lived to give one."""
        (self.gate / "go").touch()
        out, err = self.run.communicate(timeout=60)
        assert "Traceback" not in err
        assert processes_of(self.mark, patience=10) == []
        result = json.loads(out) if out else {"status": None}
        expected = self.data if result["status"] == "ok" else b"earlier"
        intact = (self.project.root / "out").read_bytes() == expected
        assert intact, result
        return result

    def recovers(self):
        self.project.write({"in": self.data})
        done = self.project.cli(*self.arguments)
        assert done.returncode == 0, done.stderr
        whole = {n: v == (self.data, False) for n, v in snapshot(self.project.root).items()}
        assert whole == {"in": True, "out": True}
        assert self.project.leftovers() == []
        eventually(lambda: (self.project.status() or {"views": 0})["views"] == 0)


@pytest.mark.parametrize(
    ("stager", "step"),
    [*itertools.product(FUSE, [*STEPS, "running"]), ("fuse-direct", "running")],
)
def test_the_daemon_is_killed(alone, tmp_path, stager, step):
    scene = Scene(alone, tmp_path, stager).start(step)
    os.kill(alone.status()["pid"], signal.SIGKILL)
    eventually(lambda: alone.status() is None)
    assert scene.finish()["status"] == ("ok" if step == "collecting" else "error")
    scene.recovers()


@pytest.mark.parametrize("stager", [*FUSE, "symlink-reuse"])
@pytest.mark.parametrize("step", ["staging", "running", "collecting"])
def test_the_client_is_killed(alone, tmp_path, stager, step):
    scene = Scene(alone, tmp_path, stager).start(step)
    scene.run.kill()
    assert processes_of(scene.mark, patience=10) == []
    assert scene.finish()["status"] is None
    scene.recovers()


def test_the_client_is_killed_while_it_copies_an_output_across_filesystems(alone, tmp_path):
    base = f"/dev/shm/spawnfs-test-{uuid.uuid4().hex}"
    try:
        scene = Scene(alone, tmp_path, "copy", "--sandbox_base", base, "--sandbox_debug")
        scene.start("collecting")
        scene.run.kill()
        scene.finish()
        assert len(os.listdir(alone.root)) == 3
        scene.arguments.remove("--sandbox_debug")
        scene.recovers()
    finally:
        remove(base)


@pytest.mark.parametrize("backend", ["linux-sandbox", "processwrapper-sandbox"])
@pytest.mark.parametrize("step", ["staging", "running", "collecting"])
def test_the_launcher_is_killed(alone, tmp_path, step, backend):
    scene = Scene(alone, tmp_path, "fuse-cached", "--spawn_strategy", backend).start(step)
    launchers = psutil.Process(scene.run.pid).children()
    for launcher in launchers:
        launcher.kill()
    if step == "running":
        assert processes_of(f"; : {scene.mark}", patience=10) == []
    else:
        eventually(lambda: all(map(has_ended, launchers)))
    result = scene.finish()
    assert result["status"] == ("error" if step == "running" else "ok"), result
    scene.recovers()


@pytest.mark.parametrize("stager", [*FUSE, "fuse-direct"])
def test_the_mount_is_unmounted_from_outside(alone, tmp_path, stager):
    scene = Scene(alone, tmp_path, stager).start("running")
    subprocess.run(["fusermount3", "-uz", alone.status()["mounts"][stager]], check=True)
    assert "was unmounted" in scene.finish()["error"]
    scene.recovers()


@pytest.mark.parametrize("stager", FUSE)
@pytest.mark.parametrize("how", ["delete", "replace", "truncate", "overwrite"])
def test_a_backing_file_changes_mid_read(alone, tmp_path, stager, how):
    scene = Scene(alone, tmp_path, stager).start("running")
    path = alone.root / "in"
    before = path.stat()
    if how == "truncate":
        os.truncate(path, 10)
    elif how == "overwrite":
        with path.open("r+b") as file:
            file.write(bytes(SIZE))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    else:
        path.unlink()
        if how == "replace":
            path.write_bytes(bytes(SIZE))
    result = scene.finish()
    # `fuse` has the old file open, and so can go on reading it.
    if stager == "fuse-cached" or how in ("truncate", "overwrite"):
        assert "input 'in'" in result["error"]
    scene.recovers()


@pytest.mark.parametrize("stager", FUSE)
def test_a_backing_path_inside_our_own_mount_cannot_deadlock(project, stager):
    project.using(stager).needs("fuse")
    with spawnfs.view({"f": {"content": "x"}}, home=project.home) as view:
        (project.root / "link").symlink_to(view)
        slots = project.home / "state/slots"
        for source in (f"{view}/f", "link/f", {"tree": "link"}, f"{slots}/0/in"):
            result = project.one(sh("cat in", inputs={"in": source}))
            assert "inside spawnfs's own mounts" in result.error
        with pytest.raises(spawnfs.SpawnfsError, match="own mounts"):
            spawnfs.create_view("loop", ["link"], execroot=project.root, home=project.home)


@pytest.mark.parametrize("stager", [*FUSE, "fuse-direct", "symlink-reuse", "copy"])
@pytest.mark.parametrize("full", ["sandboxes", "execroot"])
def test_the_disk_fills(project, own_home, tmp_path, stager, full):
    project.needs(stager, "linux-sandbox")
    if (stager, full) == ("fuse-cached", "sandboxes"):
        require_overlay_on_tmpfs()
    small = tmp_path / "small"
    small.mkdir()
    root, base = (small, tmp_path / "base") if full == "execroot" else (project.root, small)
    script = f"""mount -t tmpfs -o size=1m tmpfs {small}; cd {root}; printf earlier > out
        "$@" -o out -- sh -c 'head -c 4000000 /dev/zero > big && mv big out' >&2; echo $?
        cat out; ls -A; "$@" -o out -- sh -c 'echo next > out' >&2; cat out"""
    command = [*SPAWNFS, "run", "--stager", stager, "--sandbox_base", base]
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command],
        env={**os.environ, "SPAWNFS_HOME": own_home},
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{125 if full == 'execroot' else 1}\nearlierout\nnext\n", done.stderr
    assert "No space left" in done.stderr


@pytest.mark.parametrize("stager", FUSE)
def test_the_daemon_runs_out_of_descriptors(alone, tmp_path, stager):
    scene = Scene(alone, tmp_path, stager).start("staging")
    pid = alone.status()["pid"]
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    assert "Too many open files" in scene.finish()["error"]
    waiting = alone.start("daemon", "status")
    time.sleep(0.5)  # Long enough, as a rule, for accept to fail.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    assert str(pid) in waiting.communicate()[0]
    scene.recovers()


@pytest.mark.parametrize("limit", [6, 9, 12, 15])
def test_the_client_runs_out_of_descriptors(project, limit):
    project.needs("fuse-cached")
    spawns = [{"argv": ["sh", "-c", f"echo {n} > {n}"], "outputs": [str(n)]} for n in range(8)]
    prefix = ["prlimit", f"--nofile={limit}"]
    done = project.cli("run", "-j8", "-", stdin=spawns, prefix=prefix)
    assert done.returncode == 125
    assert "Too many open files" in done.stderr
    assert all(
        value == (f"{name}\n".encode(), False) for name, value in snapshot(project.root).items()
    )
    assert project.cli("run", "-j8", "-", stdin=spawns).returncode == 0
    assert project.leftovers() == []
