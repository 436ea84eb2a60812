"""Every backend."""

import sys

from spawnfs.execution.backends.backend import Backend
from spawnfs.execution.backends.darwin import DarwinSandbox
from spawnfs.execution.backends.linux import LinuxSandbox
from spawnfs.execution.backends.processwrapper import ProcessWrapper

_ALL: tuple[type[Backend], ...] = (LinuxSandbox, DarwinSandbox, ProcessWrapper)
BACKENDS = {backend.name: backend for backend in _ALL}

SANDBOXED = (
    DarwinSandbox.name if sys.platform == "darwin" else LinuxSandbox.name,
    ProcessWrapper.name,
)
"""What `sandboxed` tries, in order."""
