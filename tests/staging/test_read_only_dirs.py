"""`read_only_dirs`, beyond what the conformance suite asks of every stager."""

import shlex
import subprocess
import sys

import pytest

from spawnfs import SpawnfsError
from spawnfs.base import limits
from tests.support.project import sh

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
MANY = [f"d/{number}" for number in range(limits.READ_ONLY_DIRS + 1)]


@on_linux
@pytest.mark.user
@pytest.mark.parametrize("backend", ["linux-sandbox", "processwrapper-sandbox"])
def test_they_bypass_the_overlay_for_just_their_spawn(project, backend):
    project.using("fuse-cached", backend).write({"a, b:c/f": "", "other/f": ""})
    kinds = "stat -f -c %T 'a, b:c/f' other/f"
    spawns = [sh(kinds, inputs=["."], read_only_dirs=dirs) for dirs in (["a, b:c"], ["."], [])]
    seen = [result.stdout.replace(b"blk", b"").split() for result in project.run(spawns, jobs=1)]
    assert seen == [[b"fuse", b"overlayfs"], [b"fuse"] * 2, [b"overlayfs"] * 2]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"read_only_dirs": "d"}, "must be an array of strings"),
        ({"read_only_dirs": ["../d"]}, "has a '..' component"),
        ({"read_only_dirs": ["e"]}, "'e' is not among the inputs"),
        ({"read_only_dirs": ["d"], "outputs": ["d/x/o"]}, "'d' holds the output 'd/x/o'"),
        ({"read_only_dirs": ["."], "outputs": ["o"]}, "'.' holds the output 'o'"),
        ({"read_only_dirs": ["d"], "writable_dirs": ["d"]}, "holds the writable directory 'd'"),
        ({"read_only_dirs": ["d/x"], "output_dirs": ["d"]}, "'d/x' lies inside the output 'd'"),
        ({"read_only_dirs": MANY}, "has 257 directories; the limit is 256"),
    ],
)
def test_what_cannot_be_is_refused_before_anything_runs(project, fields, message):
    project.write({"d/x/f": ""})
    with pytest.raises(SpawnfsError, match=f"spawn 2: 'read_only_dirs'.*{message}"):
        project.run([sh("echo > ran", outputs=["ran"]), sh("true", inputs=["d"], **fields)])
    assert not (project.root / "ran").exists()


@on_linux
def test_as_many_as_the_limit(project):
    project.using("fuse-cached", "linux-sandbox").write({f"{path}/f": "x" for path in MANY})
    spawn = sh("cat d/*/f; ! touch d/9/f", inputs=["d"], read_only_dirs=MANY[1:])
    assert project.output(spawn) == "x" * len(MANY)


def test_one_may_be_an_earlier_spawn_s_output(project):
    reader = sh("cat made/f", inputs=["made"], read_only_dirs=["made"])
    results = project.run([reader, sh("echo x > made/f", output_dirs=["made"])])
    assert results[0].stdout == b"x\n"


@pytest.mark.parametrize("more", [[], ["--timeout", "60"]], ids=["plain", "with options"])
def test_the_flag(project, more):
    project.write({"src/f": "x"})
    flags = ["run", "-i", "src", "--read_only_dir", project.root / "src", *more, "--"]
    assert project.cli(*flags, "cat", "src/f").stdout == "x"
    assert project.cli(*flags, "touch", "src/new").returncode != 0


def test_local_says_that_it_does_not_enforce_them(project):
    project.write({"d/f": "x", "d/undeclared": "y"})
    spawn = {"argv": ["cat", "d/g"], "inputs": {"d/g": "d/f"}, "read_only_dirs": ["d"]}
    done = project.cli("run", "--spawn_strategy=local", "-", stdin=spawn)
    assert (done.returncode, done.stdout) == (0, "x")
    assert "the local strategy does not enforce 'read_only_dirs'" in done.stderr


@on_linux
@pytest.mark.parametrize("stager", ["fuse-cached", "fuse-direct", "fuse", "symlink"])
def test_the_debug_shell_keeps_them(project, stager):
    project.using(stager, "linux-sandbox").write({"d/f": "x"})
    result = project.one(sh("true", inputs=["d"], read_only_dirs=["d"]), sandbox_debug=True)
    shell = [*shlex.split(result.details["debug_shell"]), "-c", "cat d/f; touch d/new"]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.stdout, "Read-only file system" in done.stderr) == ("x", True)


@on_linux
def test_an_input_that_changes_while_it_is_read_still_fails_the_spawn(project):
    project.using("fuse-cached", "processwrapper-sandbox").write({"d/f": "old"})
    script = f"test -e d/f; echo newer > {project.root}/d/f; cat d/f || true"
    result = project.one(sh(script, inputs=["d"], read_only_dirs=["d"]))
    assert (result.status, result.stdout) == ("error", b"")
    assert "'d/f'" in result.error
