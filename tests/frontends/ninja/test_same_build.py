"""`spawnfs ninja` does what `ninja` does, and either can go on from the other."""

import os
import pty
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, NEWEST, OUTPUT, program
from tests.support.narrow_hosts import CONTAINER, NO_FUSE, denying
from tests.support.project import snapshot

HOSTS = {"usual": [], "no FUSE": NO_FUSE, "no namespaces": denying("namespaces"), "both": CONTAINER}
GRAPH = """
ninja_required_version = 1.11
pool one
  depth = 1
rule cc
  command = gcc -I. -MD -MF $out.d -c $in -o $out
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


def as_under_ninja(tree, *arguments, **how):
    """Builds twice from the same start. Returns our run, once it is shown to equal Ninja's."""

    def state():
        return tree.contents(), {p: (tree.root / p).lstat().st_mode for p in snapshot(tree.root)}

    start = shutil.copytree(tree.root, tree.root.with_name("start"), symlinks=True)
    env = {**os.environ, **tree.env, "SPAWNFS_HOME": str(tree.project.home)}
    plain = tree.run(*tree.prefix, tree.ninja, "-C", tree.build, *arguments, env=env, **how)
    theirs = state()
    shutil.rmtree(tree.root)
    start.rename(tree.root)
    done = tree.ours(*arguments, **how)
    assert (state(), done.stdout) == (theirs, plain.stdout)
    return done


@pytest.mark.user
def test_each_goes_on_from_the_other(either, views):
    either.manifest(GRAPH)
    either.write(
        {
            "setting": "#define N 1\n", "module": "1", "a.h": "", "b c.c": "int b;",
            "a.c": '#include "a.h"\n#include "gen.h"\nint a = N;',
            "build/objects.ninja": "build a.o: cc ../a.c || headers\n",
            "build/sub.ninja": "build b$ c.o: cc ../b$ c.c\n",
        }
    )  # fmt: skip
    first = either.ours("--check")
    assert len(first.ran) == 8
    assert either.plain() == []
    ours = either.contents()
    either.plain("-t", "clean")
    assert either.plain() == first.ran
    assert either.contents() == ours
    assert either.ours().ran == []
    assert either.ours("--prove", "--check").ran == []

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
    assert either.ours().findings == [(INPUT, "o", "../a")]
    either.edit("plan", plan.format("../a"))
    either.edit("a", "new")
    assert (either.ours("--check").findings, either.read("o")) == ([], "new")


@pytest.mark.user
@pytest.mark.parametrize("host", HOSTS)
def test_a_command_finds_what_it_would_under_ninja(tree, host):
    tree.prefix = HOSTS[host]
    tree.write({"tool": ""})
    os.chmod(tree.root / "tool", 0o750)
    tree.env.update(ODD="a\nb 'c'", LC_ALL="", LC_CTYPE="", LANG="C")
    script = "env | sort; umask; pwd; cat; ulimit -a; ls /proc/self/fd; echo $$0; id; "
    script += "grep -E '^Sig(Blk|Ign)' /proc/self/status; echo 1; echo 2 >&2; "
    script += "test $$$$ = $$(cut -d' ' -f5 /proc/self/stat); echo $$?"  # It leads its group.
    tree.edges(
        {
            "seen:": f"({script}) > seen 2>&1; echo out; echo err >&2; echo out",
            "copy: ../tool": "cp ../tool copy; echo more >> copy; ln -sf $$PWD/copy link",
            "dir:": "mkdir dir",
            "dir/f: dir": "touch dir/f",
        }
    )
    assert as_under_ninja(tree, "-j1", umask=0o027).findings == [(OUTPUT, "copy", "link")]


