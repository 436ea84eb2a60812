"""Choosing a strategy as Bazel does, and falling back only when asked to choose."""

import json
import os
import shutil
import sys

import pytest

from spawnfs import SpawnfsError
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.narrow_hosts import BWRAP, CONTAINER, NO_FUSE, denying
from tests.support.project import sh

WRAPPER = "processwrapper-sandbox"
LANDLOCK = "landlock-sandbox"
NATIVE = "linux-sandbox" if sys.platform == "linux" else "darwin-sandbox"
DIRECT = "fuse-direct"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize(
    ("flags", "requirements", "expected"),
    [
        ([], [], NATIVE),
        ([], ["no-sandbox"], "local"),
        ([], ["local"], "local"),
        (["--spawn_strategy=standalone"], [], "local"),
        ([f"--spawn-strategy=worker,{WRAPPER},local"], [], WRAPPER),
        (["--spawn_strategy=sandboxed,local"], ["no-sandbox"], "local"),
        (["--spawn_strategy=local", f"--strategy=Cc={WRAPPER}"], [], WRAPPER),
        (["--spawn_strategy=local", f"--strategy=Other={WRAPPER}"], [], "local"),
        ([f"--strategy=Cc={WRAPPER}", "--strategy=Cc=local"], [], "local"),
        ([f"--strategy=Cc={WRAPPER}", r"--strategy_regexp=a\.c=local"], [], "local"),
        (["--strategy_regexp=Compiling=local", f"--strategy_regexp=a.c={WRAPPER}"], [], WRAPPER),
        ([f"--strategy_regexp=Compiling={WRAPPER}", "--strategy_regexp=Link=local"], [], WRAPPER),
    ],
)
def test_precedence(project, flags, requirements, expected):
    project.needs(backend=NATIVE)
    spawn = {"argv": ["true"], "mnemonic": "Cc", "description": "Compiling src/a.c"}
    spawn["requirements"] = dict.fromkeys(requirements, "")
    done = project.cli("run", "--json", *flags, "-", stdin=spawn)
    assert json.loads(done.stdout)["strategy"] == expected


def test_a_list_that_takes_no_spawn_is_refused_before_anything_runs(project):
    spawns = [sh("touch out", outputs=["out"]), sh("true", id="x", requirements={"no-sandbox": ""})]
    with pytest.raises(SpawnfsError, match=r"'x': no strategy takes it.*no-sandbox"):
        project.run(spawns, spawn_strategy=["sandboxed"])
    with pytest.raises(SpawnfsError, match="unknown strategy 'docker'"):
        project.run(spawns, spawn_strategy=["docker"])
    assert os.listdir(project.root) == []


def test_a_failure_never_moves_on_to_the_next_strategy(project):
    project.write({"undeclared": ""})
    result = project.one(sh("cat undeclared"), spawn_strategy=[WRAPPER, "local"])
    assert (result.status, result.strategy) == ("failed", WRAPPER)


def test_local_runs_in_the_execroot_and_notices_a_stale_output(project):
    project.write({"in": "", "out": "stale"})
    result = project.one(sh("pwd -P", inputs=["in"], outputs=["out"]), spawn_strategy=["local"])
    assert (result.stdout.decode(), result.status) == (f"{project.root}\n", "failed")


def test_local_shows_renamed_inputs_without_touching_the_execroot(project):
    project.write({"a": "a", "b": "b", "d/undeclared": "u"})
    spawn = sh(
        "cat a d/i d/undeclared > o", inputs={"a": "b", "d/i": {"content": "i"}}, outputs=["o"]
    )
    project.output(spawn, spawn_strategy=["local"])
    assert (project.read("o"), project.read("a")) == ("biu", "a")
    assert os.listdir(project.root / "d") == ["undeclared"]


