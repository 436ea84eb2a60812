"""`processwrapper-sandbox`: the view and process control, with no policy from the OS."""

from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.launcher.command import Command


class ProcessWrapper(Backend):
    name = "processwrapper-sandbox"
    protects_host = False
    weakness = "commands can write to the host, and nothing can be blocked"

    def command(self, invocation: Invocation) -> Command:
        return invocation.on_the_host()
