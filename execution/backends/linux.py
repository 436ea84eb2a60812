"""`linux-sandbox`: namespaces that bubblewrap makes once, and that a launcher then stays in."""

import functools

from spawnfs.execution.backends.backend import Backend, Invocation, environment
from spawnfs.execution.backends.linux_mounts import Mounts
from spawnfs.execution.backends.linux_standing import find_bubblewrap
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.command import Command
from spawnfs.execution.not_started import USER_NAMESPACE_REMEDY
from spawnfs.execution.standing import Standing
from spawnfs.staging.stager import Stager

# One path for every spawn and stager, so that outputs which record it (debug information) repeat.
VIEW = "/tmp/spawnfs-sandbox/execroot"


class LinuxSandbox(Backend):
    name = "linux-sandbox"
    seals = True
    enforces = frozenset(
        [
            "a blocked network",
            "--sandbox_hermetic",
            "--sandbox_block_path",
            "--sandbox_tmpfs_path",
            "--sandbox_add_mount_pair",
        ]
    )
    remedy = USER_NAMESPACE_REMEDY
    _last: tuple[object, Mounts, Standing] | None = None

    @functools.cached_property
    def _program(self) -> str:
        return find_bubblewrap()

    def check_installed(self) -> None:
        _ = self._program

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        if policy.hermetic and not stager.real_files:
            return f"a hermetic sandbox hides the files that the {stager.name} stager links to"
        return None

    def command(self, invocation: Invocation) -> Command:
        policy, view = invocation.policy, invocation.view
        shares_tmp = "/tmp" in (*policy.writable, *(target for _, target in policy.mounts))
        view.seen_at = [view.root if shares_tmp else VIEW]
        cwd = invocation.start(view.seen_at[0])
        env = {"PWD": cwd, **environment(invocation.env, lambda: "/tmp")}
        mounts, standing = self._mounts(invocation, view.seen_at[0], env.get("TMPDIR", "/tmp"))
        return Command(
            invocation.argv, env, cwd, standing=standing, mounts=mounts.in_order(invocation),
            why_unseen=lambda path: invocation.why_not_an_input(path) or mounts.why_unseen(path),
        )  # fmt: skip

    def _mounts(self, invocation: Invocation, view_at: str, tmpdir: str) -> tuple[Mounts, Standing]:
        """Most spawns of a run have the same, unless they depend on what is on disk just now."""
        policy = invocation.policy
        key, last = (policy, invocation.execroot, invocation.view.area), self._last
        on_disk = (policy.writable, policy.mounts, policy.blocked, invocation.view.link_targets)
        steady = tmpdir == "/tmp" and not any(on_disk)
        if steady and last and last[0] == key:
            return last[1:]
        mounts = Mounts(invocation, view_at, tmpdir)
        made = (key, mounts, mounts.standing(self._program))
        self._last = made if steady else None
        return made[1:]
