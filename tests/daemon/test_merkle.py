"""The daemon's reading of Merkle trees."""

from pathlib import Path

import pytest

from spawnfs.base.errors import InputError
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import digest_of
from spawnfs.daemon.merkle import MerkleTrees, blob_path
from spawnfs.vfs.tree import Content, Hashed, Symlink
from tests.support.reapi.trees import Blobs


@pytest.fixture
def blobs():
    return Blobs()


@pytest.fixture
def load(tmp_path, blobs):
    """Stores the blobs added since the last call, and reads a tree."""
    shared = MerkleTrees(str(tmp_path), {})

    def load(root, trees=shared):
        while blobs:
            digest, data = blobs.popitem()
            path = Path(blob_path(str(tmp_path), digest.hash))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        return trees.tree(root.hash)

    return load


def test_leaves_point_at_the_blobs(load, blobs, tmp_path):
    name = digest_of(b"text").hash
    assert load(blobs.tree({"f": b"text", "d": {"e": b"", "l": "../f", "void": {}}})) == {
        "f": Hashed(f"{tmp_path}/{name[:2]}/{name[2:]}", name, False, size=4),
        "d": {"e": Content(b""), "l": Symlink("../f"), "void": {}},
    }


def test_a_directory_is_parsed_once(load, blobs, tmp_path):
    library = {"deep": {"f": b"1"}}
    first = load(blobs.tree({"lib": library, "own": b"a"}))
    root = blobs.tree({"moved": library, "own": b"b"})
    name = blobs.tree(library).hash
    del blobs[next(digest for digest in blobs if digest.hash == name)]
    Path(blob_path(str(tmp_path), name)).unlink()
    assert load(root)["moved"] is first["lib"]


def test_the_cache_is_bounded(load, blobs, tmp_path):
    trees = MerkleTrees(str(tmp_path), {}, capacity=5)
    roots = [blobs.tree({str(n): b"x"}) for n in range(4)]
    loaded = [load(root, trees) for root in roots]
    assert load(roots[3], trees) is loaded[3]
    again = load(roots[0], trees)
    assert again == loaded[0] and again is not loaded[0]


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "/abs", "nul\0", "n" * 256])
@pytest.mark.parametrize("entry", [b"file", "link", {}])
def test_bad_names(load, blobs, name, entry):
    with pytest.raises(InputError, match="name"):
        load(blobs.tree({"top": {name: entry}}))


def test_bad_blobs(load, blobs, tmp_path):
    with pytest.raises(InputError, match="not a SHA-256"):
        load(blobs.add(pb.Directory(files=[{"name": "f", "digest": {"hash": "../../x"}}])))
    with pytest.raises(InputError, match="malformed Directory"):
        load(blobs.add(b"\xff\xff"))
    with pytest.raises(InputError, match="No such file"):
        load(pb.Digest(hash="0" * 64))
    root = blobs.tree({"f": b"x"})
    blobs[next(digest for digest in blobs if digest.hash == root.hash)] = b"other"
    with pytest.raises(InputError, match="corrupt"):
        load(root)


@pytest.mark.parametrize(
    ("names", "levels", "message"), [("ab", 40, "entries"), ("a", 300, "deep")]
)
def test_a_few_blobs_cannot_make_an_endless_tree(load, blobs, names, levels, message):
    root = blobs.tree({})
    for _ in range(levels):
        root = blobs.add(pb.Directory(directories=[{"name": n, "digest": root} for n in names]))
    with pytest.raises(InputError, match=message):
        load(root)
