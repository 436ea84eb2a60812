"""What works with no sandbox works in one, or says why not."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from spawnfs import Spawn, SpawnfsError
from spawnfs.staging.removal import remove
from tests.support.host import PYTHON
from tests.support.project import python, sh
from tests.support.routes import Route

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


@pytest.fixture
def made():
    paths = []

    def make(parent):
        paths.append(os.path.realpath(tempfile.mkdtemp(dir=parent)))
        return Path(paths[-1])

    yield make
    for path in paths:
        remove(path)


def test_as_many_arguments_and_variables_as_the_kernel_takes(each):
    env = {f"V{number}": "x" for number in range(5000)}
    spawn = Spawn(["/bin/sh", "-c", "echo $# $V4999", "sh", *["argument"] * 20_000], env=env)
    assert each.output(spawn) == "20000 x\n"
    too_long = each.one(Spawn(["true", "x" * 200_000]))
    assert (too_long.exit_code, too_long.error) == (
        126,
        "cannot run 'true': Argument list too long",
    )


USES_TMPDIR = """
import os, socket, subprocess, tempfile
with tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"], prefix="pymp-") as top:
    socket.socket(socket.AF_UNIX).bind(f"{top}/listener-12345678")
    with open(f"{top}/script", "w") as file:
        file.write("#!/bin/sh\\necho works")
    os.chmod(f"{top}/script", 0o755)
    subprocess.run([f"{top}/script"], cwd="/")
"""


@pytest.mark.parametrize("parent", [None, "/tmp", "/dev/shm", "/var/tmp"])
def test_tmpdir_works_given_or_supplied(each, made, parent):
    env = parent and {"TMPDIR": str(made(parent))}
    base = made("/var/tmp") / ("long" * 20)
    assert each.output(python(USES_TMPDIR, env=env), sandbox_base=base) == "works\n"


@pytest.mark.parametrize("name", ["worker", "sandboxed-worker", "remote"])
@pytest.mark.parametrize("given", [True, False])
def test_tmpdir_works_under_the_other_strategies(project, request, made, name, given):
    route, env = Route(project, name, request), {"TMPDIR": str(made("/tmp")) if given else ""}
    route.write({"uses.py": USES_TMPDIR})
    assert route.said(f"{PYTHON} uses.py", inputs=["uses.py"], env=env).strip() == "works"


def test_a_variable_on_the_command_line_keeps_the_supplied_tmpdir(each):
    flags = ["--spawn_strategy", each.defaults["spawn_strategy"][0], "-e", "FOO=1"]
    done = each.cli("run", *flags, "--", "sh", "-c", 'touch "${TMPDIR:?}/$FOO" && echo "$TMPDIR"')
    assert done.returncode == 0
    assert done.stdout == "/tmp\n" or not os.path.lexists(os.path.dirname(done.stdout))


@pytest.mark.parametrize("neighbours", [1, 100])
def test_a_given_tmpdir_is_private_and_hides_no_input(project, made, neighbours):
    tmp = made("/var/tmp")
    project.using("symlink", "linux-sandbox").root = tmp / "execroot"
    project.write({"a": "a", **{f"../{number}": "n" for number in range(neighbours)}})
    script = f"cat a; touch {tmp}/new; cat {tmp}/0 || true; ! echo x > a"
    output = project.output(sh(script, inputs=["a"], env={"TMPDIR": str(tmp)}))
    assert (output, (tmp / "new").exists()) == ("an" if neighbours == 1 else "a", False)


@pytest.mark.parametrize(
    ("option", "path"),
    [
        ("sandbox_writable_path", "/dev/fuse"),
        ("sandbox_writable_path", "/dev"),
        ("sandbox_add_mount_pair", "/dev/fuse"),
    ],
)
def test_a_device_that_is_named_opens(sandbox, option, path):
    script = "exec 3<> /dev/fuse; echo > /dev/null; ls /dev/shm; head -c1 /dev/zero | wc -c"
    assert sandbox.output(sh(script), **{option: [path]}) == "1\n"


@pytest.mark.parametrize("path", ["/", "/dev", "/dev/shm", "/proc", "/sys", "/tmp", "/etc/passwd"])
@pytest.mark.parametrize("name", ["writable_path", "block_path", "tmpfs_path", "add_mount_pair"])
def test_a_sandbox_option_works_or_is_refused_by_its_name(sandbox, name, path):
    spawn = sh("cat a > out", inputs={"a": {"content": "a"}}, outputs=["out"])
    try:
        result = sandbox.one(spawn, **{f"sandbox_{name}": [path]})
    except SpawnfsError as error:
        assert f"--sandbox_{name}" in str(error)
    else:
        assert result.status == "ok" or f"--sandbox_{name}" in result.error


def test_a_writable_path_covers_an_execroot_under_tmp(sandbox, made):
    top = made("/tmp")
    sandbox.root = top / "execroot"
    sandbox.write({"a": ""})
    sandbox.output(sh(f"echo x > {top}/execroot/note"), sandbox_writable_path=[top])
    assert sandbox.read("note") == "x\n"


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ("#!/no/such/perl -w\n", "its interpreter '/no/such/perl' is missing; install"),
        ("#!/bin/sh\r\n", "carriage return"),
    ],
)
def test_a_missing_interpreter_is_named(each, start, said):
    result = each.one(Spawn(["./s"], inputs={"s": {"content": start, "executable": True}}))
    assert result.exit_code == 127 and said in result.error


def test_a_program_that_the_sandbox_hides_is_named_with_the_remedy(sandbox, made, monkeypatch):
    hidden, shown = made("/tmp"), made("/var/tmp")
    for tool in (hidden / "tool", shown / "other", sandbox.root / "undeclared"):
        tool.write_text("#!/bin/sh\necho ran")
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shown}:{os.environ['PATH']}")
    script = {"s": {"content": f"#!{hidden}/tool", "executable": True}}
    remedy = f"private /tmp hides {hidden}/tool; show it with --sandbox_add_mount_pair={hidden}"
    for spawn, said in [
        (Spawn([hidden / "tool"]), remedy),
        (Spawn(["tool"], env={"PATH": hidden}), remedy),
        (Spawn(["./s"], inputs=script), remedy),
        (Spawn(["other"]), f"to run {shown}/other, name it in full"),
        (Spawn(["./undeclared"]), "not among the spawn's inputs; declare it"),
        (Spawn(["no-such-tool"]), "nor on yours"),
    ]:
        assert said in sandbox.one(spawn).error
    assert sandbox.output(Spawn([hidden / "tool"]), sandbox_add_mount_pair=hidden) == "ran\n"
    loader = sandbox.one(Spawn(["./t"], inputs={"t": "/bin/true"}), sandbox_hermetic=True).error
    assert "the hermetic sandbox hides /lib" in loader


def test_each_spawn_has_terminals_of_its_own(sandbox):
    spawn = python("import os; print(os.ttyname(os.openpty()[1]))")
    assert [result.stdout for result in sandbox.run([spawn] * 2, jobs=1)] == [b"/dev/pts/0\n"] * 2


def test_a_sandbox_can_be_made_inside(sandbox):
    inner = "bwrap --unshare-user --unshare-pid --ro-bind / / --dev /dev --tmpfs /tmp echo in"
    assert sandbox.output(sh(inner)) == "in\n"
