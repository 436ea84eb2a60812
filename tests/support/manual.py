"""Running the manual's commands as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.host import CHECKOUT, mounts_under


def blocks(page, language="sh"):
    """The page's fenced blocks. Unpack them all, so that a new one fails until it has a test."""
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.S | re.M)


def commands(page):
    """The lines of each of the page's shell blocks."""
    return [block.replace("\\\n", "").splitlines() for block in blocks(page)]


@pytest.fixture
def typed(project, tmp_path):
    """Runs lines in one shell. Each must succeed, unless its comment says that it fails."""
    project.needs("fuse-cached", "linux-sandbox")
    (temporary := tmp_path / "tmp").mkdir()
    search = f'PATH="{Path(sys.executable).parent}:$PATH"'

    def run(lines, where=project.root, enter=(), **env):
        checked = [f"{line}\n[ $? {'!' * ('# fails' in line)}= 0 ] || exit 1" for line in lines]
        env = {**os.environ, "SPAWNFS_HOME": str(project.home), "TMPDIR": str(temporary), **env}
        done = subprocess.run(
            [*enter, "sh", "-c", "\n".join([search, *checked])],
            cwd=where, env=env, capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    yield run
    assert mounts_under(temporary) == []
