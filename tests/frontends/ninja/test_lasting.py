"""Findings last from build to build, and no step passes unseen."""

import shutil
from pathlib import Path

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, OUTPUT, QUICK_CMAKE, program

FAULTY = {
    "gen:": "touch gen",
    "reads:": "cat ../secret > reads",
    "early:": "cat gen > early",
    "litters:": "touch stray litters",
    "one:": "touch shared one; rm shared",
    "two:": "touch shared two; rm shared",
}
MENDED = {
    "gen:": "touch gen",
    "reads: ../secret": "cat ../secret > reads",
    "early: gen": "cat gen > early",
    "litters | stray:": "touch stray litters",
    "one:": "touch shared one; rm shared",
    "two: || one": "touch shared two; rm shared",
}
FINDINGS = [
    (CONFLICT, "one", "shared"), (CONFLICT, "two", "shared"), (INPUT, "reads", "../secret"),
    (OUTPUT, "litters", "stray"), (ORDER, "early", "gen"),
]  # fmt: skip


@pytest.fixture
def faulty(alone, tree):
    tree.project = alone
    tree.write({"secret": ""})
    tree.edges(FAULTY)
    assert tree.ours("-j1", "--check", "gen", code=0).findings == []
    assert tree.ours("-j1", "--check", code=1).findings == FINDINGS
    return tree


def records(tree):
    (path,) = tree.project.home.glob("state/records/*")
    return path


@pytest.mark.user
def test_a_check_fails_until_the_mend(faulty):
    again = faulty.ours("--check", code=1)
    assert (again.ran, again.findings) == ([], FINDINGS)
    (faulty.build / "gen").unlink()
    assert faulty.ours("--check", code=1).findings == FINDINGS
    assert faulty.ours("--check", "gen").findings == []
    faulty.edges(MENDED)
    assert faulty.ours("--check").findings == []


def test_a_step_that_plain_ninja_ran_is_unchecked_until_it_runs_again(either):
    either.write({"a": ""})
    either.edges({"o: ../a": "cp ../a o", "other:": "touch other"})
    either.ours("--check")
    either.edit("a", "new")
    either.plain()
    for _ in range(2):
        done = either.ours("--check", code=1)
        assert (done.ran, list(done.unchecked)) == ([], ["o"])
        assert "no findings in 1 command, and 1 unchecked" in done.stderr
    assert either.ours().unchecked
    either.edit("a", "newer")
    assert either.ours("--check").unchecked == {}


def test_tidying_ninjas_log_loses_no_record(either):
    either.edges({"o:": "touch o; sleep 0.02"})
    either.ours("--check")
    for tool in ("recompact", "restat"):
        either.plain("-t", tool)
        assert either.ours("--check").ran == []


def test_configuring_again_loses_no_record(tree):
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(a a.c)\n"
    tree.write({"CMakeLists.txt": lists, "a.c": ""})
    tree.run(program("cmake"), *QUICK_CMAKE, "-Bbuild")
    tree.ours("--check")
    tree.edit("CMakeLists.txt", f"{lists}add_library(b a.c)\n")
    assert "no findings in 4 commands" in tree.ours("--check").stderr


def test_damaged_records_count_as_unchecked(faulty):
    path = records(faulty)
    whole = path.read_bytes()
    assert whole.startswith(b"spawnfs-records 1\n")
    for damaged, message in [
        (b"", "are damaged"),
        (whole[: len(whole) // 2], "are damaged"),
        (whole.replace(b"secret", b"sacred"), "are damaged"),
        (whole.replace(b"records 1", b"records 2"), "have version 2"),
    ]:
        path.write_bytes(damaged)
        done = faulty.ours("--check", code=1)
        assert (done.findings, len(done.unchecked)) == ([], len(FAULTY)), damaged
        assert message in done.stderr
        assert path.read_bytes().startswith(b"spawnfs-records 1\n") and path.read_bytes() != damaged
    faulty.plain("-t", "clean")
    faulty.ours("gen")
    assert faulty.ours("-j1").findings == FINDINGS


def test_records_that_cannot_be_kept_cost_no_build(alone, tree):
    tree.project = alone
    tree.edges({"o:": "touch o"})
    tree.ours()
    folder = records(tree).parent
    shutil.rmtree(folder)
    folder.touch()
    (tree.build / "o").unlink()
    assert "cannot keep this build's records" in tree.ours("--check").stderr
    assert list(tree.ours().unchecked) == ["o"]


def test_the_records_of_a_directory_that_has_gone_go_too(alone, tree):
    tree.project = alone
    for name in ("first", "second"):
        shutil.rmtree(tree.build, ignore_errors=True)
        tree.build = Path(tree.root, name)
        tree.edges({"o:": "touch o"})
        tree.ours()
    assert b"second" in records(tree).read_bytes()


def test_a_new_directory_in_the_same_place_inherits_nothing(faulty):
    shutil.rmtree(faulty.build)
    faulty.edges(FAULTY)
    faulty.plain("gen")
    faulty.plain("-j1")
    done = faulty.ours()
    assert (done.findings, len(done.unchecked)) == ([], len(FAULTY))
