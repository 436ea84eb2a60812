"""`spawnfs ninja` does what `ninja` does, and either can go on from the other."""

import os
import pty
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from tests.project import eventually, processes_of, snapshot

GRAPH = """
ninja_required_version = 1.11
pool one
  depth = 1
rule cc
  command = gcc -MD -MF $out.d -c $in -o $out
  description = $out
  depfile = $out.d
  deps = gcc
rule pack
  command = xargs cat < $out.rsp > $out
  description = $out
  rspfile = $out.rsp
  rspfile_content = $in
  pool = one
build gen.h: sh ../setting
  cmd = head -1 ../setting > new; cmp -s new gen.h && rm new || mv new gen.h
  restat = 1
build headers: phony gen.h
include objects.ninja
subninja sub.ninja
build check: sh pack
  cmd = test -s pack && touch check
build pack: pack a.o b$ c.o |@ check
build modules.dd: sh
  cmd = printf 'ninja_dyndep_version = 1\\nbuild user: dyndep | m.mod\\nbuild $
      maker | m.mod: dyndep\\n' > modules.dd
build user: sh || modules.dd
  cmd = cat m.mod > user
  dyndep = modules.dd
build maker: sh ../module || modules.dd
  cmd = cp ../module m.mod; touch maker
  dyndep = modules.dd
"""


def built(tree):
    return {path: each for path, each in snapshot(tree.build).items() if ".ninja_" not in path}


@pytest.mark.user
def test_each_goes_on_from_the_other(either):
    either.manifest(GRAPH)
    either.write(
        {
            "setting": "#define N 1\n", "module": "1", "a.h": "", "b c.c": "int b;",
            "a.c": '#include "a.h"\n#include "build/gen.h"\nint a = N;',
            "build/objects.ninja": "build a.o: cc ../a.c || headers\n",
            "build/sub.ninja": "build b$ c.o: cc ../b$ c.c\n",
        }
    )  # fmt: skip
    first = either.ours("--check")
    assert len(first.ran) == 8
    assert either.plain() == []
    ours = built(either)
    either.plain("-t", "clean")
    assert either.plain() == first.ran
    assert built(either) == ours
    assert either.ours().ran == []

    either.edit("setting", "#define N 1\nthe same header")
    assert either.ours("--check").ran == ["gen.h"]
    either.edit("a.h", "int h;")
    either.edit("module", "2")
    assert either.ours("--check").ran == ["a.o", "check", "maker", "pack", "user"]
    assert (either.plain(), either.read("user")) == ([], "2")
    either.edit("a.h", "")
    assert either.plain() == ["a.o", "check", "pack"]


def test_a_regenerated_manifest_is_read_again(either):
    rule = "rule configure\n  command = cp ../plan build.ninja\n  generator = 1\n"
    either.manifest(f"{rule}build build.ninja: configure ../plan\n")
    plan = either.read("build.ninja") + "build o: sh {}\n  cmd = cat ../a > o\n"
    either.edit("plan", plan.format(""))
    either.write({"a": ""})
    assert either.ours().findings == [("undeclared-input", "o", "../a")]
    either.edit("plan", plan.format("../a"))
    either.edit("a", "new")
    assert (either.ours("--check").findings, either.read("o")) == ([], "new")


@pytest.mark.user
def test_a_command_finds_what_it_would_under_ninja(tree):
    tree.write({"d/z": "", "d/a": "", "d/m/n": "", "tool": ""})
    os.chmod(tree.root / "tool", 0o750)
    os.chmod(tree.root / "d/m", 0o700)
    os.utime(tree.root / "d/m", (1, 1))
    tree.env.update(ODD="a\nb 'c'", LC_ALL="", LC_CTYPE="", LANG="C")
    script = "env | sort; umask; pwd; cat; echo 1; echo 2 >&2; echo 3; "
    script += "sh -c 'kill -PIPE $$$$'; echo $$?"  # Python ignores that signal.
    tree.edges(
        {
            "seen:": f"({script}) > seen 2>&1; echo out; echo err >&2; echo out",
            "copy: ../tool": "cp ../tool copy; echo more >> copy; ln -sf $$PWD/copy link",
            "d.tar:": "tar cf d.tar -C .. d",
            "dir:": "mkdir dir",
            "dir/f: dir": "touch dir/f",
        }
    )
    results, env = [], {**os.environ, **tree.env, "SPAWNFS_HOME": str(tree.project.home)}
    for is_ours in (False, True):
        if is_ours:
            said = tree.ours("-j1", umask=0o027).stdout
        else:
            said = tree.run(tree.ninja, "-C", tree.build, "-j1", env=env, umask=0o027).stdout
        modes = {name: (tree.build / name).lstat().st_mode for name in built(tree)}
        results.append((built(tree), modes, said))
        shutil.rmtree(tree.build / "dir")
        tree.plain("-t", "clean")
        (tree.build / "link").unlink()
    assert results[1] == results[0]


