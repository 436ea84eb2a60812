"""What an output replaces, and what it never does."""

import os
import signal
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from spawnfs.staging.removal import remove
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.host import require_overlay_on_tmpfs
from tests.support.narrow_hosts import denying
from tests.support.project import SPAWNFS, Project, eventually, processes_of, snapshot
from tests.support.routes import LANDINGS, fingerprints, mounted, only, wait_for

SOURCES = {"src/a.c": "a", "src/lib/b.c": "b", "notes": "n"}


def test_a_command_that_never_started_or_failed_at_once_changes_nothing(route):
    route.write(SOURCES)
    before = fingerprints(route.root)
    result = route.run(None, inputs=["."], output_dirs=["src", "new/d"], outputs=["notes", "o/f"])
    assert (result.status, result.exit_code, result.outputs) == ("failed", 127, [])
    assert fingerprints(route.root) == before
    assert route.run("false", inputs=["src"], output_dirs=["src/lib"]).status == "failed"
    assert fingerprints(route.root) == before


@only(*LANDINGS)
@pytest.mark.parametrize(
    "script",
    [
        "mkdir src/lib/sub; false",
        "echo half > src/lib/new; false",
        "mispelt > notes",
        "rmdir src/lib; echo half > src/lib; false",
    ],
)
def test_a_failure_replaces_no_sources(route, script):
    route.write(SOURCES)
    before = fingerprints(route.root)
    result = route.run(script, inputs=["src"], output_dirs=["src/lib"], outputs=["notes"])
    assert (result.status, result.outputs) == ("failed", [])
    assert fingerprints(route.root) == before


@only(*LANDINGS)
def test_a_timeout_replaces_no_sources(route):
    route.write(SOURCES)
    before = fingerprints(route.root)
    result = route.run("exec sleep 60", inputs=["src"], output_dirs=["src/lib"], timeout=0.2)
    assert result.status == "timeout"
    assert fingerprints(route.root) == before


@only(*LANDINGS)
def test_a_failure_still_lands_its_logs_over_earlier_ones(route):
    how = {"outputs": ["log"], "output_dirs": ["logs"]}
    route.said("echo 1 > log; echo 1 > logs/first", **how)
    assert route.run("echo 2 > log; echo 2 > logs/second; false", **how).outputs == ["log", "logs"]
    expected = {"log": (b"2\n", False), "logs": None, "logs/second": (b"2\n", False)}
    assert snapshot(route.root) == expected
    assert route.run("false", **how).outputs == []
    assert snapshot(route.root) == expected


def test_a_file_never_replaces_a_directory_of_sources(route):
    route.write(SOURCES)
    before = fingerprints(route.root)
    for inputs, make in ((["src"], "touch src/lib"), ([], "ln -s a.c src/lib")):
        result = route.run(f"echo new > notes; {make}", inputs=inputs, outputs=["notes", "src/lib"])
        assert result.status == "error" and "output 'src/lib'" in result.error
        assert fingerprints(route.root) == before


@only("fuse-cached", "local")
def test_an_earlier_output_is_the_users_once_they_add_to_it(route):
    route.said("echo 1 > d/f", output_dirs=["d"])
    time.sleep(0.03)  # Files are stamped from a coarse clock.
    route.write({"d/mine": "m"})
    assert "output 'd'" in route.run("echo 2 > d", outputs=["d"]).error
    (route.root / "d/mine").unlink()
    route.said("echo 2 > d", outputs=["d"])
    assert route.read("d") == "2\n"


@pytest.mark.parametrize("point", ["out/da ta", "out"])
def test_an_output_over_a_mount_is_refused(route, room, point):
    (room / "precious").write_text("p")
    with mounted(room, route.root / point):
        result = route.run("echo new > out/f", output_dirs=["out"])
        assert result.status == "error"
        assert "output 'out'" in result.error and f"mounted at {route.root / point}" in result.error
        assert os.listdir(route.root / point) == ["precious"]


@only("copy", "local")
def test_an_output_inside_a_mount_lands_there(route, room):
    (room / "d").mkdir()
    (room / "d/old").write_text("old")
    with mounted(room, route.root / "out"):
        assert route.run("false", output_dirs=["out/d"]).status == "failed"
        assert snapshot(room) == {"d": None, "d/old": (b"old", False)}
        route.said("echo new > out/d/f", output_dirs=["out/d"])
    assert snapshot(room) == {"d": None, "d/f": (b"new\n", False)}


