"""The interface of a sandbox backend."""

import abc
import os
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command, Mount
from spawnfs.execution.launcher.standing import Standing
from spawnfs.staging.layout import Exposure, Place
from spawnfs.staging.stager import Stager
from spawnfs.staging.view import View

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
DEFAULT_ENV = {"PATH": DEFAULT_PATH, "TMPDIR": ""}
"""An empty TMPDIR stands for a private directory."""


def environment(given: Mapping[str, str] | None, private: Callable[[], str]) -> Mapping[str, str]:
    env = DEFAULT_ENV if given is None else given
    return {**env, "TMPDIR": private()} if env.get("TMPDIR") == "" else env


class Invocation(Struct):
    argv: Sequence[str]
    env: Mapping[str, str] | None
    """None for DEFAULT_ENV."""
    view: View
    policy: Policy
    execroot: str
    directory: str = ""
    """Where in the view the command starts."""
    watching: str = ""
    """The view that stands in for `policy.watched`."""

    @property
    def relinks(self) -> bool:
        """Whether `ln` of an input needs help. Not in a replay, of which nothing lands."""
        return self.view.lower is not None and self.view.layout.tracing != "reads"

    def start(self, root: str) -> str:
        return f"{root}/{self.directory}" if self.directory else root

    @property
    def placed_start(self) -> str:
        """Where the command starts, given that its view has places."""
        places, start = self.view.layout.exposure.places, self.directory
        around = next(p for p in places if not p.view_path or is_within(start, p.view_path))
        return os.path.normpath(f"{around.host_path}/{start[len(around.view_path) :]}")

    def on_the_host(self, wrapper: Sequence[str] = ()) -> Command:
        """The command for a backend that hides nothing. Places take a mount namespace."""
        view = self.view
        env = environment(self.env, lambda: view.tmpdir)
        command = Command(self.argv, env, self.start(view.root), wrapper, umask=view.layout.umask)
        command.why_unseen = self.why_not_an_input
        if view.lower is not None:
            command.standing = Standing()
            command.mounts, command.relinks = self.view_mounts(view.root), self.relinks
        if places := view.layout.exposure.places:
            shown = [Mount("rebind", p.host_path, (f"{view.root}/{p.view_path}",)) for p in places]
            command.standing, command.mounts = Standing(), [*command.mounts, *shown]
            command.cwd = self.placed_start
        return command

    def view_mounts(self, at: str, named: Callable[[str], str] = str) -> list[Mount]:
        """The mounts that show the view. `named` gives the launcher's name for a host path."""
        view = self.view
        inputs = named(view.lower or view.root)
        read_only = view.layout.read_only_dirs if view.lower or view.layout.exposure.seals else ()
        if "" in read_only:
            return [Mount("bind", at, (inputs,)), Mount("read-only", at)]
        # The launcher keeps the overlay's work directory in the last.
        layers = (inputs, named(view.written), named(view.area.path))
        return [
            Mount("audited-overlay" if view.layout.tracing else "overlay", at, layers)
            if view.lower
            else Mount("bind", at, (inputs,)),
            # Straight from the slot: an overlay doubles what a warm file costs. It is not the
            # default, since a link or a rename out of such a mount fails.
            *(Mount("read-only", f"{at}/{path}", (f"{inputs}/{path}",)) for path in read_only),
        ]

    def why_not_an_input(self, path: str) -> str | None:
        in_view = any(is_within(path, each.host_path) for each in self.view.layout.exposure.places)
        on_host = os.path.join(self.start(self.execroot), path)
        if (path.startswith("/") and not in_view) or not os.path.exists(on_host):
            return None
        return f"{path} is in the execroot, but not among the spawn's inputs; declare it"


class Backend(abc.ABC):
    name: ClassVar[str]
    protects_host: ClassVar[bool] = True
    """Whether a command can change nothing of a source that an input links to."""
    enforces: ClassVar[frozenset[str]] = frozenset()
    """What it honours, by the names in `Policy.restrictions`."""
    remedy: ClassVar[str] = ""
    """What to tell the user if it is installed, yet a trial command fails in it."""
    weakness: ClassVar[str] = ""
    """What a user loses when `sandboxed` must settle for it."""
    is_a_fallback = False
    """Whether `sandboxed` has settled for it."""

    def check_installed(self) -> None:  # noqa: B027 (not every backend needs a program)
        """Raises UnavailableError if this host lacks what the backend is made of."""

    def shortfalls(self, policy: Policy) -> list[str]:
        """A warning for each thing that a spawn is promised, and that it does not get here."""
        return self.unmet(policy)

    def require_enforcing(self, policy: Policy) -> None:
        """Refuses, say, a blocked network, where `sandboxed` fell back to a backend without it."""
        for name in ("a blocked network", "--sandbox_block_path"):
            if policy.restrictions()[name] and name not in self.enforces:
                raise UnavailableError(
                    f"only {self.name} works on this host, and it does not enforce {name}",
                    f"see `spawnfs doctor`, or run without that by --spawn_strategy={self.name}",
                )

    def unmet(self, policy: Policy) -> list[str]:
        """The restrictions in `policy` that it cannot enforce at all."""
        return policy.unenforced(self.name, self.enforces)

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        """Why the pair cannot work on any host."""
        if policy.hermetic:
            return f"{self.name} has no hermetic mode; only linux-sandbox does"
        if policy.at_execroot:
            return (
                f"--sandbox_at_execroot must mount the view over the execroot, which {self.name} "
                "does not do; only linux-sandbox does"
            )
        return None

    def exposure(self, policy: Policy, execroot: str, places: Sequence[Place] = ()) -> Exposure:
        """How it will show a view of `execroot`, at `places` if there are any."""
        return Exposure(not self.protects_host or policy.opens(execroot), places=places)

    @abc.abstractmethod
    def command(self, invocation: Invocation) -> Command: ...
