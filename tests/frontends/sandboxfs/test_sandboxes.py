"""What `CreateSandbox` does with an id that is in use, and with a root that is no directory."""

import errno
import os

import pytest

from tests.frontends.sandboxfs.process import mapping
from tests.posix_checks import fails_with

pytestmark = pytest.mark.user


def refusal(fs, name, *mappings):
    return fs.ask({"C": {"i": name, "m": mappings}})["error"]


@pytest.mark.parametrize("binding", ["pyfuse3", "mfusepy"])
def test_a_second_request_adds_to_a_sandbox_in_use(start, source, binding):
    fs = start(env={"SPAWNFS_FUSE_BINDING": binding})
    box = fs.create("box", mapping("/a/old", source / "file"), mapping("/d", source / "dir"))
    numbers = {path: path.stat().st_ino for path in [box, *box.rglob("*")]}
    inside = os.open(box / "d/sub", os.O_RDONLY)
    try:
        fs.create("box")
        added = ["/top", "/a/new", "/a/b/c", "/d/new", "/d/sub/new"]
        fs.create("box", *(mapping(path, source / "file") for path in added))
        assert sorted(os.listdir(inside)) == ["leaf", "new"]
    finally:
        os.close(inside)
    assert {(box / path[1:]).read_text() for path in [*added, "/a/old"]} == {"text"}
    assert {path: path.stat().st_ino for path in numbers} == numbers
    fs.destroy("box")
    assert os.listdir(fs.path) == []


def test_an_added_mapping_covers_a_name_that_the_kernel_has_cached(fs, source):
    box = fs.create("box", mapping("/", source))
    assert (box / "dir/sub/leaf").exists() and (box / "file").is_file()
    fs.create(
        "box",
        mapping("/dir/sub", source / "scratch", writable=True),
        mapping("/file/inside", source / "dir/sub/leaf"),
    )
    assert not (box / "dir/sub/leaf").exists()
    (box / "dir/sub/out").write_text((box / "file/inside").read_text())
    assert (source / "scratch/out").read_text() == "leaf"


def test_a_refused_addition_changes_nothing(fs, source):
    box = fs.create("box", mapping("/a/old", source / "file"))
    good = mapping("/a/new", source / "file")
    assert refusal(fs, "box", good, mapping("/a/old", source / "dir")).endswith("Already mapped")
    assert "No such file" in refusal(fs, "box", good, mapping("/b", source / "missing"))
    assert refusal(fs, "box", mapping("/", source)).endswith("Already mapped")
    assert (os.listdir(box), os.listdir(box / "a")) == (["a"], ["old"])
    fs.create("box", good)


def test_a_sandbox_can_be_one_file(fs, source):
    box = fs.create("box", mapping("/", source / "file", writable=True))
    box.write_text(box.read_text().upper())
    assert ((source / "file").read_text(), os.listdir(fs.path)) == ("TEXT", ["box"])
    assert "not a directory" in refusal(fs, "box", mapping("/below", source / "file"))
    fs.destroy("box")
    assert not box.exists()
    with fails_with(errno.EPERM):
        fs.create("box", mapping("/", source / "file")).write_text("x")
    assert os.readlink(fs.create("link", mapping("/", source / "link"))) == "dir"


def test_a_sandbox_covers_what_the_root_mapping_has_on_disk(start, source):
    fs = start(f"--mapping=rw:/:{source}", f"--mapping=ro:/static:{source}")
    names = sorted(os.listdir(fs.path))
    assert (fs.path / "dir/sub").is_dir() and (fs.path / "file").read_text() == "text"
    assert os.listdir(fs.create("file", mapping("/f", source / "file"))) == ["f"]
    assert fs.create("dir", mapping("/", source / "dir/sub/leaf")).read_text() == "leaf"
    assert sorted(os.listdir(fs.path)) == names
    fs.destroy("file")
    fs.destroy("dir")
    assert (fs.path / "dir/sub").is_dir() and (fs.path / "file").read_text() == "text"
    assert refusal(fs, "static").endswith("Already mapped")
