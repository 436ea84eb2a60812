"""`linux-sandbox`: namespaces that bubblewrap makes once, and that a launcher then stays in.

bubblewrap takes several times as long as a small command, so the sandbox *stands* from one spawn to
the next. Nothing that one leaves may reach the next. The launcher kills all other processes,
unmounts the view, and replaces each private directory that was touched. Each spawn gets a new IPC
namespace, and with the network blocked a new network namespace. If a spawn has changed /dev, the
user's keys or the launcher's limits, the launcher ends, and the next spawn gets a new one.
"""

import functools
from collections.abc import Sequence

from spawnfs.base.errors import InputError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.backend import Backend, Invocation, environment
from spawnfs.execution.backends.linux_mounts import PRIVATE, MountPlan
from spawnfs.execution.backends.linux_standing import find_bubblewrap
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command
from spawnfs.execution.launcher.standing import Standing
from spawnfs.execution.launcher.start_errors import USER_NAMESPACE_REMEDY
from spawnfs.staging.layout import Exposure, Place
from spawnfs.staging.stager import Stager

# One path for every spawn and stager, so that outputs which record it (debug information) repeat.
VIEW = "/tmp/spawnfs-sandbox/execroot"


class LinuxSandbox(Backend):
    name = "linux-sandbox"
    enforces = frozenset(Policy().restrictions())
    remedy = USER_NAMESPACE_REMEDY
    _last: tuple[object, MountPlan, Standing] | None = None

    @functools.cached_property
    def _program(self) -> str:
        return find_bubblewrap()

    def check_installed(self) -> None:
        _ = self._program

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        if policy.hermetic and not stager.real_files:
            return f"a hermetic sandbox hides the files that the {stager.name} stager links to"
        return None

    def exposure(self, policy: Policy, execroot: str, places: Sequence[Place] = ()) -> Exposure:
        prefix = f"{_aside(places, policy)}/host" if places else ""
        return Exposure(policy.opens(execroot), True, places, prefix)

    def command(self, invocation: Invocation) -> Command:
        policy, view = invocation.policy, invocation.view
        if places := view.layout.exposure.places:
            whole = next((each.host_path for each in places if not each.view_path), None)
            view_at, cwd = whole or f"{_aside(places, policy)}/execroot", invocation.placed_start
        else:
            view.seen_at = [view.root if _is_shared("/tmp", policy) else VIEW]
            view_at, cwd = view.seen_at[0], invocation.start(view.seen_at[0])
        env = {"PWD": cwd, **environment(invocation.env, lambda: "/tmp")}
        mounts, standing = self._mounts(invocation, view_at, env.get("TMPDIR", "/tmp"))
        return Command(
            invocation.argv, env, cwd, standing=standing, mounts=mounts.in_order(invocation),
            view_from=mounts.view_from, umask=view.layout.umask, relinks=invocation.relinks,
            why_unseen=lambda path: invocation.why_not_an_input(path) or mounts.why_unseen(path),
        )  # fmt: skip

    def _mounts(
        self, invocation: Invocation, view_at: str, tmpdir: str
    ) -> tuple[MountPlan, Standing]:
        """Reuses the last spawn's mounts, unless they depend on the disk, as blocked paths do."""
        policy, view = invocation.policy, invocation.view
        key = (policy, invocation.execroot, view.area, view.layout.exposure.places)
        on_disk = (policy.writable, policy.mounts, policy.blocked, view.link_targets)
        steady = tmpdir == "/tmp" and not any(on_disk)
        if steady and (last := self._last) and last[0] == key:
            return last[1:]
        mounts = MountPlan(invocation, view_at, tmpdir)
        made = (key, mounts, mounts.standing(self._program))
        self._last = made if steady else None
        return made[1:]


def _is_shared(directory: str, policy: Policy) -> bool:
    return directory in (*policy.writable, *(target for _, target in policy.mounts))


def _aside(places: Sequence[Place], policy: Policy) -> str:
    """A private directory that no place covers, for what must have a second path."""
    taken = [place.host_path for place in places]
    for private in PRIVATE:
        if not _is_shared(private, policy) and not any(is_within(private, each) for each in taken):
            return f"{private}/spawnfs-sandbox"
    raise InputError(
        "--sandbox_at_execroot needs /tmp or /dev/shm to stay private, and outside the execroot"
    )
