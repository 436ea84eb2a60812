"""What works with no sandbox works in one, or says why not."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from spawnfs import Spawn, SpawnfsError
from spawnfs.staging.removal import remove
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.host import PYTHON
from tests.support.kernels import FASTEST
from tests.support.project import sh
from tests.support.routes import Route

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
BACKENDS = ["linux-sandbox", "processwrapper-sandbox"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def python(script, **fields):
    return Spawn([PYTHON, "-I", "-c", script], **fields)


@pytest.fixture(params=[*BACKENDS, "local"])
def each(request, project):
    return project.using(FASTEST, request.param)


@pytest.fixture
def sandbox(project):
    return project.using(FASTEST, "linux-sandbox")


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


@pytest.mark.root
@pytest.mark.root
@as_root
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stager", STAGERS)
def test_root_keeps_its_power_over_files_and_users(project, stager, backend):
    member, data = tarfile.TarInfo("theirs"), io.BytesIO()
    member.uid, member.gid, member.mode = 1234, 567, 0o600
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(member)
    project.using(stager, backend).write({"a.tar": data.getvalue()})
    script = """tar xf a.tar -C out; cat out/theirs; chmod 777 out
        setpriv --reuid 99 --regid 98 --clear-groups sh -c 'echo x > out/mine'"""
    project.output(sh(script, inputs=["a.tar"], output_dirs=["out"]))
    owners = [(project.root / "out" / name).stat()[4:6] for name in ("theirs", "mine")]
    assert owners == [(1234, 567), (99, 98)]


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


ONE_FILESYSTEM = """
import ctypes, os
libc = ctypes.CDLL(None)
libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
os.makedirs("in/both/new"), open("in/both/made", "w").close()
devices, numbers = set(), []
for top, _, _ in os.walk("."):
    listing = ctypes.c_void_p(libc.opendir(top.encode()))
    while entry := libc.readdir64(listing):
        name = ctypes.string_at(entry + 19).decode()
        if (top, name) != (".", ".."):
            status = os.lstat(f"{top}/{name}")
            assert ctypes.c_uint64.from_address(entry).value == status.st_ino, (top, name)
            devices.add(status.st_dev)
            numbers += [] if name in (".", "..") else [float(status.st_ino)]
print(len(devices), len(numbers), len(set(numbers)))
"""


@pytest.mark.parametrize("stager", STAGERS)
def test_a_view_looks_like_one_filesystem(project, stager):
    project.using(stager).write({"in/both/a": "", "in/only/deep/b": "", "in/only/c": ""})
    assert project.output(python(ONE_FILESYSTEM, inputs=["in"])) == "1 9 9\n"


GIVES_ATTRIBUTES = """
import os
os.makedirs("tree/below"), open("file", "w").close(), open("tree/inner", "w").close()
for path in ("file", "tree", "tree/inner"):
    os.setxattr(path, "user.own", b"1")
    assert os.getxattr(path, "user.own") == b"1"
os.chmod("file", 0o444), os.rename("a", "moved"), os.link("b", "tree/linked")
"""


@pytest.mark.parametrize("far", [False, True])
@pytest.mark.parametrize("stager", STAGERS)
def test_an_output_has_the_attributes_that_it_was_given_and_no_others(project, stager, far):
    project.using(stager).write({"a": "a", "b": "b"})
    spawn = python(GIVES_ATTRIBUTES, inputs=["a", "b"], outputs=["file", "moved", "tree"])
    project.output(spawn, sandbox_debug=far)  # A sandbox that is kept is copied from.
    paths = ["file", "tree", "tree/inner", "tree/below", "tree/linked", "moved"]
    found = [[n for n in os.listxattr(project.root / p) if n.startswith("user.")] for p in paths]
    assert found == [["user.own"]] * 3 + [[]] * 3


@pytest.mark.parametrize("stager", ["fuse", "fuse-cached"])
def test_a_mode_that_is_set_as_an_access_list_shows_at_once(project, stager):
    script = "echo 'echo ran' > a; chmod 755 a; cp -p a b; ./b"
    assert project.using(stager).output(sh(script)) == "ran\n"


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


class TestALoneCommand:
    def test_prints_as_it_goes(self, each, made):
        gate, strategy = made("/var/tmp") / "go", each.defaults["spawn_strategy"][0]
        script = f"echo out; echo err >&2; until test -e {gate}; do sleep 0.02; done; echo end"
        with each.start("run", "--spawn_strategy", strategy, "--", "sh", "-c", script) as run:
            try:
                assert (run.stdout.readline(), run.stderr.readline()) == ("out\n", "err\n")
            finally:
                gate.touch()
            assert (run.stdout.read(), run.wait()) == ("end\n", 0)

    def test_may_print_any_amount(self, sandbox):
        with sandbox.start("run", "--", "head", "-c", "70M", "/dev/zero") as run:
            counted = subprocess.run(["wc", "-c"], stdin=run.stdout, capture_output=True)
        assert (int(counted.stdout), run.returncode) == (70 << 20, 0)

    def test_learns_that_its_reader_has_gone(self, sandbox):
        with sandbox.start("run", "--", "yes") as run:
            assert run.stdout.readline() == "y\n"
            run.stdout.close()
            assert run.wait() == 141

    def test_ends_at_a_signal_though_its_reader_has_paused(self, sandbox):
        with sandbox.start("run", "--", "yes") as run:
            run.stdout.readline()
            run.terminate()
            assert run.wait() == 143

    @pytest.mark.parametrize("flags", [[], ["--json"]])
    def test_takes_absolute_paths_inside_the_execroot(self, sandbox, tmp_path, flags):
        sandbox.write({"d/a": "a"})
        (tmp_path / "link").symlink_to(sandbox.root)
        paths = ["-i", tmp_path / "link/d/a", "-o", sandbox.root / "out"]
        assert sandbox.cli("run", *flags, *paths, "--", "cp", "d/a", "out").returncode == 0
        assert sandbox.read("out") == "a"
        outside = sandbox.cli("run", *flags, "-i", "/etc/passwd", "--", "true")
        assert outside.returncode == 125 and "outside the execroot" in outside.stderr

    def test_imports_little(self, sandbox):
        done = sandbox.cli("run", "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "spawnfs.cli.running" in imported
        assert not imported & {"click", "logging", "shutil", "tempfile", "ctypes", "hashlib"}
