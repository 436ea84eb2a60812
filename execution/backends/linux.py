"""`linux-sandbox`: namespaces that bubblewrap makes once, and that a launcher then stays in."""

import functools

from spawnfs.execution.backends.backend import Backend, Invocation, environment
from spawnfs.execution.backends.linux_mounts import Mounts
from spawnfs.execution.backends.linux_standing import find_bubblewrap
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.command import Command
from spawnfs.execution.not_started import USER_NAMESPACE_REMEDY
from spawnfs.staging.stager import Stager

# One path for every spawn and stager, so that outputs which record it (debug information) repeat.
VIEW = "/tmp/spawnfs-sandbox/execroot"


class LinuxSandbox(Backend):
    name = "linux-sandbox"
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
        mounts = Mounts(invocation, view.seen_at[0], env.get("TMPDIR", ""))
        return Command(
            invocation.argv, env, cwd, standing=mounts.standing(self._program),
            mounts=mounts.in_order(),
            why_unseen=lambda path: invocation.why_not_an_input(path) or mounts.why_unseen(path),
        )  # fmt: skip