@pytest.mark.user
def test_changes_to_a_tree_in_the_build_directory_land(tree):
    tree.write(
        {"a": "1", "build/t/old": "", "build/t/sub/old": "", "build/gone": "", "build/f": ""}
    )
    script = "chmod -R u+w t; rm -rf t gone f; "
    script += "mkdir -p t/new f; cp ../a t/new/a; chmod 555 t/new; touch stamp"
    tree.edges({"stamp: ../a": script, "out: ../a": "mkdir -p out; cp ../a out; touch out"})
    tree.ours()
    assert sorted(built(tree)) == [
        "build.ninja",
        "f",
        "out",
        "out/a",
        "stamp",
        "t",
        "t/new",
        "t/new/a",
    ]
    assert stat.S_IMODE((tree.build / "t/new").stat().st_mode) == 0o555
    tree.edit("a", "2")
    assert {output for _, output, _ in tree.ours().findings} == {"stamp"}
    assert tree.read("t/new/a") == "2"
    assert (tree.read("out/a"), tree.plain("out")) == ("2", [])


@pytest.mark.parametrize("where", ["build", "."])
def test_no_source_is_harmed_yet_litter_stays_fresh(tree, where):
    tree.build = tree.root / where
    tree.write({"a": "1", "notes": "mine", "d/gone": "mine"})
    r = tree.root
    script = f"cp {r}/a {r}/litter; echo x >> {r}/a; echo x > {r}/notes; rm -r {r}/d; touch o"
    tree.edges({f"o: {r}/a": script})
    for text in "12":
        tree.edit("a", text)
        done = tree.ours()
        assert [(r / name).read_text() for name in ("a", "litter", "notes", "d/gone")] == [
            text,
            text,
            "mine",
            "mine",
        ]
        assert {os.path.basename(path) for _, _, path in done.findings} == {"a", "litter", "notes"}
        assert done.stdout.count("stays as it was") == 3


def test_litter_that_plain_ninja_left_is_replaced(tree):
    tree.write({"a": "1"})
    tree.edges({"o: ../a": "cp ../a ../litter; touch o"})
    tree.plain()
    tree.edit("a", "2")
    tree.ours()
    assert tree.read("../litter") == "2"


def test_the_host_is_readable_and_not_writable(tree):
    with tempfile.TemporaryDirectory() as host:
        with open(f"{host}/tool", "w") as file:
            file.write("data")
        tree.edges({"o:": f"cat {host}/tool > o; mktemp", "bad:": f"touch {host}/new bad"})
        done = tree.ours("-k0", code=1)
        assert (done.findings, tree.read("o"), os.listdir(host)) == ([], "data", ["tool"])
        assert "--sandbox_writable_path" in done.stdout
        (tree.build / "bad").unlink()
        tree.ours("--sandbox_writable_path", host)
        assert os.path.exists(f"{host}/new")


def test_the_console_and_chores(tree):
    tree.write({"secret": ""})
    installed = tree.root.with_name("prefix")
    tree.manifest(f"""
        build asks: sh
          cmd = cat ../secret; test -t 0 && test -t 1 && read line && echo $$line > asks
          pool = console
        build other: sh
          cmd = touch other
        build install.util: sh asks
          cmd = cp asks {installed}
          pool = console
        build clean: sh
          cmd = rm -f ask* other
        """)
    ours, theirs = pty.openpty()
    os.write(ours, b"typed\n")
    arguments = ("ninja", "-C", "build", "install.util", "other")
    env = {**tree.env, "TERM": "xterm"}
    with tree.project.start(*arguments, stdin=theirs, stdout=theirs, env=env) as process:
        said = process.stderr.read()
    os.close(theirs)
    assert b"\r> other\x1b[K" in os.read(ours, 4096)
    os.close(ours)
    assert (process.returncode, installed.read_text()) == (0, "typed\n")
    assert "asks reads secret" in said
    assert "not sandboxed, and so not checked: install.util" in said
    assert tree.ours("clean").findings == []
    assert sorted(built(tree)) == ["build.ninja"]


def test_a_failure_is_ninjas_and_ninja_can_finish(either):
    either.write({"ok": "false"})
    either.edges(
        {"a:": "touch a", "b: ../ok": "echo half > b; sh ../ok || exit 3", "c:": "touch c"}
    )
    code = 1 if either.run(either.ninja, "--version").stdout < "1.13" else 3
    assert "FAILED: " in either.ours("-j1", "-k", "0", code=code).stdout
    either.edit("ok", "true")
    assert either.plain() == ["b"]


