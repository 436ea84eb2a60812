"""Our decoders give a value or their own error, whatever the input. `make fuzz` runs longer."""

import contextlib
import functools
import json
import struct
from pathlib import Path
from unittest import mock

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spawnfs.base.errors import InputError
from spawnfs.base.paths import all_tidy, host_path, view_path
from spawnfs.daemon import wire
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.spawns.documents import decode_documents
from spawnfs.execution.spawns.spawn_file import parse
from spawnfs.staging.layout import without_repeats
from spawnfs.staging.repeats import find_repeats
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.filesystem import CachedFilesystem
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.tree import Content, Symlink, TreeBuilder, directories, merge
from tests.vfs.cached.requests import kernel_request

WORDS = """argv id env inputs input_sets spawns outputs output_dirs writable_dirs tools timeout file
    tree symlink empty content digest executable absent op create_view define_set hello version
    read_only_dirs filesystem fuse sets merkle"""
path = st.lists(st.sampled_from(["a", "b", "/", "/", ".", "..", "é", "\0", "\udcff"]), max_size=6)
text = st.sampled_from(WORDS.split()) | path.map("".join)
scalar = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | text
value = st.recursive(
    scalar, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(text, inner, max_size=4),
    max_leaves=12,
)  # fmt: skip
source = text | st.dictionaries(
    st.sampled_from(["file", "tree", "symlink", "content"]), text, max_size=1
)
manifest = st.dictionaries(text, source, max_size=4) | st.lists(text, max_size=4)
spawn = st.fixed_dictionaries(
    {"argv": st.just(["true"]) | value},
    optional={"inputs": manifest | value, "outputs": st.lists(text, max_size=2), "timeout": scalar}
    | {"env": value, "id": scalar, "output_dirs": st.lists(text, max_size=2)},
)


def pack(anything):
    return msgpack.packb(anything, unicode_errors="surrogateescape")


@st.composite
def damaged(draw, whole):
    data = draw(whole)
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=3)) + data[at + draw(st.integers(0, 3)) :]


def assert_confined(tree):
    for _, entries in directories(tree):
        assert all(name not in ("", "..") and not {"/", "\0"} & set(name) for name in entries)


documents = st.lists(spawn, max_size=2) | value
encoded = documents.map(pack) | documents.map(lambda each: json.dumps(each).encode())


@given(encoded | damaged(encoded) | st.binary())
def test_spawn_file(data):
    try:
        tasks = plan(parse(decode_documents(data), "file"), "/")
    except InputError as error:
        assert 0 < len(str(error)) < 2000
        return
    for task in tasks:
        assert_confined(task.layout.inputs.tree)
        assert all(".." not in p.split("/") and p[0] != "/" for p in task.layout.outputs.all)


@given(st.lists(path.map("".join), max_size=3))
def test_the_quick_check_on_paths_never_passes_what_the_full_one_would_change(paths):
    if all_tidy(paths):
        assert [host_path(each, "/").lstrip("/") for each in paths] == [
            p.lstrip("/") for p in paths
        ]
        assert not any(".." in each.split("/") for each in paths)


request = st.fixed_dictionaries(
    {"op": st.just("create_view") | text, "filesystem": st.just("fuse") | value, "tree": value}
).map(pack)


@given(request | damaged(request) | st.binary())
def test_wire_requests(body):
    with contextlib.suppress(InputError):
        decoded = wire.decode_request(body)
        assert_confined(wire.TreeDecoder().decode(getattr(decoded, "tree", {})))


@given(manifest)
def test_a_tree_crosses_the_wire_unchanged(inputs):
    try:
        tree = build_tree(inputs, "/nonexistent")
    except InputError:
        return
    frame = wire.frame(wire.CreateView("fuse", tree))
    assert int.from_bytes(frame[:4]) == len(frame) - 4
    assert wire.TreeDecoder().decode(wire.decode_request(frame[4:]).tree) == tree


@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join), max_size=5))
def test_plain_paths_give_the_tree_that_any_manifest_would(paths):
    builder = TreeBuilder()
    builder.add((path, f"/nonexistent/{path}") for path in paths)
    assert build_tree(paths, "/nonexistent") == builder.tree


short_path = st.lists(st.sampled_from([*"aabbc", "", "."]), min_size=1, max_size=3).map("/".join)


@st.composite
def overlapping_manifests(draw):
    """Stretches of one list, some of them out of order or with other sources."""
    pool = sorted(draw(st.sets(st.from_regex(r"[ab]/([abc]/)?[x-z]", fullmatch=True), min_size=4)))
    stretch = st.slices(len(pool)).map(pool.__getitem__)
    paths = st.tuples(stretch, st.lists(short_path, max_size=1), stretch).map(lambda p: sum(p, []))  # noqa: RUF017
    renamed = paths.map(lambda each: {path: f"other/{path}" for path in each})
    return draw(st.lists(stretch | st.just(pool) | paths | renamed, min_size=2, max_size=5))


@mock.patch("spawnfs.vfs.plain_tree._FEWEST", 2)
@given(overlapping_manifests())
def test_trees_that_share_directories_are_those_that_each_manifest_gives_alone(manifests):
    earlier, alone, together = {}, [], []
    for inputs in manifests:
        # A `Path` as a source rules the quick way out.
        pairs = inputs.items() if isinstance(inputs, dict) else zip(inputs, inputs, strict=True)
        try:
            slowly = build_tree({path: Path(source) for path, source in pairs}, "/nonexistent")
        except InputError:
            with pytest.raises(InputError):
                build_tree(inputs, "/nonexistent", earlier=earlier)
        else:
            alone.append(slowly)
            together.append(build_tree(inputs, "/nonexistent", earlier=earlier))
    repeats = find_repeats(together, 10_000)
    assert together == alone
    for tree in together:
        rest, parts = without_repeats(tree, repeats)
        assert functools.reduce(merge, [each.tree for each in parts], rest) == tree


@given(st.lists(st.text("/.a\0", max_size=6), max_size=3))
def test_paths_that_pass_as_tidy_are(paths):
    if all_tidy(paths):
        assert [view_path(p.removeprefix("/")) for p in paths] == [p.lstrip("/") for p in paths]
        assert "/" not in paths


bodies = st.sampled_from([b"d\0", b"f\0", b"l\0", struct.pack("<QQI20x", 0, 0, 4096)]) | st.binary()
requests = st.tuples(
    st.sampled_from(list(codec.Op)) | st.integers(0, 99), st.integers(0, 9), bodies
)


@given(st.lists(requests, max_size=12), st.binary())
def test_fuse_requests(steps, noise):
    pool = SlotPool(lambda _: None, frozenset())
    slot = pool.acquire({"d": {"f": Content(b"x")}, "f": Content(b"y"), "l": Symlink("f")}, 0)
    filesystem = CachedFilesystem(pool)
    filesystem.answer(kernel_request(codec.Op.LOOKUP, 1, slot.name.encode() + b"\0"))
    for operation, choice, body in steps:
        known = [1, 0, *filesystem.inodes, *filesystem.inodes]
        reply = filesystem.answer(kernel_request(operation, known[choice % len(known)], body))
        if reply is None:
            assert operation in (codec.Op.FORGET, codec.Op.BATCH_FORGET, codec.Op.INTERRUPT)
        else:
            length, error, unique = struct.unpack_from("<IiQ", reply)
            assert (length, unique) == (len(reply), 7)
            assert error == 0 or (-200 < error < 0 and length == 16)
    with contextlib.suppress(codec.ProtocolError):
        assert codec.parse_request(noise)[3] == noise[40:]
