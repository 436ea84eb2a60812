"""Random batches in an execroot and a home that are full of a user's files."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawnfs import SpawnfsError
from spawnfs.base.paths import is_within
from tests.support.bystanders import furnish
from tests.support.project import Project
from tests.support.routes import LANDINGS, ROUTES, Route, fingerprints, mounted

FILES = ["file", "dir/a", "dir/sub/b", "locked/c", "holder/d", "far/e", "void/.keep"]
LINKS = {"to-file": "file", "to-dir": "far", "dangling": "nowhere", "outside": "../outside"}
MODES = {"locked": 0o555, "file": 0o600, "dir": 0o750, "dir/a": 0o640, "dir/sub": 0o700}
MOUNT = "holder/mount"
TARGETS = [
    *("file", "file/below", "dir", "dir/a", "dir/sub", "dir/new/deep", "locked/c", "new"),
    *(*LINKS, "to-dir/e", "outside/f", "holder", MOUNT, f"{MOUNT}/f", f"{MOUNT}/sub"),
]
MAKES = {
    "nothing": ":",
    "file": 'rm -rf "$o"; echo new > "$o"',
    "empty file": 'rm -rf "$o"; : > "$o"',
    "directory": 'rm -rf "$o"; mkdir "$o"; echo new > "$o/made"; echo new > "$o/a"',
    "link": 'rm -rf "$o"; ln -s "$ROOT/far" "$o"',
}
ENDS = {"ok": ":", "fails": "false", "times out": "exec sleep 60", "never starts": None}

output = st.tuples(st.sampled_from(TARGETS), st.booleans(), st.sampled_from(list(MAKES)))
spawn = st.tuples(
    st.lists(output, min_size=1, max_size=2, unique_by=lambda each: each[0].split("/")[0]),
    st.sampled_from(["ok", "ok", "fails", "fails", "never starts", "times out"]),
    st.sampled_from(["nothing", "a tree", "its outputs"]),
)
batches = st.lists(st.lists(spawn, min_size=1, max_size=2), min_size=1, max_size=3)


def build(route, outputs, end, reads):
    steps = [f"o={path}; {MAKES[make]}" for path, _, make in outputs]
    script = ENDS[end] and "; ".join([f"ROOT={route.root}", *steps, ENDS[end]])
    inputs = {"nothing": [], "a tree": ["dir"], "its outputs": [each[0] for each in outputs]}
    return route.spawn(
        script,
        inputs[reads],
        outputs=[path for path, is_tree, _ in outputs if not is_tree],
        output_dirs=[path for path, is_tree, _ in outputs if is_tree],
        timeout=0.1 if end == "times out" else None,
    )


def place_of(top, output):
    """Where an output lands, relative to `top`, and through the mount."""
    path = top / "root" / output
    real = os.path.relpath(path.parent.resolve() / path.name, top)
    return {real, real.replace(f"root/{MOUNT}/", "volume/")}


def check_kept(result, output, theirs, at):
    """Only success replaces a file of the user's, and its bytes and mode are then in the home."""
    for path, (mode, *details) in theirs.items():
        if details:
            assert result.status == "ok"
            kept = Path(result.details["replaced"][output] + path[len(at) :])
            data = os.readlink(kept) if kept.is_symlink() else kept.read_bytes()
            assert (oct(kept.lstat().st_mode), data) == (mode, details[0])


def check_no_wider(theirs, after):
    for path in theirs.keys() & after.keys():
        old, new = (int(each[path][0], 8) for each in (theirs, after))
        assert stat.S_ISLNK(new) or not new & ~old & 0o066, path


def run_and_check(route, top, batch, users):
    """`users` has those of the user's files that nothing has had the right to replace."""
    places = {path: place_of(top, path) for outputs, _, _ in batch for path, _, _ in outputs}
    before = fingerprints(top)
    try:
        results = route.project.run([build(route, *each) for each in batch], keep_going=True)
    except SpawnfsError:
        results = []
    after, landed = fingerprints(top), set()
    for (_, end, reads), result in zip(batch, results, strict=False):
        assert result.status != "ok" or end == "ok"
        for output in result.outputs:
            landed |= places[output]
            assert end != "never starts" and (end == "ok" or reads != "its outputs")
            inside = {p for p in users if any(p.startswith(f"{at}/") for at in places[output])}
            if any(len(before[path]) > 1 for path in inside):
                assert all(len(after[at]) == 1 for at in places[output])
            if reads != "its outputs":  # An edit in place is the command's own doing.
                (at,) = [each for each in places[output] if each.startswith("root/")]
                check_kept(result, output, {p: before[p] for p in users if is_within(p, at)}, at)
                check_no_wider({p: before[p] for p in users if is_within(p, at)}, after)
    for path in before.keys() | after.keys():
        if any(is_within(path, place) for place in landed):
            users.discard(path)
        elif path in users or not any(is_within(place, path) for place in landed):
            assert before.get(path) == after.get(path), path
    assert os.path.ismount(top / "root" / MOUNT)


@pytest.mark.hypothesis
@pytest.mark.parametrize("name", ROUTES)
def test_no_bystander_changes(own_home, tmp_path, request, name):
    home_is_as_it_was = furnish(own_home)

    @settings(max_examples=min(1000, settings().max_examples) // (4 if name in LANDINGS else 10))
    @given(batches)
    def check(batches):
        with contextlib.ExitStack() as stack:
            top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=tmp_path))).resolve()
            route = Route(Project(top / "root", own_home), name, request)
            route.write({path: path for path in [*FILES, "../outside/f", "../volume/f"]})
            route.write({"../volume/sub/g": "g"})
            for link, target in LINKS.items():
                (route.root / link).symlink_to(target)
            for path, mode in MODES.items():
                (route.root / path).chmod(mode)
            stack.enter_context(mounted(top / "volume", route.root / MOUNT))
            users = set(fingerprints(top))
            for batch in batches:
                run_and_check(route, top, batch, users)

    check()
    home_is_as_it_was()
