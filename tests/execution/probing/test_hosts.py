"""Hosts that differ from a developer's: in their disks and their Python."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from spawnfs import Spawn
from spawnfs.bench.programs import sandboxed_python
from tests.support.project import sh

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@linux
@pytest.mark.user
def test_a_base_without_user_attributes_rules_out_fuse_cached(alone, tmp_path):
    alone.needs("fuse-cached", "linux-sandbox").needs("fuse")
    base = tmp_path / "base"
    base.mkdir()
    script = 'mount -t ramfs ramfs "$0" && "$@"; c=$?; "$1" -m spawnfs daemon stop >&2; exit $c'
    alone.cli("daemon", "stop")  # It must start inside, to see the ramfs.
    on_ramfs = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, base]
    rename = "import os; os.mkdir('a'); os.rename('a', 'b')"  # `mv` would fall back on copying.
    spawn = {"argv": [sandboxed_python(), "-ISc", rename]}
    flags = ["run", "--json", "--sandbox_base", base, "-"]

    done = alone.cli(*flags, stdin=spawn, prefix=on_ramfs)
    result = json.loads(done.stdout)
    assert (result["status"], result["stager"]) == ("ok", "fuse-direct"), done
    assert done.stderr.count("using fuse-direct, since fuse-cached is unavailable") == 1

    refused = alone.cli(*flags, "--stager=fuse-cached", stdin=spawn, prefix=on_ramfs)
    assert (refused.returncode, refused.stdout) == (125, "")
    for said in (done.stderr, refused.stderr):
        assert f"{base}/spawnfs-0 has no `user.*` extended attributes" in said
    assert "Remedy: put --sandbox_base" in refused.stderr


@linux
@pytest.mark.parametrize("hidden", ["virtual environment", "whole installation"])
def test_a_python_is_found_for_spawns_though_ours_is_under_tmp(project, monkeypatch, hidden):
    project.using("copy", "linux-sandbox")
    with tempfile.TemporaryDirectory(dir="/tmp") as clone:
        ours = Path(clone, "python")
        if hidden == "virtual environment":
            ours.symlink_to(sandboxed_python())
        else:
            ours.touch(0o755)
        assert project.one(sh(f"test -e {ours}")).status == "failed"
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", os.fspath(ours))
            found = sandboxed_python()
        assert project.output(Spawn([found, "-ISc", "print(6 * 7)"])) == "42\n"
