"""What `spawnfs make` reports of one Makefile, and what it must not."""

import os
import time

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, OUTPUT

C_FILES = {"a.c": '#include "a.h"\n', "b.c": '#include "a.h"\n', "a.h": ""}


def confirm(tree, findings):
    """Plain Make leaves each output stale."""
    for kind, output, path in findings:
        if kind == INPUT:
            before = (tree.build / output).stat().st_mtime_ns
            later = time.time_ns() + 1
            os.utime(tree.build / path, ns=(later, later))
            assert tree.plain().returncode == 0
            assert (tree.build / output).stat().st_mtime_ns == before


def test_each_kind_at_its_line(either):
    either.sources("a secret deep")
    either.makefiles("""
        .PHONY: all
        all: gen stale raced leaves one two chained
        gen: ; touch gen
        stale: \\
          a

        # A comment.
        ifdef HOME_ON_MARS
        endif
            cat a secret > $@
        raced:
            cat gen > $@
        leaves:
            touch $@ stray
        one two:
            echo > scratch
            cp scratch $@; rm scratch
        a: deep
        chained: a ; cat a deep > $@
    """)
    done = either.ours("--check", code=1)
    assert list(zip(done.findings, done.places, strict=True)) == [
        ((CONFLICT, "one", "scratch"), "Makefile:15"),
        ((CONFLICT, "two", "scratch"), "Makefile:15"),
        ((INPUT, "chained", "deep"), "Makefile:19"), ((INPUT, "stale", "secret"), "Makefile:4"),
        ((OUTPUT, "leaves", "stray"), "Makefile:13"), ((ORDER, "raced", "gen"), "Makefile:11"),
    ]  # fmt: skip
    assert either.ours("--check", code=1).findings == done.findings
    confirm(either, done.findings)


def test_sound_makefiles_have_no_finding(either):
    either.sources("a b src/v list x.in y.y m.in")
    either.write({"with space": "", "version": "1"})
    either.makefiles("""
        VPATH = src
        AT_PARSING := $(shell cat version)
        .PHONY: all headers check FORCE
        .SECONDEXPANSION:
        all: transitive waits v.copy x.end user grouped y.use colons late extra spaced \\
          reads-forced args lib.a(m.o) out/made steady.use check lines
        first: a ; cp a first
        transitive: first ; cat first a > $@
        headers: first
        waits: a | headers ; test -f first && cp a $@
        %.copy: % ; cp $< $@
        %.mid: %.in ; cp $< $@
        %.end: %.mid ; cat $< x.in > $@
        stamp: a ; cp a side && touch $@
        side: stamp ;
        user: side ; cp side $@
        g1 g2 &: a ; cp a g1; cp a g2
        grouped: g2 ; cat g1 g2 > $@
        %.tab %.head: %.y ; cp $< $*.tab; cp $< $*.head
        y.use: y.head ; cat y.tab y.head > $@
        colons:: a ; cat a >> $@
        colons:: b ; cat b >> $@
        late: $$(firstword b a) ; cp b $@
        extra: .EXTRA_PREREQS = b
        extra: ; cp b $@
        spaced: with\\ space ; cp "$<" $@
        forced: FORCE ; cat list > $@
        reads-forced: forced ; cat list b > $@
        args: a ; $(file >$@.rsp,$^) xargs cat < $@.rsp > $@ $(shell cp a /dev/null)
        m.o: m.in ; cp $< $@
        out: ; mkdir $@
        out/made: a | out ; cp a $@
        steady: FORCE ; cmp -s list $@ || cp list $@
        steady.use: steady ; cp steady $@
        check: first ; cat first b > check.log
        lines: a
            rm -f $@
            cp a $@.tmp
            cat $@.tmp > $@
            rm $@.tmp
    """)
    for _ in range(2):
        done = either.ours("--check", "-j2", "ARFLAGS=rcU")
        assert "no findings in 2" in done.stderr


