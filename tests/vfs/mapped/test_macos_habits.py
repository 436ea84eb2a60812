"""What macFUSE and FUSE-T are reported to do, acted out on Linux through the mfusepy binding."""

import json
import os
import subprocess
import sys

import pytest

import spawnfs
from spawnfs.base.errors import UnavailableError
from spawnfs.base.home import Home
from spawnfs.daemon import wire
from spawnfs.daemon.client import DaemonClient
from spawnfs.vfs.mounting import unmount
from tests.execution.workers.spawns import install, request
from tests.support.host import mounts_under

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a Mac needs no acting")

KEEPS_NAMES = """
import mfusepy

class FUSE(mfusepy.FUSE):
    def __init__(self, *arguments, **settings):
        timeouts = dict.fromkeys(["entry_timeout", "attr_timeout", "negative_timeout"], 600)
        super().__init__(*arguments, **settings | timeouts)

mfusepy.FUSE = FUSE
"""

# The mount is put off until someone has looked for it in vain.
MOUNTS_AFTER_INIT = """
import os, sys, threading
import mfusepy
from spawnfs.base.errors import UnavailableError
from spawnfs.vfs.mapped import mfusepy_adapter
from spawnfs.vfs.mapped.filesystem import MappedFilesystem

path, then = sys.argv[1:]
missed, is_mount, mount = threading.Event(), os.path.ismount, mfusepy.FUSE

def look(path):
    return is_mount(path) or bool(missed.set())

def mount_late(operations, *arguments, **settings):
    operations.init("/")
    missed.wait()
    if then == "mounts":
        mount(operations, *arguments, **settings)
    elif then == "hangs":
        threading.Event().wait()

os.path.ismount, mfusepy.FUSE = look, mount_late
if then == "hangs":
    mfusepy_adapter._MOUNTING_SECONDS = 0
try:
    mounted = mfusepy_adapter.MfusepyMount(path, MappedFilesystem(frozenset([path])))
except UnavailableError as error:
    print(error.reason)
else:
    print("there" if is_mount(path) else "not there")
    mounted.close()
"""


@pytest.fixture
def fuse_t(alone, tmp_path, monkeypatch):
    """A project whose daemon's mount keeps names and attributes, whatever it is told."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(KEEPS_NAMES)
    with monkeypatch.context() as patch:
        patch.setenv("SPAWNFS_FUSE_BINDING", "mfusepy")
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        spawnfs.start_daemon(home=alone.home)
    return install(alone.needs("fuse"))


@pytest.mark.parametrize("flags", [["--worker_sandboxing"], []], ids=["sandboxed", "plain"])
def test_a_worker_never_sees_the_last_requests_inputs(fuse_t, flags):
    def document(name):
        script = "for name in a b; do if test -e $name; then echo $name; fi; done"
        spawn = request(script, inputs={name: {"content": ""}})
        return {field: getattr(spawn, field) for field in ("argv", "inputs", "requirements")}

    batch = [document("a"), document("b")]
    done = fuse_t.cli("run", "--json", "-j1", *flags, "-", stdin=batch)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["stderr"] for each in results] == ["a\n", "b\n"]
    assert [each["worker"]["requests"] for each in results] == [1, 2]
    assert done.stderr.count("using copy-reuse, since a worker's view cannot use fuse") == 1

    refused = fuse_t.cli("run", "--stager=fuse", *flags, "-", stdin=batch[0])
    assert refused.returncode == 125
    assert "the last request's inputs. Remedy: use --stager auto" in refused.stderr


def test_the_daemon_changes_no_view_in_place(fuse_t):
    with DaemonClient.open(Home(fuse_t.home)) as client:
        assert client.call(wire.EnsureMount("fuse"))["changes_views"] is False
        view = client.call(wire.CreateView("fuse", {"a": {}}, scratch=str(fuse_t.root)))
        with pytest.raises(UnavailableError, match="create a new view"):
            client.call(wire.ChangeView(view["view"], {"b": {}}))
        assert sorted(os.listdir(view["path"])) == ["a", "tool.py"]


@pytest.mark.parametrize("then", ["mounts", "fails", "hangs"])
def test_a_mount_that_comes_after_init_is_waited_for(project, tmp_path, then):
    project.needs("fuse")
    point = tmp_path.resolve() / "point"
    point.mkdir()
    try:
        said = subprocess.check_output([sys.executable, "-c", MOUNTS_AFTER_INIT, point, then])
        assert mounts_under(point) == []
    finally:
        unmount(str(point))
    assert said.decode() == (
        "there\n" if then == "mounts" else f"mfusepy could not mount {point}\n"
    )


def test_a_mac_is_asked_to_cache_nothing_and_to_bear_with_a_slow_disk():
    from spawnfs.vfs.mapped.mfusepy_adapter import own_options

    assert set(own_options("darwin")) - set(own_options("linux")) == {
        *("novncache", "noattrcache", "auto_cache"),
        *("daemon_timeout=600", "nobrowse", "noappledouble"),
    }
