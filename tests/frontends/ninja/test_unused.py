"""`--unused` names an input that a step never touched, and none that may have a purpose."""

import sys

from tests.frontends.ninja.conftest import CC, QUICK_CMAKE, program

UNUSED = "unused-input"
SOURCES = dict.fromkeys(["a", "spare", "dir/in", "flag"], "text\n")


def unused(done):
    return {(output, path) for kind, output, path in done.findings if kind == UNUSED}


def test_sources_and_outputs_that_go_untouched(tree):
    tree.write({**SOURCES, "a.c": '#include "a.h"', "a.h": "", "b.h": "", "in": "text"})
    (tree.root / "link").symlink_to("spare")
    edges = {
        "gen: ../a | ../spare": "cat ../a > gen",
        "o: ../a gen": "cat ../a > o",
        "constant: ../link": "echo 1 > constant",
        "mistaken: ../dir/in": "cat ../in > mistaken",
    }
    tree.edges(edges)
    with open(tree.build / "build.ninja", "a") as manifest:
        manifest.write(f"{CC}build a.o: cc ../a.c | ../a.h ../b.h\n")
    assert unused(tree.ours()) == set()
    done = tree.ours("--unused")
    assert done.ran == []
    expected = {("gen", "../spare"), ("o", "gen"), ("constant", "../link"), ("a.o", "../b.h")}
    assert unused(done) == {*expected, ("mistaken", "../dir/in")}
    assert sum(each.startswith("remove it from the edge's inputs") for each in done.advice) == 5
    ignoring = tree.ours("--unused", "--ignore", "spare", "--ignore", "a.o", "--ignore", "in")
    assert unused(ignoring) == {("o", "gen")}


def test_inputs_with_a_purpose(tree):
    tree.write(
        {
            **SOURCES, "tool": "#!/bin/sh\necho 1\n", "tests.sh": "test -e ../flag && echo 1\n",
            "module.py": "", "main.py": "import module; print(1)",
        }
    )  # fmt: skip
    (tree.root / "tool").chmod(0o755)
    (tree.root / "link").symlink_to("a")
    (tree.root / "hard").hardlink_to(tree.root / "a")
    python = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable} -S ../main.py"
    edges = {
        "ran: ../tool": "../too? > ran",
        "tested: ../flag": "test -e ../flag && echo 1 > tested",
        "scripted: ../tests.sh ../flag": "sh ../tests.sh > scripted",
        "linked: ../spare": "ln -s ../spare linked",
        "via_links: ../link ../hard": "cat ../a > via_links",
        "listed: ../dir/in": "ls ../dir > listed",
        "folder: ../dir": "echo 1 > folder",
        "outside: /etc/passwd": "echo 1 > outside",
        "manifest: build.ninja": "echo 1 > manifest",
        "waits: || ran": "echo 1 > waits",
        "empty: ../spare": "touch empty",
        "after_empty: empty": "echo 1 > after_empty",
        "dated.stamp: ../spare": "date > dated.stamp",
        "log | data: ../a": "cat ../a > data; echo 1 > log",
        "after_log: log": "cat data > after_log",
        "middle: log": "echo 1 > middle",
        "after_middle: middle": "cat data > after_middle",
        "passes_on: ../flag": "echo 1 > passes_on",
        "relies: passes_on": "cat ../flag passes_on > relies",
        "made_dir: ../a": "mkdir -p new; cat ../a > made_dir",
        "in_dir: made_dir": "echo 1 > new/x; mv new/x in_dir",
        "chore: ../spare": "true",
        "locks: ../spare": "flock lock echo 1 > locks",
        "compiles: ../main.py ../module.py": f"{python} > compiles",
        "cached: ../main.py ../module.py || compiles": f"{python} > cached",
        "aliased: alias": "echo 1 > aliased",
        "forced: force ../spare": "echo 1 > forced",
        "flags: force": "echo 1 > flags\n  restat = 1",
        "after_flags: flags": "echo 1 > after_flags",
        "fails: ../spare": "echo 1 > fails; false",
    }
    tree.edges(edges)
    with open(tree.build / "build.ninja", "a") as manifest:
        manifest.write("build alias: phony ../spare\nbuild force: phony\n")
    done = tree.ours("--unused", "-k0", code=1)
    assert len(set(done.ran)) == len(edges)
    assert unused(done) == set()


CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
add_custom_command(OUTPUT g.h COMMAND cp ../a.h g.h DEPENDS a.h CMakeLists.txt {})
add_library(l SHARED l.c g.h)
target_precompile_headers(l PRIVATE a.h)
add_executable(m m.c)
target_link_libraries(m l)
"""


def test_cmakes_own_dependencies_are_not_named_and_the_advice_mends(tree):
    sources = {"a.h": "/**/", "l.c": "", "m.c": "int main(void) {}", "spare": "text"}
    tree.write({**sources, "CMakeLists.txt": CMAKE.format("spare")})
    tree.run(program("cmake"), *QUICK_CMAKE, "-B", tree.build)
    done = tree.ours("--unused")
    assert done.findings == [(UNUSED, "g.h", "../spare")]
    assert done.advice == ["remove it from the custom command's DEPENDS"]
    tree.edit("CMakeLists.txt", CMAKE.format(""))
    assert tree.ours("--unused").findings == []
