"""A spawn's view: read-only inputs over a scratch directory."""

import errno
import itertools
import os
import subprocess

import pytest

from spawnfs.base.errors import InputError
from spawnfs.vfs.freshness import is_racy, stamp
from spawnfs.vfs.manifest import build_tree
from tests.posix_checks import ODD_NAMES, fails_with, mode
from tests.support.host import counts_reads, expect_reads
from tests.support.project import eventually

pytestmark = pytest.mark.user
INPUTS = {"a": "a", "dir/b": "b", "tree": {"tree": "tree"}}
_numbers = itertools.count()


@pytest.fixture
def spawn(mount, source, tmp_path):
    def spawn(inputs=INPUTS, **options):
        name = f"spawn{next(_numbers)}"
        (tmp_path / name).mkdir()
        mount.add_spawn(name, build_tree(inputs, str(source)), tmp_path / name, **options)
        return mount.path / name

    return spawn


def contents(top):
    return {
        str(path.relative_to(top)): (path.read_text() if path.is_file() else None)
        for path in top.rglob("*")
    }


def shell(script, cwd):
    return subprocess.check_output(["sh", "-ec", script], cwd=cwd, text=True)


def test_inputs_are_plain_files(spawn, source):
    inline = {"text": {"content": "hi", "executable": True}, "dangling": {"symlink": "no"}}
    view = spawn(INPUTS | inline)
    assert sorted(os.listdir(view)) == ["a", "dangling", "dir", "text", "tree"]
    assert contents(view / "tree") == contents(source / "tree")
    assert (mode(view / "a"), mode(view / "text")) == (mode(source / "a"), 0o555)
    assert (view / "a").stat().st_mtime_ns == (source / "a").stat().st_mtime_ns
    assert (os.readlink(view / "dangling"), (view / "text").read_text()) == ("no", "hi")


def test_odd_names(spawn):
    view = spawn({f"{name}/{name}": "a" for name in ODD_NAMES})
    assert sorted(os.listdir(view)) == sorted(ODD_NAMES)
    assert {(view / name / name).read_text() for name in ODD_NAMES} == {"alpha"}


def test_inputs_cannot_be_changed_in_place(spawn, source):
    file = spawn() / "a"
    for change in (
        lambda: file.write_text("x"),
        lambda: file.open("a"),
        lambda: os.truncate(file, 0),
        lambda: file.chmod(0o777),
    ):
        with fails_with(errno.EPERM, errno.EACCES):
            change()
    assert file.read_text() == (source / "a").read_text() == "alpha"


@pytest.mark.parametrize(
    "script",
    [
        "rm -f a; test ! -e a; echo new >a",
        "echo new >n; mv -f n dir/b",
        "sed -i s/alpha/omega/ a",
        "mv a moved; chmod u+w moved; echo more >>moved",
        "mv -f a dir/b; cat dir/b",
        "cat tree/sub/leaf; mv tree t; chmod u+w t/sub/leaf; echo more >>t/sub/leaf",
        "rm -rf tree dir; mkdir tree; echo file >dir",
        "rmdir dir 2>/dev/null && exit 1; rm -f dir/b; rmdir dir tree/void",
        "ln a linked; rm -f a; cat linked",
        "echo new >tree/sub/new; mv tree/sub dir/sub; mv dir tree/void/",
    ],
)
def test_a_command_rearranges_its_inputs_as_it_would_copies(spawn, source, tmp_path, script):
    view, other, before = spawn(), spawn(), contents(source)
    untouched = contents(other)
    shell(f"cp -a {other} copy", tmp_path)
    assert shell(script, view) == shell(script, tmp_path / "copy")
    assert contents(view) == contents(tmp_path / "copy")
    assert (contents(source), contents(other)) == (before, untouched)
    assert (other / "a").stat().st_nlink == 1


def test_outputs_land_in_scratch(spawn, tmp_path):
    view = spawn()
    shell("cat a dir/b >tree/sub/out", view)
    assert contents(tmp_path / view.name) == {
        "tree": None,
        "tree/sub": None,
        "tree/sub/out": "alphabeta",
    }


@counts_reads
def test_the_next_view_reads_from_the_kernels_cache(spawn, mount, source):
    eventually(lambda: not is_racy(stamp((source / "a").stat())))
    first = spawn()
    assert (first / "a").read_text() == "alpha"
    mount.remove(first.name)
    reads = mount.requests("read")
    assert (spawn() / "a").read_text() == "alpha"
    reads = mount.requests("read") - reads
    (source / "a").write_text("ALPHA")
    assert (spawn() / "a").read_text() == "ALPHA"
    assert not first.exists()
    expect_reads(reads, 0)


def test_a_missing_source_is_reported(spawn, mount):
    view = spawn({"lost": "nowhere"})
    with fails_with(errno.EIO):
        (view / "lost").read_text()
    [fault] = mount.remove(view.name).faults
    assert "'lost'" in fault and "missing" in fault


def test_a_source_that_changes_in_use_is_reported(spawn, mount, source):
    view = spawn()
    with open(view / "a") as file, fails_with(errno.EIO):
        (source / "a").write_text("another length")
        file.read()
    [fault] = mount.remove(view.name).faults
    assert "'a'" in fault and "changed" in fault


def test_a_source_inside_the_mount_is_refused(spawn, mount):
    view = spawn({"loop": str(spawn() / "a")})
    with fails_with(errno.EIO):
        (view / "loop").stat()
    assert "own mounts" in mount.remove(view.name).faults[0]


def test_audit(spawn, mount):
    view = spawn(audit=True)
    shell("ls . dir; cat dir/b; test ! -e dir/c", view)
    report = mount.remove(view.name)
    assert (report.found, report.missed) == ({"dir", "dir/b"}, {"dir/c"})


def test_inputs_change_under_a_process_in_the_root(spawn, mount, source):
    view = spawn()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh"], cwd=view, text=True, bufsize=1, **pipes) as worker:

        def ask(script):
            worker.stdin.write(f"echo $({script})\n")
            return worker.stdout.readline().strip()

        assert ask("cat a dir/b; test -e new; rm -rf tree; echo 1 >kept") == "alphabeta"
        inputs = {"a": "b", "dir": "a", "new": "a", "tree/x": "b"}
        assert mount.change(view.name, build_tree(inputs, str(source))).faults == []
        assert ask("cat a dir new tree/x kept") == "betaalphaalphabeta1"
        assert ask("ls; pwd -P") == f"a dir kept new tree {view}"


def test_names_are_unique_while_in_use(spawn, mount, tmp_path):
    view = spawn()
    with pytest.raises(InputError, match="already exists"):
        mount.add_spawn(view.name, {}, tmp_path)
    assert (view / "a").exists()
    mount.remove(view.name)
    mount.add_spawn(view.name, {}, tmp_path / view.name)
    assert os.listdir(view) == []


def test_inodes_are_given_back(spawn, mount):
    before = mount.inodes()
    for turn in range(20):
        view = spawn({f"{turn}/{number}": "a" for number in range(50)})
        assert len(os.listdir(view / str(turn))) == 50
        mount.remove(view.name)
    eventually(lambda: mount.inodes() < before + 300)
