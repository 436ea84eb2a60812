"""One of Bazel's actions, in a sandbox that behaves as Bazel's own would."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Mapping

from spawnfs.base.cancel import Cancel
from spawnfs.base.paths import is_within
from spawnfs.base.reapi import pb
from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.linux_mounts import PRIVATE
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher import seccomp_check
from spawnfs.execution.launcher.command import Command, Exit
from spawnfs.execution.launcher.protocol import READ
from spawnfs.execution.tracing.accesses import view_paths
from spawnfs.frontends.bazel.running.workspace_views import WorkspaceViews
from spawnfs.frontends.reapi.action import ActionRun, ActionSettings
from spawnfs.frontends.reapi.blob_source import BlobSource
from spawnfs.frontends.reapi.properties import Asked
from spawnfs.frontends.reapi.sandboxes import ActionSandbox
from spawnfs.staging.arrange import over_all_of
from spawnfs.staging.layout import Layout
from spawnfs.staging.view import View
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.tree import Dir


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """What all the actions of one build share."""

    sandbox: ActionSandbox
    policy: Policy
    workspace: str
    views: WorkspaceViews
    audits: bool
    """Whether to note which inputs each action touches."""

    @property
    def has_views(self) -> bool:
        """Whether a command can be shown one that records what it reads."""
        return self.sandbox.backend.protects_host and self.sandbox.stager.needs_overlay


class BazelRun(ActionRun):
    names_dropped = False  # Bazel would not show them.

    def __init__(
        self, around: Surroundings, source: BlobSource, action: pb.Action,
        requirements: Collection[str], cancel: Cancel,
    ) -> None:  # fmt: skip
        self._around, self._requirements = around, requirements
        self.read: set[str] = set()
        """What it read in the workspace itself, by paths from there."""
        self.touched: set[str] | None = None
        """Under audit, the view paths that it looked up."""
        self._traced: list[str] = []
        super().__init__(around.sandbox, source, action, ActionSettings(cancel))

    @property
    def inputs(self) -> Dir:
        """Once it has run."""
        return self._inputs

    def _ask(self, properties: Mapping[str, str]) -> Asked:
        """Bazel's sandbox ignores properties, so one may only close what would be open."""
        closed = ["block-network"] * (properties.get("network") == "off")
        heeded = ("block-network", "requires-network")
        return Asked((*filter(self._requirements.__contains__, heeded), *closed), PLAIN_UMASK)

    def _environment(self) -> dict[str, str]:
        return {"TMPDIR": "", **super()._environment()}

    def _layout(self) -> Layout:
        layout = super()._layout()
        if "no-sandbox" in self._requirements:
            return over_all_of(self._around.workspace, layout)
        layout.tracing = "lookups" if self._around.audits else None
        return layout

    def _own_policy(self) -> Policy:
        policy = self._around.policy.for_spawn(self.task.spawn.requirements)
        if "no-sandbox" in self._requirements:
            return Policy(writable=["/", *PRIVATE], hidden=policy.hidden)
        for scratch in self._scratch_outside():
            os.makedirs(scratch, exist_ok=True)
            policy = dataclasses.replace(policy, writable=[*policy.writable, scratch])
        return self._watching(policy)

    def _scratch_outside(self) -> list[str]:
        """A test's directory for temporary files, if that is below Bazel's --test_tmpdir."""
        scratch = (self.task.spawn.env or {}).get("TEST_TMPDIR", "")
        return [os.path.realpath(scratch)] if os.path.isabs(scratch) else []

    def _watching(self, policy: Policy) -> Policy:
        """Where no view can cover the workspace, the launcher hears each `open`, which is slow."""
        sandbox, workspace = self._sandbox, self._around.workspace

        def covers(*paths: str) -> bool:
            return any(is_within(workspace, path) for path in paths)

        if policy.hermetic or covers(*policy.blocked, *policy.tmpfs):
            return policy
        moved = [target for source, target in policy.mounts if source != target or target == "/tmp"]
        holds_ours = is_within(sandbox.runtime.home.root, workspace)
        if self._around.has_views and not (holds_ours or covers(*policy.writable, *moved)):
            return dataclasses.replace(policy, watched=workspace)
        if not (obstacle := seccomp_check.obstacle()):
            self._traced = [workspace]
        else:
            sandbox.runtime.warn(f"files that are used by absolute path cannot be seen: {obstacle}")
        return policy

    def execute(self, view: View) -> Exit:
        with contextlib.ExitStack() as stack:
            self._cover = ""
            if self._policy.watched:
                self._cover = stack.enter_context(self._around.views.watching(self.read))
            ended = super().execute(view)
        ours = self._sandbox.runtime.home.root
        opened = (p for p, uses in ended.opened.items() if uses & READ and not is_within(p, ours))
        self.read |= view_paths(opened, self._around.workspace)
        return ended

    def _confined(self, invocation: Invocation) -> Command:
        invocation.watching = self._cover
        command = super()._confined(invocation)
        command.traced = self._traced
        return command

    def observe(self, view: View, report: ViewReport) -> None:
        self.touched = report.found