@pytest.mark.parametrize(
    "rule",
    [
        "steady: FORCE ; cmp -s list $@ || cp list $@",
        "F = steady\n$(F): ; echo a > $@\nifneq ($(file <$(F)),a)\n.PHONY: $(F)\nendif",
        "-include set\nsteady: ; echo X=a > set; touch $@\nifneq ($(X),a)\nsteady: FORCE\nendif",
    ],
)
def test_a_forced_file_that_stays_as_it_is_does_not_excuse_its_users(tree, rule):
    tree.sources("list secret")
    tree.makefiles(f"o: steady ; cat steady secret > $@\n{rule}\nFORCE:")
    assert tree.ours().findings == [(INPUT, "o", "secret")]
    confirm(tree, [(INPUT, "o", "secret")])


def test_what_a_recipe_reads_through_a_shell_function_counts(either):
    either.sources("version")
    either.makefiles("""
        all: other o
        o: ; echo $(shell touch begun; sleep 0.1; cat version) > $@ && rm begun
        other:
            until [ -e begun ]; do sleep 0.01; done
            touch $@
    """)
    assert either.ours("-j2").findings == [(INPUT, "o", "version")]


def test_a_pattern_rule_and_makes_own_are_one_cause_each(tree):
    tree.write({**C_FILES, "x.c": C_FILES["a.c"], "y.c": C_FILES["a.c"]})
    tree.makefiles("all: a.o b.o x.obj y.obj\nb.o: b.c\n%.obj: %.c\n    $(CC) -c $< -o $@")
    done = tree.ours()
    assert done.places == ["Makefile:1", "Makefile:2", "Makefile:3", "Makefile:3"]
    assert done.stderr.count("undeclared-input: 2 outputs") == 2
    assert all("-MMD" in each for each in done.advice)
    tree.plain("-B")
    assert list(tree.ours().unchecked) == ["a.o", "b.o", "x.obj", "y.obj"]


@pytest.mark.parametrize(
    ("flags", "include", "advice"),
    [
        ("", "-include a.d", None),
        ("", "-include $(wildcard *.d)", None),
        ("", "D = $(shell find . -name '*.d')\nifneq ($(D),)\ninclude $(D)\nendif", None),
        ("", "C := $(wildcard *.c)", "`-include` the depfile"),
        ("-MT other.o", "-include a.d", "-MT $@"),
    ],
)
def test_a_depfile_counts_only_if_make_heeds_it(tree, flags, include, advice):
    tree.write(C_FILES)
    tree.makefiles(f"a.o: a.c ; $(CC) -MMD {flags} -c a.c\n{include}")
    for done in (tree.ours(), tree.ours()):
        assert done.findings == [(INPUT, "a.o", "a.h")] * bool(advice)
        assert all(advice in each for each in done.advice)
    confirm(tree, done.findings)


@pytest.mark.parametrize(("name", "test"), [("first", "true"), ("depend", "test -e a.d")])
def test_a_makefile_that_gathers_its_depfiles_into_itself(tree, name, test):
    tree.write(C_FILES)
    tree.makefiles(f"""
        all: {name} ; $(MAKE) a.o
        {name}: ; if {test}; then cat Makefile $(wildcard *.d) > new; mv new Makefile; fi
        a.o: a.c ; $(CC) -MMD -c a.c
    """)
    assert tree.ours().findings == tree.ours().findings == []


def test_what_is_made_along_with_the_makefile_is_no_step(tree):
    tree.sources("plan")
    tree.makefiles("o: config.c ; cp config.c $@\nMakefile config.c: plan ; ./configure")
    tree.sources("config.c")
    assert tree.ours("--check").unchecked == {}


def test_a_depfile_from_an_earlier_build_hides_no_race(either):
    either.write({"a.c": '#include "gen.h"\n'})
    rules = "all: gen.h a.o\ngen.h: ; touch $@\n%.o: %.c ; $(CC) -MMD -c $<\n-include a.d\n"
    either.makefiles(rules)
    assert either.ours().findings == either.ours().findings == [(ORDER, "a.o", "gen.h")]
    either.edit("a.c", '#include "gen.h"\nint a;')
    assert either.ours().findings == [(ORDER, "a.o", "gen.h")]
    either.makefiles(f"{rules}a.o: gen.h")
    assert either.ours("--check").findings == []


