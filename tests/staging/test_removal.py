"""Removing what a command left."""

import os
import sys

import pytest

from spawnfs.staging.removal import remove

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.mark.user
def test_a_tree_of_any_depth_and_mode_is_removed(tmp_path):
    directory = os.open(tmp_path, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("d", dir_fd=directory)
        above, directory = directory, os.open("d", os.O_RDONLY, dir_fd=directory)
        os.symlink(tmp_path, "link", dir_fd=directory)
        os.close(above)
    os.chmod(directory, 0)
    os.close(directory)
    (tmp_path / "keep").touch()
    remove(str(tmp_path / "d"))
    assert os.listdir(tmp_path) == ["keep"]
