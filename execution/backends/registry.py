"""Every backend."""

import sys

from spawnfs.base.registry import Registry
from spawnfs.execution.backends.backend import Backend

BACKENDS: Registry[type[Backend]] = Registry(
    __package__,
    {
        "linux-sandbox": "linux.LinuxSandbox",
        "landlock-sandbox": "landlock.LandlockSandbox",
        "darwin-sandbox": "darwin.DarwinSandbox",
        "processwrapper-sandbox": "processwrapper.ProcessWrapper",
    },
)

SANDBOXED = (
    *(["darwin-sandbox"] if sys.platform == "darwin" else ["linux-sandbox", "landlock-sandbox"]),
    "processwrapper-sandbox",
)
"""What `sandboxed` tries, in order."""
