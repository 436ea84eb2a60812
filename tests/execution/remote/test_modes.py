"""Modes, and changes that no output keeps: through a server they are as they are here."""

import json
import os
import stat

import pytest

from spawnfs.base.reapi import pb
from tests.support.project import Project, sh
from tests.support.reapi.servers import Served, edit

SOURCES = {
    "key": 0o600, "empty": 0o640, "tool": 0o750, "fixed": 0o444, "notes": 0o604, "frozen": 0o400,
    "vault/inner/f": 0o664, "vault/inner": 0o710, "vault": 0o700, "out/old": 0o644, "out": 0o750,
    "tree/f": 0o600, "tree": 0o711,
}  # fmt: skip
SPAWN = {
    "argv": [
        "sh",
        "-ec",
        """
        stat -c '%n %a' . key empty tool fixed vault vault/inner vault/inner/f out made params
        cp key copy; cp -p empty kept; cp -a vault out/vault; echo > new; echo >> notes
        echo > made/wide; chmod 666 made/wide; mkdir made/sub; cp tool made/sub; chmod 500 made/sub
        echo > made/setgid; chmod 2711 made/setgid; sed -i s/x/y/ frozen; echo >> inline
        echo > tree/new
        """,
    ],
    "inputs": {
        **{name: name for name in ("key", "empty", "tool", "fixed", "notes", "frozen", "out/old")},
        **{name: {"tree": name} for name in ("vault", "tree")},
        **{name: {"content": "x"} for name in ("params", "inline")},
    },
    "outputs": ["copy", "kept", "new", "notes", "frozen", "inline", "out/vault"],
    "output_dirs": ["made", "tree"],
}


def modes(root):
    paths = sorted(root.rglob("*"))
    return {str(path.relative_to(root)): oct(stat.S_IMODE(path.stat().st_mode)) for path in paths}


def outcome(root, home, umask, *flags):
    project = Project(root, home)
    project.write(
        {name: "x" for name in SOURCES if name not in ("vault", "vault/inner", "out", "tree")}
    )
    project.write({"empty": ""})
    for name, mode in SOURCES.items():
        (root / name).chmod(mode)
    done = project.cli("run", *flags, "-", stdin=SPAWN, umask=umask)
    assert done.returncode == 0, done.stderr
    return done.stdout, modes(root)


@pytest.mark.user
@pytest.mark.parametrize("umask", [0o022, 0o077, 0o002], ids=oct)
@pytest.mark.parametrize("which", ["server", "buildbox"])
def test_modes_are_those_of_a_run_here(tmp_path, shared_home, request, which, umask):
    remote = f"--remote_executor={request.getfixturevalue(which).url}"
    here = outcome(tmp_path / "here", shared_home, umask)
    assert "key 600" in here[0] and here[1]["new"] == oct(0o666 & ~umask)
    for name in ("there", "cached"):
        assert outcome(tmp_path / name, shared_home, umask, remote) == here


@pytest.mark.parametrize("stager", ["fuse", "copy", "copy-reuse"])
def test_with_each_stager_of_the_servers(project, tmp_path, sockets, stager):
    here = outcome(tmp_path / "here", project.home, 0o027)
    with Served(project, f"unix:{sockets}/s", sockets, f"--stager={stager}") as served:
        remote = f"--remote_executor={served.url}"
        assert outcome(tmp_path / "there", project.home, 0o027, remote) == here


@pytest.mark.parametrize("takes_modes", [False, True])
@pytest.mark.parametrize(
    ("umask", "source", "holder", "landed"),
    [
        (0o022, 0o644, 0o755, ["0o644", "0o755"]),
        (0o077, 0o644, 0o755, ["0o600", "0o700"]),
        (0o022, 0o640, 0o755, ["0o640", "0o750"]),
        (0o002, 0o644, 0o700, ["0o600", "0o700"]),
    ],
)
@pytest.mark.slow
def test_another_servers_outputs_are_no_wider_than_the_umask_and_the_inputs(
    remote, proxy, takes_modes, umask, source, holder, landed
):
    def as_anothers(capabilities):
        capabilities.ClearField("spawnfs_platform_properties")
        if not takes_modes:
            capabilities.execution_capabilities.ClearField("supported_node_properties")

    proxy.always["GetCapabilities"] = edit(as_anothers)
    remote.write({"in/f": os.urandom(8)})
    (remote.root / "in/f").chmod(source)
    (remote.root / "in").chmod(holder)
    flags = [f"--remote_executor={proxy.url}", "-i", "in", "-o", "o", "--output_dir", "d"]
    done = remote.cli("run", *flags, "--", "sh", "-c", "cat in/f | tee o > d/f", umask=umask)
    assert done.returncode == 0, done.stderr
    assert [modes(remote.root)[name] for name in ("o", "d", "d/f")] == [*landed, landed[0]]
    sent = [each.data for batch in proxy.requests("BatchUpdateBlobs") for each in batch.requests]
    (holding,) = [pb.Directory.FromString(data) for data in sent if data[2:5] == b"\n\x01f"]
    assert holding.files[0].HasField("node_properties") == takes_modes


@pytest.mark.parametrize("which", ["server", "buildbox"])
def test_changes_that_are_not_kept_are_named_as_they_are_here(project, request, which):
    script = (
        "echo > o; echo >> edited; rm gone; mkdir -p new/dir hollow; touch new/dir/f sub/stray "
        "scratch/f $(printf 'odd\\377')"
    )
    project.write({"edited": "1", "gone": "1", "sub/f": os.urandom(8)})
    spawn = {"argv": ["sh", "-ec", script], "inputs": ["edited", "gone", "sub"], "outputs": ["o"]}
    spawn["writable_dirs"] = ["scratch"]
    remote, seen = f"--remote_executor={request.getfixturevalue(which).url}", []
    for flags in ([], [remote], [remote], [remote, "--spawn_strategy=dynamic"]):
        done = project.cli("run", "--json", *flags, "-", stdin=spawn)
        lines = [line for line in done.stderr.splitlines() if "not kept" in line]
        seen.append((lines, json.loads(done.stdout)["dropped"]))
    ((line,), dropped) = seen[0]
    assert "the edit to 'edited'" in line and {"new/", "odd\udcff"} < set(dropped["undeclared"])
    assert seen == [seen[0]] * 4


def test_very_many_of_them_do_not_cost_the_result(remote):
    result = remote.one(sh("seq -f %0200g 3000 | xargs touch; echo > o", outputs=["o"]))
    assert result.outputs == ["o"] and 1000 < len(result.details["dropped"]["undeclared"]) < 3000