def hobbled(how, tmp_path):
    """How to start the command line on a host that lacks something."""
    if how == "no fusermount3":
        (tmp_path / "bin").mkdir(exist_ok=True)
        if not (tmp_path / "bin/bwrap").exists():
            (tmp_path / "bin/bwrap").symlink_to(shutil.which("bwrap"))
        return {"env": {"PATH": str(tmp_path / "bin")}}
    prefixes = {
        "no device": NO_FUSE,
        "no user namespaces": [*BWRAP, "--disable-userns"],
        "no mounting": denying("mounting"),
        "nothing": [*CONTAINER, *denying("landlock")],
    }
    return {"prefix": prefixes[how]}


@linux
@pytest.mark.user
@pytest.mark.parametrize(
    ("how", "stager", "strategy", "cause", "named", "remedy"),
    [
        ("no fusermount3", "copy-reuse", NATIVE, "fusermount3", "--stager=fuse", "apt install"),
        ("no device", "copy-reuse", NATIVE, "/dev/fuse", "--stager=fuse-cached", "--device"),
        ("no user namespaces", DIRECT, LANDLOCK, "namespace", "--stager=fuse-cached", "sysctl"),
        ("no mounting", DIRECT, LANDLOCK, "mount", f"--spawn_strategy={NATIVE}", "apparmor"),
        ("nothing", "copy-reuse", WRAPPER, "/dev/fuse", f"--spawn_strategy={LANDLOCK}", "lsm="),
    ],
)
def test_auto_falls_back_aloud_and_a_name_never_does(
    project, tmp_path, how, stager, strategy, cause, named, remedy
):
    project.needs("fuse", NATIVE).needs("fuse-cached")
    # A daemon that was started inside bubblewrap could mount nothing, so start one outside.
    # A mount that it makes later may not show inside, so it makes them now.
    for mounted in ("fuse-cached", DIRECT):
        assert project.cli("run", f"--stager={mounted}", "--", "true").returncode == 0
    start = hobbled(how, tmp_path)
    done = project.cli("run", "--json", "-", stdin=[{"argv": ["true"]}] * 2, **start)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["status"], r["stager"], r["strategy"]) for r in results] == [
        ("ok", stager, strategy)
    ] * 2
    assert done.stderr.count(f"using {stager}, since fuse-cached is unavailable") == 1
    assert cause in done.stderr
    assert (f"using {strategy}" in done.stderr) == (strategy != NATIVE)
    warnings = [line for line in done.stderr.splitlines() if "using" in line]
    assert [line.endswith("`spawnfs doctor`") for line in warnings] == [True] * len(warnings)
    assert len(warnings) == 1 + (strategy != NATIVE)

    refused = project.cli("run", named, "--", "true", **start)
    assert refused.returncode == 125
    assert remedy in refused.stderr

    doctor = json.loads(project.cli("doctor", "--json", **start).stdout)
    assert doctor["default"] == {"stager": stager, "strategy": strategy}
    assert cause in doctor["stagers"]["fuse-cached"]["reason"]
    assert doctor["stagers"]["fuse-cached"]["remedy"]


@linux
def test_no_links_lead_into_a_blocked_execroot(project):
    project.needs(backend=NATIVE).write({"f": "read"})
    done = project.cli("run", "--sandbox_block_path=.", "-i", "f", "--", "cat", "f", prefix=NO_FUSE)
    assert (done.stdout, "using copy-reuse" in done.stderr) == ("read", True)

    spawn = sh("cat f", inputs=["f"])
    links = {"stager": "symlink", "sandbox_block_path": [project.root]}
    with pytest.raises(SpawnfsError, match=r"symlink cannot .*_block_path covers the execroot"):
        project.one(spawn, **links)
    assert project.output(spawn, **links, sandbox_at_execroot=True) == "read"
    assert project.output(spawn, **links, spawn_strategy=[WRAPPER]) == "read"


@linux
@pytest.mark.user
def test_doctor_tries_everything(project):
    project.needs("fuse-cached", NATIVE)
    done = project.cli("doctor")
    assert done.returncode == 0
    works = [line.split()[0] for line in done.stdout.splitlines() if line.endswith(" works")]
    assert works == [*STAGERS, NATIVE, LANDLOCK, WRAPPER, "local"]
    assert "needs macOS" in done.stdout
