"""Random changes in one recycled view after another, each made in a plain directory too."""

import contextlib
import ctypes
import errno
import mmap
import os
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawnfs.staging.removal import remove
from tests.vfs.direct.views import described
from tests.vfs.test_freshness import FILES, IN_TREE, PATHS, apply, edit, manifest, without_conflicts

pytestmark = [pytest.mark.user, pytest.mark.hypothesis]
_HERE, _EXCHANGE = -100, 2
_libc = ctypes.CDLL(None, use_errno=True)


def _exchange(one, other):
    if _libc.renameat2(_HERE, bytes(one), _HERE, bytes(other), _EXCHANGE):
        raise OSError(ctypes.get_errno(), "renameat2")


def _append(path):
    with path.open("ab") as file:
        file.write(b"more")


def _store(descriptor):
    if os.fstat(descriptor).st_size:
        with mmap.mmap(descriptor, 0) as memory:
            memory[0] = ord("!")


def _state(descriptor):
    status = os.fstat(descriptor)
    return status.st_mode, status.st_nlink, os.pread(descriptor, 99, 0)


BY_NAME = {
    "write": lambda path: path.write_text("written"),
    "append": _append,
    "truncate": lambda path: os.truncate(path, 2),
    "chmod": lambda path: path.chmod(0o750),
    "protect": lambda path: path.is_file() and path.chmod(0o500),
    "mkdir": os.mkdir,
    "rmdir": os.rmdir,
    "unlink": os.unlink,
    "remove all": lambda path: path.is_dir() and shutil.rmtree(path),
    "symlink": lambda path: path.symlink_to("nowhere"),
    "read": lambda path: path.read_bytes(),
    "list": lambda path: sorted(os.listdir(path)),
}
BY_TWO_NAMES = {
    "rename": os.rename,
    "exchange": _exchange,
    "link": lambda one, other: os.link(one, other, follow_symlinks=False),
}
WHILE_OPEN = {"pwrite": lambda held: os.pwrite(held, b"?", 1), "store": _store, "fstat": _state}

NAMES = [*PATHS, "a/c", "c/c", "b/b", "c/b"]
# The short ones are the likeliest to exist.
name = st.sampled_from("abc") | st.sampled_from(NAMES)
kind = st.sampled_from([*BY_NAME, *BY_TWO_NAMES, *BY_TWO_NAMES, *WHILE_OPEN, "open", "open"])
step = st.tuples(
    st.lists(edit, max_size=1), st.integers(0, 2), st.booleans(),
    st.lists(st.sampled_from(["a", "a/c", "b", "c/c"]), max_size=1),
    st.lists(st.tuples(kind, name, name), max_size=12), st.booleans(),
)  # fmt: skip


def outcome(top, held, kind, one, other):
    try:
        if kind in BY_NAME:
            return BY_NAME[kind](top / one)
        if kind in BY_TWO_NAMES:
            return BY_TWO_NAMES[kind](top / one, top / other)
        if kind in WHILE_OPEN:
            return [WHILE_OPEN[kind](each) for each in held]
        return held.append(os.open(top / one, os.O_RDWR))
    except OSError as error:
        return errno.errorcode[error.errno]


def plain_copy(root, inputs, top):
    for path, value in sorted(inputs.items()):
        place = top / path
        for above in reversed(place.relative_to(top).parents):
            if (top / above).is_file():  # A declared directory covers a tree input's file.
                (top / above).unlink()
            (top / above).mkdir(exist_ok=True)
        remove(str(place))
        if isinstance(value, str):
            shutil.copy(root / value, place)
        elif "tree" in value:
            shutil.copytree(root / "t", place)
        elif "symlink" in value:
            place.symlink_to(value["symlink"])
        else:
            place.write_text(value.get("content", ""))
            place.chmod(0o444)


def test_every_view_behaves_as_a_plain_directory(views):
    root, counter = views.project.root, iter(range(1, 10**6))
    views.project.write(dict.fromkeys(FILES + IN_TREE, "0000"))

    def spawn(inputs, as_set, made, changes, lists):
        plain, scratch = views.new_scratch(), views.new_scratch()
        plain_copy(root, inputs, plain)
        for path in made:  # As the parents of outputs are.
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                (plain / path).mkdir(parents=True, exist_ok=True)
                (scratch / path).mkdir(parents=True)
        sources, held = described(root), ([], [])
        with views.showing(inputs, scratch, as_set=as_set) as view:
            try:
                assert described(view, NAMES) == described(plain, NAMES)
                for change in changes:
                    assert outcome(view, held[0], *change) == outcome(plain, held[1], *change)
                assert [*map(_state, held[0])] == [*map(_state, held[1])]
            finally:
                for descriptor in (*held[0], *held[1]):
                    os.close(descriptor)
            names = None if lists else NAMES
            assert described(view, names) == described(plain, names)
        assert described(scratch).items() <= described(plain).items()
        assert described(root) == sources
        remove(str(plain))
        remove(str(scratch))

    @settings(max_examples=min(5000, settings().max_examples) // 2)
    @given(st.lists(manifest, min_size=3, max_size=3), st.lists(step, min_size=3, max_size=8))
    def check(manifests, steps):
        for edits, which, *how in steps:
            for kind, path in edits:
                apply(root, kind, path, next(counter))
                time.sleep(0.015)  # Or it would be too new to keep.
            spawn(without_conflicts(manifests[which]), *how)

    check()
