"""`spawnfs doctor` knows the common hosts, and blames none for a fault of the installation's."""

import json
import os
import re
import subprocess
import sys

import pytest

from spawnfs import SpawnfsError
from spawnfs.execution.doctor import diagnose
from spawnfs.execution.launcher import starting
from spawnfs.execution.probing import remedies
from tests.support.narrow_hosts import BWRAP, CONTAINER, NO_FUSE, denying
from tests.support.project import sh

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.parametrize(("prefix", "namespaces"), [(CONTAINER, False), (NO_FUSE, True)])
def test_a_container_is_given_the_flags_that_it_lacks(project, prefix, namespaces):
    project.needs("fuse-cached", "linux-sandbox")
    said = project.cli("doctor", prefix=prefix, env={"container": "podman"}).stdout
    (flags,) = [line for line in said.splitlines() if line.startswith("--")]
    assert flags.startswith("--device /dev/fuse --cap-add SYS_ADMIN")
    assert ("seccomp=unconfined" in flags) != namespaces
    assert flags.endswith(f"--volume {project.home}")


def test_ubuntu_is_given_a_profile_for_the_program_that_ran(project, tmp_path):
    project.needs("fuse-cached", "linux-sandbox")
    (tmp_path / "on").write_text("1\n")
    switch = ["--tmpfs", "/proc/sys/kernel", "--ro-bind", tmp_path / "on", remedies._UBUNTU_SWITCH]
    script = os.path.join(os.path.dirname(sys.executable), "spawnfs")
    done = subprocess.run(
        [*BWRAP, *switch, *denying("mounting"), script, "doctor", "--json"], capture_output=True,
        env={**os.environ, "SPAWNFS_HOME": str(project.home)},
    )  # fmt: skip
    advice = {each["kind"]: each["remedy"] for each in json.loads(done.stdout)["advice"]}
    assert (
        f'"{os.path.realpath(script)}" flags=(unconfined) {{\n  userns,\n}}' in advice["apparmor"]
    )


def test_a_path_stays_one_literal_in_a_profile():
    path = '/a b/"*{x,y}@{HOME}\\\nEOF\n/é/spawnfs'
    text = remedies._installing_a_profile(path)
    (literal,) = re.findall(r'"([\w/. \\-]*)"', text)
    assert literal.encode().decode("unicode_escape").encode("latin-1") == path.encode()


def test_a_launcher_s_own_failure_is_shown(project, monkeypatch):
    broken = [sys.executable, "-c", "import _no_ctypes"]
    monkeypatch.setattr(starting, "bare_python_command", lambda _: broken)
    monkeypatch.setenv("SPAWNFS_HOME", str(project.home))
    for attempt in (diagnose, lambda: project.run(sh("true"))):
        with pytest.raises(SpawnfsError, match=r"launcher failed under .*'_no_ctypes'"):
            attempt()