def test_makefiles_that_make_remakes(either):
    either.write({**C_FILES, "a.c": '#include "a.h"\n#include "gen.h"\n', "setting": "X = 1"})
    either.makefiles("""
        a.o: a.c ; $(CC) -c a.c; cat setting
        a.d: a.c gen.h ; $(CC) -MM -MT 'a.o a.d' a.c > $@
        gen.h: ; touch $@
        config.mk: ; cp setting $@
        include a.d config.mk
    """)
    expected = [(INPUT, "a.o", "setting"), (INPUT, "config.mk", "setting")]
    assert either.as_under_make("-s").findings == expected
    (either.root / "config.mk").unlink()
    assert either.ours().findings == expected


@pytest.mark.parametrize(
    "order",
    [
        "all: gen user\n.NOTPARALLEL:", "all:: gen\nall:: user", "all: ; $(MAKE) -j1 gen user",
        "all: ; $(MAKE) gen user\nMAKEFLAGS += -j1",
    ],
)  # fmt: skip
def test_an_order_that_make_keeps_to_is_no_race(tree, order):
    tree.makefiles(f"{order}\ngen: ; touch $@\nuser: ; cp gen $@")
    assert tree.ours("-j2").findings == [(INPUT, "user", "gen")]


@pytest.mark.parametrize("order", ["all: gen .WAIT user", "all: gen user\n.NOTPARALLEL: all"])
def test_the_orders_of_make_4_4(newest, order):
    newest.makefiles(f"{order}\ngen: ; touch $@\nuser: inner ; touch $@\ninner: ; cp gen $@")
    assert newest.ours("-j2").findings == [(INPUT, "inner", "gen")]


def test_two_targets_of_one_plain_rule_race(tree):
    tree.makefiles("all: a b\na b: ; touch a b")
    done = tree.ours()
    assert (done.findings, done.unchecked) == ([(CONFLICT, "a", "b")], {})
    assert "&:" in done.advice[0]


@pytest.mark.parametrize("recipe", ["cat gen > o", "./gen o"])
def test_a_lost_race_is_named(either, recipe):
    either.makefiles(f"all: o gen\no: ; {recipe}\ngen: ; cp /bin/touch gen")
    assert either.as_under_make().findings == [(ORDER, "o", "gen")]


def test_a_directory_that_nothing_waits_for(tree):
    tree.makefiles("""
        all: dirs d/raced d/own
        dirs: ; mkdir -p d
        d/raced: ; touch $@
        d/own: ; mkdir -p $(@D) && touch $@
    """)
    assert tree.ours().findings == [(ORDER, "d/raced", "d")]


def test_a_listing_is_decided_by_a_replay(tree, views):
    tree.makefiles({"Makefile": "all: ; $(MAKE) -C sub", "sub/Makefile": """
        export END = txt
        all: a.txt list
        a.txt: ; touch $@
        list:
            -false
            ls *.$$END > $@ || :
    """})  # fmt: skip
    assert tree.ours().findings == [(ORDER, "sub/list", "sub/a.txt")]
    assert tree.ours("--prove").findings == [(ORDER, "sub/list", "sub/a.txt")]


def test_what_plain_make_built_is_unchecked_but_not_what_came_with_the_sources(tree):
    tree.sources("a tracked unpacked")
    tree.makefiles("o: tracked unpacked ; cat $^ > $@\ntracked unpacked: a ; cp a $@")
    for name, seconds in ("a", 1000), ("unpacked", 2000):
        os.utime(tree.root / name, (seconds, seconds))
    tree.run("sh", "-c", "git init -q && git add tracked")
    assert tree.ours("--check").unchecked == {}
    tree.edit("tracked", "new")
    tree.plain()
    done = tree.ours("--check", code=1)
    assert done.unchecked == {"o": "it last ran without spawnfs; build it again"}


def test_records_outlast_a_build_with_other_goals(tree):
    tree.sources("secret")
    tree.makefiles("o: ; cp secret $@\np: ; touch $@\nclean: ; rm o")
    tree.ours()
    assert tree.ours("--check", "p").findings == []
    assert tree.ours().findings == [(INPUT, "o", "secret")]
    assert tree.ours("--check", "clean").findings == []


def test_an_unused_prerequisite(tree):
    tree.sources("a idle")
    tree.makefiles("o: a idle Makefile | d ; cp $< $@\nd: ; mkdir d")
    assert tree.ours("--check", "--unused").findings == [("unused-input", "o", "idle")]
