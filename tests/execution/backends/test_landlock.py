"""`landlock-sandbox`, and the defaults on a host with neither namespaces nor FUSE."""

import json
import os
import socket
import sys

import pytest

from spawnfs import Spawn
from spawnfs.execution.backends.landlock import LandlockSandbox
from tests.support.host import PYTHON
from tests.support.narrow_hosts import CONTAINER, denying
from tests.support.project import CONNECT, sh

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
        ": Permission denied": {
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
    assert results[-1]["dropped"] == {"edited": ["in"]}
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


def python(code):
    return f"{PYTHON} -c 'import os; {code}'"


CHANGES = [
    "chmod 666 $F", "touch $F", "touch -h $F", "chown $(id -u) $F", "chgrp -h $(id -g) $F",
    "ln -s $F link; chmod 666 link", "cd $(dirname $F); chmod 666 file",
    "chmod -R a+w $(dirname $F)", "exec 3<$F; chmod 666 /dev/fd/3", "chmod 666 /proc/self/fd/0 <$F",
    python("os.fchmod(0, 0o666)") + " <$F", python("os.utime(0, (1, 1))") + " <$F",
    python("""os.setxattr(os.environ["F"], "user.a", b"")"""),
    python("""os.truncate(os.environ["F"], 1)"""),
]  # fmt: skip


@pytest.mark.parametrize("abi", ["1", "99"])
@pytest.mark.parametrize("stager", ["copy-reuse", "fuse-direct"])
def test_modes_owners_and_times_change_only_where_it_may_write(p, host, monkeypatch, stager, abi):
    monkeypatch.setenv("SPAWNFS_LANDLOCK_ABI", abi)
    p.using(stager, "landlock-sandbox")
    before = [each.stat().st_ctime_ns for each in (host, host / "file")]
    results = p.run([sh(f"export F={host}/file; {each}") for each in CHANGES], keep_going=True)
    for change, result in zip(CHANGES, results, strict=True):
        assert (result.status, b"Permission denied" in result.stderr) == ("failed", True), change
    assert [each.stat().st_ctime_ns for each in (host, host / "file")] == before

    for directory in ("$PWD", "$TMPDIR", host):
        start = f"mkdir -p {directory}/d; export F={directory}/d/file; echo >$F"
        spawns = [sh(f"{start}; {each}") for each in CHANGES]
        results = p.run(spawns, keep_going=True, sandbox_writable_path=[host] * (directory == host))
        assert [(r.status, r.stderr) for r in results] == [("ok", b"")] * len(CHANGES)


def test_what_is_missing_is_still_called_missing(p, host):
    assert b"No such file" in p.one(sh(python(f'os.chmod("{host}/no", 0)'))).stderr


def test_a_host_that_refuses_seccomp_is_told_of_chmod(p):
    flags = ["--spawn_strategy=landlock-sandbox", "--stager=copy"]
    done = p.cli("run", *flags, "--", "true", prefix=denying("seccomp"))
    assert (done.returncode, done.stderr.count("to stop chmod or touch")) == (0, 1)


@pytest.mark.parametrize("abi", ["1", "4"])
@pytest.mark.parametrize("kind", ["tcp", "udp"])
def test_the_network_is_blocked_with_any_abi(p, port, monkeypatch, abi, kind):
    monkeypatch.setenv("SPAWNFS_LANDLOCK_ABI", abi)
    script = f"bash -c 'echo >/dev/{kind}/127.0.0.1/{port}'"
    local = python('import socket; socket.socket(socket.AF_UNIX).bind("s")')
    blocked = {"requirements": {"block-network": ""}}
    results = p.run([sh(script), sh(script, **blocked), sh(local, **blocked)], keep_going=True)
    assert [result.status for result in results] == ["ok", "failed", "ok"]


@pytest.mark.parametrize("flag", ["--nosandbox_default_allow_network", "--sandbox_block_path=/mnt"])
def test_a_fallback_that_cannot_restrict_is_refused_unless_it_is_named(p, flag):
    bare = [*CONTAINER, *denying("landlock")]
    refused = p.cli("run", flag, "--", "echo", "ran", prefix=bare)
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "--spawn_strategy=processwrapper-sandbox" in refused.stderr
    named = p.cli("run", flag, "--spawn_strategy=processwrapper-sandbox", "--", "true", prefix=bare)
    assert (named.returncode, "does not enforce" in named.stderr) == (0, True)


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


@pytest.mark.parametrize(("kind", "abi"), [("abstract", 6), ("blocked socket", 9)])
def test_other_sockets_are_closed_from_their_abi_on(p, host, monkeypatch, kind, abi):
    needs_abi(abi)
    family, names = socket.AF_UNIX, {"abstract": f"\0{host}", "blocked socket": f"{host}/s"}
    with socket.socket(family, socket.SOCK_DGRAM) as server:
        server.bind(names[kind])
        code = f"import socket; socket.socket({family:d}, 2).sendto(b'', {server.getsockname()!r})"
        spawn = Spawn([PYTHON, "-c", code], requirements={"block-network": ""})
        for held, status in ((abi, "failed"), (abi - 1, "ok")):
            monkeypatch.setenv("SPAWNFS_LANDLOCK_ABI", str(held))
            assert p.one(spawn, sandbox_block_path=[host / "s"]).status == status


@pytest.mark.parametrize(
    ("abi", "gaps"),
    [(1, ["signals", "renames"]), (4, ["signals"]), (6, [])],
)
def test_it_says_once_what_its_abi_cannot_do(p, abi, gaps):
    needs_abi(abi)
    flags = ["--spawn_strategy=landlock-sandbox", "--nosandbox_default_allow_network"]
    env = {"SPAWNFS_LANDLOCK_ABI": str(abi)}
    said = p.cli(
        "run", "--stager=copy", *flags, "-", stdin=[{"argv": ["true"]}] * 2, env=env
    ).stderr
    for gap in ("network", "signals", "truncate(2)", "renames", "chmod"):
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
