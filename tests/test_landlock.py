"""`landlock-sandbox`, and the defaults on a host with neither namespaces nor FUSE."""

import json
import os
import socket
import sys

import pytest

from spawnfs import Spawn
from spawnfs.execution.backends.landlock import LandlockSandbox
from tests.host import PYTHON
from tests.narrow_hosts import CONTAINER
from tests.project import CONNECT, sh

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


@pytest.fixture
def p(project):
    return project.using("copy-reuse", "landlock-sandbox")


def needs_abi(abi):
    if LandlockSandbox().abi < abi:
        pytest.skip(f"needs Landlock ABI {abi}")


def test_a_container_stops_all_four_with_no_flags(p, host, port):
    needs_abi(4)
    p.write(
        {"a.py": "import b", "b.py": "", "a.mjs": "import './b.mjs'", "b.mjs": "", "in": "mine"}
    )
    blocked = {"block-network": ""}
    spawns = {
        "No module named 'b'": {"argv": [PYTHON, "a.py"], "inputs": ["a.py"]},
        "ERR_MODULE_NOT_FOUND": {"argv": ["node", "a.mjs"], "inputs": ["a.mjs"]},
        "in: Permission denied": {"argv": ["sh", "-c", f"echo >{p.root}/in"], "inputs": ["in"]},
        "file: Permission denied": {"argv": ["sh", "-c", f"echo >{host}/file"]},
        "connect: Permission denied": {
            "argv": ["sh", "-c", CONNECT.format(port=port)], "requirements": blocked,
        },
    }  # fmt: skip
    allowed = [
        {"argv": [PYTHON, "a.py"], "inputs": ["a.py", "b.py"]},
        {"argv": ["sh", "-c", CONNECT.format(port=port)]},
        {"argv": ["sh", "-c", "echo >>in; chmod +w in; echo >>in"], "inputs": ["in"]},
    ]
    batch = [{"id": str(n), **each} for n, each in enumerate([*spawns.values(), *allowed])]
    done = p.cli("run", "-k", "--json", "-", stdin=batch, prefix=CONTAINER)
    results = sorted(map(json.loads, done.stdout.splitlines()), key=lambda result: result["id"])
    assert {(r["strategy"], r["stager"]) for r in results} == {("landlock-sandbox", "copy-reuse")}
    assert [r["status"] for r in results] == ["failed"] * len(spawns) + ["ok"] * len(allowed)
    for words, result in zip(spawns, results, strict=False):
        assert words in result["stderr"]
    assert ("Permission denied" in results[-1]["stderr"]) == (os.geteuid() != 0)
    assert (p.read("in"), (host / "file").read_text()) == ("mine", "host")
    warnings = [line for line in done.stderr.splitlines() if line.startswith("spawnfs: using")]
    assert [line.endswith("See `spawnfs doctor`") for line in warnings] == [True, True]


def test_nothing_on_the_host_is_made_removed_moved_or_emptied(p, host):
    needs_abi(3)
    (host / "empty").mkdir()
    scripts = [
        "touch $H/new", "mkdir $H/new", "ln -s x $H/new", "mkfifo $H/new", "rm $H/file",
        "rmdir $H/empty", "mv $H/file $H/new", "mv $H/file .", "ln $H/file mine", "touch ../new",
        f"{PYTHON} -c 'import os; os.truncate(\"'$H'/file\", 0)'", "mktemp -p /tmp",
    ]  # fmt: skip
    results = p.run([sh(f"H={host}; {script}") for script in scripts], keep_going=True)
    assert [result.status for result in results] == ["failed"] * len(scripts)
    assert (sorted(os.listdir(host)), (host / "file").read_text()) == (["empty", "file"], "host")


@pytest.mark.parametrize("change", ["echo x >> in", "chmod 600 in"])
def test_a_change_through_a_link_is_refused_or_named(p, change):
    p.write({"in": "source"})
    result = p.one(sh(change, inputs=["in"]), stager="symlink")
    assert b"Permission denied" in result.stderr or "input 'in'" in result.error
    assert p.read("in") == "source"


def test_what_tools_expect_to_write_to_is_writable(p):
    semaphore = f"{PYTHON} -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'"
    script = f"echo >/dev/null; echo e >/dev/stderr; echo o >/dev/stdout; {semaphore}"
    result = p.one(sh(script))
    assert (result.status, result.stdout, result.stderr) == ("ok", b"o\n", b"e\n")


