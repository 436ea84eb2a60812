"""Each kind of finding, and the builds that must give none."""

import os

import pytest

from tests.frontends.ninja.conftest import CC, CONFLICT, INPUT, ORDER, OUTPUT, program

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]


@pytest.mark.user
@pytest.mark.parametrize("where", ["execroot/build", "execroot", "elsewhere/build"])
def test_one_run_shows_each_kind_once_and_builds_all(tree, where):
    tree.build = tree.root.parent / where
    tree.write({"a": "a", "secret": "s"})
    a, secret = tree.root / "a", tree.root / "secret"
    tree.edges(
        {
            "gen:": "printf g > gen",
            f"reads: {a}": f"cat {a} {secret} {secret} > reads",
            "early:": "cat gen > early",
            "litters:": "mkdir d; printf l > d/stray; touch litters",
            "uses: litters": "cat d/stray > uses",
        }
    )
    done = tree.ours("-j1", "--check", code=1)
    assert [
        (kind, output, (tree.build / path).resolve()) for kind, output, path in done.findings
    ] == [
        (INPUT, "reads", secret),
        (OUTPUT, "litters", tree.build / "d/stray"),
        (ORDER, "early", tree.build / "gen"),
    ]
    assert [tree.read(name) for name in ("reads", "early", "uses")] == ["ass", "g", "l"]
    assert done.stderr.count("To mend it, add it to the edge's") == 3
    assert tree.plain() == []


def test_what_is_in_order_is_no_finding(tree, views):
    tree.write({"a.c": '#include "a b.h"\n#include "gen.h"', "a b.h": "", "spare": "", "v": "1"})
    tree.write(
        {"real/f": "", ".git/HEAD": "", "env/pyvenv.cfg": "", "env/lib/tool": "", "noise": ""}
    )
    (tree.root / "link").symlink_to("real")
    (tree.root / "alias").symlink_to("v")
    tree.manifest(
        CC
        + """
build gen.h: sh
  cmd = touch gen.h
build a.o: cc ../a.c || gen.h
build looks: sh
  cmd = ls -lR .. >/dev/null; test -f ../spare; test -e a.o; stat -c %s ../v > looks
build via.symbols: sh a.o
  cmd = touch via.symbols
  restat = 1
build linked: sh via.symbols
  cmd = cat a.o ../a.c '../a b.h' > linked
build links: sh ../link/f ../alias
  cmd = cat ../real/f ../v > links; ln ../v hard; rm hard
build always: phony
build version: sh always
  cmd = cat ../v > version
build tools: sh
  cmd = cat ../.git/HEAD ../env/lib/tool ../noise build.ninja /etc/passwd > t; mv t tools
build scaffold: sh
  cmd = cat scaffold.rsp ../v > scaffold; echo 'scaffold: ../v' > scaffold.d
  depfile = scaffold.d
  rspfile = scaffold.rsp
  rspfile_content = x
build twin1: sh
  cmd = touch twin1 twin2
build twin2: sh
  cmd = touch twin1 twin2
"""
    )
    done = tree.ours("-j1", "--check", "--ignore", "noi*")
    assert done.findings == []
    assert (tree.build / "linked").exists()


def test_asking_whether_a_source_exists_is_no_read(tree):
    tree.write({"a": "", "b": ""})
    tree.edges({"o: ../a": "test -f ../b && stat ../b && find .. -size 0 > o"})
    assert tree.ours("--check").findings == []


def test_an_order_only_input_that_is_read_is_undeclared(tree):
    tree.edges({"gen:": "touch gen", "o: || gen": "cat gen > o"})
    assert tree.ours().findings == [(INPUT, "o", "gen")]


