"""What reading costs, in requests to the daemon."""

import struct
import sys
import time
from dataclasses import replace

import pytest

from spawnfs.base import limits
from spawnfs.vfs.cached.codec import Op
from spawnfs.vfs.cached.filesystem import CachedFilesystem
from spawnfs.vfs.cached.pool import SlotPool
from tests.support.host import counts_reads, expect_reads
from tests.support.kernels import is_before
from tests.support.project import sh
from tests.vfs.cached.requests import kernel_request
from tests.vfs.costs import cost

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

NAMES = [f"inc/d{n % 10}/f{n}" for n in range(200)]
READ_ALL = "cat inc/*/* link > /dev/null; test ! -e inc/d0/missing"
FILE_REQUESTS = ("lookup", "readlink", "readdirplus", "readdir", "open", "opendir")


@pytest.fixture
def headers(alone):
    alone.write(dict.fromkeys(NAMES, "text"))
    time.sleep(0.05)  # A file that is read in the clock tick of its last change is not trusted.
    return alone


@pytest.mark.user
@pytest.mark.parametrize("inputs", [NAMES, ["inc"]], ids=["files", "tree"])
@counts_reads
def test_reading_a_warm_view_reaches_the_daemon_for_no_file(headers, inputs):
    headers.needs("fuse-cached")
    link = {"link": {"symlink": NAMES[0]}}
    reader = sh(READ_ALL, input_sets=["s"], inputs=link)
    cold = cost(headers, "fuse-cached", reader, {"s": inputs})
    warm = cost(headers, "fuse-cached", reader, {"s": inputs})
    assert {op: warm[op] for op in FILE_REQUESTS if warm[op]} == {}
    assert warm["getattr"] < 10
    expect_reads(cold["read"], len(NAMES))
    expect_reads(warm["read"], 0)


def test_a_missing_input_fails_only_a_spawn_that_meets_it(project):
    project.needs("fuse-cached").write({"d/a/1": "1", "d/c/2": "2"})
    declared = ["d/a/1", "d/b/missing", "d/c/2"]
    assert project.output(sh("cat d/a/1 d/c/2", inputs=declared), stager="fuse-cached") == "12"
    assert "d/b/missing" in project.one(sh("ls d/b", inputs=declared), stager="fuse-cached").error


@counts_reads
def test_only_the_files_that_are_read_cost_a_read(headers):
    headers.needs("fuse-cached")
    reader = sh(f"cat {' '.join(NAMES[:150])}", inputs=NAMES)
    expect_reads(cost(headers, "fuse-cached", reader)["read"], 150)


@counts_reads
def test_an_edit_costs_only_the_file_that_changed(headers):
    headers.needs("fuse-cached")
    reader = sh("cat inc/*/* > /dev/null", inputs=NAMES)
    cost(headers, "fuse-cached", reader)
    headers.write({NAMES[7]: "edit"})
    expect_reads(cost(headers, "fuse-cached", reader)["read"], 1)


@counts_reads
def test_a_probe_or_an_unrelated_spawn_leaves_a_large_slot_warm(alone):
    alone.needs("fuse-cached")
    alone.write({f"big/{n}": "x" for n in range(700)})
    time.sleep(0.05)
    reader = sh("cat big/* > /dev/null", inputs=["big"])
    cost(alone, "fuse-cached", reader)
    cost(alone, "fuse-cached", sh("cat other", inputs={"other": {"content": "x"}}))
    expect_reads(cost(alone, "fuse-cached", reader)["read"], 0)


needs_expiry = pytest.mark.skipif(is_before("6.2"), reason="expiring a name needs Linux 6.2")


