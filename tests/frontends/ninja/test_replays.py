"""What watching cannot decide, a replay does, and nothing of it lands."""

import os
import socket

import pytest

from tests.frontends.ninja.conftest import INPUT, ORDER, OUTPUT
from tests.support.host import PYTHON
from tests.support.narrow_hosts import CONTAINER, denying
from tests.support.project import CONNECT

pytestmark = pytest.mark.usefixtures("views")
NO_LISTENER = denying("seccomp")


@pytest.mark.user
def test_only_prove_finds_what_depends_on_mere_presence(tree):
    tree.edges(
        {
            "flag:": "touch flag",
            "o:": "if test -e flag; then echo with; else echo without; fi > o",
            "indifferent:": "test -e flag; touch indifferent",
        }
    )
    assert tree.ours("--check").findings == []
    assert tree.ours("--prove").findings == [(ORDER, "o", "flag")]
    assert tree.ours("--check", code=1).findings == [(ORDER, "o", "flag")]


def test_prove_checks_what_plain_ninja_built(tree):
    tree.write({"a": "", "secret": ""})
    tree.edges({"o: ../a": "cat ../a ../secret > o", "fine: o": "cp o fine"})
    tree.plain()
    assert len(tree.ours().unchecked) == 2
    for arguments in (["--prove"], []):
        done = tree.ours(*arguments)
        assert (done.ran, done.unchecked, done.findings) == ([], {}, [(INPUT, "o", "../secret")])


@pytest.mark.user
def test_nothing_of_a_replay_lands_or_gets_out(tree, host, port):
    script = f"""
        echo ran >> ../log; echo ran >> log; rm -f ../victim; echo ran >> {host}/file
        {PYTHON} -c 'import socket; socket.socket(socket.AF_UNIX).connect("{host}/socket")'
        {CONNECT.format(port=port)} || echo offline >&2
        touch o; test ! -e {host}/fails
    """
    tree.write({"script": script})
    tree.edges({"o: ../script": "sh ../script"})
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{host}/socket")
        server.listen()
        server.setblocking(False)
        tree.ours()
        server.accept()[0].close()
        tree.write({"victim": ""})
        before = tree.contents()
        assert tree.ours("--prove").unchecked == {}
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (tree.contents(), (host / "file").read_text()) == (before, "hostran\n")
    (host / "fails").touch()
    assert tree.ours("--prove").unchecked["o"].endswith("offline")


def test_two_replays_that_fail_alike_are_no_evidence(tree, port):
    tree.edges({"other:": "touch other", "o:": f"ls > o; {CONNECT.format(port=port)}"})
    for _ in range(2):
        done = tree.ours("--check", code=1)
        assert (done.findings, list(done.unchecked)) == ([], ["o"])
        assert "no network" in done.unchecked["o"]


def test_a_listing_that_changes_nothing_is_proved_once(alone, tree):
    tree.project = alone
    tree.edges({"other:": "touch other", "o:": "ls > /dev/null; touch o"})
    tree.ours("--check")
    assert alone.status() is not None
    alone.cli("daemon", "stop")
    (tree.build / "other").unlink()
    assert tree.ours("--check").ran == ["other"]
    assert alone.status() is None


def test_a_command_that_makes_other_bytes_each_time_is_not_blamed_on_a_listing(tree):
    tree.edges({"other:": "touch other", "o:": "ls > /dev/null; date +%N > o"})
    assert tree.ours().findings == []


def test_a_result_that_only_seems_to_follow_an_output_is_not_blamed_on_it(tree, host):
    """Each run takes a line from the pipe, which no sandbox hides."""
    os.mkfifo(host / "pipe")
    pipe = os.open(host / "pipe", os.O_RDWR)
    os.write(pipe, b"a\na\nb\na\n" + b"b\n" * 20)  # The build, with, without, with, and so on.
    tree.edges(
        {"other:": "touch other", "o:": f"ls >/dev/null; read x < {host}/pipe; echo $$x > o"}
    )
    done = tree.ours()
    os.close(pipe)
    assert (done.findings, list(done.unchecked)) == ([], ["o"])
    assert "differs from one replay to the next" in done.unchecked["o"]


def test_with_no_views_a_doubt_is_unchecked(alone, tree):
    tree.project, tree.prefix = alone, CONTAINER
    tree.edges({"2.txt:": "touch 2.txt", "all:": "ls *.txt > all; true", "fine:": "touch fine"})
    done = tree.ours("-j1", "--check", "all", "2.txt", "fine", code=1)
    assert list(done.unchecked) == ["all"]
    assert "there are no views here" in done.unchecked["all"]
    alone.cli("daemon", "stop")
    tree.prefix = ()
    assert tree.ours().findings == [(ORDER, "all", "2.txt")]


def test_with_no_listener_it_builds_plainly_and_then_replays(tree, host):
    tree.prefix = NO_LISTENER
    tree.write({"a": "", "secret": ""})
    tree.edges(
        {
            "gen:": f"echo ran >> {host}/file; touch gen",
            "reads: ../a": "cat ../secret > reads",
            "early:": "cat gen > early",
            "litters:": "touch stray litters",
        }
    )
    tree.plain("gen")
    done = tree.ours("--check", code=1)
    assert done.findings == [
        (INPUT, "reads", "../secret"), (OUTPUT, "litters", "stray"), (ORDER, "early", "gen"),
    ]  # fmt: skip
    assert (done.unchecked, (host / "file").read_text()) == ({}, "hostran\n")
    assert "Ninja runs unwatched" in done.stderr


def test_with_neither_it_builds_and_passes_no_check(alone, tree):
    tree.project, tree.prefix = alone, [*CONTAINER, *NO_LISTENER]
    tree.edges({"o:": "touch o"})
    assert tree.ours().ran == ["o"]
    assert "no listener" in tree.ours("--check", code=1).unchecked["o"]