def test_a_build_that_loses_a_race_fails_and_the_cause_is_named(either, views):
    either.write({"a.c": '#include "one.h"', "b.c": "#include <two.h>", "use.py": "import made"})
    either.manifest(
        CC
        + """
build a.o: cc ../a.c
build b.o: cc ../b.c
  flags = -Isub
build imports: sh ../use.py
  cmd = PYTHONPATH=. /usr/bin/python3 ../use.py > imports
build tests: sh
  cmd = test -e flag && touch tests
build gate: sh
  cmd = touch gate
build one.h sub/two.h made.py flag: sh || gate
  cmd = touch one.h sub/two.h made.py flag
"""
    )
    pairs = [("a.o", "one.h"), ("b.o", "sub/two.h"), ("imports", "made.py"), ("tests", "flag")]
    done = either.ours("-k0", *(output for output, _ in pairs), code=1)
    assert (done.findings, done.stdout.count("FAILED")) == ([(ORDER, *p) for p in pairs], 4)
    either.ours("one.h")
    assert either.ours().findings == [(ORDER, *pair) for pair in pairs]


def test_what_ninja_would_never_build_is_named_and_not_built(tree):
    tree.edges({"gen:": "touch gen", "o:": "cat gen > o"})
    done = tree.ours("o", code=1)
    assert done.findings == [(ORDER, "o", "gen")]
    assert not (tree.build / "gen").exists()


@pytest.mark.parametrize("is_built", [False, True])
def test_a_header_that_another_of_its_name_stands_in_for(tree, is_built):
    tree.write({"a.c": "#include <config.h>", "system/config.h": ""})
    tree.manifest(CC + "build a.o: cc ../a.c\nbuild config.h: sh\n  cmd = touch config.h\n")
    if is_built:
        tree.plain("config.h")
    assert tree.ours("-j1").findings == [(ORDER, "a.o", "config.h")]


@pytest.mark.parametrize("is_built", [False, True])
def test_a_pattern_that_matches_other_edges_outputs(tree, views, is_built):
    tree.write({"build/1.txt": "1"})
    tree.edges(
        {"all: 1.txt": "cat *.txt > all", "2.txt:": "printf 2 > 2.txt", "3.txt: all": "touch 3.txt"}
    )
    if is_built:
        tree.plain("2.txt")
    assert tree.ours("-j1", "all", "2.txt", "3.txt").findings == [(ORDER, "all", "2.txt")]
    assert tree.read("all") == ("12" if is_built else "1")


def test_a_failure_for_another_reason_is_no_finding(tree, views):
    tree.write({"a": "", "b": ""})
    tree.edges({"other:": "touch other", "o: ../a": "cat ../b; echo said; touch litter; ls; false"})
    done = tree.ours("o", code=1)
    assert (done.findings, done.stdout.count("said\n")) == ([], 1)


@pytest.mark.parametrize("place", ["scratch", "/tmp/{}"])
@pytest.mark.parametrize(
    ("apart", "is_a_fault"),
    [("", True), ("order", False), ("pool", False), ("lock", False), ("own names", False)],
)
def test_two_commands_with_one_scratch_file(tree, tmp_path_factory, place, apart, is_a_fault):
    name = place.format(f"spawnfs-test-{os.getpid()}") + ".$$$$" * (apart == "own names")
    use = f"{'exec 9>lock; flock 9; ' * (apart == 'lock')}echo > {name}; mv {name}"
    pool = "pool = one" * (apart == "pool")
    tree.manifest(f"""
        pool one
          depth = 1
        build a: sh
          cmd = {use} a
          {pool}
        build b: sh {"|| a" * (apart == "order")}
          cmd = {use} b
          {pool}
        """)
    path = os.path.relpath(tree.build / name, tree.build)
    assert tree.ours("-j1").findings == [(CONFLICT, each, path) for each in "ab" if is_a_fault]


def test_writing_another_edges_output_is_a_conflict(tree):
    tree.edges({"a:": "echo a > a", "b:": "echo b > a; touch b"})
    assert tree.ours("-j1").findings == [(CONFLICT, "b", "a")]


