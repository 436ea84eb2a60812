"""`spawnfs make` does what `make` does."""

import os
import shutil
import signal

import pytest

from spawnfs.frontends.make.request import options_in
from tests.frontends.ninja.conftest import INPUT, program
from tests.support.project import CONNECT, eventually, processes_of

pytestmark = pytest.mark.user


def test_a_recipe_and_the_makefile_find_what_they_would_under_make(either):
    either.env.update(ODD="a\nb 'c'", LC_ALL="", LANG="C", LD_PRELOAD="libm.so.6")
    either.write({"no-line": "echo from a script with no first line\n"})
    (either.root / "no-line").chmod(0o755)
    either.makefiles("""
        define SEEN
        env | sort; umask; pwd; ulimit -a; ls /proc/self/fd; echo $$0; id; cat;
        grep -E '^Sig(Blk|Ign)' /proc/self/status; echo 1; echo 2 >&2
        endef
        $(info $(sort $(.VARIABLES)) $(MAKEFILE_LIST) $(MAKEFLAGS) $(MAKE) $(.LOADED))
        $(file >at-parsing,$(shell env | sort; echo once >> count))
        all: plain
            $(MAKE) plain
            cd . && $(MAKE) plain && $(strip $(SEEN))
            $(MAKE) -n dry
            $(MAKE) -q dry || echo out of date
        plain:
            $(strip $(SEEN))
            @echo $(words $(shell env)) $(MAKEFLAGS) $(MFLAGS) $(MAKELEVEL)
            -no-such-program x
            -./Makefile
            ./no-line
            -@exit 3
        dry: ; touch $@
    """)
    either.as_under_make("--warn-undefined-variables", "-r", "A=b c", umask=0o027)


def test_other_shells_and_one_shell(either):
    either.sources("secret")
    either.makefiles(f"""
        .ONESHELL:
        SHELL = {program("python3")}
        o:
            text = open("secret").read()
            open("$@", "w").write(text)
    """)
    assert either.as_under_make("-e", "-Otarget").findings == [(INPUT, "o", "secret")]


def test_sub_makes_share_the_jobserver(either):
    meets = "touch ../$@; until [ -e ../a -a -e ../b -a -e ../c ]; do sleep 0.01; done"
    either.makefiles(
        {
            "Makefile": ".PHONY: x y\nall: x y\nx: ; $(MAKE) -C d a b\ny: ; +./call.sh",
            "d/Makefile": f".PHONY: a b c\na b c: ; @{meets}",
            "call.sh": "#!/bin/sh\ncd d && make c",
        }
    )
    assert "jobserver" not in either.ours("-j3").stderr


@pytest.mark.parametrize(
    ("text", "arguments"),
    [(None, []), ("o:\nnonsense", []), ("o: ; touch o", ["nothing"]), ("o:", ["--nonsense"])],
)
def test_bad_input_gets_makes_own_message(tree, text, arguments):
    if text:
        tree.makefiles(text)
    done = tree.as_under_make(*arguments)
    assert (done.returncode, "spawnfs" in done.stderr.replace(str(tree.root), "")) == (2, False)


def test_a_failure_is_makes_with_and_without_keeping_on(either):
    either.makefiles("all: a b c\na: ; exit 7\nb: ; touch b\nc: ; kill -SEGV $$$$")
    assert either.as_under_make().returncode == either.as_under_make("-k").returncode == 2


def test_what_builds_nothing_is_makes_own(tree):
    tree.makefiles("o: ; touch o")
    for option in ("-n", "-q", "--version"):
        ours, plain = tree.project.cli("make", "-C", tree.root, option), tree.plain(option)
        assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, "")
    refused = tree.project.cli("make", "--check", "-sn")
    assert (refused.returncode, "run no command" in refused.stderr) == (125, True)
    assert not (tree.root / "o").exists()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-kj 4 -C a --dir=b all", [("k", ""), ("j", "4"), ("C", "a"), ("C", "b")]),
        ("-j test -fn --dry -- -q", [("j", ""), ("f", "n"), ("n", "")]),
        ("--no-print-directory --trace -Onone X=-n --file -n", [("O", "none"), ("f", "-n")]),
    ],
)
def test_reading_makes_options(words, expected):
    assert list(options_in(words.split())) == expected


@pytest.mark.parametrize(
    ("says", "refusal"), [("GNU Make 3.81", "3.81, which is too old"), ("", "is not GNU Make")]
)
def test_another_make_is_refused(tree, says, refusal):
    tree.makefiles({"bin/make.sh": f'#!/bin/sh\n[ "$1" = --version ] && echo {says} || touch ran'})
    (tree.root / "bin/make.sh").rename(tree.root / "bin/make")
    done = tree.project.cli("make", env={"PATH": f"{tree.root}/bin:/usr/bin:/bin"})
    assert (done.returncode, refusal in done.stderr) == (125, True)
    assert not (tree.root / "ran").exists()


@pytest.mark.parametrize("blow", ["SIGINT to all", "SIGTERM to spawnfs", "SIGKILL to spawnfs"])
def test_after_a_blow_make_has_cleaned_up_and_goes_on(tree, blow):
    name, _, who = blow.split()
    tree.sources("secret")
    wait = f"touch started; until [ -e go ]; do sleep 0.01; done; rm started # {tree.root}"
    tree.makefiles(f"all: ; $(MAKE) b\na: ; cp secret a\nb: a\n    echo half > b; {wait}")
    with tree.project.start("make", env=tree.env, process_group=0) as process:
        eventually((tree.root / "started").exists)
        os.kill(-process.pid if who == "all" else process.pid, getattr(signal, name))
        _, err = process.communicate()
    assert (process.returncode != 0, "Deleting file 'b'" in err) == (True, True), err
    eventually(lambda: not processes_of(tree.root, word="-c"))
    (tree.root / "go").touch()
    done = tree.ours()
    assert (done.findings, list(done.unchecked)) == (
        ([], ["a"]) if name == "SIGKILL" else ([(INPUT, "a", "secret")], [])
    )


def test_install_keeps_its_privileges_and_its_sub_makes_are_watched(tree):
    tree.sources("secret")
    shows = f"{shutil.which('fusermount3')} -V; grep -E 'NoNewPrivs|Seccomp:' /proc/self/status"
    tree.makefiles(f"install: ; $(MAKE) o && {shows}\n    {shows}\no: ; cp secret $@")
    done = tree.as_under_make()
    assert done.findings == [(INPUT, "o", "secret")]
    assert "not watched, and so not checked: install" in done.stderr
    assert tree.ours("-B", "--check", "--unwatched", "o").findings == []


def test_confine_holds_in_a_line_that_calls_make(tree):
    tree.build = tree.root / "build"
    lines = ["touch ../a", "$(MAKE) ok; touch ../b", "$(MAKE) ok; : > ../c", "$(MAKE) 0"]
    rules = "".join(f"{n}: ; {line}\n" for n, line in enumerate(lines))
    tree.makefiles({"build/Makefile": f"all: 0 1 2 3\n{rules}ok: ; touch ok"})
    done = tree.ours("--confine", "-k", code=2)
    assert done.stderr.count("--confine refused") == len(lines)
    assert os.listdir(tree.root) == ["build"]


def test_a_blocked_network_holds_in_a_sub_make(tree, port):
    tree.project.needs("copy", "linux-sandbox")
    tree.sources("secret")
    connects = CONNECT.format(port=port)
    tree.makefiles(f"all: ; cd . && $(MAKE) o && ! {connects}\no: ; ! {connects} && cp secret o")
    assert tree.ours("--nosandbox_default_allow_network").findings == [(INPUT, "o", "secret")]