@pytest.mark.user
@pytest.mark.parametrize("host", HOSTS)
def test_every_write_is_made_once(tree, host):
    tree.prefix = HOSTS[host]
    tree.write({"a": "1", "notes": "mine", "d/gone": "", "m.py": "", "build/t/sub/old": ""})
    git = "git -C .. -c user.name=test -c user.email=test@example.org"
    tree.env.update(GIT_AUTHOR_DATE="2000-01-01T00:00Z", GIT_COMMITTER_DATE="2000-01-01T00:00Z")
    tree.edges(
        {
            "edits: ../a": "echo x >> ../notes; rm -r ../d; cp ../a ../litter; touch edits",
            "tree: edits": "mv t u; rm -r u/sub; ln ../a u/a; touch tree",
            "late: tree": "(sleep 0.1; echo late > late) &",
            "tags: late": f"{git} init -q; {git} commit -qm m --allow-empty; {git} tag v1; "
            "rm ../.git/index; touch tags",
            "pyc: tags": "python3 -m compileall -q --invalidation-mode checked-hash ../m.py",
        }
    )
    as_under_ninja(tree)
    assert (tree.read("../notes"), tree.read("late")) == ("minex\n", "late\n")
    assert (tree.root / ".git/refs/tags/v1").exists() and (tree.root / "__pycache__").exists()


def test_a_command_writes_anywhere_and_shares_tmp(tree, host):
    with tempfile.NamedTemporaryFile("w+", dir="/tmp") as shared:
        tree.edges({"o:": f"cat {host}/file >> {shared.name}; touch {host}/new o"})
        assert tree.ours("--check").findings == []
        assert (shared.read(), (host / "new").exists()) == ("host", True)


def test_parallel_updates_under_a_lock_are_all_kept(tree):
    tree.write({"build/count": "0"})
    add = "flock lock sh -c 'n=$$(cat count); sleep 0.02; echo $$((n + 1)) > count'"
    tree.edges({f"o{n}:": f"{add}; touch o{n}" for n in range(8)})
    kinds = {kind for kind, *_ in tree.ours("-j4").findings}
    assert (tree.read("count"), kinds) == ("8\n", {OUTPUT})


def test_commands_that_share_an_undeclared_log_lose_no_line(tree):
    tree.edges({f"o{n}:": f"echo {n} >> log; sleep 0.05; touch o{n}" for n in range(6)})
    assert tree.ours("-j3").findings == [(CONFLICT, f"o{n}", "log") for n in range(6)]
    assert sorted(tree.read("log").split()) == list("012345")


def test_a_jobservers_descriptors_reach_a_command(tree):
    tree.edges({"o:": "printf '%s' \"$$MAKEFLAGS\" > o; bash -c 'head -c1 <&$$R >&$$W'"})
    read, write = os.pipe()
    os.write(write, b"+")
    flags = f"-j2 --jobserver-auth={read},{write}"
    tree.ours(env={"MAKEFLAGS": flags, "R": str(read), "W": str(write)}, pass_fds=[read, write])
    os.close(write)
    with open(read) as tokens:
        assert (tokens.read(), tree.read("o")) == ("+", flags)


def test_a_busy_shell_loses_no_test_of_a_file(tree):
    """Each job that ends sends a signal, which could fail a call that the listener holds up."""
    tree.write({"a": "x"})
    loop = "for i in $$(seq 400); do true & [ -f ../a ] && : < ../a || exit 1; done; wait"
    tree.edges({f"{sh}: ../a": f"{sh} -c '{loop}' && touch {sh}" for sh in ("dash", "bash")})
    assert tree.ours("--check").ran == ["bash", "dash"]


def test_tracers_and_sanitizers_work_in_a_command(tree):
    tree.write({"a.c": "int main(void) { return 0; }"})
    tree.edges(
        {
            "a: ../a.c": "gcc -fsanitize=address ../a.c -o a && setarch -R ./a",
            "trace: ../a.c": f"{program('strace')} -o trace -e openat cat ../a.c",
        }
    )
    tree.ours("--check")
    assert "a.c" in tree.read("trace")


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
    assert "not watched, and so not checked: build/install.util" in said
    assert tree.ours("clean").findings == []
    assert sorted(os.listdir(tree.build)) == [".ninja_log", "build.ninja"]


def test_a_failure_is_ninjas_and_ninja_can_finish(either):
    either.write({"ok": "false"})
    either.edges(
        {"a:": "touch a", "b: ../ok": "echo half > b; sh ../ok || exit 3", "c:": "touch c"}
    )
    code = 1 if either.run(either.ninja, "--version").stdout < "1.13" else 3
    assert "FAILED: " in either.ours("-j1", "-k", "0", code=code).stdout
    either.edit("ok", "true")
    assert either.plain() == ["b"]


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
    tree.project = alone
    tree.ours()
    trace = tree.root.with_name("trace")
    tree.prefix = ["strace", "-o", str(trace), "-e", "trace=openat"]  # Not Ninja's, with no -f.
    assert "no findings in 1 command" in tree.ours("--check").stderr
    assert "build.ninja" not in trace.read_text()
    assert alone.status() is None