def test_a_compiled_module_stands_for_its_source(tree):
    tree.write({"main.py": "import helper", "helper.py": ""})
    tree.edges({"o: ../main.py": "/usr/bin/env -u PYTHONDONTWRITEBYTECODE python3 ../main.py > o"})
    for _ in ("compiles", "has the cache"):
        assert tree.ours().findings == [(INPUT, "o", "../helper.py")]
        assert (tree.root / "__pycache__").exists()
        (tree.build / "o").unlink()


def test_an_interpreter_that_the_kernel_opens_is_an_input(tree):
    tree.write({"script": f"#!{tree.root}/shell\ntouch o"})
    tree.run("sh", "-c", "cp /bin/sh shell; chmod +x script")
    tree.edges({"o: ../script": "../script"})
    assert tree.ours().findings == [(INPUT, "o", "../shell")]


def test_a_stamp_of_the_revision_goes_stale_unless_it_always_runs(tree):
    tree.write({"a": ""})
    for words in (["init"], ["add", "a"], ["commit", "-m", "First"]):
        tree.run(*GIT, *words)
    tree.manifest("""
        build always: phony
        build stale: sh ../a
          cmd = git rev-parse HEAD > stale
        build fresh: sh always
          cmd = git rev-parse HEAD > fresh
        build follows: sh ../.git/logs/HEAD
          cmd = git rev-parse HEAD > follows
        """)
    assert tree.ours().findings == [(INPUT, "stale", "../.git/HEAD")]


def test_a_copys_destination_is_no_input(tree, views):
    tree.write({"a": "int same;", "build/copy": "int same;", "a.c": "#include <copy>"})
    copy = f"{program('cmake')} -E copy_if_different ../a copy; touch o"
    tree.manifest(f"{CC}build a.o: cc ../a.c\nbuild o: sh ../a\n  cmd = {copy}\n")
    assert tree.ours().findings == [(OUTPUT, "o", "copy"), (ORDER, "a.o", "copy")]


@pytest.mark.parametrize("flags", ["-g -gsplit-dwarf", "--coverage", "-save-temps=obj"])
def test_a_compilers_side_files_are_no_finding(tree, flags):
    tree.write({"a.c": "int main(void) { return 0; }"})
    tree.manifest(f"""{CC}
build a.o: cc ../a.c
  flags = {flags}
build tool: sh a.o
  cmd = gcc {flags.replace("-save-temps=obj", "")} a.o -o tool
build one: sh tool
  cmd = ./tool > one
build two: sh tool
  cmd = ./tool > two
""")
    tree.ours("--check")


def test_a_toolchain_in_the_project_is_no_input_and_a_script_beside_the_sources_is(tree):
    tree.write(
        {
            "sdk/bin/gcc": '#!/bin/sh\ncat ../sdk/lib/specs; exec /usr/bin/gcc "$@"',
            "sdk/lib/specs": "", "a.c": "", "gen": "#!/bin/sh\ntouch o",
        }
    )  # fmt: skip
    tree.run("chmod", "+x", "sdk/bin/gcc", "gen")
    edges = "build a.o: cc ../a.c\nbuild o: sh\n  cmd = ../gen\n"
    tree.manifest(CC.replace("= gcc -I", "= ../sdk/bin/gcc -I") + edges)
    assert tree.ours().findings == [(INPUT, "o", "../gen")]


def test_a_depfile_does_not_excuse_what_it_leaves_out(tree):
    tree.write({"a.c": '#include "a.h"\nasm(".incbin \\"../blob\\"");', "a.h": "", "blob": "x"})
    tree.manifest(f"{CC}build a.o: cc ../a.c\n")
    assert tree.ours().findings == [(INPUT, "a.o", "../blob")]


def test_odd_names_stay_text(tree):
    name = "a\n\x1b[2J\udcff"
    tree.write({name: "", "in": ""})
    tree.edges({"o: ../in": "cat ../a* > o"})
    done = tree.ours()
    assert done.findings == [(INPUT, "o", f"../{name}")]
    assert "\x1b" not in done.stderr
