"""An output that a command writes through a shared mapping."""

import os

import pytest

from spawnfs.staging.outputs.state import LandingState
from tests.support.project import python

SIZE = 32 << 20
# It closes the file first, so only the exit sends the stores, and an older kernel does not wait.
LINKER = f"""
import ctypes, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
descriptor = os.open("out", os.O_RDWR | os.O_CREAT)
os.ftruncate(descriptor, {SIZE})
address = libc.mmap(None, ctypes.c_size_t({SIZE}), 3, 1, descriptor, ctypes.c_long(0))
os.close(descriptor)
ctypes.memset(address, 1, {SIZE})
os._exit(0)
"""


@pytest.mark.parametrize("stager", ["fuse-direct", "fuse"])
def test_it_is_whole_before_it_lands(project, stager, monkeypatch):
    project.using(stager, "processwrapper-sandbox")
    stored, move = [], LandingState.move

    def look_first(state, source, destination):
        with open(source, "rb") as file:
            stored.append(os.pread(file.fileno(), 1, SIZE - 1))
        move(state, source, destination)

    monkeypatch.setattr(LandingState, "move", look_first)
    project.output(python(LINKER, outputs=["out"]))
    assert stored == [b"\1"]
