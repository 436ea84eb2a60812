"""What the stagers that make real trees cost, in system calls and in what they keep."""

import collections
import os
import re
import shutil
import sys
import time

import pytest

from spawnfs.staging import area
from spawnfs.staging.forests import reuse
from tests.support.host import unavailable
from tests.support.project import sh

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


NAMES = [f"inc/d{n % 10}/f{n}" for n in range(200)]


@pytest.fixture
def headers(alone):
    alone.write(dict.fromkeys(NAMES, "text"))
    time.sleep(0.05)  # A file that is read in the clock tick of its last change is not trusted.
    return alone


def traced(project, stager, batch, calls="symlinkat", backend="processwrapper-sandbox"):
    """How often a run makes each of those system calls."""
    strace = shutil.which("strace") or unavailable("strace is not installed")
    log = project.root.parent / "trace"
    prefix = [strace, "-fqo", str(log), "-e", f"trace={calls}"]
    options = ["--stager", stager, f"--spawn_strategy={backend}", "-j1"]
    assert project.cli("run", *options, "-", stdin=batch, prefix=prefix).returncode == 0
    return collections.Counter(re.findall(r"^\d+ +(\w+)\(", log.read_text(), re.MULTILINE))


def test_symlink_reuse_makes_only_the_links_that_differ_even_in_a_later_run(headers):
    spawn = {"argv": ["true"], "inputs": NAMES}
    assert traced(headers, "symlink-reuse", [spawn] * 3)["symlinkat"] == len(NAMES)
    changed = {"argv": ["true"], "inputs": {**{n: n for n in NAMES[1:]}, "new": NAMES[0]}}
    assert traced(headers, "symlink-reuse", changed)["symlinkat"] == 1
    assert traced(headers, "symlink", [spawn] * 3)["symlinkat"] == 3 * len(NAMES)


def test_a_set_is_read_from_disk_once_per_batch_even_beside_own_inputs(headers):
    spawns = [
        {"argv": ["true"], "input_sets": ["s"], "inputs": {"own": {"empty": True}}}
        for _ in range(5)
    ]
    batch = {"input_sets": {"s": ["inc"]}, "spawns": spawns}
    traced(headers, "copy", batch, "openat")
    log = (headers.root.parent / "trace").read_text()
    assert log.count(f'"{headers.root}/inc/d3", O_RDONLY') == 1


@pytest.mark.slow
def test_symlink_reuse_does_not_look_over_what_was_mounted_read_only(headers):
    headers.needs("symlink-reuse", "linux-sandbox")

    def looks(**fields):
        batch = [{"argv": ["true"], "inputs": NAMES, **fields}] * 4
        traced(headers, "symlink-reuse", batch, "%%stat", "linux-sandbox")
        return (headers.root.parent / "trace").read_text().count('"inc/d3/"')

    assert looks(read_only_dirs=["inc"]) == 0
    assert looks() >= 4


@pytest.mark.slow
def test_symlink_reuse_picks_the_nearest_tree(alone):
    alone.write({"f": ""})
    one, other = ({"argv": ["true"], "inputs": {f"{d}/{n}": "f" for n in range(600)}} for d in "ab")
    assert traced(alone, "symlink-reuse", [one, other, one, other])["symlinkat"] == 1200


def test_symlink_reuse_notices_tampering_between_runs(headers):
    spawn = sh(f"cat {NAMES[0]}; ls inc/d0 | wc -l", inputs=NAMES)
    assert headers.output(spawn, stager="symlink-reuse").split() == ["text20"]
    (tree,) = (headers.home / "state/sandboxes").glob("tree-*/execroot")
    (tree / NAMES[0]).unlink()
    (tree / NAMES[0]).symlink_to("/etc/hosts")
    (tree / "inc/d0/junk").touch()
    assert headers.output(spawn, stager="symlink-reuse").split() == ["text20"]


@pytest.mark.slow
def test_kept_trees_and_debug_sandboxes_are_bounded(alone, monkeypatch):
    monkeypatch.setattr(reuse, "KEPT_ENTRIES", 1500)
    monkeypatch.setattr(area, "_KEPT_RUNS", 2)
    alone.write({"f": ""})
    for number in range(5):
        spawn = sh("echo litter > litter", inputs={f"{number}/{n}": "f" for n in range(600)})
        alone.output(spawn, stager="symlink-reuse")
        alone.output(sh("true"), stager="copy", sandbox_debug=True)
    kinds = [name.partition("-")[0] for name in os.listdir(alone.home / "state/sandboxes")]
    assert collections.Counter(kinds) == {"tree": 2, "debug": 2}
    assert not list(alone.home.rglob("litter"))


def test_hardlink_links_and_copy_clones_or_copies(alone):
    alone.write({"f": "x"})
    inode = str((alone.root / "f").stat().st_ino)
    listed = sh("ls -i f", inputs=["f"])
    assert alone.output(listed, stager="hardlink").split()[0] == inode
    assert alone.output(listed, stager="copy").split()[0] != inode
