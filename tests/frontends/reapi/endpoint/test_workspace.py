"""Files that need no upload: `spawnfs serve --workspace`."""

import contextlib
import os
import time

import pytest

from spawnfs.base.reapi.digests import digest_of
from spawnfs.base.reapi.messages import Code
from spawnfs.frontends.reapi.endpoint.contents import Contents
from spawnfs.vfs import digests
from tests.support.host import counts_reads, expect_reads
from tests.support.reapi.raw import Raw, asked_again, code_of
from tests.support.reapi.servers import Served
from tests.support.reapi.trees import unique


@contextlib.contextmanager
def serving(project, sockets, *flags):
    project.needs("fuse-cached", "linux-sandbox")
    with (
        Served(project, f"unix:{sockets}/s", sockets, "--workspace=.", *flags) as served,
        Raw(served.url) as raw,
    ):
        yield served, raw


def edit_unseen(path, data):
    """With its size and its mtime kept."""
    before = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.user
@pytest.mark.parametrize("stager", ["fuse-cached", "fuse", "copy", "copy-reuse"])
def test_a_file_is_served_where_it_lies_and_only_under_its_digest(project, sockets, stager):
    small, large, emptied, seed = unique(), os.urandom(700_000), unique(), unique()
    project.write({"a/small": small, "large": large, "emptied": emptied, "seed": seed})
    with serving(project, sockets, f"--stager={stager}") as (served, raw):
        inputs = {"x": {"moved": small, "twice": small}, "y": large}
        script = "cat x/* y; stat -c %F y; mv x/moved z; chmod u+w z; echo spoilt > z"
        assert raw.output(script, inputs) == small * 2 + large + b"regular file\n"
        assert not (served.blob(small).exists() or served.blob(large).exists())
        assert (
            (project.root / "a/small").read_bytes()
            == small
            == raw.read(f"blobs/{digest_of(small)}")
        )

        # Each changes after the server has vouched for it, and before any action has read it.
        for name, old, new, how in [
            ("a/small", small, unique(), {}),
            ("large", large, large[:-1] + bytes([large[-1] ^ 1]), {}),
            ("emptied", emptied, b"", {}),
            ("seed", seed, unique(), {"output_paths": ["f"]}),
        ]:
            request = raw.action("head -c 36 f || :", {"f": old}, **how)
            assert old not in raw.uploaded
            edit_unseen(project.root / name, new)
            assert asked_again(raw.execute(request)) == [f"blobs/{digest_of(old)}"]
            assert raw.missing(old, new) == [old]
            raw.put(old)
            assert raw.printed(raw.execute(request)) == old[:36]


def test_edits_twins_and_external_repositories(project, sockets, tmp_path):
    twin, edited, fetched, linked, made, secret = (unique() for _ in range(6))
    base = tmp_path / "output_base"
    for path, data in {
        base / "external/repo/sub/f": fetched,
        tmp_path / "elsewhere/f": linked,
        base / "execroot/_main/bazel-out/f": made,
        project.root / ".git/f": secret,
    }.items():
        path.parent.mkdir(parents=True)
        path.write_bytes(data)
    (base / "external/local").symlink_to(tmp_path / "elsewhere")
    (project.root / "bazel-out").symlink_to(base / "execroot/_main/bazel-out")
    (project.root / "loop").symlink_to(".")
    os.mkfifo(project.root / "pipe")
    project.write({"one": twin, "two\n\udcff": twin})
    with serving(project, sockets) as (_, raw):
        assert raw.missing(twin, fetched, linked, made, secret) == [made, secret]
        inputs = {"d": {"f": twin, "g": fetched}}
        assert raw.output("cat d/g", inputs) == fetched
        for name in ("one", "two\n\udcff"):
            edit_unseen(project.root / name, edited)
            assert raw.output(f"cat d/f d/f # {unique()}", inputs) == twin * 2
            assert (twin in raw.uploaded) == (name != "one")
        assert raw.missing(edited) == []
        edit_unseen(tmp_path / "elsewhere/f", unique())
        assert code_of(lambda: raw.read(f"blobs/{digest_of(linked)}")) == Code.NOT_FOUND


def test_a_result_outlasts_the_workspace_file_that_it_equals(project, sockets):
    project.write({"f": (data := unique())})
    with serving(project, sockets, "--cache_results") as (_, raw):
        request = raw.action("cp f o", {"f": data}, output_paths=["o"])
        raw.execute(request)
        (project.root / "f").unlink()
        assert raw.execute(request).cached_result
        assert raw.read(f"blobs/{digest_of(data)}") == data


def test_a_file_is_hashed_once_for_each_version_and_only_if_its_size_is_asked_for(
    project, tmp_path, monkeypatch
):
    hashed, is_settled = [], digests.is_settled

    def counted(descriptor, stamp):
        hashed.append(os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")))
        return is_settled(descriptor, stamp)

    def ask(data, invocations):
        time.sleep(0.03)  # A file written within this tick of the clock is hashed each time.
        for invocation in invocations:
            assert contents.missing([digest_of(data)], [workspace], invocation) == []

    monkeypatch.setattr(digests, "is_settled", counted)
    project.write({"wanted": "12345", "other": "123456"})
    contents = Contents(str(tmp_path / "cache"), 1 << 20, print, [])
    workspace = contents.workspace(str(project.root))
    ask(b"12345", "abc")
    project.write({"wanted": "54321"})
    ask(b"54321", "def")
    project.write({"new/file": "1234567"})
    ask(b"1234567", ["", ""])
    assert hashed == ["wanted", "wanted", "file"]


@counts_reads
def test_files_stay_warm_between_actions_that_do_not_declare_them(alone, sockets):
    files = {f"f{n}": unique() for n in range(20)}
    alone.write(files)
    with serving(alone, sockets, "-j1") as (_, raw):
        for turn in range(3):
            raw.output(f"cat f* # {turn}", files)
            raw.output(f": {turn}")
        expect_reads(alone.status()["requests"]["fuse-cached"]["read"], len(files))


def test_an_output_that_is_a_hard_link_to_a_users_file_is_copied(project, tmp_path):
    project.write({"mine": (data := unique())})
    mine, output = project.root / "mine", tmp_path / "output"
    output.hardlink_to(mine)
    mode, contents = mine.stat().st_mode, Contents(str(tmp_path / "cache"), 1 << 20, print, [])
    contents.keep({digest_of(data): str(output)}, move=True)
    assert mine.stat().st_mode == mode
    mine.write_bytes(unique())
    assert contents.read(digest_of(data)) == data
