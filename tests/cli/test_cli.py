"""`spawnfs run`, `view` and `daemon`, as a user types them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import Project, snapshot

pytestmark = pytest.mark.user
FUSE_STAGERS = ["fuse-cached", "fuse"] if sys.platform == "linux" else ["fuse"]


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_one_command(project):
    project.write({"src/a": "text"})
    script = 'cat src/a > out; printf "$A\\377"; echo warning >&2'
    done = project.cli("run", "-i", "src", "-o", "out", "-e", "A=b", "--", "sh", "-c", script)
    assert (done.returncode, done.stdout, project.read("out")) == (0, "b\udcff", "text")
    assert "warning\nspawnfs: 1 ok in " in done.stderr
    assert "-sandbox with " in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--", "sh", "-c", "exit 7"], 7),
        (["--timeout", "0.1", "--", "sleep", "60"], 142),
        (["--", "no-such-program"], 127),
        (["-o", "never", "--", "true"], 1),
        (["--sandbox-debug=false", "--no-keep-going", "--", "true"], 0),
        (["--stager", "nfs", "--", "true"], 125),
        (["--no-such-option"], 125),
        (["missing.json"], 125),
        (["--execroot", "missing", "--", "true"], 125),
        ([], 125),
    ],
)
def test_exit_codes(project, arguments, code):
    assert project.cli("run", *arguments).returncode == code


def test_names_are_utf8_whatever_the_locale(project):
    project.write({"é": "1"})
    spawn = {"argv": ["cat", "é", "ü"], "inputs": {"é": "é", "ü": {"content": "ß"}}}
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.cli("run", "-", stdin=spawn, env=locale).stdout == "1ß"


def test_json_has_one_line_for_each_spawn(project):
    spawns = [
        {"id": "bad", "argv": ["sh", "-c", "echo no >&2; exit 2"], "outputs": ["x"]},
        {"id": "after", "argv": ["true"], "inputs": ["x"]},
        {"id": "free", "argv": ["echo", "yes"]},
    ]
    stopped = project.cli("run", "-j1", "--json", "-", stdin=spawns)
    assert stopped.returncode == 1
    assert [line["status"] for line in lines(stopped)] == ["failed", "skipped", "skipped"]
    by_id = {r["id"]: r for r in lines(project.cli("run", "-k", "--json", "-", stdin=spawns))}
    assert [by_id[s["id"]]["status"] for s in spawns] == ["failed", "skipped", "ok"]
    assert list(by_id["bad"].items())[:4] == [
        ("id", "bad"),
        ("status", "failed"),
        ("exit_code", 2),
        ("error", None),
    ]
    assert list(by_id["bad"])[4:] == [
        "strategy",
        "stager",
        "stdout",
        "stderr",
        "outputs",
        "timings",
    ]
    assert list(by_id["free"]["timings"]) == ["map", "stage", "run", "collect", "cleanup"]
    assert (by_id["bad"]["stderr"], by_id["free"]["stdout"]) == ("no\n", "yes\n")


@pytest.mark.parametrize("stager", FUSE_STAGERS)
def test_audit_sees_through_warm_caches(project, stager):
    project.needs(stager)
    names = ["inc/used.h", "inc/listed.h", "src/a.c", "src/undeclared.h", "out/old.h", "out/o"]
    project.write(dict.fromkeys(names, "x"))
    script = "ls inc; cat inc/used.h src/a.c > out/o; cat src/undeclared.h out/old.h src/no.h; true"
    spawn = {"argv": ["sh", "-c", script], "inputs": ["inc", "src/a.c"], "outputs": ["out/o"]}
    assert project.cli("run", "--stager", stager, "-", stdin=spawn).returncode == 0
    for _ in range(2):
        (result,) = lines(
            project.cli("run", "--stager", stager, "--audit", "--json", "-", stdin=spawn)
        )
        assert result["audit"] == {
            "used": ["inc/used.h", "src/a.c"],
            "unused": ["inc/listed.h"],
            "undeclared": ["out/old.h", "src/undeclared.h"],
            "discarded": [],
        }
    assert (
        "2 used, 1 unused, 2 undeclared" in project.cli("run", "--audit", "-", stdin=spawn).stderr
    )


def test_a_profile_nests_phases_inside_spawns(project):
    spawns = [{"id": f"s{n}", "argv": ["true"]} for n in range(4)]
    project.cli("run", "-j2", "--profile", "trace.json", "-", stdin=spawns)
    events = [e for e in json.loads(project.read("trace.json"))["traceEvents"] if e["ph"] == "X"]
    outer = {event["name"]: event for event in events if event["cat"] == "spawn"}
    phases = [event for event in events if event["cat"] == "phase"]
    assert (sorted(outer), len(phases)) == (["s0", "s1", "s2", "s3"], 16)
    for phase in phases:
        spawn = outer[phase["args"]["spawn"]]
        assert phase["tid"] == spawn["tid"]
        assert (
            spawn["ts"] <= phase["ts"] <= phase["ts"] + phase["dur"] <= spawn["ts"] + spawn["dur"]
        )


def test_a_view_lasts_until_destroyed_and_follows_its_sources(alone):
    alone.needs("fuse")
    alone.write({"src/a": "one", "work/old": "", "log": ""})
    inputs = {
        "ro": {"tree": "src"},
        "rw": {"tree": "work", "writable": True},
        "n": {"content": "n"},
    }
    inputs["log"] = {"file": "log", "writable": True}
    view = Path(alone.cli("view", "create", "v", "-", stdin=inputs).stdout.rstrip("\n"))
    assert alone.cli("view", "list").stdout == f"v\t{view}\n"
    assert json.loads(alone.cli("daemon", "status", "--json").stdout)["views"] == 1
    assert (view / "ro/a").read_text() == "one"
    alone.write({"src/a": "two", "src/b": "new"})
    assert snapshot(view / "ro") == {"a": (b"two", False), "b": (b"new", False)}
    subprocess.run("echo x > rw/new; rm rw/old; echo y >> log", shell=True, cwd=view, check=True)
    assert (os.listdir(alone.root / "work"), alone.read("log")) == (["new"], "y\n")
    for harm in (
        lambda: (view / "ro/a").write_text(""),
        (view / "ro/a").unlink,
        (view / "x").mkdir,
    ):
        with pytest.raises(PermissionError):
            harm()

    for name, bad, message in [
        ("v", {}, "already exists"),
        ("w", ["gone"], "gone"),
        ("a/b", {}, "a/b"),
    ]:
        refused = alone.cli("view", "create", name, "-", stdin=bad)
        assert (refused.returncode, message in refused.stderr) == (125, True)
    assert alone.cli("view", "destroy", "v").returncode == 0
    assert not view.exists()
    assert alone.cli("view", "destroy", "v").returncode == 125
    assert (alone.cli("view", "list").stdout, alone.read("src/a")) == ("", "two")


def test_daemon_commands(alone):
    stopped = alone.cli("daemon", "status", "--json")
    assert (stopped.returncode, json.loads(stopped.stdout)["pid"]) == (1, None)
    started = alone.cli("daemon", "start").stdout
    assert alone.cli("daemon", "start").stdout == started
    assert str(alone.status()["pid"]) in started
    assert "descriptors" in alone.cli("daemon", "status").stdout
    assert [alone.cli("daemon", "stop").returncode for _ in range(2)] == [0, 0]
    assert alone.status() is None


@pytest.mark.skipif(sys.platform != "linux", reason="macOS allows neither such names nor lengths")
def test_an_execroot_and_a_home_with_odd_names_and_long_paths(tmp_path):
    from spawnfs.staging.stagers.registry import STAGERS

    odd = tmp_path.joinpath('a b,c:d\ne"\\日本\udcff', *["long" * 50] * 8)
    project = Project(odd / "root", odd / "home")
    project.write({"in": "x"})
    try:
        for stager in STAGERS:
            project.needs(stager)
            done = project.cli(
                "run", "--stager", stager, "-i", "in", "-o", stager, "--", "cp", "in", stager
            )
            assert (done.returncode, project.read(stager)) == (0, "x"), done.stderr
    finally:
        project.cli("daemon", "stop")
    assert os.listdir(project.home / "state/slots") == []


def test_a_tree_that_holds_the_home_does_not_show_it(tmp_path):
    project = Project(tmp_path, tmp_path / ".spawnfs")
    project.write({"a": ""})
    try:
        for stager in [*FUSE_STAGERS, "symlink"]:
            project.needs(stager)
            done = project.cli("run", "--stager", stager, "-i", ".", "--", "find", ".")
            assert sorted(done.stdout.split()) == [".", "./.spawnfs", "./a"]
    finally:
        project.cli("daemon", "stop")
