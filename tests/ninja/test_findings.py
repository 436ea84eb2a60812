"""The three kinds of finding, and the builds that must give none."""

import pytest

INPUT, ORDER, OUTPUT = "undeclared-input", "unordered-input", "undeclared-output"
COMPILE = "gcc -I. -I../system -MD -MF $out.d -c $in -o $out"
CC = f"rule cc\n  command = {COMPILE}\n  description = $out\n  depfile = $out.d\n  deps = gcc\n"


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


def test_what_is_in_order_is_no_finding(tree):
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
  cmd = ls -lR .. >/dev/null; test -f ../spare; test -e a.o; rm -f linked; stat ../v > looks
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


def test_asking_whether_a_file_exists_is_no_read(tree):
    tree.write({"a": "", "b": ""})
    tree.edges({"o: ../a": "test -f ../b && stat ../b && find .. -size 0 > o"})
    assert tree.ours("--check").findings == []


def test_an_order_only_input_that_is_read_is_undeclared(tree):
    tree.edges({"gen:": "touch gen", "o: || gen": "cat gen > o"})
    assert tree.ours().findings == [(INPUT, "o", "gen")]


def test_an_edge_sees_only_the_outputs_that_it_waits_for(tree):
    tree.write({"build/configured": ""})
    tree.edges(
        {
            "other sub/other:": "touch other sub/other", "far:": "touch far",
            "near: || far": "touch near",
            "list: near": "find . -type f ! -name '.*' ! -name list | sort > list",
        }
    )  # fmt: skip
    tree.plain("other")
    tree.ours("list")
    assert tree.read("list").split() == [
        "./build.ninja",
        "./configured",
        "./far",
        "./near",
    ]


def test_an_edge_that_comes_too_early_is_tried_again(either):
    either.write({"a.c": '#include "one.h"\n#include "sub/two.h"', "use.py": "import made"})
    either.manifest(
        CC
        + """
build a.o: cc ../a.c
build imports: sh ../use.py
  cmd = PYTHONPATH=. /usr/bin/python3 ../use.py > imports
build gate: sh
  cmd = touch gate
build one.h: sh || gate
  cmd = touch one.h
build sub/two.h: sh || one.h
  cmd = touch sub/two.h
build made.py: sh || sub/two.h
  cmd = echo 'print(1)' > made.py
"""
    )
    pairs = [("a.o", "one.h"), ("a.o", "sub/two.h"), ("imports", "made.py")]
    assert either.ours("-j1").findings == [(ORDER, *pair) for pair in pairs]
    assert (either.read("imports"), either.plain()) == ("1\n", [])


def test_an_edge_waits_for_a_maker_that_is_running(tree):
    tree.edges({"gen:": "sleep 0.5; echo g > gen", "o:": "sleep 0.1; cat gen > o"})
    done = tree.ours("-j2")
    assert (done.findings, tree.read("o")) == ([(ORDER, "o", "gen")], "g\n")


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
def test_a_pattern_that_matches_other_edges_outputs(tree, is_built):
    tree.write({"build/1.txt": "1"})
    tree.edges(
        {"all: 1.txt": "cat *.txt > all", "2.txt:": "printf 2 > 2.txt", "3.txt: all": "touch 3.txt"}
    )
    if is_built:
        tree.plain("2.txt")
    assert tree.ours("-j1", "all", "2.txt", "3.txt").findings == [(ORDER, "all", "2.txt")]
    assert tree.read("all") == ("12" if is_built else "1")


def test_no_output_stays_made_from_a_stale_unordered_input(tree):
    tree.write({"a": "1"})
    tree.edges({"o: ../a": "cat gen > o", "gen: ../a": "cat ../a > gen"})
    tree.plain("gen")
    tree.edit("a", "2")
    assert tree.ours("-j1").findings == [(ORDER, "o", "gen")]
    assert (tree.read("o"), tree.plain()) == ("2", [])


def test_a_second_run_hides_no_failure_and_a_failure_is_no_finding(tree):
    tree.write({"a": "", "b": ""})
    script = "cat ../b; echo said; touch litter; ls | grep -q other"
    tree.edges({"other:": "touch other", "o: ../a": script})
    tree.plain("other")
    done = tree.ours(code=1)
    assert (done.findings, done.stdout.count("said\n")) == ([], 1)


def test_a_compiled_module_stands_for_its_source(tree):
    tree.write({"main.py": "import helper", "helper.py": ""})
    tree.edges({"o: ../main.py": "/usr/bin/env -u PYTHONDONTWRITEBYTECODE python3 ../main.py > o"})
    for is_cached in (False, True):
        assert tree.ours().findings == [(INPUT, "o", "../helper.py")]
        assert (tree.root / "__pycache__").exists() == is_cached
        (tree.build / "o").unlink()
        tree.plain()
        (tree.build / "o").unlink()


def test_odd_names_stay_text(tree):
    name = "a\n\x1b[2J\udcff"
    tree.write({name: "", "in": ""})
    tree.edges({"o: ../in": "cat ../a* > o"})
    done = tree.ours()
    assert done.findings == [(INPUT, "o", f"../{name}")]
    assert "\x1b" not in done.stderr
