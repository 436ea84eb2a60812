"""The public Python API, and the package as users install it."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import spawnfs
from tests.support.host import CHECKOUT
from tests.support.manual import blocks
from tests.support.project import eventually, processes_of, sh, sleep_marker


def test_the_public_names():
    """Adding one is a promise for every later release."""
    promised = """Audit Batch Handle Options Result Session Spawn SpawnfsError create_view
        daemon_status destroy_view list_views load run run_async start_daemon stop_daemon view
        view_async"""
    assert spawnfs.__all__ == promised.split()
    page = (CHECKOUT / "docs/python.md").read_text()
    assert [n for n in spawnfs.__all__ if not getattr(spawnfs, n) or f"`{n}" not in page] == []


def test_the_manual_s_page(typed, project):
    session, in_trio, batch = blocks("docs/python.md", "python")
    assert len(blocks("docs/python.md", r"\w+")) == 3
    project.needs("fuse").write(
        {
            "project/a.c": '#include "a.h"\n',
            "project/include/a.h": "int a;\n",
            "page.py": session + in_trio + batch,
        }
    )
    said = typed(["python page.py"])
    expected = ["ok", "cancelled skipped", r"stdout b'hello\n'", "['a.o'] True"]
    assert (said.stdout.splitlines(), said.stderr) == (expected, "")


def test_results_come_in_order_and_are_reported_as_they_end(project):
    ended = []
    spawns = [sh("cat x", id="late", inputs=["x"]), sh("echo x > x", id="early", outputs=["x"])]
    results = spawnfs.run(spawns, project.options(), on_result=lambda r: ended.append(r.id))
    assert [(r.id, r.stdout) for r in results] == [("late", b"x\n"), ("early", b"")]
    assert ended == ["early", "late"]


async def test_trio_runs_and_views(project):
    project.needs("fuse")
    ended = []
    results = await spawnfs.run_async(sh("echo x"), project.options(), on_result=ended.append)
    assert results == ended
    assert results[0].stdout == b"x\n"
    async with spawnfs.view_async({"f": {"content": "x"}}, home=project.home) as path:
        assert await trio.Path(path, "f").read_text() == "x"
    assert not path.exists()


async def test_cancelling_kills_the_command_and_cleans_up(project):
    mark = sleep_marker(3600)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(spawnfs.run_async, sh(f"sleep {mark}"), project.options())
        while not processes_of(mark):
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert processes_of(mark) == []
    assert project.leftovers() == []


def test_the_physical_stagers_run_without_fuse_bindings_or_extras(project):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyfuse3", "trio", "mfusepy", "grpc", "rich"]))
import spawnfs
for stager in ("symlink", "symlink-reuse", "hardlink", "copy"):
    options = spawnfs.Options(home=sys.argv[1], stager=stager)
    print(spawnfs.run(spawnfs.Spawn(["true"]), options)[0].status)
"""
    command = [sys.executable, "-c", script, project.home]
    assert subprocess.check_output(command, cwd=project.root, text=True).split() == ["ok"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("how", ["wheel", "git"])
def test_it_works_installed_outside_the_checkout(alone, tmp_path, how):
    def run(*command, **how):
        done = subprocess.run(command, capture_output=True, text=True, **how)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, venv = tmp_path / "source", tmp_path / "venv"
    ignored = shutil.ignore_patterns(
        ".*",
        "*.egg-info",
        "__pycache__",
        "build",
        "dist",
        "tests",
        "spawnfs-listener",
        "spawnfs-make-hook",
    )
    shutil.copytree(CHECKOUT, source, symlinks=True, ignore=ignored)
    if how == "wheel":
        # By way of the source distribution, which must not lose the linked folders either.
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *step)
        target = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(
        sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", target
    )
    shutil.rmtree(source)
    # The dependencies are borrowed, which spares compiling pyfuse3 again; the checkout is not.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    alone.write({"in": "x"})
    how = {"cwd": alone.root, "env": {"PATH": os.environ["PATH"], "SPAWNFS_HOME": alone.home}}
    run(venv / "bin/spawnfs", "run", "-i", "in", "-o", "out", "--", "cp", "in", "out", **how)
    assert alone.read("out") == "x"
    if sys.platform == "linux":
        alone.write({"build.ninja": "rule r\n  command = cp in $out\nbuild o: r\n"})
        said = run(venv / "bin/spawnfs", "ninja", "--confine", "--report=/dev/stdout", **how)
        assert "undeclared-input" in said  # Only the listener can confine.
    where = run(venv / "bin/python", "-c", "import spawnfs.vfs as v; print(v.__file__)", **how)
    assert where.startswith(str(packages))
    assert not (packages / "daemon").exists()
    assert run(venv / "bin/sandboxfs", "--version", **how).startswith("sandboxfs 0.2.0\n")


OWNER = """
import os, sys, time, spawnfs
with spawnfs.view({"x": {"content": "1"}}, home=sys.argv[1]) as path:
    if not os.fork():
        if sys.argv[2] == "stays":
            sys.stdin.read()
        sys.exit()
    if sys.argv[2] == "leaves":
        os.wait()
    print(path, flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("child", ["stays", "leaves"])
def test_a_view_ends_with_its_owner_whatever_a_forked_child_does(alone, child):
    alone.needs("fuse")
    lasting = spawnfs.create_view("lasting", {}, home=alone.home)
    command = [sys.executable, "-c", OWNER, alone.home, child]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        path = Path(owner.stdout.readline().strip())
        assert (path / "x").read_text() == "1"
        owner.kill()
        eventually(lambda: not path.exists())
    assert spawnfs.list_views(home=alone.home) == {"lasting": lasting}