@pytest.mark.parametrize("env", [None, {}, {"TMPDIR": "/tmp"}, {"TMPDIR": "/var/tmp"}])
def test_tmpdir_is_always_writable_and_private(p, env):
    assert p.output(sh('ls -A "$TMPDIR"; echo x >"$TMPDIR/t"', env=env)) == ""


def test_a_writable_path_takes_writes_and_may_hold_tmpdir(p, host):
    spawn = sh('echo x >>"$TMPDIR/file"', env={"TMPDIR": str(host)})
    p.output(spawn, sandbox_writable_path=[host])
    assert (host / "file").read_text() == "hostx\n"


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("blocked", ["d", "d/secret"])
def test_a_blocked_path_is_closed_and_its_neighbours_are_not(p, host, blocked, writable):
    (host / "d").mkdir()
    (host / "d/secret").write_text("secret")
    (host / "link").symlink_to("d")
    p.write({"in": "input"})
    scripts = {
        "cat in $H/file; echo >out; cat out; ls /usr": True,
        "cat $H/d/secret": False,
        "cat $H/link/secret": False,
        "echo >$H/d/secret": False,
        "rm $H/d/secret": False,
        "ls $H/d": blocked != "d",
        "echo >>$H/file": writable,
    }
    results = p.run(
        [sh(f"H={host}; {script}", inputs=["in"]) for script in scripts], keep_going=True,
        sandbox_block_path=[host / blocked], sandbox_writable_path=[host] * writable,
    )  # fmt: skip
    assert {s: r.status == "ok" for s, r in zip(scripts, results, strict=True)} == scripts


@pytest.mark.parametrize(("kind", "abi"), [("udp", 10), ("abstract", 6), ("blocked socket", 9)])
def test_other_sockets_are_closed_from_their_abi_on(p, host, monkeypatch, kind, abi):
    needs_abi(abi)
    family = socket.AF_INET if kind == "udp" else socket.AF_UNIX
    names = {"udp": ("127.0.0.1", 0), "abstract": f"\0{host}", "blocked socket": f"{host}/s"}
    with socket.socket(family, socket.SOCK_DGRAM) as server:
        server.bind(names[kind])
        code = f"import socket; socket.socket({family:d}, 2).sendto(b'', {server.getsockname()!r})"
        spawn = Spawn([PYTHON, "-c", code], requirements={"block-network": ""})
        for held, status in ((abi, "failed"), (abi - 1, "ok")):
            monkeypatch.setenv("SPAWNFS_LANDLOCK_ABI", str(held))
            assert p.one(spawn, sandbox_block_path=[host / "s"]).status == status


@pytest.mark.parametrize(
    ("abi", "gaps"),
    [
        (1, ["network (", "signals", "truncate(2)", "renames"]),
        (4, ["UDP", "signals"]),
        (6, ["UDP"]),
        (10, []),
    ],
)
def test_it_says_once_what_its_abi_cannot_do(p, abi, gaps):
    needs_abi(abi)
    flags = ["--spawn_strategy=landlock-sandbox", "--nosandbox_default_allow_network"]
    env = {"SPAWNFS_LANDLOCK_ABI": str(abi)}
    said = p.cli(
        "run", "--stager=copy", *flags, "-", stdin=[{"argv": ["true"]}] * 2, env=env
    ).stderr
    for gap in ("network (", "UDP", "signals", "truncate(2)", "renames"):
        assert said.count(gap) == (gap in gaps)


def test_a_lone_command_is_told_too(p):
    done = p.cli("run", "--", "true", prefix=CONTAINER, env={"SPAWNFS_LANDLOCK_ABI": "1"})
    assert (done.returncode, done.stderr.count("does not stop signals")) == (0, 1)
    assert "can see other processes and other spawns' views" in done.stderr


def test_a_launcher_goes_from_one_backend_to_another_unrestricted(p, host):
    p.needs("fuse-cached", "linux-sandbox")
    order = ["landlock-sandbox", "local", "linux-sandbox", "landlock-sandbox"]
    spawns = [sh(f"echo >>{host}/file", mnemonic=name) for name in order]
    strategy = {name: [name] for name in order}
    results = p.run(spawns, jobs=1, keep_going=True, strategy=strategy, stager="fuse-cached")
    assert [(r.strategy, r.status) for r in results] == [
        (name, "ok" if name == "local" else "failed") for name in order
    ]


def test_a_command_may_ask_to_die_with_its_parent(p):
    assert p.output(Spawn(["setpriv", "--pdeathsig", "KILL", "sh", "-c", "sleep 0.1; echo ok"]))
