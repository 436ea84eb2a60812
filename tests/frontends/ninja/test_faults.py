"""Interruptions and kills: nothing hangs, a server lives on, and plain Ninja can finish."""

import os
import signal
import socket

import psutil
import pytest

from tests.frontends.ninja.conftest import program
from tests.support.host import PYTHON
from tests.support.project import eventually, processes_of, sleep_marker

# As a compiler server does: it leaves its session, and opens the files that clients name.
SERVER = """
import os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind("\\0" + sys.argv[1])
server.listen()
if os.fork():
    sys.exit()
os.setsid()
os.closerange(0, 3)
while True:
    with server.accept()[0] as client:
        if not (name := client.recv(999)):
            break
        with open(name, "w") as file:
            file.write("served")
"""
CLIENT = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect("\\0" + sys.argv[1])
client.send(sys.argv[2].encode())
client.recv(1)
"""


@pytest.fixture
def server(tree):
    """Its name. A command starts it with `../server.py NAME`."""
    name = sleep_marker()
    tree.write({"server.py": SERVER, "client.py": CLIENT})
    yield name
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"\0{name}")
    assert processes_of(name, patience=10) == []


def ask(tree, server):
    tree.run(PYTHON, "client.py", server, tree.root / "served")
    assert tree.read("../served") == "served"


def victim(process, who):
    """Of a build in which one command is running."""
    children = {each.cmdline()[1]: each for each in psutil.Process(process.pid).children()}
    (step,) = children["-C"].children()
    (guard,) = (each for each in step.children() if each.exe() == step.exe())
    return {"ninja": children["-C"], "follower": children["follow"], "step": step, "guard": guard}[
        who
    ]


@pytest.mark.user
@pytest.mark.parametrize(
    "blow",
    [
        "SIGINT to all", "SIGTERM to spawnfs", "SIGHUP to spawnfs", "SIGKILL to spawnfs",
        "SIGKILL to all", "SIGKILL to ninja", "SIGKILL to step", "SIGKILL to follower",
        "SIGKILL to guard",
    ],
)  # fmt: skip
def test_after_a_blow(tree, server, blow):
    name, _, who = blow.split()
    wait = "touch started; until [ -e go ]; do sleep 0.01; done; rm started"
    tree.edges(
        {
            "a:": "touch a",
            "b: a ../server.py": f"{PYTHON} ../server.py {server}; echo half > b; {wait}; "
            f"echo whole > b # {tree.root}",
            "c: b": "cp b c",
        }
    )
    with tree.project.start("ninja", "-C", tree.build, env=tree.env, process_group=0) as process:
        eventually((tree.build / "started").exists)
        pid = {"all": -process.pid, "spawnfs": process.pid}.get(who) or victim(process, who).pid
        os.kill(pid, getattr(signal, name))
        if name == "SIGKILL" and who != "spawnfs":  # As under Ninja, the command runs on.
            (tree.build / "go").touch()
        out, err = process.communicate()
    assert "Traceback" not in err
    assert (process.returncode == 0) == (who in ("follower", "guard")), out + err
    if name == "SIGINT":
        assert "interrupted by user" in out
    ask(tree, server)
    eventually(lambda: not processes_of(tree.root, word="-c"))
    (tree.build / "go").touch()
    tree.plain()
    assert tree.read("c") == "whole\n"
    lost = ["a"] * (blow in ("SIGKILL to spawnfs", "SIGKILL to all"))
    unchecked = {"follower": ["c"], "guard": []}.get(who, [*lost, "b", "c"])
    assert list(tree.ours().unchecked) == unchecked


def test_ctrl_z_stops_ninja_and_fg_goes_on(tree):
    tree.edges({"a:": "touch a; until [ -e go ]; do sleep 0.01; done", "b: a": "touch b"})
    arguments = ("ninja", "-C", tree.build, "--check")
    with tree.project.start(*arguments, env=tree.env, process_group=0) as process:
        eventually((tree.build / "a").exists)
        ninja = victim(process, "ninja")
        os.killpg(process.pid, signal.SIGTSTP)
        eventually(lambda: ninja.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP))
        (tree.build / "go").touch()
        eventually(lambda: ninja.children()[0].status() == psutil.STATUS_ZOMBIE)
        assert not (tree.build / "b").exists()
        os.killpg(process.pid, signal.SIGCONT)
        _, err = process.communicate()
    assert (process.returncode, err) == (0, "spawnfs: no findings in 2 commands\n")


def test_what_a_server_makes_is_unchecked_and_it_outlives_the_build(tree, server):
    tree.edges(
        {
            "up: ../server.py": f"{PYTHON} ../server.py {server}; touch up",
            "o: up ../client.py": f"{PYTHON} ../client.py {server} $$PWD/o",
        }
    )
    done = tree.ours("--check", code=1)
    assert (done.findings, list(done.unchecked)) == ([], ["o"])
    assert "compiler server" in done.unchecked["o"]
    ask(tree, server)


def test_a_command_that_serves_a_mount_to_itself_does_not_hang(tree, views):
    if os.geteuid():
        pytest.skip("only root can mount in a watched command")
    tree.write({f"d/{n}": "x" for n in range(50)})
    reads = "for n in 1 2 3 4; do cat m/* >> o & done; wait"
    tree.edges({"o: ../d/0": f"mkdir -p m; {program('bindfs')} -s ../d m; {reads}; umount m"})
    tree.ours()
    assert tree.read("o") == "x" * 200


@pytest.mark.parametrize("command", ["exit 7", "kill -KILL $$$$", "kill -INT $$$$", "kill $$PPID"])
def test_a_commands_end_reaches_ninja_as_it_was(either, command):
    either.edges({"o:": f"{command}; sleep 5"})
    plain = either.run("sh", "-c", '"$@"; echo $?', "-", either.ninja, "-C", either.build).stdout
    said, code = plain[:-1].rsplit("\n", 1)
    assert either.ours(code=int(code)).stdout == f"{said}\n"
