"""--confine, the --sandbox options, and commands that must not be watched."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.frontends.ninja.conftest import INPUT
from tests.support.host import PYTHON
from tests.support.narrow_hosts import CONTAINER, denying
from tests.support.project import CONNECT

CHANGES = [
    "echo x >> ../a", "touch ../a", "touch ../new", "rm ../a", "mv ../a b", "chmod 600 ../a",
    "mkdir ../d", "ln -s a ../link", "ln ../a hard", "ln -s ../a soft; echo x > soft",
    "cd ..; sed -i s/1/2/ a", f"{PYTHON} -c 'import os; os.truncate(\"../a\", 0)'",
]  # fmt: skip


@pytest.mark.user
@pytest.mark.parametrize("prefix", [[], CONTAINER], ids=["usual", "container"])
def test_confine_refuses_each_change_outside_and_fails_its_command(tree, prefix):
    tree.prefix = prefix
    tree.write({"a": "1", "a.c": "", "m.py": ""})
    edges = {f"o{n}:": f"({change}); touch o{n}" for n, change in enumerate(CHANGES)}
    fine = (
        "gcc -c ../a.c; rm $$(mktemp); cd ..; env -u PYTHONDONTWRITEBYTECODE python3 -c 'import m'"
    )
    tree.edges({**edges, "a.o: ../a.c": f"{fine} > /dev/null"})
    before = (tree.root / "a").stat()
    done = tree.ours("--confine", "-k0", code=1)
    assert done.stdout.count("--confine refused a change to") == len(CHANGES)
    assert done.stdout.count("FAILED") == len(CHANGES)
    assert sorted(os.listdir(tree.root)) == ["a", "a.c", "build", "m.py"]
    assert (tree.root / "a").stat().st_ctime_ns == before.st_ctime_ns


def test_confine_has_exceptions_and_holds_for_install(tree, host):
    tree.manifest(f"build install: sh\n  cmd = touch {host}/new\n  pool = console\n")
    tree.ours("--confine", code=1)
    assert not (host / "new").exists()
    tree.ours("--confine", "--sandbox_writable_path", host)
    assert (host / "new").exists()


def test_confine_with_no_listener_builds_nothing(tree):
    tree.edges({"o:": "touch o"})
    done = tree.project.cli("ninja", "-Cbuild", "--confine", prefix=denying("seccomp"))
    assert (done.returncode, (tree.build / "o").exists()) == (125, False)
    assert "--confine needs the listener" in done.stderr


@pytest.mark.user
@pytest.mark.parametrize(
    "prefix", [[], denying("namespaces"), denying("seccomp")], ids=["usual", "landlock", "deaf"]
)
def test_a_blocked_network_and_a_blocked_path(tree, host, port, prefix):
    if "namespaces" in prefix:
        tree.project.needs("copy", "landlock-sandbox")
    tree.prefix = prefix
    tree.edges(
        {
            "online:": f"{CONNECT.format(port=port)} && touch online",
            "reads:": f"grep host {host}/file > reads",
        }
    )
    tree.ours("--nosandbox_default_allow_network", "online", code=1)
    tree.ours("--sandbox_block_path", host, "reads", code=1)
    assert tree.ours("--sandbox_block_path", host, "online").ran == ["online"]
    assert tree.ours("--nosandbox_default_allow_network", "reads").ran == ["reads"]


def test_a_tmpfs_and_a_mount_pair(tree, views, host):
    tree.write({"a": "", "secret": "s"})
    for name in ("scratch", "place"):
        (host / name).mkdir()
    tree.edges({"o: ../a": f"touch {host}/scratch/x; cat {host}/place/secret ../secret > o"})
    done = tree.ours(
        "--sandbox_tmpfs_path", host / "scratch",
        "--sandbox_add_mount_pair", f"{tree.root}:{host}/place",
    )  # fmt: skip
    assert (tree.read("o"), os.listdir(host / "scratch"), len(done.findings)) == ("ss", [], 1)


def test_a_private_tmp_does_not_hide_a_project_in_it(tree, views):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        tree.build = Path(top, "build")
        Path(top, "a").write_text("a")
        tree.edges({"o: ../a": f"cp ../a o; touch {top}.private"})
        tree.ours("--check", "--sandbox_tmpfs_path", "/tmp")
        assert (tree.read("o"), os.path.exists(f"{top}.private")) == ("a", False)
        Path(top, "secret").touch()
        scratch = f"touch {top}.private"
        tree.edges({"p: ../a": f"cp ../secret p; {scratch}", "q: ../a": f"touch q; {scratch}"})
        done = tree.ours("--sandbox_tmpfs_path", "/tmp")
        assert done.findings == [(INPUT, "p", "../secret")]


@pytest.mark.user
def test_a_setuid_program_keeps_its_privileges_or_fails_aloud(tree):
    setuid = shutil.which("fusermount3")
    tree.edges({"o:": f"{setuid} --version > o; grep NoNewPrivs /proc/self/status >> o"})
    if os.geteuid():
        assert "--unwatched" in tree.ours(code=1).stdout
        assert "not watched" in tree.ours("--check", "--unwatched", "o").stderr
    else:
        tree.ours("--check")
    assert tree.read("o").split()[::5] == ["fusermount3"]
    assert tree.read("o").endswith("0\n")
