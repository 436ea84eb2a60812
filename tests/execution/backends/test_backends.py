"""What each backend stops, and what it does not. docs/sandboxing.md has the same table."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from spawnfs import Spawn, SpawnfsError
from spawnfs.base.descriptors import wait_for
from spawnfs.execution.backends import darwin
from spawnfs.execution.backends.landlock import LandlockSandbox
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.registry import SANDBOXED
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.host import CHECKOUT
from tests.support.kernels import FASTEST
from tests.support.project import CONNECT, eventually, processes_of, sh, sleep_marker, snapshot

pytestmark = pytest.mark.user
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

NATIVE = "linux-sandbox" if sys.platform == "linux" else "darwin-sandbox"
RUNNABLE = ["local", *SANDBOXED[::-1]]
STAGERS_HERE = [n for n, s in STAGERS.items() if sys.platform == "linux" or not s.needs_linux]
SYSTEM = [path for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)]
HERMETIC = {"sandbox_hermetic": True, "sandbox_add_mount_pair": SYSTEM}


def documented_isolation():
    page = (CHECKOUT / "docs/sandboxing.md").read_text()
    table = page.partition("## What each backend stops")[2].partition("\n## ")[0]
    rows = [[c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines()]
    header, _, *rows = [row for row in rows if row]
    return {name.strip("`"): {row[0]: row[at] for row in rows} for at, name in enumerate(header)}


def is_stopped(cell):
    """By this host, as a cell of the table has it."""
    since = re.search(r"from ABI (\d+)", cell)
    return cell.startswith("stopped") and (not since or LandlockSandbox().abi >= int(since[1]))


@linux
@pytest.mark.parametrize("backend", [*RUNNABLE, "hermetic"])
def test_each_backend_stops_what_the_docs_say(project, backend, host, port):
    project.using("auto", "linux-sandbox" if backend == "hermetic" else backend)
    project.write({"undeclared.py": "", "a.py": "import undeclared"})
    python = "/usr/bin/python3 -B"
    attempts = {
        "Undeclared relative read": "cat undeclared.py",
        "Undeclared import, with real files": f"{python} a.py",
        "Absolute read of the host": f"cat {host}/file",
        "Write to the host": f"echo x > {host}/file",
        "`truncate(2)` on the host": f"{python} -c \"import os; os.truncate('{host}/file', 0)\"",
        "`chmod` on the host": f"chmod 600 {host}/file",
        "TCP, when blocked": CONNECT.format(port=port),
        "UDP, when blocked": f"bash -c 'echo >/dev/udp/127.0.0.1/{port}'",
        "Signal to another process": f"kill -0 {os.getpid()}",
        "Seeing other processes": f"test -e /proc/{os.getpid()}",
    }
    spawns = [sh(s, inputs=["a.py"], requirements={"block-network": ""}) for s in attempts.values()]
    options = HERMETIC if backend == "hermetic" else {}
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", port))
        results = project.run(spawns, keep_going=True, **options)
        arrived = bool(wait_for(server, seconds=0))
    assert {result.status for result in results} <= {"ok", "failed"}
    stopped = {name: r.status == "failed" for name, r in zip(attempts, results, strict=True)}
    stopped["UDP, when blocked"] = not arrived  # A private loopback accepts it too.
    documented = documented_isolation()[backend]
    by_link = documented.pop("Undeclared import, through a forest's link")
    if backend == "hermetic":
        assert by_link == "no forest runs"
    else:
        assert (by_link, project.one(spawns[1], stager="symlink").status) == ("allowed", "ok")
    assert stopped == {name: is_stopped(cell) for name, cell in documented.items()}


@pytest.mark.slow
def test_every_valid_pair_gives_the_same_outputs(project):
    project.write({"src/a.c": '#include "a.h"\nint main(void){return A;}', "h/a.h": "#define A 0"})
    spawns = [
        Spawn(
            ["gcc", "@params"],
            inputs={
                "src": "src",
                "inc": {"tree": "h"},
                "params": {"content": "-Iinc -c src/a.c -o o/a.o"},
            },
            outputs=["o/a.o"],
        ),
        sh(
            "gcc o/a.o -o o/d/a; o/d/a; ln -s a o/d/l; cp -RPp h o/d/h",
            inputs=["o/a.o", "h/a.h"],
            output_dirs=["o/d"],
        ),
    ]
    seen = []
    for stager, backend in [("auto", "local"), *itertools.product(STAGERS_HERE, RUNNABLE[1:])]:
        results = project.using(stager, backend).run(spawns)
        ran = ("ok", backend, None if backend == "local" else stager)
        assert [(r.status, r.strategy, r.stager) for r in results] == [ran] * 2
        seen.append(snapshot(project.root / "o"))
        shutil.rmtree(project.root / "o")
    assert seen[0]["d/a"][1]
    assert seen == [seen[0]] * len(seen)


@linux
def test_the_view_has_one_path_under_every_stager(project):
    assert len({project.using(s, NATIVE).output(sh("pwd -P")) for s in STAGERS}) == 1


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"stager": "fuse-cached", "spawn_strategy": ["darwin-sandbox"]}, "needs Linux's overlays"),
        ({"stager": "symlink", "spawn_strategy": ["linux-sandbox"], **HERMETIC}, "hides the files"),
        (
            {"stager": "copy", "spawn_strategy": ["processwrapper-sandbox"], **HERMETIC},
            "no hermetic",
        ),
        ({"stager": "symlink", "audit": True}, "needs a FUSE stager"),
    ],
)
def test_an_invalid_pair_says_why(project, options, why):
    with pytest.raises(SpawnfsError, match=why):
        project.run(sh("true"), **options)


@pytest.fixture(params=RUNNABLE)
def each(request, project):
    return project.using("auto" if request.param == "local" else FASTEST, request.param)


def test_exit_codes(each):
    each.write({"data": "", "script": "echo no interpreter line"})
    (each.root / "script").chmod(0o755)
    spawns = [sh("exit 1"), sh("kill -SEGV $$"), Spawn(["no-such-program"])]
    spawns += [Spawn([f"./{name}"], inputs=[name]) for name in ("data", "script")]
    results = each.run(spawns, keep_going=True)
    assert [result.exit_code for result in results] == [1, 139, 127, 126, 0]
    assert "no-such-program" in results[2].error


def test_the_process_starts_clean(each, monkeypatch):
    monkeypatch.setenv("LEAK", "leaked")
    script = 'cat; umask; echo "[$LEAK]"; echo x > "$TMPDIR/t"; yes | head -1; echo e >&2'
    result = each.one(sh(script))
    assert (result.stdout, result.stderr) == (b"0022\n[]\ny\n", b"e\n")
    assert each.output(sh('test ! -e "$TMPDIR/t"; test ! -e /dev/fd/3')) == ""
    assert each.output(sh('echo "$A"', env={"A": "b c"})) == "b c\n"


@linux
def test_nothing_outlives_the_command(each):
    mark = sleep_marker(3600)
    assert each.output(sh(f"(setsid sleep {mark} &); sleep {mark} & echo done")) == "done\n"
    assert processes_of(mark) == []


@pytest.mark.slow
def test_a_timeout_asks_first_then_kills(each):
    polite = sh("trap 'echo bye > out; exit 0' TERM; sleep 60 & wait", timeout=1, outputs=["out"])
    deaf = sh("trap '' TERM; echo started; while :; do sleep 1; done", timeout=1)
    results = each.run([polite, deaf], jobs=2, local_termination_grace_seconds=1)
    assert [(r.status, r.exit_code) for r in results] == [("timeout", 142)] * 2
    assert (each.read("out"), results[1].stdout) == ("bye\n", b"started\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(each, number):
    mark = sleep_marker(3600)
    strategy = each.defaults["spawn_strategy"][0]
    spawns = [{"argv": ["sh", "-c", f"trap '' INT TERM; sleep {mark}"]}] * 3
    each.write({"spawns.json": json.dumps(spawns)})
    with each.start("run", "-j2", "--spawn_strategy", strategy, "spawns.json") as run:
        eventually(lambda: len(processes_of(mark, word="sleep")) == 2)
        run.send_signal(number)
        assert run.wait() == 128 + number
        assert "Traceback" not in run.stderr.read()
    assert processes_of(mark) == []
    assert each.leftovers() == []


@linux
class TestLinuxPolicy:
    @pytest.fixture(autouse=True)
    def _sandbox(self, project):
        project.using(FASTEST, "linux-sandbox")

    def test_tmp_is_private(self, project):
        with tempfile.NamedTemporaryFile(dir="/tmp") as file:
            project.output(sh(f"test ! -e {file.name}; echo x > {file.name}"))
            assert file.read() == b""

    def test_a_forest_reaches_its_sources_under_tmp_and_no_others(self, project):
        with (
            tempfile.NamedTemporaryFile(dir="/tmp") as a,
            tempfile.TemporaryDirectory(dir="/tmp") as d,
        ):
            Path(a.name).write_text("a")
            Path(d, "b").write_text("b")
            spawn = sh("cat a b", inputs={"a": a.name, "b": f"{d}/b"})
            assert project.output(spawn, stager="symlink") == "ab"
            assert project.output(sh(f"test ! -e {d}"), stager="symlink") == ""

    def test_the_host_cannot_be_remounted_writable(self, project, host):
        assert (
            project.one(sh(f"mount -o remount,rw,bind /; echo x > {host}/file")).status == "failed"
        )

    def test_other_sandboxes_and_the_daemon_are_hidden(self, project, host):
        (host / "base").mkdir()
        options = {"sandbox_base": str(host / "base"), "sandbox_writable_path": [str(project.home)]}
        assert (
            project.output(sh(f"find {host}/base/* {project.home}/state -mindepth 1"), **options)
            == ""
        )

    @pytest.mark.parametrize(
        ("default", "requirements", "reaches"),
        [
            (True, [], True),
            (False, [], False),
            (False, ["requires-network"], True),
            (True, ["requires-network", "block-network"], False),
        ],
    )
    def test_network_precedence(self, project, port, default, requirements, reaches):
        spawn = sh(CONNECT.format(port=port), requirements=dict.fromkeys(requirements, ""))
        result = project.one(spawn, sandbox_default_allow_network=default)
        assert result.status == ("ok" if reaches else "failed")
        assert reaches or b"refused" in result.stderr  # Not unreachable: it has its own loopback.

    def test_a_writable_path_keeps_a_cache_between_spawns(self, project, host, tmp_path):
        (tmp_path / "link").symlink_to(host)
        for _ in range(2):
            project.output(
                sh(f"echo x >> {host}/cache"), sandbox_writable_path=[str(tmp_path / "link")]
            )
        assert (host / "cache").read_text() == "x\nx\n"

    def test_a_write_through_a_link_into_a_writable_execroot_is_named(self, project):
        project.write({"in": "source"})
        options = {"stager": "symlink", "sandbox_writable_path": [str(project.root)]}
        assert "input 'in'" in project.one(sh("echo x >> in", inputs=["in"]), **options).error

    @pytest.mark.parametrize("blocked", ["", "file"])
    def test_a_blocked_path_cannot_be_read(self, project, host, blocked):
        result = project.one(sh(f"cat {host}/file"), sandbox_block_path=[str(host / blocked)])
        assert (result.status, result.stdout) == ("failed", b"")

    def test_a_tmpfs_path_is_empty_and_private(self, project, host):
        assert (
            project.output(sh(f"ls {host}; touch {host}/new"), sandbox_tmpfs_path=[str(host)]) == ""
        )
        assert os.listdir(host) == ["file"]

    def test_a_mount_pair_is_read_only(self, project, host):
        (host / "at").mkdir()
        project.write({"tools/t": "tool"})
        pairs = [f"{project.root}/tools:{host}/at"]
        result = project.one(
            sh(f"cat {host}/at/t; touch {host}/at/x"), sandbox_add_mount_pair=pairs
        )
        assert (result.status, result.stdout) == ("failed", b"tool")

    def test_hermetic_shows_only_what_is_listed(self, project):
        names = project.output(sh("ls /"), **HERMETIC).split()
        assert set(names) == {"dev", "proc", "tmp", *(path[1:] for path in SYSTEM)}

    def test_a_sandbox_that_cannot_be_set_up_is_an_error(self, project, host):
        result = project.one(sh("true"), sandbox_add_mount_pair=[f"{host}:/no/such/place"])
        assert result.status == "error"
        assert "/no/such" in result.error


def test_a_backend_says_what_it_does_not_enforce(project):
    flags = ["--spawn_strategy=processwrapper-sandbox", "--nosandbox_default_allow_network"]
    assert "does not enforce a blocked network" in project.cli("run", *flags, "--", "true").stderr


def test_the_seatbelt_profile_orders_its_rules():
    policy = Policy(network=False, writable=["/cache"], blocked=["/secret"], hidden=["/state"])
    text = darwin.profile(policy, ["/state/view"], ["/dev"])
    order = ["(allow default)", "(deny file-write*)", '"/dev"', '"/cache"', '"/state"']
    order += ['"/state/view"', "(deny network*)", '(remote ip "localhost:*")', "(deny file-read*"]
    places = [text.index(part) for part in order]
    assert places == sorted(places)
    assert text.endswith('(subpath "/secret"))\n')
    assert "network" not in darwin.profile(Policy(), ["/view"], ["/dev"])


@pytest.mark.parametrize("path", ['/a") (allow default) ("', "/back\\", "/(p)", "/new\nline"])
def test_a_path_stays_one_literal_in_a_seatbelt_profile(path):
    text = darwin.profile(Policy(), [path], ["/dev"])
    literals = re.findall(r'"(?:[^"\\\n]|\\.)*"', text)
    assert [json.loads(literal) for literal in literals] == ["/bin/ps", "/dev", path]


def test_the_seatbelt_profile_lets_ps_run_and_logs_denials_as_bazels_does():
    rules = darwin.profile(Policy(), ["/view"], ["/dev"]).splitlines()
    assert '(allow process-exec (with no-sandbox) (literal "/bin/ps"))' in rules
    assert "(debug deny)" in rules


def test_seatbelt_guards_a_project_and_a_blocked_path_in_a_shared_directory():
    policy = Policy(writable=["/tmp/project/cache"], blocked=["/tmp/secret"])
    text = " ".join(darwin.profile(policy, ["/view"], ["/tmp"], "/tmp/project").split())
    assert text.endswith(
        '(allow file-write* (subpath "/tmp")) (deny file-write* (subpath "/tmp/project")) '
        '(allow file-write* (subpath "/tmp/project/cache")) '
        '(allow file-read-data file-write* (subpath "/view")) '
        '(deny file-read* file-write* (subpath "/tmp/secret"))'
    )


def test_darwin_writable_paths_are_resolved():
    paths = darwin.always_writable()
    assert os.path.realpath(os.path.expanduser("~/Library/Caches")) in paths
    assert paths == [os.path.realpath(path) for path in paths]