@pytest.mark.parametrize("generator", ["cmake", "meson"])
def test_the_ninja_that_was_configured_builds(tree, generator):
    if not NEWEST.exists():
        pytest.skip("needs the `ninja` package from PyPI")
    cmake = "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\nadd_custom_target(t ALL true)"
    meson = "project('p')\ncustom_target(output: 'o', command: 'true', capture: true)"
    tree.write({"CMakeLists.txt": cmake, "meson.build": meson})
    if generator == "cmake":
        tree.run(program("cmake"), "-GNinja", "-Bbuild", f"-DCMAKE_MAKE_PROGRAM={NEWEST}")
    else:
        tree.run("env", f"NINJA={NEWEST}", program("meson"), "setup", "build")
    version = tree.project.cli("ninja", "-C", "build", "--version", env=tree.env).stdout
    assert version == tree.run(NEWEST, "--version").stdout


STATIC_NINJA = """
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
extern char **environ;
int main(int count, char **words) {
    char *argv[] = {"/bin/sh", "-c", "cat ../secret > o", 0};
    int pid, status;
    return chdir(words[2]) || posix_spawn(&pid, argv[0], 0, 0, argv, environ) || wait(&status) < 0;
}
"""


def test_a_static_program_is_followed_as_well(tree):
    tree.write({"secret": "s", "ninja.c": STATIC_NINJA, "bin/.keep": ""})
    tree.edges({"o:": "cat ../secret > o"})
    tree.plain()  # For the log, which the stand-in does not write.
    tree.run("gcc", "-static", "ninja.c", "-o", "bin/ninja")
    done = tree.ours(env={"PATH": f"{tree.root}/bin:/usr/bin:/bin"})
    assert done.findings == [(INPUT, "o", "../secret")]


@pytest.mark.parametrize("calls", ["Ninja", "a shell", "spawnfs"])
def test_a_wrapper_script_and_a_home_in_the_project(alone, tree, calls):
    tree.project, tree.build = alone, tree.root.parent
    inner = {
        "Ninja": f'{tree.ninja} "$@"',
        "a shell": f'/bin/sh -c "{tree.ninja} $*"',
        "spawnfs": f'{sys.executable} -m spawnfs ninja "$@"',
    }[calls]
    tree.write({"bin/ninja": f"#!/bin/sh\nexport SET=1\nexec {inner}\n", "secret": ""})
    (tree.root / "bin/ninja").chmod(0o755)
    tree.edges({"o:": "cat execroot/secret; env | grep -E '^(SET|SPAWNFS_T)' > o"})
    done = tree.ours(env={"PATH": f"{tree.root}/bin:/usr/bin:/bin"})
    assert (done.findings, tree.read("o")) == ([(INPUT, "o", "execroot/secret")], "SET=1\n")


def test_inside_its_own_build_it_steps_aside(tree):
    inner = "rule sh\n  command = cat ../../secret > $out\nbuild o: sh\n"
    tree.write({"a": "", "secret": "s", "build/inner/build.ninja": inner})
    tree.edges({"inner/o: ../a inner/build.ninja": f"{sys.executable} -m spawnfs ninja -C inner"})
    done = tree.ours()
    assert (done.findings, tree.read("inner/o")) == ([(INPUT, "inner/o", "../secret")], "s")
    assert "spawnfs:" not in done.stdout


def test_sources_and_a_build_directory_with_nothing_in_common(tree):
    tree.write({"src/a": "1", "secret": "2", "b": ""})
    with tempfile.TemporaryDirectory(dir="/var/tmp") as far:
        tree.build, r = Path(far), tree.root
        tree.edges({f"o: {r}/src/a {r}/b": f"cat {r}/src/a {r}/secret > o", "p: o": "cp o p"})
        ((kind, _, path),) = tree.ours().findings
        assert (kind, (tree.build / path).resolve()) == (INPUT, r / "secret")
        assert (tree.read("p"), tree.plain()) == ("12", [])
