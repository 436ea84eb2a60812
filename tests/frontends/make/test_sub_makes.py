"""Recursive builds: every way to start a sub-make, and the faults between two."""

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, program
from tests.support.narrow_hosts import denying
from tests.support.project import eventually

pytestmark = pytest.mark.user
CALLS = [
    "$(MAKE) -C {}", "cd {} && $(MAKE)", "make -C {}", "for d in {}; do (cd $$d; $(MAKE)); done",
    "env -i $(shell command -v make) -C {}", "nice $(MAKE) -C {}", "./call.sh {}",
    "python3 -c 'import subprocess as s; s.run([\"make\", \"-j2\", \"-C{}\"])'",
]  # fmt: skip
LIBRARY = "lib.a: a ; cat a secret > $@"
PROGRAM = "app: ../lib/lib.a ; cat $< > $@"


def two_directories(tree, top, app=PROGRAM):
    tree.sources("lib/a")
    tree.makefiles({"Makefile": top, "lib/Makefile": "lib.a: a ; cp a $@", "app/Makefile": app})


def test_each_way_to_call_make_is_followed(either):
    names = [f"d{n}" for n in range(len(CALLS))]
    rules = (f"{name}: ; {call.format(name)}" for name, call in zip(names, CALLS, strict=True))
    top = f".PHONY: {' '.join(names)}\nall: {' '.join(names)}\n" + "\n".join(rules)
    inner = "o: p ; cat p secret > $@\np: ; cat other > $@\nAT_PARSING := $(shell cat unread)"
    either.makefiles({"Makefile": top, "call.sh": '#!/bin/sh\nmake -C "$1"; exit'})
    either.makefiles({f"{name}/Makefile": inner for name in names})
    either.sources(" ".join(f"{d}/{name}" for d in names for name in ("secret", "other", "unread")))
    pairs = ("o", "secret"), ("p", "other")
    done = either.as_under_make()
    assert done.findings == [(INPUT, f"{d}/{o}", f"{d}/{p}") for d in names for o, p in pairs]
    assert done.unchecked == {}


@pytest.mark.parametrize("call", ["$(MAKE) -C $@", "sh -c 'exec nice $$0 -C $@' $(MAKE)"])
def test_a_race_between_two_sub_makes(tree, call):
    top = f".PHONY: lib app\nall: lib app\nlib app: ; {call}\n"
    two_directories(tree, top)
    done = tree.ours()
    assert (done.findings, done.places) == ([(ORDER, "app/app", "lib/lib.a")], ["app/Makefile:1"])
    tree.makefiles(f"{top}app: lib")
    assert tree.ours("--check").findings == []


@pytest.mark.parametrize(
    "top",
    ["all: ; for d in lib app; do $(MAKE) -C $$d; done", "all:\n    make -Clib\n    make -Capp"],
)
def test_sub_makes_in_turn_have_no_race_but_may_go_stale(tree, top):
    two_directories(tree, top, "app: ; cat ../lib/lib.a > $@")
    assert tree.ours("-j2").findings == [(INPUT, "app/app", "lib/lib.a")]


def test_two_sub_makes_that_build_the_same_file(tree):
    top = ".PHONY: a b lib\nall: a b\na b lib: ; $(MAKE) -C lib\n"
    two_directories(tree, top)
    assert tree.ours().findings == tree.ours().findings == [(CONFLICT, "lib/lib.a", "lib/lib.a")]
    tree.makefiles(f"{top}a b: lib")
    assert tree.ours("--check").findings == []


def test_a_sub_make_that_does_not_always_run(tree):
    tree.sources("lib/a lib/secret")
    top = "app: lib/lib.a ; cp $< $@\nlib/lib.a: {} ; $(MAKE) -C lib\nFORCE:"
    tree.makefiles({"Makefile": top.format(""), "lib/Makefile": LIBRARY})
    expected = [(INPUT, "lib/lib.a", name) for name in ("lib/a", "lib/secret", "lib/secret")]
    for done in (tree.ours(), tree.ours()):
        assert done.findings == expected
        assert sorted(done.places) == ["Makefile:2", "Makefile:2", "lib/Makefile:1"]
    tree.makefiles(top.format("FORCE"))
    assert tree.ours().places == ["lib/Makefile:1"]


def test_the_rest_of_a_line_that_calls_make_is_heard(either):
    either.sources("one two")
    either.makefiles("""
        o: ; $(MAKE) p && cat p one > $@ && read x < two; trap '' TERM; (sleep 9 & kill -9 $$!)
        p: ; touch $@
    """)
    assert either.as_under_make().findings == [(INPUT, "o", "one"), (INPUT, "o", "two")]


def test_a_make_that_cannot_be_followed_is_unchecked(tree):
    tree.makefiles(f"all: ; {program('strace')} -fo/dev/null $(MAKE) o\no: ; touch $@")
    done = tree.ours("--check", code=1)
    assert "cannot follow" in done.unchecked["all"]
    assert tree.read("o") == ""


@pytest.mark.root
def test_with_no_listener_each_recipe_is_replayed(tree, views):
    tree.prefix = denying("seccomp")
    tree.sources("lib/a lib/secret")
    tree.makefiles({"Makefile": "all: ; cd lib && $(MAKE)", "lib/Makefile": LIBRARY})
    done = tree.ours()
    assert (done.findings, done.unchecked) == ([(INPUT, "lib/lib.a", "lib/secret")], {})
    assert "Make runs unwatched" in done.stderr


def test_a_build_of_one_directory_shares_the_records_of_the_whole(tree):
    tree.sources("secret")
    tree.makefiles({"Makefile": "all: ; $(MAKE) -C d", "d/Makefile": "o: ; cat ../secret > $@"})
    part = tree.ours("-C", "d")
    assert part.findings == tree.ours().findings == [(INPUT, "d/o", "secret")]


def test_a_make_in_the_background_outlives_the_build(tree):
    tree.makefiles("""
        all: ; $(MAKE) o > log 2>&1 & until [ -e started ]; do sleep 0.01; done
        o:
            touch started; until [ -e go ]; do sleep 0.01; done
            touch $@
    """)
    done = tree.ours()
    (tree.root / "go").touch()
    eventually((tree.root / "o").exists)
    assert "cannot follow" in done.unchecked["all"]


def test_a_baseline_serves_a_checkout_with_another_name(tree):
    tree.sources("secret")
    recipe = "o: ; cat ../secret > $@; mkdir -p x; cd x; test -e ../../secret"
    tree.makefiles({"Makefile": "all: ; $(MAKE) -C d # as in ../nowhere", "d/Makefile": recipe})
    tree.ours("--write_baseline", tree.root / "known")
    assert tree.read("known").endswith('undeclared-input "d/o" "secret"\n')
    tree.build = tree.root.rename(tree.root.with_name("other"))
    tree.root.mkdir()
    done = tree.ours("-B", "--check", "--baseline", tree.build / "known")
    assert "1 known from the baseline" in done.stderr