def in_a_namespace(project, script, *flags):
    """Runs `script`, in which "$@" is `spawnfs run`, where it may mount."""
    return subprocess.run(
        [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            script,
            "sh",
            *SPAWNFS,
            "run",
            *flags,
        ],
        env={**os.environ, "SPAWNFS_HOME": project.home},
        cwd=project.root,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("flag", ["--stager=copy", "--spawn_strategy=local"])
def test_a_bind_mount_from_the_same_filesystem_is_a_mount_too(project, room, flag):
    (room / "precious").write_text("p")
    script = f"""mkdir -p out/data; touch file
        mount --bind {room} out/data; "$@" --output_dir out -- touch out/new; echo $?
        mount --bind {room}/precious file; "$@" -o file -- touch file; echo $?"""
    done = in_a_namespace(project, script, flag)
    assert done.stdout == "125\n125\n"
    assert done.stderr.count("something is mounted") == 2
    assert snapshot(room) == {"precious": (b"p", False)}


@pytest.mark.parametrize("stager", ["copy", "symlink-reuse"])
def test_clearing_a_sandbox_stops_at_a_mount_that_the_command_left(alone, room, stager):
    (room / "precious").write_text("p")
    alone.write({"a/b/f": ""})
    script = f""""$@" -i a -- mount --bind {room} a/b"""
    flags = ["--stager", stager, "--spawn_strategy=processwrapper-sandbox"]
    done = in_a_namespace(alone, script, *flags)
    assert snapshot(room) == {"precious": (b"p", False)}
    assert "something is mounted there" in done.stderr
    assert alone.cli("run", "--stager=copy", "--", "true").returncode == 0
    assert alone.leftovers() == []


@pytest.mark.parametrize("flag", [*(f"--stager={s}" for s in STAGERS), "--spawn_strategy=local"])
def test_a_full_disk_leaves_the_earlier_output(alone, room, flag):
    alone.needs("fuse-cached", "linux-sandbox")
    if flag == "--stager=fuse-cached":
        require_overlay_on_tmpfs()
    execroot = room if "local" in flag else alone.root
    fill = "head -c 4000000 /dev/zero > out"
    script = f"""mount -t tmpfs -o size=1m tmpfs {room}; cd {execroot}; printf earlier > out
        "$@" -- sh -c '{fill}'; echo $?; "$@" -- sh -c '{fill}; true'; echo $?; head -c 9 out
        "$@" -- sh -c 'echo next > out'; cat out"""
    done = in_a_namespace(alone, script, flag, "--sandbox_base", room, "-o", "out")
    assert done.stdout == "1\n125\nearliernext\n", done.stderr
    assert done.stderr.count("none has landed") == 2


@pytest.mark.user
@only("fuse-cached", "fuse-direct", "fuse", "copy", "copy-reuse", "sandboxed-worker")
@pytest.mark.parametrize(
    "script",
    [
        "ln f o; cp f o",
        "ln f o; cp o f",
        "ln f t; cp f t; mv t o; rm f",
        "ln f t; cp f t; cat t > o; rm t f",
        "exec 3< f; ln f t; cp t f; cat t > o",
        "mv f g; ln g t; cp g t; mv t o",
        "ln f t; echo more >> t; cat f > o",
        "cp -al d e; cp d/f e/f; [ d/f -ef e/f ] && stat -c %h d/f > o; ls -A d >> o",
    ],
)
def test_an_input_and_its_hard_link_are_one_file(route, tmp_path, script):
    plain = Project(tmp_path / "plain", None)
    for each in (route, plain):
        each.write({"f": "bytes", "d/f": "more bytes"})
    subprocess.run(f"{script}; true", shell=True, cwd=plain.root, capture_output=True, check=True)
    route.said(f"set +e; {script}; true", inputs=["f", "d"], outputs=["o"])
    assert (route.read("o"), route.read("f")) == (plain.read("o"), "bytes")


def test_where_links_cannot_be_watched_the_overlay_is_passed_over(project):
    project.needs("fuse-cached", "linux-sandbox").write({"f": "bytes"})
    command = ["-i", "f", "-o", "o", "--", "sh", "-c", "ln f t; cp f t; mv t o"]
    done = project.cli("run", *command, prefix=denying("seccomp"))
    assert (done.returncode, project.read("o")) == (0, "bytes")
    assert "using fuse-direct, since fuse-cached is unavailable (cannot watch" in done.stderr


@only("fuse-cached")
def test_a_hard_link_to_an_input_is_an_output_like_any_other(route):
    route.write({"f": "bytes", "g": "g"})
    script = "ln f o; touch o; ln inline i; rm -f g; echo new > g; ln g p"
    inputs = {"f": "f", "g": "g", "inline": {"content": "i"}}
    route.said(script, inputs=inputs, outputs=["o", "i", "p"])
    assert list(map(route.read, "oip")) == ["bytes", "i", "new\n"]


@pytest.mark.user
@only("fuse-cached", "symlink-reuse", "local", "worker")
def test_what_an_earlier_output_left_never_blocks_a_later_one(route):
    route.said("mkdir d/s; echo 1 > d/s/f; chmod 555 d/s d", output_dirs=["d"])
    route.said("echo 2 > d/g; echo 2 > d/s/f; echo 2 > d/n/h", outputs=["d/g", "d/s/f", "d/n/h"])
    assert [route.read(name) for name in ("d/g", "d/s/f", "d/n/h")] == ["2\n"] * 3
    assert {stat.S_IMODE((route.root / name).stat().st_mode) for name in ("d", "d/s")} == {0o555}
    route.said("echo 3 > a; mkdir shut/s; chmod 0 shut/s shut", outputs=["a"], output_dirs=["shut"])
    assert route.run("false", outputs=["a/b/f"]).status == "failed"
    assert route.read("a") == "3\n"
    route.said("echo 4 > a/b/f; echo 4 > shut/s/f", outputs=["a/b/f", "shut/s/f"])
    assert route.read("a/b/f") == "4\n"
    route.said("echo 5 > a; echo 5 > shut/s", outputs=["a", "shut/s"])
    assert route.read("a") == "5\n"


@pytest.mark.user
@only("fuse-cached", "local")
def test_what_the_user_put_in_the_way_stays(route):
    route.write({"file": "mine", "locked/f": "mine"})
    (route.root / "locked").chmod(0o555)
    before = fingerprints(route.root)
    assert "output 'file/o'" in route.run("echo > file/o", outputs=["file/o"]).error
    if os.geteuid():
        assert "output 'locked/f'" in route.run("echo > locked/f", outputs=["locked/f"]).error
    assert fingerprints(route.root) == before


@only("copy", "local")
def test_an_output_never_replaces_the_home(route):
    route.project.home = route.root / "cache/home"
    route.write({"cache/home/mine": "m"})
    assert "spawnfs's own directory" in route.run("touch cache/f", output_dirs=["cache"]).error
    assert route.read("cache/home/mine") == "m"


def test_local_never_reverts_through_a_link_that_the_command_planted(project, room):
    (room / "f").write_text("mine")
    script = f"rmdir o; ln -s {room} o; false"
    project.cli("run", "--spawn_strategy=local", "-o", "o/f", "--", "sh", "-c", script)
    assert snapshot(room) == {"f": (b"mine", False)}


@pytest.fixture(params=["same filesystem", "another filesystem"])
def base(request, tmp_path):
    path = Path(tempfile.mkdtemp(dir=tmp_path if "same" in request.param else "/dev/shm"))
    yield path
    remove(str(path))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("wrote", [False, True])
def test_local_gives_the_sources_back_after_a_signal(alone, room, base, number, wrote):
    alone.write(SOURCES)
    before = fingerprints(alone.root / "src")
    script = f"{'echo half > src/new;' * wrote} touch {room}/reached; {wait_for(room / 'never')}"
    flags = ["run", "--spawn_strategy=local", "--sandbox_base", base]
    with alone.start(*flags, "--output_dir", "src", "--", "sh", "-c", script) as run:
        eventually((room / "reached").exists)
        run.send_signal(number)
    assert processes_of(room, patience=10) == []
    said = alone.cli(*flags, "--", "true").stderr
    # After SIGKILL nobody knows whose the new file is, so both are kept.
    both = wrote and number == signal.SIGKILL
    (kept,) = alone.root.glob("src.spawnfs-earlier-*" if both else "src")
    assert fingerprints(kept) == before
    assert (str(kept) in said) == both
    assert len(os.listdir(alone.root)) == 2 + both
