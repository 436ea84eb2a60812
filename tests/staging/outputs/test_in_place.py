"""An output that is its own input: the command edits a copy, which lands only on success."""

import os
import stat

import pytest

from spawnfs import Batch, SpawnfsError
from tests.support.project import snapshot
from tests.support.routes import REMOTE, fingerprints, only

FILE = {"inputs": ["f"], "outputs": ["f"]}
TREE = {"inputs": ["target"], "output_dirs": ["target"]}


@pytest.mark.user
def test_a_file(route):
    route.write({"f": "a"})
    (route.root / "f").chmod(0o600)
    route.said("printf b >> f", **FILE)
    route.said("sed -i s/a/A/ f", **FILE)
    assert (route.read("f"), stat.S_IMODE((route.root / "f").stat().st_mode)) == ("Ab", 0o600)
    before = fingerprints(route.root)
    for script in ("printf c >> f; false", "rm f", None):
        result = route.run(script, **FILE)
        assert (result.status, result.outputs) == ("failed", [])
    assert fingerprints(route.root) == before


def test_a_directory(route):
    assert route.run("touch target/half; false", **TREE).outputs == []
    route.said("mkdir target/s target/void; printf 1 > target/s/a; printf 1 > target/b", **TREE)
    (route.root / "target/link").symlink_to("s/a")
    (route.root / "target/s").chmod(0o700)
    os.link(route.root / "target/b", route.root / "target/twin")
    for name in ("b", "void"):
        os.utime(route.root / "target" / name, ns=(1, 1_000_000_001))
    before = fingerprints(route.root)
    assert route.run("rm -r target/s; printf 2 > target/b; false", **TREE).outputs == []
    assert fingerprints(route.root) == before
    route.said("printf 2 >> target/link; printf 2 > target/new", **TREE)
    one, two = (b"1", False), (b"2", False)
    kept = {"b": one, "twin": one, "link": ("link", "s/a"), "s": None, "void": None}
    assert snapshot(route.root / "target") == kept | {"s/a": (b"12", False), "new": two}
    assert stat.S_IMODE((route.root / "target/s").stat().st_mode) == 0o700
    if route.name not in REMOTE:  # Incremental tools go by the times.
        times = {(route.root / "target" / name).stat().st_mtime_ns for name in ("b", "void")}
        assert times == {1_000_000_001}
        assert (route.root / "target/b").samefile(route.root / "target/twin")


@only("fuse-cached", "fuse", "symlink-reuse", "hardlink", "local")
def test_readers_follow_the_edit_of_a_file_in_a_tree_or_a_set(route):
    route.write({"src/f": "a", "src/g": "g"})
    reader = route.spawn("cat src/f", input_sets=["s"])
    editor = route.spawn("cat src/g >> src/f", input_sets=["s"], outputs=["src/f"])
    results = route.project.run(Batch([reader, editor], {"s": ["src", "src/f"]}), jobs=2)
    assert [(result.status, result.stdout) for result in results] == [("ok", b"ag"), ("ok", b"")]


@only("fuse-cached", "symlink", "local", "sandboxed-worker")
@pytest.mark.parametrize("saved", ["target/a", "target/new"])
def test_what_the_user_saves_meanwhile_is_not_overwritten(route, saved):
    route.write({"target/a": "a"})
    script = f"printf theirs > target/a; printf mine > {route.root}/{saved}"
    result = route.run(script, {"sandbox_writable_path": [str(route.root)]}, **TREE)
    assert result.status == "error" and "input 'target' was changed" in result.error
    assert route.read(saved) == "mine"


@only("fuse-cached")
def test_a_part_of_a_directory_cannot_stand_for_all_of_it(route):
    route.write({"d/a": "a", "d/b": "b"})
    with pytest.raises(SpawnfsError, match="reads its own output 'd'; to edit it in place"):
        route.run("true", inputs=["d/a"], output_dirs=["d"])


@only("fuse-cached")
def test_a_directory_with_what_no_copy_can_keep_is_refused(route):
    (route.root / "target").mkdir()
    os.mkfifo(route.root / "target/pipe")
    assert "target/pipe" in route.run("true", **TREE).error
    assert (route.root / "target/pipe").is_fifo()


def test_the_command_line_and_the_lab(project):
    project.write({"f": "b\na\n"})
    assert project.cli("run", "-i", "f", "-o", "f", "--", "sort", "-o", "f", "f").returncode == 0
    assert project.read("f") == "a\nb\n"
    project.write({"spawns.json": '{"argv": ["true"], "inputs": ["f"], "outputs": ["f"]}'})
    refused = project.cli("bench", "spawns.json")
    assert refused.returncode == 125 and "edits 'f' in place" in refused.stderr
