"""`copy-reuse` copies only what differs, and never shows a copy that has changed."""

import mmap
import os
import sys
import time

import pytest

from spawnfs.staging.forests import reuse
from spawnfs.staging.stagers import copy_reuse
from spawnfs.vfs import inotify
from tests.support.host import PYTHON
from tests.support.project import sh

SHOW = sh("cat d/a d/b; stat -c %a%h d/a", inputs=["d"])


@pytest.fixture
def p(alone):
    alone.using("copy-reuse").write({"d/a": "aaaa", "d/b": "bbbb"})
    time.sleep(0.03)  # A source is kept only once the clock has moved on.
    return alone


@pytest.fixture
def copied(monkeypatch):
    names, copy = [], copy_reuse._copy
    monkeypatch.setattr(copy_reuse, "_copy", lambda *given: names.append(given[1]) or copy(*given))
    return names


def test_only_what_changed_is_copied_even_in_a_later_run(p, copied):
    p.run([SHOW, SHOW], jobs=1)
    p.output(SHOW)
    assert copied == ["a", "b"]
    before = (p.root / "d/b").stat()
    p.write({"d/b": "BBBB"})
    os.utime(p.root / "d/b", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (p.output(SHOW), copied[2:]) == ("aaaaBBBB6441\n", ["b"])


@pytest.mark.parametrize(
    "change",
    [
        "touch -r d/a t; chmod +w d/a; printf AAAA >d/a; chmod -w d/a; touch -r t d/a",
        "mkdir n; ln d/a n/a; chmod +w n/a; printf AAAA >n/a; rm -r n",
        "chmod 0 d/a",
        f"chmod +w d/a; {PYTHON} -c \"import mmap, os; mmap.mmap(os.open('d/a', 2), 4)[0] = 0\"",
        "mv d/a t; mv d/b d/a; mv t d/b",
        "rm d/a; mkfifo d/a",
        "rm d/a; ln -s b d/a",
    ],
)
def test_what_a_command_does_to_a_copy_never_reaches_the_next(p, change):
    spoil = sh(change, inputs=["d"])
    results = p.run([spoil, SHOW] * 3 + [spoil], jobs=1)
    assert [result.status for result in results] == ["ok"] * 7
    assert {p.output(SHOW), *(r.stdout.decode() for r in results[1::2])} == {"aaaabbbb6441\n"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
@pytest.mark.parametrize(("allowance", "looks"), [(100, 2), (1, 6)])
def test_untouched_copies_are_not_looked_at_again(p, monkeypatch, allowance, looks):
    p.output(SHOW)
    time.sleep(0.03)
    p.output(SHOW)
    seen, look = [], copy_reuse._KeptCopies._remove_changed
    monkeypatch.setattr(
        copy_reuse._KeptCopies, "_remove_changed", lambda *each: seen.append(each[2]) or look(*each)
    )
    monkeypatch.setattr(inotify, "allowance", lambda: allowance)
    p.run([SHOW] * 6, jobs=1)
    assert (seen.count("d/"), inotify.Inotify._taken) == (looks, 0)


def test_a_write_that_moves_no_stamp_is_found_in_a_young_copy(p, monkeypatch):
    monkeypatch.setattr(copy_reuse, "stamp", lambda s: (0, 0, s.st_ino, s.st_size, 0, 0, 0))
    monkeypatch.setattr(copy_reuse, "is_racy", lambda _: True)
    p.output(sh("chmod +w d/a; printf AAAA >d/a", inputs=["d"]))
    assert p.output(SHOW).startswith("aaaa")


def test_an_output_that_is_a_link_to_a_copy_is_left_alone(p):
    p.output(sh("ln d/a out", inputs=["d"], outputs=["out"]))
    p.output(sh("chmod +w d/a; printf AAAA >d/a", inputs=["d"]))
    assert p.read("out") == "aaaa"


def test_a_source_that_is_mapped_for_writing_is_copied_each_time(p):
    with open(p.root / "d/a", "r+b") as file, mmap.mmap(file.fileno(), 4) as mapped:
        for word in (b"1111", b"2222"):
            mapped[:] = word
            time.sleep(0.03)
            assert p.output(SHOW).startswith(word.decode())


def test_the_bytes_kept_are_bounded(p, monkeypatch):
    monkeypatch.setattr(reuse, "KEPT_BYTES", 2000)
    monkeypatch.setattr(reuse, "_WORTH_KEEPING", 0)
    p.write({f"{name}/f": "x" * 900 for name in "xyz"})
    time.sleep(0.03)
    for name in "xyz":
        p.output(sh("true", inputs=[name]))
    kept = (p.home / "state/sandboxes").glob("copies-*/execroot/*")
    assert sorted(path.name for path in kept) == ["y", "z"]
