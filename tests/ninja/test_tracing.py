"""The traced mount keeps names and pages cached, yet shows each edit and reports each read."""

import collections
import os
import subprocess
import sys
import time

import pytest

from tests.host import counts_reads, expect_reads

READ = "for f in ../first/h ../second/h; do cat $$f 2>/dev/null && break; done > o; ls ../first >>o"


@pytest.mark.user
def test_each_change_between_builds_is_seen(tree):
    tree.write({"first/other": "", "second/h": "1\n"})
    tree.edges({"o:": READ})
    second = tree.root / "second/h"

    def check(text, read):
        time.sleep(0.05)  # Or nothing would be trusted enough to be cached.
        for _ in range(2):
            findings = tree.ours().findings
            assert (tree.read("o").split(), [path for *_, path in findings]) == (text.split(), read)
            (tree.build / "o").unlink()

    check("1 other", ["../second/h"])
    before = second.stat()
    second.write_text("2\n")
    os.utime(second, ns=(before.st_atime_ns, before.st_mtime_ns))
    check("2 other", ["../second/h"])
    tree.write({"first/h": "3\n"})
    check("3 h other", ["../first/h"])
    (tree.root / "first/h").unlink()
    second.unlink()
    check("other", [])


def test_a_later_edge_sees_what_an_earlier_one_rewrote(tree):
    tree.write({"a": "", "build/state": "0"})
    steps = {
        f"o{n}: o{n - 1}": f"cat state > o{n}; printf {n} > state; sleep 0.02" for n in range(1, 5)
    }
    tree.edges({"o0: ../a": "touch o0", **steps})
    tree.ours("-j1")
    assert [tree.read(f"o{n}") for n in range(1, 5)] == list("0123")


@counts_reads
def test_a_warm_file_costs_no_lookup_and_no_read(alone, tree):
    tree.project = alone
    names = [f"inc/{n}" for n in range(100)]
    tree.write(dict.fromkeys(names, "text"))
    time.sleep(0.05)
    paths = " ".join(f"../{name} ../{name}.absent" for name in names)
    tree.edges({f"o{n}:": f"cat {paths} > o{n} 2>&1; true" for n in range(5)})
    assert len(tree.ours("-j1").findings) == 5 * len(names)
    counts = collections.Counter(alone.status()["requests"]["fuse-traced"])
    assert counts["open"] == 5 * len(names)
    assert counts["lookup"] < 2.5 * len(names)
    expect_reads(counts["read"], len(names))


def test_the_benchmark_gives_a_ratio_and_a_difference_and_leaves_nothing(tree, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    tree.edges({"o:": "echo same > o"})
    module = ["env", f"TMPDIR={scratch}", sys.executable, "-m", "spawnfs.bench.ninja"]
    assert "target 1.10x" in tree.run(*module, "--repeats=1", tree.build).stdout
    assert "target 1.00 s more" in tree.run(*module, "--repeats=1", "--edges=3").stdout
    tree.edges({"o:": "date +%N > o"})
    refused = subprocess.run([*module, "--repeats=1", tree.build], capture_output=True, text=True)
    assert "differs between two builds" in refused.stderr
    assert list(scratch.iterdir()) == []
