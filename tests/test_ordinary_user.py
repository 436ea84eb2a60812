"""Users are not root, so a suite that runs as root runs its `user` tests again as `nobody`."""

import os
import subprocess
import sys
import tempfile

import pytest

from spawnfs.staging.removal import remove
from tests.support.host import CHECKOUT
from tests.support.narrow_hosts import denying

PARTS = {
    "others": ["tests", "--ignore=tests/staging/stagers/test_conformance.py"],
    "conformance": ["tests/staging/stagers/test_conformance.py"],
}

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0,
    reason="only root on Linux can become another user",
)


def as_nobody(*command, prefix=()):
    scratch = tempfile.mkdtemp(prefix="spawnfs-user-")
    try:
        wrapper = [
            *prefix,
            "unshare",
            "--mount",
            sys.executable,
            "tests/support/as_user.py",
            scratch,
        ]
        return subprocess.run([*wrapper, *command], cwd=CHECKOUT, capture_output=True, text=True)
    finally:
        remove(scratch)


def passes_as_nobody(*arguments, **how):
    pytest_command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "user"]
    done = as_nobody(*pytest_command, *arguments, **how)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    assert " passed" in done.stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", PARTS)
def test_as_an_ordinary_user(part):
    passes_as_nobody(*PARTS[part])


@pytest.mark.parametrize(
    ("stager", "abi"), [("fuse-direct", "4"), ("copy-reuse", "1"), ("copy-reuse", "")]
)
def test_with_namespaces_denied(stager, abi):
    """Under the backend and the stager that such a host gets, and with Landlock's ABI held."""
    settings = [f"SPAWNFS_LANDLOCK_ABI={abi}", *["WITHOUT_FUSE=1"] * (stager != "fuse-direct")]
    conformance = f"([{stager}] or [{stager}-) and not (cached or processwrapper)"
    passes_as_nobody(
        "tests/staging/stagers/test_conformance.py", "tests/execution/backends/test_backends.py",
        "-k", f"(conformance and {conformance}) or docs_say[landlock",
        prefix=["env", *settings, *denying("namespaces")],
    )  # fmt: skip


def test_another_user_reaches_neither_socket_nor_mounts_nor_state():
    import spawnfs

    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o777)
        try:
            view = spawnfs.create_view("v", {"f": {"content": "x"}}, home=home)
            status = spawnfs.daemon_status(home=home)
            script = f"""
import os, socket
for reach in (
    lambda: socket.socket(socket.AF_UNIX).connect({status["socket"]!r}),
    lambda: os.listdir({str(view)!r}),
    lambda: open({status["log"]!r}),
):
    try:
        reach()
    except PermissionError:
        print("denied")
"""
            assert as_nobody(sys.executable, "-c", script).stdout.split() == ["denied"] * 3
            command = ["/usr/bin/env", f"SPAWNFS_HOME={home}", sys.executable, "-m", "spawnfs"]
            refused = as_nobody(*command, "run", "--", "true")
            assert refused.returncode == 125
            assert "that this user owns" in refused.stderr
        finally:
            spawnfs.stop_daemon(home=home)