@pytest.mark.user
@needs_expiry
@pytest.mark.parametrize("how", ["overlay", "read-only", "audit"])
@counts_reads
def test_files_stay_warm_while_no_slot_shows_them(headers, how):
    headers.needs("fuse-cached")

    def reads(names):
        reader = sh("cat inc/*/*", inputs=names, read_only_dirs=["inc"] * (how == "read-only"))
        return cost(headers, "fuse-cached", reader, audit=how == "audit")["read"]

    # One directory at a time, and then parts of several.
    expect_reads(sum(reads(NAMES[start:40:10]) for start in range(10)), 40)
    expect_reads(sum(reads(NAMES[start : start + 8]) for start in (0, 16, 8, 32)), 0)


@needs_expiry
@counts_reads
@pytest.mark.slow
def test_the_oldest_warm_files_go_once_their_sizes_pass_the_bound(alone):
    alone.needs("fuse-cached")
    quarter = limits.RESERVE_BYTES // 4
    for name, size in {**dict.fromkeys("abcde", quarter), "huge": quarter + 1}.items():
        with (alone.root / name).open("wb") as file:
            file.truncate(size)
    time.sleep(0.05)

    def reads(name):
        return cost(alone, "fuse-cached", sh(f"head -c 1 {name}", inputs=[name]))["read"]

    assert all(map(reads, ["a", "b", "c", "d", "e", "huge"]))
    expect_reads(reads("d") + reads("e"), 0)
    assert reads("a")
    assert reads("huge")


def test_a_shared_file_reads_after_the_slot_that_last_looked_it_up_has_gone(tmp_path):
    (source := tmp_path / "f").write_text("x")
    pool = SlotPool(lambda _: None, frozenset())
    filesystem = CachedFilesystem(pool)
    staying, going = (pool.acquire({"f": str(source)}, 0) for _ in range(2))
    for slot in (staying, going):
        filesystem.answer(kernel_request(Op.LOOKUP, 1, slot.name.encode() + b"\0"))
        filesystem.answer(kernel_request(Op.LOOKUP, slot.root.number, b"f\0"))
    pool.release(going, reuse=False)
    read = kernel_request(Op.READ, staying.root.children["f"].number, struct.pack("<8xQI", 0, 9))
    assert filesystem.answer(read)[16:] == b"x"


@counts_reads
def test_fuse_shares_pages_between_views(headers):
    headers.needs("fuse")
    reader = sh("cat inc/*/* > /dev/null", inputs=NAMES)
    expect_reads(cost(headers, "fuse", reader)["read"], len(NAMES))
    expect_reads(cost(headers, "fuse", reader)["read"], 0)


@pytest.mark.parametrize("stager", ["fuse-cached", "fuse"])
def test_what_is_declared_and_not_read_costs_nothing(alone, stager):
    alone.needs(stager)
    alone.write({"f": "x"})
    # None of these backing files exists, so even a stat of one would fail the spawn.
    declared = {f"d{n % 100}/f{n}": f"nowhere/{n}" for n in range(20_000)}
    spent = cost(alone, stager, sh("cat f", inputs=["f"], input_sets=["s"]), {"s": declared})
    assert spent["lookup"] < 10
    cost(alone, stager, sh("cat f", inputs=["f"], input_sets=["s"]), {"s": declared})
    assert alone.status()["sets"] == 1


def test_a_directory_that_spawns_list_alike_is_sent_once_and_checked_for_each(alone):
    alone.needs("fuse-cached").write({f"lib/{n}": "old" for n in range(500)} | {"a": "", "b": ""})
    library = [f"lib/{n}" for n in range(500)]
    time.sleep(0.05)
    # A write through a new hard link is one that the watch on an input set would not hear.
    edit = sh("ln lib/7 alias; printf new > alias", id="edit", requirements={"no-sandbox": "1"})
    spawns = [
        sh("cat lib/7", id="first", inputs=["a", *library]),
        replace(edit, after=["first"]),
        sh("cat lib/7", inputs=["b", *library], after=["edit"]),
    ]
    assert [result.stdout for result in alone.run(spawns)] == [b"old", b"", b"new"]
    assert (alone.status()["sets"], alone.status()["set_inputs"]) == (1, len(library) + 1)
