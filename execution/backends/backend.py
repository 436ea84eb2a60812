"""The interface of a sandbox backend."""

import abc
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.process import Command
from spawnfs.staging.stager import Stager, View

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass
class Invocation:
    argv: Sequence[str]
    env: Mapping[str, str] | None
    """None for the default: a minimal PATH and a private TMPDIR."""
    view: View
    policy: Policy
    execroot: str
    interactive: bool = False
    directory: str = ""
    """Where in the view the command starts."""

    def start(self, root: str) -> str:
        return f"{root}/{self.directory}" if self.directory else root

    def environment(self, private_tmp: str | None = None) -> Mapping[str, str]:
        if self.env is not None:
            return self.env
        if private_tmp is None:
            private_tmp = f"{self.view.sandbox}/tmp"
            os.makedirs(private_tmp, 0o700, exist_ok=True)
        return {"PATH": DEFAULT_PATH, "TMPDIR": private_tmp}


class Backend(abc.ABC):
    name: ClassVar[str]
    protects_host: ClassVar[bool] = True
    enforces: ClassVar[frozenset[str]] = frozenset()
    """Which of `Policy.asks_for` it honours."""
    remedy: ClassVar[str] = ""
    """For when it is installed but a command cannot run inside it."""

    def check_installed(self) -> None:  # noqa: B027 (not every backend needs a program)
        """Raises UnavailableError if this host lacks what the backend is made of."""

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        """Why the pair cannot work on any host."""
        if policy.hermetic:
            return f"{self.name} has no hermetic mode; only linux-sandbox does"
        return None

    @abc.abstractmethod
    def wrap(self, invocation: Invocation) -> Command: ...

    def command(self, invocation: Invocation) -> Command:
        command, view = self.wrap(invocation), invocation.view
        command.new_session = not invocation.interactive
        if view.lower is not None:
            command.overlay = (view.lower, view.root, view.sandbox)
        return command