@pytest.mark.parametrize("how", ["ctrl-c", "terminate", "kill"])
def test_after_an_interruption_nothing_runs_and_ninja_can_finish(tree, how):
    marker = f"{tree.root}/running"
    tree.edges({"a:": "touch a", "b: a": f'echo half > b; sh -c "$$WAIT" {marker}; echo whole > b'})
    env = {**tree.env, "WAIT": "sleep 100; :"}
    with tree.project.start("ninja", "-C", "build", env=env, start_new_session=True) as process:
        eventually(lambda: processes_of(marker, word=env["WAIT"]))
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            getattr(process, how)()
        out, err = process.communicate()
    assert process.returncode != 0
    assert ("build stopped" if how == "kill" else "interrupted by user") in out
    assert "Traceback" not in err
    assert processes_of(tree.root, patience=5) == []
    assert (tree.plain(), tree.read("b")) == (["b"], "whole\n")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (None, [], "loading 'build.ninja': No such file"),
        (None, ["-C", "nowhere"], "chdir to 'nowhere'"),
        ("build o sh\n", [], "build.ninja:4: expected ':'"),
        ("build o: sh\n", ["p"], "unknown target 'p'"),
        ("build o: sh gone\n", [], "'gone', needed by 'o', missing"),
        ("build o: sh\n", ["-j", "many"], "invalid -j parameter"),
    ],
)
def test_bad_input_gets_ninjas_own_message(tree, text, arguments, message):
    tree.build.mkdir()
    if text:
        tree.manifest(text)
    assert message in tree.ours(*arguments, code=1).stderr


def test_tools_and_dry_runs_are_ninjas_own(tree):
    tree.edges({"o:": "touch o"})
    run = tree.project.cli
    assert run("ninja", "-C", "build", "-t", "commands", "-s", "o").stdout == "touch o\n"
    assert "> o" in run("ninja", "-nCbuild", env=tree.env).stdout
    assert not (tree.build / "o").exists()
    assert "nothing to check" in run("ninja", "-n", "--check").stderr
    assert "ninja is not on PATH" in run("ninja", env={"PATH": str(tree.root)}).stderr


def test_with_nothing_to_do_the_manifest_is_read_by_ninja_alone(alone, tree):
    tree.edges({"o:": "touch o"})
    tree.plain()
    trace = tree.root / "trace"
    prefix = ["strace", "-fo", trace, "-e", "trace=openat", "--seccomp-bpf"]
    done = alone.cli("ninja", "-C", "build", "--check", prefix=list(map(str, prefix)), env=tree.env)
    assert (done.returncode, trace.read_text().count("build.ninja")) == (0, 1)
    assert "no command ran, so none was checked" in done.stderr
    assert alone.status() is None


def test_commands_that_share_an_undeclared_log_lose_no_line(tree):
    tree.edges({f"o{n}:": f"echo {n} >> log; sleep 0.05; touch o{n}" for n in range(6)})
    assert len(tree.ours("-j3").findings) == 6
    assert sorted(tree.read("log").split()) == list("012345")


def test_a_wrapper_script_a_home_in_the_project_and_a_fixed_name_in_tmp(alone, tree):
    tree.project, tree.build = alone, tree.root.parent
    tree.write({"bin/ninja": f'#!/bin/sh\nexec {tree.ninja} "$@"\n', "secret": ""})
    (tree.root / "bin/ninja").chmod(0o755)
    with tempfile.NamedTemporaryFile(dir="/tmp") as earlier:
        tree.edges({"o:": f"cat execroot/secret > {earlier.name} && cp {earlier.name} o"})
        done = tree.ours(env={"PATH": f"{tree.root}/bin:/usr/bin:/bin"})
    assert done.findings == [("undeclared-input", "o", "execroot/secret")]


def test_sources_and_a_build_directory_with_nothing_in_common(tree):
    tree.write({"src/a": "1", "secret": "2", "b": ""})
    with tempfile.TemporaryDirectory(dir="/var/tmp") as far:
        tree.build, r = Path(far), tree.root
        tree.edges({f"o: {r}/src/a {r}/b": f"cat {r}/src/a {r}/secret > o", "p: o": "cp o p"})
        ((kind, _, path),) = tree.ours().findings
        assert (kind, (tree.build / path).resolve()) == ("undeclared-input", r / "secret")
        assert (tree.read("p"), tree.plain()) == ("12", [])
